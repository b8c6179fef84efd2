//! Plans a sandbox. Planning reads the host, and changes and starts nothing.
//!
//! `host_paths` finds what the command needs, and `masks` the secrets among it. From these come a `file_tree` and its
//! `mount_steps`, or else `landlock_rules`. The result is a `stage_config`, which is all that the stages know.
//! `container` does the same for a command in an image, and `guarded` for a server in real use.

mod browser;
mod ca_bundles;
mod container;
mod environment;
pub mod file_tree;
pub mod guarded;
mod host_paths;
pub mod landlock_rules;
mod masks;
pub mod mount_steps;
pub mod stage_config;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;

pub use self::environment::made_up_secret;
use self::host_paths::{HostPaths, Role};
pub use self::host_paths::{confine_search_paths, is_a_search_path};
use self::masks::Masks;
pub use self::masks::decoy_for;
use self::stage_config::{FileSystem, Program, StageConfig, UPPER, in_upper};
use super::decoys::{DecoyText, templates};
use super::host::{KERNEL_FOLDERS, is_in_any};
use super::{Host, Monitor, Request, SandboxError, Script, Variables};
use crate::model::gap::Gap;
use crate::model::observation::{Decoy, DecoySource, Isolation, NetworkMode, Setting, Surroundings};
use crate::secrets::values::redact_variable;
use crate::text::hosts::{addresses_in, hosts_in};
use crate::text::paths::is_within;
use crate::text::pattern::pattern;

const MAX_CONFIGURED_HOSTS: usize = 500;
const MAX_MASKED_SECRETS: usize = 2_000;

/// A planned sandbox. Each launch gives a fresh one with the same decoys.
#[derive(Clone)]
pub struct SandboxPlan {
    pub(super) config: StageConfig,
    pub surroundings: Surroundings,
    pub gaps: Vec<Gap>,
    /// The real values that decoys in files replace. The server may still find one, for example in Git's history.
    pub masked_secrets: Vec<String>,
    /// The script that starts the machine's browser, if it has one.
    pub browser: Option<String>,
    pub(super) monitor: Option<Arc<dyn Monitor>>,
}

/// The server's home and temporary folder. Without a root of its own, they lie in a scratch folder on the host.
struct Folders {
    scratch: Option<PathBuf>,
    home: PathBuf,
    temporary: PathBuf,
}

fn scratch_on_host() -> PathBuf {
    let temporary = std::env::temp_dir();
    temporary.canonicalize().unwrap_or(temporary).join(format!("session-{:016x}", rand::random::<u64>()))
}

impl Folders {
    fn new(host: &Host, request: &Request) -> Self {
        if request.isolation == Isolation::Full {
            return Self { scratch: None, home: host.home.clone(), temporary: "/tmp".into() };
        }
        let scratch = scratch_on_host();
        let has_real_home = request.isolation == Isolation::None || request.download.is_some();
        let home = if has_real_home { host.home.clone() } else { scratch.join("home") };
        Self { temporary: scratch.join("tmp"), scratch: Some(scratch), home }
    }

    fn root(&self) -> String {
        self.scratch.as_deref().map(text).unwrap_or_default()
    }
}

impl SandboxPlan {
    /// The same sandbox and decoys. A variable that is set already stays as it is.
    pub fn with_variables(&self, added: impl Iterator<Item = (String, String)>) -> Self {
        let mut copy = self.clone();
        for (name, value) in added.filter(|(name, value)| !name.contains(['=', '\0']) && !value.contains('\0')) {
            copy.config.variables.entry(name).or_insert(value);
        }
        copy
    }

    /// The same sandbox, with these words after the server's command.
    pub fn with_arguments(mut self, added: Vec<String>) -> Self {
        if let Some(server) = self.config.programs.last_mut() {
            server.script.command.extend(added);
        }
        self
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.config.variables.contains_key(name)
    }

    /// What the server may use as a password: those in its URLs first.
    pub fn passwords(&self) -> impl Iterator<Item = String> {
        pattern!(IN_URL, r"://[^:/@\s]*:([^@\s]+)@");
        let texts = self.config.variables.values().chain(self.arguments());
        let in_urls = texts
            .flat_map(|text| IN_URL.find_all(text))
            .map(|found| percent_decode_str(found.value()).decode_utf8_lossy().into_owned());
        let named = self
            .config
            .variables
            .iter()
            .filter(|(name, _)| name.to_uppercase().contains("PASS"))
            .map(|(_, value)| value);
        let is_near = |decoy: &&Decoy| !matches!(&decoy.source, DecoySource::File(path) if !is_within(path, &self.surroundings.working_folder));
        let decoys = self.surroundings.decoys.iter().filter(is_near).flat_map(|decoy| &decoy.values);
        in_urls.chain(named.chain(decoys).chain(self.arguments()).cloned())
    }

    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        self.config.programs.last().into_iter().flat_map(|server| &server.script.command)
    }

    pub fn new(host: &Host, request: &Request) -> Result<Self, SandboxError> {
        Self::with_authority(host, request, String::new)
    }

    /// `authority` gives the certificate that the server is to trust. It is called last, to overlap with planning.
    pub fn with_authority(
        host: &Host,
        request: &Request,
        authority: impl FnOnce() -> String,
    ) -> Result<Self, SandboxError> {
        if let Some(container) = &request.container {
            return container::plan(host, request, container, authority);
        }
        let folders = Folders::new(host, request);
        let (mut variables, mut decoys) = environment::variables(host, request, &folders);
        let browser = browser::offer(host, request, &folders.root(), &mut variables);
        let (command, argument_decoys) = environment::command(request);
        decoys.extend(argument_decoys);
        let server = Script { command, folder: text(&host.working_folder), variables: Variables::new() };
        let program = |script: &Script| program_of(script, host, &variables);
        let mut programs = request.before.iter().map(program).collect::<Result<Vec<_>, SandboxError>>()?;
        let server = program(&server)?;
        let needed = host_paths::find(host, request, &variables, &server)?;
        programs.push(server);

        let can_hide_files = matches!(request.isolation, Isolation::Full | Isolation::Restricted);
        // A package manager's own folders hold only what it fetched, which may be gigabytes.
        let mut searched = needed.paths.clone();
        for folder in request.download.iter().flat_map(|download| &download.writable) {
            searched.retain(|path, _| !path.starts_with(folder));
        }
        let mut masks = if can_hide_files { masks::find(&searched) } else { Masks::default() };
        for settings in request.download.iter().flat_map(|download| &download.settings).flat_map(fs::canonicalize) {
            masks.files.remove(&settings);
        }
        let gaps = masks.gap().into_iter().collect();
        let replaced = masks.files.values().flat_map(|decoy| &decoy.replaced);
        let masked_secrets = replaced.map(|(_, real)| real.clone()).take(MAX_MASKED_SECRETS).collect();
        let workspace = workspace(request, &needed, &folders);
        let own_files = decoy_files(request, &folders);
        // Landlock's rules are made from the masks.
        let grants = landlock_rules::grants(request, &needed, &masks);
        let own_files: BTreeMap<_, _> = std::mem::take(&mut masks.files).into_iter().chain(own_files).collect();
        decoys.extend(own_files.iter().filter_map(|(path, decoy)| decoy.decoy(DecoySource::File(text(path)))));

        let is_set_for_it = |name| request.variables.contains_key(name) || request.code_variables.contains_key(name);
        let inherited = variables.iter().filter(|(name, value)| !is_set_for_it(*name) && !value.starts_with('/'));
        let inherited = inherited.map(|(name, value)| (None, format!("{name}={value}")));
        let is_in_project = |path: &Path| path.starts_with(&host.working_folder) && host.working_folder != host.home;
        let files = own_files.iter().map(|(path, decoy)| (path, &decoy.text)).chain(&masks.plain_settings);
        let files = files.filter(|(path, _)| is_in_project(path)).map(|(path, body)| (Some(text(path)), body.clone()));
        let (configured, settings) = configured_hosts(inherited.chain(files).collect());

        let bundles = ca_bundles::files(request, &needed, &authority(), &folders.root());
        let own_files = own_files.into_iter().map(|(path, decoy)| (path, decoy.text)).chain(bundles);
        let files = match &folders.scratch {
            None => FileSystem::Mounted(mount_steps::plan(&file_tree::plan(host, request, &needed, &masks, own_files))),
            Some(scratch) => {
                let settings = file_tree::network_settings(request.network).map(|(path, text)| (path.into(), text));
                let contents = own_files.chain(settings).map(|(path, content): (PathBuf, _)| {
                    let stored = if path.starts_with(scratch) { path } else { in_upper(scratch, &path) };
                    (stored.as_path().into(), content)
                });
                FileSystem::Shared { scratch: scratch.as_path().into(), contents: contents.collect(), grants }
            }
        };
        let surroundings = Surroundings {
            home: text(&folders.home),
            working_folder: text(&host.working_folder),
            workspace: text(&workspace),
            decoys,
            configured,
            settings,
            ..given_surroundings(request, &needed)
        };
        let (&Request { isolation, network, limits, .. }, is_download) = (request, request.download.is_some());
        tracing::debug!(?isolation, ?network, is_download, paths = needed.paths.len(), "planned a sandbox");
        let (image, clock, guard) = (None, None, None);
        let config =
            StageConfig { isolation, network, is_download, limits, files, image, programs, variables, clock, guard };
        Ok(Self { config, surroundings, gaps, masked_secrets, browser, monitor: None })
    }

    /// Where the host keeps what the server first sees at `path`. It may not exist.
    pub fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let Some(image) = &self.config.image else { return Some(path.to_owned()) };
        stage_config::on_host(&image.lower, image.mounts.iter().map(|(source, target)| (&**source, &**target)), path)
    }

    /// Whether the server finds a folder at `path` when it starts.
    pub fn has_folder(&self, path: &str) -> bool {
        let path = Path::new(path);
        let is_above = |target: &Path| target != path && target.starts_with(path);
        self.on_host(path).is_some_and(|path| path.is_dir())
            || self.config.image.as_ref().is_some_and(|image| {
                image.folders.iter().any(|folder| folder.starts_with(path))
                    || image.mounts.iter().any(|(_, target)| is_above(target))
            })
    }

    /// Whether it finds anything there.
    pub fn has(&self, path: &str) -> bool {
        self.has_folder(path) || self.on_host(Path::new(path)).is_some_and(|path| path.exists())
    }

    /// Whether the imitation network answers the server.
    pub fn has_own_network(&self) -> bool {
        self.config.network == NetworkMode::Sealed
    }

    pub fn isolation(&self) -> Isolation {
        self.config.isolation
    }

    /// What comes before the path of a folder that must really exist: the scratch folder, if there is one.
    pub fn root(&self) -> String {
        if let FileSystem::Shared { scratch, .. } = &self.config.files { text(scratch) } else { String::new() }
    }

    /// Where the kernel has the files that the supervisor shows at other paths.
    pub fn upper_folder(&self) -> Option<String> {
        self.config.has_overlay().then(|| format!("{}/{UPPER}", self.root()))
    }

    pub fn has_clock(&self) -> bool {
        self.config.clock.is_some()
    }

    /// The same sandbox with a clock that the auditor keeps, and whose date starts this far ahead.
    pub fn with_clock(&self, ahead: Duration) -> Self {
        let mut copy = self.clone();
        copy.config.clock = Some(ahead);
        copy
    }
}

fn program_of(script: &Script, host: &Host, variables: &Variables) -> Result<Program, SandboxError> {
    let name = script.command.first().map_or("", String::as_str);
    let path = host.find_program(name, variables.get("PATH").map_or(host.path(), String::as_str));
    let path = text(&path.ok_or_else(|| SandboxError::CommandNotFound(name.to_owned()))?);
    Ok(Program { path, script: script.clone() })
}

/// The addresses, and the settings that name a host, in these texts. Each comes with its file, if it has one.
fn configured_hosts(texts: Vec<(Option<String>, String)>) -> (Vec<String>, Vec<Setting>) {
    let addresses = texts.iter().flat_map(|(_, text)| addresses_in(text)).take(MAX_CONFIGURED_HOSTS).collect();
    (addresses, texts.iter().flat_map(|(file, text)| settings_in(text, file)).take(MAX_CONFIGURED_HOSTS).collect())
}

fn settings_in(text: &str, file: &Option<String>) -> impl Iterator<Item = Setting> {
    pattern!(ASSIGNMENT, r#"([\w.-]+)["']?[ \t]*[:=][ \t]*["']?([^\s"']+)"#);
    ASSIGNMENT.find_all(text).flat_map(|found| {
        let (name, value) = (found.value(), found.group(2).unwrap_or_default());
        hosts_in(value).map(|host| Setting { name: name.to_owned(), host, file: file.clone() })
    })
}

/// The first folder that the user named, since many servers work nowhere else. It is writable only as an overlay.
fn workspace(request: &Request, needed: &HostPaths, folders: &Folders) -> PathBuf {
    let is_usable = |path: &&PathBuf| path.is_dir() && path.parent().is_some() && !is_in_any(path, KERNEL_FOLDERS);
    let parent = folders.scratch.as_ref().filter(|scratch| !folders.home.starts_with(scratch)).unwrap_or(&folders.home);
    // A plugin is also given a folder for its own state.
    let mut users = needed.given_paths.iter().filter(|path| !(request.is_from_manifest && request.code.contains(path)));
    let given = users.find(is_usable).filter(|_| matches!(request.isolation, Isolation::Full | Isolation::Restricted));
    given.cloned().unwrap_or_else(|| parent.join("workspace"))
}

fn decoy_files(request: &Request, folders: &Folders) -> BTreeMap<PathBuf, DecoyText> {
    let has_decoys = request.download.is_none() && request.isolation != Isolation::None;
    templates::files().filter(|_| has_decoys).map(|(name, decoy)| (folders.home.join(name), decoy)).collect()
}

fn given_surroundings(request: &Request, needed: &HostPaths) -> Surroundings {
    let folders = |roles: &[Role]| {
        needed.paths.iter().filter(|(_, role)| roles.contains(role)).map(|(path, _)| text(path)).collect()
    };
    let redacted = |(name, value): (&String, &String)| (name.clone(), redact_variable(name, value));
    Surroundings {
        entry_point: text(&needed.entry_point),
        code_folders: folders(&[Role::Code]),
        runtime_folders: folders(&[Role::OnPath, Role::System, Role::Runtime]),
        given_paths: needed.given_paths.iter().map(|path| text(path)).collect(),
        given_variables: request.variables.iter().map(redacted).collect(),
        ..Surroundings::default()
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::Download;

    #[test]
    fn a_package_managers_cache_is_not_searched_for_secrets() {
        let cache = tempfile::tempdir().unwrap();
        fs::write(cache.path().join(".env"), "API_KEY=aB3dE6gH9jK2mN5pQ8sT").unwrap();
        let has_masked = |writable: Vec<PathBuf>| {
            let (command, download) =
                (vec!["/bin/ls".to_owned(), text(cache.path())], Some(Download { writable, ..Download::default() }));
            let mut host = Host::current().unwrap();
            (host.working_folder, host.home) = (cache.path().into(), "/nonexistent".into());
            let plan = SandboxPlan::new(&host, &Request { command, download, ..Request::default() }).unwrap();
            plan.masked_secrets.iter().any(|secret| secret.starts_with("aB3d"))
        };
        assert_eq!([vec![], vec![cache.path().into()]].map(has_masked), [true, false]);
    }
}
