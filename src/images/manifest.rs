//! An image's documents: the list of its platforms, the manifest of one, and that one's configuration.

use oci_client::manifest::{ImageIndexEntry, OciImageIndex, OciImageManifest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ImageError, refused};
use crate::text::listed;

pub const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
/// A list may name other lists.
pub const MAX_LIST_DEPTH: usize = 4;
/// Engines stop at about half as many.
const MAX_LAYERS: usize = 256;

#[derive(Clone, Debug)]
pub struct Platform {
    architecture: &'static str,
    pub variant: Option<String>,
}

impl Platform {
    pub fn native() -> Self {
        Self { architecture: architecture(std::env::consts::ARCH), variant: None }
    }

    /// `[OS/]ARCHITECTURE[/VARIANT]`. There is no emulation, so only this machine's own is taken.
    pub fn parse(text: &str) -> Result<Self, ImageError> {
        let (native, lower) = (Self::native(), text.to_lowercase());
        let mut parts = lower.split('/').filter(|part| !part.is_empty()).skip_while(|part| *part == "linux");
        if parts.next().is_some_and(|wanted| architecture(wanted) != native.architecture) {
            let help = "leave the platform out, or audit it on a machine of that kind";
            return refused(format!("this machine is {native}, and cannot run an image for {text}"), help);
        }
        Ok(Self { variant: parts.next().map(String::from), ..native })
    }

    fn lacking<T>(&self, offered: &str) -> Result<T, ImageError> {
        let help = "audit it on a machine of such a kind, or audit the server's package instead";
        refused(format!("the image is for {offered}, and this machine is {self}"), help)
    }
}

impl std::fmt::Display for Platform {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "linux/{}", self.architecture)?;
        self.variant.iter().try_for_each(|variant| write!(formatter, "/{variant}"))
    }
}

fn architecture(name: &str) -> &str {
    match name {
        "x86_64" | "x86-64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub enum Document {
    List(Vec<ImageIndexEntry>),
    Manifest(Box<OciImageManifest>),
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, ImageError> {
        let document: Value = json(bytes, "manifest")?;
        if document["schemaVersion"] == 1 {
            return refused("the image has a manifest of schema 1, which engines no longer run", "use a newer tag");
        } else if document["manifests"].is_array() {
            return Ok(Self::List(json::<OciImageIndex>(bytes, "list of platforms")?.manifests));
        }
        let manifest: OciImageManifest = json(bytes, "manifest")?;
        check_layer_count(manifest.layers.len())?;
        match manifest
            .layers
            .iter()
            .find(|layer| !layer.media_type.contains(".tar") || layer.media_type.ends_with("encrypted"))
        {
            Some(layer) => {
                refused(format!("it is no image to run: it holds {}", layer.media_type), "check its name and tag")
            }
            None => Ok(Self::Manifest(Box::new(manifest))),
        }
    }
}

pub fn check_layer_count(count: usize) -> Result<(), ImageError> {
    match count > MAX_LAYERS {
        true => refused(format!("the image has over {MAX_LAYERS} layers"), "build it with fewer"),
        false => Ok(()),
    }
}

/// The digest of the entry for this platform. Every machine runs the plainest variant.
pub fn choose(entries: &[ImageIndexEntry], wanted: &Platform) -> Result<String, ImageError> {
    let name = |entry: &ImageIndexEntry| entry.platform.as_ref().map(|own| format!("{}/{}", own.os, own.architecture));
    let fitting =
        entries.iter().filter(|entry| name(entry).is_none_or(|name| name == format!("linux/{}", wanted.architecture)));
    let best = fitting.min_by_key(|entry| {
        let variant = entry.platform.as_ref().and_then(|own| own.variant.clone());
        (entry.platform.is_none(), variant != wanted.variant, variant)
    });
    // Attestations are listed as images for an unknown platform.
    let offered = entries.iter().filter_map(name).filter(|name| !name.contains("unknown"));
    match best {
        Some(entry) => Ok(entry.digest.clone()),
        None if entries.is_empty() => Err(ImageError::damaged("its list of platforms is empty")),
        None => wanted.lacking(&listed(offered, 6)),
    }
}

/// Builders write `null` for whatever is not set.
#[derive(Deserialize)]
pub struct Config {
    os: Option<String>,
    architecture: Option<String>,
    pub config: Option<Process>,
    rootfs: Option<Layers>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Process {
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub env: Option<Vec<String>>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub volumes: Option<serde_json::Map<String, Value>>,
}

#[derive(Deserialize)]
struct Layers {
    diff_ids: Option<Vec<String>>,
}

impl Config {
    pub fn parse(bytes: &[u8]) -> Result<Self, ImageError> {
        let (config, native) = (json::<Self>(bytes, "configuration")?, Platform::native());
        let [os, own] =
            [&config.os, &config.architecture].map(|field| field.as_deref().filter(|text| !text.is_empty()));
        let (os, own) = (os.unwrap_or("linux"), own.map_or(native.architecture, architecture));
        if (os, own) == ("linux", native.architecture) { Ok(config) } else { native.lacking(&format!("{os}/{own}")) }
    }

    /// The digest of each layer when it is not compressed.
    pub fn diff_ids(&self) -> &[String] {
        self.rootfs.as_ref().and_then(|layers| layers.diff_ids.as_deref()).unwrap_or_default()
    }
}

pub fn json<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, ImageError> {
    serde_json::from_slice(bytes).map_err(|cause| ImageError::damaged(format!("its {what} cannot be read ({cause})")))
}
