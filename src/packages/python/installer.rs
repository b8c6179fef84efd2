//! Runs uv or pip, with the user's settings and flags.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use super::flags::{Flag, Invocation, Runner};
use super::indexes::{absolute_url, is_among, local_folder};
use super::manifest::Manifest;
use super::requirement::{Asker, normalized};
use crate::packages::downloader::{Job, Outcome};
use crate::packages::{Downloader, PackageError, refused};
use crate::sandbox::Host;

const VARIABLES: &[(&str, &str)] = &[
    // uv would compile with the environment's own interpreter.
    ("UV_COMPILE_BYTECODE", "0"),
    ("UV_LINK_MODE", "copy"),
    ("UV_VENV_SEED", "0"),
    ("UV_NO_WRAP", "1"),
    ("NO_COLOR", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("PIP_NO_BINARY", ":none:"),
    ("PIP_USER", "0"),
    ("PIP_RETRIES", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
];

pub struct Installer<'a> {
    pub run: &'a Invocation,
    /// In the folder that `--directory` names.
    pub host: Host,
    pub downloader: &'a Downloader<'a>,
    pub is_offline: Cell<bool>,
}

/// What one run gets besides the user's settings.
#[derive(Default)]
pub struct Additions {
    pub variables: Vec<(&'static str, String)>,
    pub files: Vec<PathBuf>,
}

impl Installer<'_> {
    pub fn uses_pip(&self) -> bool {
        self.run.runner == Runner::Pipx
    }

    pub fn manifest(&self, folder: &Path, asker: &Asker) -> Result<Manifest, PackageError> {
        Ok(self.with_allowed_sources(Manifest::of_folder(folder, asker)?))
    }

    pub fn with_allowed_sources(&self, mut manifest: Manifest) -> Manifest {
        let is_named = |name: &str| self.run.values("--no-sources-package").any(|other| normalized(other) == name);
        manifest.drop_sources(&|name| self.uses_pip() || self.run.has("--no-sources") || is_named(name));
        manifest
    }

    /// The user's flags that choose indexes and versions.
    pub fn options(&self) -> Vec<String> {
        let located =
            |(name, value): (&str, &str)| match value.split_once('=').filter(|(label, _)| !label.contains('/')) {
                _ if name.ends_with("cert") => format!("{name}={}", self.host.absolute(value).display()),
                Some((label, url)) => format!("{}={label}={}", long(name), self.index_url(url)),
                None => format!("{}={}", long(name), self.index_url(value)),
            };
        self.run.of_kind(Flag::Installer).map(joined).chain(self.run.of_kind(Flag::Index).map(located)).collect()
    }

    fn index_url(&self, typed: &str) -> String {
        let path = self.host.absolute(typed);
        // It may also be the name of an index in the user's settings.
        if path.exists() { absolute_url(&path.to_string_lossy(), Path::new("/")) } else { typed.to_owned() }
    }

    /// All that decides where a name is fetched from.
    pub fn registry_settings(&self) -> String {
        let files = self.settings().into_iter().flat_map(std::fs::read_to_string);
        let is_ours = |name: &&String| name.starts_with("UV_") || name.starts_with("PIP_");
        let variables = self.host.variables.keys().filter(is_ours).map(|name| self.host.variables[name].clone());
        self.options().into_iter().chain(variables).chain(files).collect::<Vec<_>>().join("\n")
    }

    /// For a run that asks these indexes of a project's. The user's logins are withheld, unless the user names them too.
    pub fn for_indexes<'u>(&self, urls: impl Iterator<Item = &'u String> + Clone) -> Additions {
        let withheld =
            [("NETRC", "/dev/null"), ("UV_KEYRING_PROVIDER", "disabled"), ("UV_CREDENTIALS_DIR", "credentials")];
        let withheld = withheld.into_iter().filter(|_| self.foreign_index(urls.clone()).is_some());
        let variables = withheld.map(|(name, value)| (name, value.to_owned())).collect();
        Additions { variables, files: urls.filter_map(|url| local_folder(url)).collect() }
    }

    pub fn foreign_index<'u>(&self, mut urls: impl Iterator<Item = &'u String>) -> Option<&'u String> {
        let settings = self.registry_settings();
        urls.find(|url| !is_among(url, &settings))
    }

    pub async fn uv(&self, home: &Path, arguments: Vec<String>, more: Additions) -> Result<Outcome, PackageError> {
        let config =
            self.run.value("--config-file").map(|it| format!("--config-file={}", self.host.absolute(it).display()));
        let flags = self.run.of_kind(Flag::Global).map(joined).chain(config);
        let flags = flags.chain(self.is_offline.get().then(|| "--offline".to_owned()));
        self.attempt(home, [self.find_uv()?].into_iter().chain(arguments).chain(flags).collect(), more).await
    }

    fn find_uv(&self) -> Result<String, PackageError> {
        let beside = Some(self.run.launcher_folder.as_str()).filter(|folder| folder.starts_with(['/', '~']));
        let folders: Vec<&str> = beside.into_iter().chain([self.host.path(), "~/.local/bin", "~/.cargo/bin"]).collect();
        let Some(uv) = self.downloader.host.find_program("uv", &folders.join(":")) else {
            let help = match self.run.runner {
                Runner::Uvx => {
                    "install it (`pip install uv`); or write `pipx run` for `uvx`, and `--spec` for \
                                `--from`, for which Python and pip are enough"
                }
                _ => "install it (`pip install uv`); or audit the program in an environment that you have made",
            };
            return refused("uv is not installed, and is needed to download this package", help);
        };
        Ok(uv.display().to_string())
    }

    pub async fn attempt(&self, home: &Path, command: Vec<String>, more: Additions) -> Result<Outcome, PackageError> {
        let downloads = self.downloader.cache.downloads()?;
        let folders = [
            ("UV_CACHE_DIR", downloads.join("uv")),
            ("PIP_CACHE_DIR", downloads.join("pip")),
            // The user's own values would lead uv to a project's settings.
            ("UV_PROJECT", home.to_owned()),
            ("UV_WORKING_DIR", home.to_owned()),
        ];
        let folders = folders.into_iter().map(|(name, folder)| (name, folder.display().to_string()));
        let plain = VARIABLES.iter().map(|(name, value)| (*name, value.to_string()));
        let variables = plain.chain(folders).chain(more.variables).collect();
        // An index or a mirror may be a folder.
        let named = self.registry_settings();
        let named = named.split(|c: char| c.is_whitespace() || "=\"'".contains(c)).filter_map(local_folder);
        let settings =
            self.settings().into_iter().chain(named).chain(more.files).filter(|path| path.exists()).collect();
        self.downloader.attempt(Job { command, folder: home, variables, settings }).await
    }

    fn settings(&self) -> Vec<PathBuf> {
        let host = &self.host;
        let below = |variable: &str, default: &str| {
            host.variables.get(variable).map_or_else(|| host.home.join(default), PathBuf::from)
        };
        let (config, data) = (below("XDG_CONFIG_HOME", ".config"), below("XDG_DATA_HOME", ".local/share"));
        let named = ["UV_CONFIG_FILE", "PIP_CONFIG_FILE", "NETRC"].into_iter().filter_map(|it| host.variables.get(it));
        let named = named.map(String::as_str).chain(self.run.value("--config-file")).map(|path| host.absolute(path));
        let usual = [
            config.join("uv/uv.toml"),
            config.join("pip/pip.conf"),
            host.home.join(".pip/pip.conf"),
            host.home.join(".netrc"),
            data.join("uv/python"),
            "/etc/uv/uv.toml".into(),
            "/etc/pip.conf".into(),
        ];
        named.chain(usual).filter(|path| path.exists()).collect()
    }
}

fn long(name: &str) -> &str {
    match name {
        "-i" => "--index-url",
        "-f" => "--find-links",
        _ => name,
    }
}

fn joined((name, value): (&str, &str)) -> String {
    if value.is_empty() { name.to_owned() } else { format!("{name}={value}") }
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}
