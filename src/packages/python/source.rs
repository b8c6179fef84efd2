//! Fetches what a requirement names by URL or path, if whoever asks may name that.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::requirement::{Asker, Location, Requirement, is_archive};
use crate::packages::{Downloader, Origin, PackageError, archive, git, refused};
use crate::sandbox::children;
use crate::secrets::files::is_in_private_folder;
use crate::text::paths::file_name;
use crate::text::{escape_control, sha256};

pub struct Source {
    /// A wheel, or a folder to build.
    pub path: PathBuf,
    /// Who asks for what it needs.
    pub asker: Asker,
    /// What tells it from other code of its name: a commit or a hash. A local folder has none.
    pub integrity: Option<String>,
    pub is_editable: bool,
}

impl Source {
    /// Into `folder`, which is new.
    pub async fn fetch(wanted: &Requirement, folder: &Path, downloader: &Downloader<'_>) -> Result<Self, PackageError> {
        let forbidden = |reason: &str| {
            let help = format!("if you trust it, ask for it yourself: `--with '{wanted}'`");
            refused(format!("{wanted} is not fetched: {reason}"), help)
        };
        let top = folder.join("source");
        match (&wanted.location, &wanted.asker) {
            (_, Asker::Build) | (None | Some(Location::Index(_)), _) => {
                forbidden("a build asks for it, and a build may ask only for a name in your index")
            }
            (Some(Location::Git { url, reference, subdirectory }), asker) => {
                (downloader.announce)(&wanted.to_string());
                let origin = if *asker == Asker::User { Origin::User } else { Origin::Package };
                let commit = git::fetch(url, reference.as_deref(), origin, &top, downloader).await?;
                Self::inside(&top, subdirectory, format!("git-{commit}"), wanted)
            }
            (Some(Location::Url { url, sha256, subdirectory }), _) => {
                (downloader.announce)(&wanted.to_string());
                let name = percent_decode_str(file_name(url.split('?').next().unwrap_or(url))).decode_utf8_lossy();
                let file = folder.join(if is_archive(&name) { file_name(&name) } else { "archive" });
                let hash = archive::download(url, &file).await?;
                if sha256.as_ref().is_some_and(|expected| !expected.eq_ignore_ascii_case(&hash)) {
                    let problem = format!("{wanted} has the SHA-256 {hash}, which is not the one asked for");
                    return refused(problem, "find out why the file changed, before you change the hash");
                }
                Self::of_archive(file, &top, subdirectory, hash, wanted)
            }
            (Some(Location::Path { path, is_editable }), asker) => {
                let Ok(path) = path.canonicalize() else {
                    return refused(format!("cannot read {wanted}: there is no such file or folder"), "check its path");
                };
                match asker {
                    Asker::Fetched(top) if !path.starts_with(top) => forbidden("it lies outside the package that asks"),
                    _ if path.is_file() => {
                        let file = folder.join(path.file_name().unwrap_or_default());
                        fs::copy(&path, &file)?;
                        let hash = sha256(fs::read(&file)?);
                        Self::of_archive(file, &top, "", hash, wanted)
                    }
                    Asker::Fetched(_) => Self { asker: asker.clone(), ..Self::of_folder(path, false) }.checked(wanted),
                    _ if downloader.host.is_too_wide(&path) || is_in_private_folder(&path.to_string_lossy()) => {
                        let problem = format!("{wanted} is a home or a shared folder, which a server is never shown");
                        refused(problem, "move the project into a folder of its own")
                    }
                    _ => Self::of_folder(path, *is_editable).checked(wanted),
                }
            }
        }
    }

    /// A source distribution that an installer unpacked.
    pub fn of_index(folder: PathBuf) -> io::Result<Self> {
        archive::remove_escaping_links(&folder)?;
        let integrity = Some(format!("source-sha256-{}", hash_of_tree(&folder)?));
        Ok(Self { asker: Asker::Fetched(folder.clone()), integrity, path: folder, is_editable: false })
    }

    /// uv follows `[tool.uv.sources]` in a folder or a repository, and not in an archive.
    pub fn is_tree(&self) -> bool {
        self.integrity.as_ref().is_none_or(|integrity| integrity.starts_with("git-"))
    }

    fn of_folder(path: PathBuf, is_editable: bool) -> Self {
        Self { path, asker: Asker::LocalFile, integrity: None, is_editable }
    }

    fn of_archive(
        file: PathBuf,
        top: &Path,
        below: &str,
        hash: String,
        of: &Requirement,
    ) -> Result<Self, PackageError> {
        if file.extension().is_some_and(|extension| extension == "whl") {
            let (asker, integrity) = (Asker::Fetched(top.to_owned()), Some(format!("sha256-{hash}")));
            return Ok(Self { path: file, asker, integrity, is_editable: false });
        }
        let unpacked = archive::unpack(&file, top)?;
        fs::remove_file(file)?;
        Self::inside(&unpacked, below, format!("sha256-{hash}"), of)
    }

    fn inside(top: &Path, subdirectory: &str, integrity: String, wanted: &Requirement) -> Result<Self, PackageError> {
        let Some(path) = top.join(subdirectory).canonicalize().ok().filter(|path| path.starts_with(top)) else {
            let problem = format!("{wanted} has no folder `{}`", escape_control(subdirectory));
            return refused(problem, "check its `#subdirectory=`");
        };
        Self { path, asker: Asker::Fetched(top.to_owned()), integrity: Some(integrity), is_editable: false }
            .checked(wanted)
    }

    fn checked(self, wanted: &Requirement) -> Result<Self, PackageError> {
        if ["pyproject.toml", "setup.py"].iter().any(|name| self.path.join(name).is_file()) {
            return Ok(self);
        }
        let help = "name the folder that has one; after a URL, that is `#subdirectory=FOLDER`";
        refused(format!("{wanted} has no pyproject.toml or setup.py"), help)
    }
}

fn hash_of_tree(path: &Path) -> io::Result<String> {
    let (mut lines, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(next) = pending.pop() {
        if next.is_file() {
            lines.push(format!("{:?} {}", next.strip_prefix(path).ok(), sha256(fs::read(&next)?)));
        } else if !next.is_symlink() {
            pending.extend(children(&next));
        }
    }
    lines.sort();
    Ok(sha256(lines.join("\n")))
}
