//! Fetches a package from Git or a URL, as a tarball that npm can install without running anything.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nodejs_semver::{Range, Version};
use serde_json::{Value, json};

use super::programs::Programs;
use super::remote::{Remote, Repository};
use super::spec;
use super::tree::read_json;
use crate::packages::{Downloader, Origin, PackageError, archive, git, refused};
use crate::sandbox::children;
use crate::text::pattern::pattern;

/// With one of these, npm installs a repository's development dependencies, and runs its scripts.
const BUILD_SCRIPTS: [&str; 6] = ["preinstall", "install", "postinstall", "build", "prepack", "prepare"];

pub struct Source {
    pub tarball: PathBuf,
    /// The commit, or the download's hash.
    pub integrity: String,
    /// The package's folder in its repository, if that must be built.
    pub to_build: Option<PathBuf>,
}

impl Source {
    /// Makes `folder`, and a tarball beside it.
    pub async fn fetch(
        spec: &str,
        remote: Remote,
        origin: Origin,
        folder: &Path,
        downloader: &Downloader<'_>,
    ) -> Result<Self, PackageError> {
        let tarball = folder.with_extension("tgz");
        let repository = match remote {
            Remote::Git(repository) => repository,
            Remote::Tarball(url) => {
                let integrity = format!("sha256-{}", archive::download(&url, &tarball).await?);
                // npm would unpack it without limits.
                let has_manifest = archive::unpack(&tarball, folder)?.join("package.json").is_file();
                fs::remove_dir_all(folder)?;
                let source = Self { tarball, integrity, to_build: None };
                return if has_manifest { Ok(source) } else { no_package(spec) };
            }
        };
        let commit = check_out(&repository, origin, folder, downloader).await?;
        // From a forge, npm takes an archive. With no `.git`, a `prepare` also sets up no hooks.
        fs::remove_dir_all(folder.join(".git"))?;
        let package = folder.join(repository.subfolder.unwrap_or_default()).canonicalize();
        let package = package.ok().filter(|package| package.starts_with(folder));
        let manifest =
            package.as_ref().map(|package| read_json(&package.join("package.json"))).filter(Value::is_object);
        let Some((package, manifest)) = package.zip(manifest) else { return no_package(spec) };
        let has_script = BUILD_SCRIPTS.iter().any(|name| manifest["scripts"][name].is_string());
        pack(&package, &manifest, has_script, &tarball)?;
        let to_build = (has_script || !manifest["workspaces"].is_null()).then_some(package);
        Ok(Self { tarball, integrity: format!("git-{commit}"), to_build })
    }

    /// Stands for a package that is not fetched.
    pub fn empty(tarball: PathBuf) -> io::Result<Self> {
        let mut builder = tar::Builder::new(File::create(&tarball)?);
        add(&mut builder, "package.json".as_ref(), br#"{"name": "absent", "version": "0.0.0"}"#, false)?;
        builder.finish().map(|()| Self { tarball, integrity: String::new(), to_build: None })
    }
}

fn no_package<T>(spec: &str) -> Result<T, PackageError> {
    let help = "for a package in a repository's subfolder, end the URL in `#path:FOLDER`";
    refused(format!("{} has no valid package.json at its top", spec::shown(spec)), help)
}

async fn check_out(
    repository: &Repository,
    origin: Origin,
    folder: &Path,
    downloader: &Downloader<'_>,
) -> Result<String, PackageError> {
    let from = async |url: &str| {
        let _ = fs::remove_dir_all(folder);
        let reference = match &repository.range {
            Some(range) => Some(highest_tag(git::tags(url, origin, folder, downloader).await?, range, url)?),
            None => repository.reference.clone(),
        };
        git::fetch(url, reference.as_deref(), origin, folder, downloader).await
    };
    let first = from(&repository.url).await;
    // A private repository may be open only to the user's key.
    match repository.ssh_url.as_ref().filter(|_| first.is_err() && downloader.host.home.join(".ssh").is_dir()) {
        Some(url) => from(url).await.or(first),
        None => first,
    }
}

fn highest_tag(tags: Vec<String>, range: &str, url: &str) -> Result<String, PackageError> {
    pattern!(VERSION, r"(\d+\.\d+\.\d+(?:[-+].+)?)$");
    let wanted = Range::parse(range).ok();
    let versions = tags.iter().filter_map(|tag| Some((Version::parse(VERSION.find(tag)?.value()).ok()?, tag)));
    match versions.filter(|(version, _)| wanted.as_ref().is_some_and(|wanted| wanted.satisfies(version))).max() {
        Some((_, tag)) => Ok(format!("refs/tags/{tag}")),
        None => refused(format!("{} has no tag in the range {range:?}", spec::shown(url)), "check the range"),
    }
}

/// The same files give the same bytes. A program that the build is to make gets a stand-in, so that npm links it.
fn pack(package: &Path, manifest: &Value, is_built: bool, tarball: &Path) -> io::Result<()> {
    let mut manifest = manifest.clone();
    // A repository may lack what a tarball must have.
    for (field, default) in [("name", "unnamed"), ("version", "0.0.0")] {
        manifest[field] = json!(manifest[field].as_str().unwrap_or(default));
    }
    let mut builder = tar::Builder::new(io::BufWriter::new(File::create(tarball)?));
    add(&mut builder, "package.json".as_ref(), manifest.to_string().as_bytes(), false)?;
    let mut pending = vec![package.to_owned()];
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(package).unwrap_or(&path);
        let kind = path.symlink_metadata()?;
        if kind.is_dir() && name != Path::new("node_modules") {
            pending.extend(children(&path).collect::<BTreeSet<_>>());
        } else if kind.is_file() && name != Path::new("package.json") && !name.ends_with(".npmrc") {
            let is_program = kind.mode() & 0o100 != 0;
            builder.append_data(
                &mut header(kind.len(), is_program),
                Path::new("package").join(name),
                File::open(&path)?,
            )?;
        }
    }
    for (_, file) in Programs::of(&manifest).files.iter().filter(|(_, file)| is_built && !package.join(file).exists()) {
        let stand_in =
            format!("#!/usr/bin/env node\nconsole.error({} + ' was not built');\nprocess.exit(1);\n", json!(file));
        add(&mut builder, file.as_ref(), stand_in.as_bytes(), true)?;
    }
    builder.into_inner()?.flush()
}

fn add(builder: &mut tar::Builder<impl Write>, name: &Path, content: &[u8], is_program: bool) -> io::Result<()> {
    builder.append_data(&mut header(content.len() as u64, is_program), Path::new("package").join(name), content)
}

fn header(size: u64, is_program: bool) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(if is_program { 0o755 } else { 0o644 });
    header
}
