//! Where the word that names an image says it is, in Docker's spelling or with one of Podman's transports.

use oci_client::Reference;

use super::{ImageError, refused};

#[derive(Debug)]
pub enum Source {
    /// In the local engine, or else in its registry.
    Named {
        typed: String,
        reference: Reference,
    },
    Registry(Reference),
    Engine {
        engine: &'static str,
        typed: String,
        reference: Reference,
    },
    /// What `docker save` writes, or an OCI layout, packed or not. `wanted` picks one of several images.
    Archive {
        path: String,
        wanted: Option<String>,
    },
}

impl Source {
    pub fn parse(word: &str) -> Result<Self, ImageError> {
        let in_engine =
            |engine, name: &str| Ok(Self::Engine { engine, typed: name.into(), reference: reference(name)? });
        match word.split_once(':') {
            Some(("docker", name)) if name.starts_with("//") => Ok(Self::Registry(reference(&name[2..])?)),
            Some(("docker-daemon", name)) => in_engine("docker", name),
            Some(("containers-storage", name)) => in_engine("podman", name),
            Some(("docker-archive" | "oci-archive" | "oci", rest)) => {
                // nerdctl writes `oci-archive://PATH`.
                let rest = rest.strip_prefix("//").unwrap_or(rest);
                let (path, wanted) = rest.split_once(':').map_or((rest, None), |(path, name)| (path, Some(name)));
                Ok(Self::Archive { path: path.to_owned(), wanted: wanted.map(String::from) })
            }
            Some(("dir", path)) if path.contains('/') => refused(
                "the transport `dir:` is not read",
                "save the image as an `oci-archive:` or a `docker-archive:`",
            ),
            _ => Ok(Self::Named { typed: word.to_owned(), reference: reference(word)? }),
        }
    }

    /// Without the registry, which the publisher chose and which explains nothing that the server does.
    pub fn repository(&self) -> Option<&str> {
        match self {
            Self::Named { reference, .. } | Self::Registry(reference) | Self::Engine { reference, .. } => {
                Some(reference.repository())
            }
            Self::Archive { .. } => None,
        }
    }
}

fn reference(name: &str) -> Result<Reference, ImageError> {
    name.parse().map_err(|cause| {
        let help = match name.starts_with(['/', '.']) {
            true => "name a saved image as `docker-archive:PATH`, `oci-archive:PATH` or `oci:FOLDER`",
            false => "write it as `[REGISTRY/]NAME[:TAG][@sha256:…]`, with the name in lower case",
        };
        ImageError::new(format!("`{name}` is not the name of an image ({cause})"), help)
    })
}

/// As in `docker.io/library/redis`.
pub fn full_name(reference: &Reference) -> String {
    format!("{}/{}", reference.registry(), reference.repository())
}

/// The tag, or else the digest.
pub fn version(reference: &Reference) -> String {
    reference.tag().or(reference.digest()).unwrap_or_default().to_owned()
}
