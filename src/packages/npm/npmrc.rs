//! A project's `.npmrc`, which may be the server's own file. Its registries are followed, since `npx` would follow
//! them, and the report says so. They get no credential and no variable of the user's, and npm never reads the file.

use std::collections::BTreeSet;
use std::path::Path;

use url::Url;

use super::flags::Runner;
use super::settings::{Pairs, Settings, read_npmrc};
use crate::packages::{Downloader, PackageError, refused};
use crate::sandbox::Host;
use crate::secrets::values::redact_url;
use crate::text::paths::with_tilde;
use crate::text::{escape_control, listed};

const DEFAULT_REGISTRY: &str = "https://registry.npmjs.org/";
/// The other settings that change what `npx` runs.
const STEERING: &[&str] = &[
    "tag",
    "before",
    "min-release-age",
    "omit",
    "package",
    "package[]",
    "call",
    "node-options",
    "script-shell",
    "userconfig",
    "globalconfig",
];
/// Old versions of npm send these to the default registry, whichever that is.
const UNBOUND_CREDENTIALS: &[&str] = &["_auth", "_authToken", "_authtoken", "_password", "username", "cert", "key"];
const MAX_REGISTRIES: usize = 100;
const MAX_FOREIGN_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Npmrc {
    /// Its path, to be shown.
    file: String,
    /// Those that differ from the user's: `registry` or `@scope:registry`, and the URL. `None` if that is unusable.
    registries: Vec<(String, Option<Url>)>,
    not_followed: Vec<String>,
}

impl Npmrc {
    pub fn read(project: &Path, user: &Settings, host: &Host) -> Result<Self, PackageError> {
        let path = project.join(".npmrc");

        if !path.is_file() || user.files.iter().any(|file| is_same(file, &path)) {
            return Ok(Self::default());
        }
        let file = escape_control(&with_tilde(&path.to_string_lossy(), &host.home.to_string_lossy())).into_owned();
        let mut pairs = match read_npmrc(&path) {
            Ok(pairs) => pairs,
            Err(error) => {
                return refused(format!("cannot read {file}: {error}"), "mend it, or audit from another folder");
            }
        };
        let (overriding, saved) = (user.overriding(host), user.saved(host));
        pairs.retain(|(name, value)| {
            let own = saved.iter().find(|(own, _)| own == name).map(|(_, own)| own.as_str());
            let own = own.or((name == "registry").then_some(DEFAULT_REGISTRY));
            own.is_none_or(|own| own.trim_end_matches('/') != value.trim_end_matches('/'))
                && !overriding.iter().any(|(own, _)| own == name)
        });
        // A variable in a name may stand for any scope.
        let is_steering =
            |name: &&String| STEERING.contains(&&***name) || name.contains("${") && !name.starts_with("//");
        let not_followed = pairs.iter().map(|(name, _)| name).filter(is_steering).cloned().collect();
        let usable = |value: &str| {
            Url::parse(value).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && !value.contains("${"))
        };
        pairs.retain(|(name, _)| is_registry(name) && !name.contains("${"));
        if pairs.len() > MAX_REGISTRIES {
            return refused(format!("{file} names over {MAX_REGISTRIES} registries"), "audit from another folder");
        }
        let registries = pairs.into_iter().map(|(name, value)| (name, usable(&value))).collect();
        Ok(Self { file, registries, not_followed })
    }

    /// The user's settings with these registries, and with the credentials for their hosts made empty. A host that
    /// the user has named as a registry keeps its own.
    pub fn added_to(&self, user: &Settings, host: &Host) -> Settings {
        let own = [user.overriding(host), user.saved(host)].concat();
        let trusted = own.iter().filter(|(name, _)| is_registry(name)).map(|(_, url)| url.as_str());
        let trusted: Vec<_> = trusted.chain([DEFAULT_REGISTRY]).flat_map(Url::parse).map(|url| url.origin()).collect();
        let usable = || self.registries.iter().filter_map(|(name, url)| Some((name, url.as_ref()?)));
        let is_withheld = |key: &str| {
            usable().filter(|(_, url)| !trusted.contains(&url.origin())).any(|(name, url)| {
                let rest = key.strip_prefix("//").and_then(|key| key.strip_prefix(url.host_str()?));
                let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                let rest = rest.and_then(|rest| rest.strip_prefix(&port));
                rest.is_some_and(|rest| rest.starts_with('/') || rest.starts_with(':') && !rest.contains('/'))
                    || name == "registry" && UNBOUND_CREDENTIALS.contains(&key)
            })
        };
        let withheld: BTreeSet<&String> = own.iter().map(|(key, _)| key).filter(|key| is_withheld(key)).collect();
        let kept = user.options.iter().filter(|(key, _)| !withheld.contains(key)).cloned();
        let blank = withheld.iter().map(|key| (key.to_string(), String::new()));
        let options: Pairs =
            kept.chain(blank).chain(usable().map(|(name, url)| (name.clone(), url.to_string()))).collect();
        Settings { options, files: user.files.clone() }
    }

    /// Refuses to fetch `package` from another registry than the file means.
    pub fn check(&self, package: &str) -> Result<(), PackageError> {
        let scoped = package.split_once('/').map(|(scope, _)| format!("{scope}:registry"));
        let find = |wanted: &str| self.registries.iter().find(|(name, _)| name == wanted);
        let Some((name, None)) = scoped.as_deref().and_then(find).or(find("registry")) else { return Ok(()) };
        let (name, file) = (escape_control(name), &self.file);
        refused(
            format!("`{name}` in {file} is no plain URL, and a project's file is not given your variables"),
            format!("if you trust it, put `--{name}=URL` or `--userconfig {file}` before the package's name"),
        )
    }

    /// Says which registries gave packages of these scopes, and what was not followed.
    pub fn note(&self, scopes: &BTreeSet<String>, downloader: &Downloader<'_>) {
        let (file, mut not_followed) = (&self.file, self.not_followed.clone());
        let is_used = |name: &str| name.strip_suffix(":registry").is_none_or(|scope| scopes.contains(scope));
        for (name, url) in self.registries.iter().filter(|(name, _)| is_used(name)) {
            let Some(url) = url.as_ref().map(|url| redact_url(url.as_str())) else {
                not_followed.push(name.clone());
                continue;
            };
            let what = name.strip_suffix(":registry").unwrap_or("the packages");
            downloader.note(format!("{what} as your own registry has it: {file} chose {url} instead"), None);
        }
        if !not_followed.is_empty() {
            downloader
                .note(format!("the effect of {} in {file}, which is not followed", listed(not_followed, 6)), None);
        }
    }

    /// Adds its part in a download that failed.
    pub fn explain(&self, error: PackageError) -> PackageError {
        let PackageError::Refused { problem, help } = &error else { return error };
        let mut chosen = self.registries.iter().filter_map(|(name, url)| Some((name, url.as_ref()?)));
        let is_named = |(name, url): &(&String, &Url)| {
            problem.contains(url.authority())
                || problem.contains(name.trim_end_matches(":registry")) && *name != "registry"
        };
        let Some((name, url)) = chosen.find(is_named) else { return error };
        let (name, url, file) = (escape_control(name), redact_url(url.as_str()), &self.file);
        PackageError::Refused {
            problem: format!("{problem}\nnote: {file} chose {url}, which was sent no credentials"),
            help: format!(
                "{help}. If you trust it, put `--{name}={url}` before the package's name to use your login, or \
                 `--userconfig {file}` to use that file's"
            ),
        }
    }
}

fn is_registry(name: &str) -> bool {
    name == "registry" || name.starts_with('@') && name.ends_with(":registry")
}

fn is_same(file: &Path, other: &Path) -> bool {
    file.canonicalize().is_ok_and(|file| other.canonicalize().is_ok_and(|other| file == other))
}

/// Yarn and Bun have files of their own, which npm does not read.
pub fn note_other_files(runner: Runner, project: &Path, downloader: &Downloader<'_>) {
    let name = match runner {
        Runner::Npm => return,
        Runner::Pnpm => "pnpm-workspace.yaml",
        Runner::Yarn => ".yarnrc.yml",
        Runner::Bun => "bunfig.toml",
    };
    let home = &downloader.host.home;
    let paths = BTreeSet::from([project.join(name), home.join(name), home.join(format!(".{name}"))]);
    for path in paths {
        let text = crate::files::read_start(&path, MAX_FOREIGN_BYTES).unwrap_or_default().to_lowercase();
        if ["registr", "[install.scopes]"].iter().any(|word| text.contains(word)) {
            let file = with_tilde(&path.to_string_lossy(), &home.to_string_lossy());
            downloader
                .note(format!("the packages of the registries in {file}: only npm's settings are followed"), None);
        }
    }
}
