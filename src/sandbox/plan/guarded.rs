//! Plans a sandbox for a server in real use. By itself the server can read only code, and write only its private
//! folders. The supervisor's broker makes every other call on a file, as a `Monitor` decides.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file_tree::{self, FileTree, Node};
use super::host_paths::{self, HostPaths, Role};
use super::landlock_rules::{self, Grant};
use super::stage_config::{FileSystem, StageConfig};
use super::{Folders, SandboxPlan, ca_bundles, container, environment, given_surroundings, masks, mount_steps, text};
use crate::model::observation::{Isolation, NetworkMode, Surroundings};
use crate::sandbox::{DecoyText, Host, Monitor, Request, SandboxError, Script, Variables, sys};

/// Where the sandbox has a root of its own.
pub const SCRATCH: &str = "/run/session";

/// What the monitor must know of the sandbox. All of it is empty for an image.
#[derive(Default)]
pub struct Layout {
    pub scratch: PathBuf,
    /// The system, the runtimes and their libraries.
    pub runtime: Vec<PathBuf>,
    pub code: Vec<PathBuf>,
    /// The sandbox's own settings and certificates, by the files of the host that they stand for.
    pub covers: BTreeMap<PathBuf, PathBuf>,
    /// The credentials among the code.
    pub decoys: BTreeMap<PathBuf, DecoyText>,
    pub hidden_folders: BTreeSet<PathBuf>,
}

pub fn check_landlock() -> Result<(), SandboxError> {
    let cause = "the guard needs Landlock\nhelp: use Linux 5.14 or later, with `landlock` in its `lsm=` list";
    if sys::landlock_version() == 0 { Err(SandboxError::Setup(cause.to_owned())) } else { Ok(()) }
}

impl SandboxPlan {
    /// `home` is the server's private one. `certificates` gives all that it is to trust, and is called last.
    pub fn guarded(
        host: &Host,
        request: &Request,
        home: &Path,
        certificates: impl FnOnce() -> String,
    ) -> Result<(Self, Layout), SandboxError> {
        if let Some(container) = &request.container {
            let mut plan = container::plan(host, request, container, certificates)?;
            plan.config.guard = Some(Vec::new());
            return Ok((plan, Layout::default()));
        }
        check_landlock()?;
        let is_full = request.isolation == Isolation::Full;
        let scratch = if is_full { SCRATCH.into() } else { super::scratch_on_host() };
        let folders = Folders { temporary: scratch.join("tmp"), scratch: Some(scratch.clone()), home: home.to_owned() };
        let (mut variables, _) = environment::variables(host, request, &folders);
        // A server compares paths, so `~` must be what it is for the user. The broker finds its hidden files.
        let homes = [("HOME", host.home.clone()), ("XDG_CACHE_HOME", home.join(".cache"))];
        variables.extend(homes.map(|(name, path)| (name.to_owned(), text(&path))));
        let (command, folder) = (request.command.clone(), text(&host.working_folder));
        let server = super::program_of(&Script { command, folder, variables: Variables::new() }, host, &variables)?;
        let mut needed = host_paths::find(host, request, &variables, &server)?;
        // `python -m` lists the working folder, and finds the module's neighbours there.
        if needed.entry_point.parent() == Some(&host.working_folder) {
            needed.paths.entry(host.working_folder.clone()).and_modify(|role| *role = Role::Code);
        }
        needed.paths.retain(|_, role| *role != Role::Data);
        let masks = masks::find(&needed.paths);
        let mut grants = landlock_rules::around_secrets(&needed, &masks);
        grants.push(Grant::Write(home.into()));

        let own = |path: &str| PathBuf::from(format!("{}{path}", scratch.display()));
        let mut settings = file_tree::network_settings(NetworkMode::Sealed);
        // With no namespace of its own, it has the machine's name.
        for (_, hosts) in settings.iter_mut().filter(|(path, _)| !is_full && *path == "/etc/hosts") {
            *hosts += &format!("127.0.0.1 {}\n", rustix::system::uname().nodename().to_string_lossy());
        }
        let bundles = ca_bundles::files(request, &needed, "", "").into_iter().map(|(path, _)| path);
        let covers = bundles.map(|path| (path, own(ca_bundles::BUNDLE)));
        let covers = covers.chain(settings.iter().map(|(path, _)| (path.into(), own(path)))).collect();
        let contents = settings.into_iter().chain([(ca_bundles::BUNDLE, certificates())]);
        let contents = contents.map(|(path, content)| (own(path), content));
        let (files, guard) = if is_full {
            let mut tree = tree_of(host, &needed, &folders);
            tree.extend(contents.map(|(path, content)| (path, Node::File(content))));
            let raw = |path| Path::new(path).into();
            // It can list only what is mounted.
            grants.extend([
                Grant::List(raw("/")),
                Grant::Read(raw("/proc")),
                Grant::Write(raw("/dev")),
                Grant::Write(raw(SCRATCH)),
            ]);
            (FileSystem::Mounted(mount_steps::plan(&tree)), grants)
        } else {
            let contents = contents.map(|(path, content)| (path.as_path().into(), content)).collect();
            (FileSystem::Shared { scratch: scratch.as_path().into(), contents, grants }, Vec::new())
        };
        let config = StageConfig {
            isolation: request.isolation,
            network: NetworkMode::Sealed,
            is_download: false,
            limits: request.limits,
            files,
            image: None,
            programs: vec![server],
            variables,
            clock: None,
            guard: Some(guard),
        };
        let surroundings = Surroundings { home: text(&host.home), ..given_surroundings(request, &needed) };
        let (code, runtime): (BTreeMap<_, _>, _) = needed.paths.into_iter().partition(|(_, role)| *role == Role::Code);
        let [code, runtime] = [code, runtime].map(|paths| paths.into_keys().collect());
        let layout =
            Layout { scratch, runtime, code, covers, decoys: masks.files, hidden_folders: masks.hidden_folders };
        let (gaps, masked_secrets, browser, monitor) = Default::default();
        Ok((Self { config, surroundings, gaps, masked_secrets, browser, monitor }, layout))
    }

    pub fn with_monitor(self, monitor: Arc<dyn Monitor>) -> Self {
        Self { monitor: Some(monitor), ..self }
    }
}

/// The host's folders are bound as they are, since Landlock lets nothing be written there.
fn tree_of(host: &Host, needed: &HostPaths, folders: &Folders) -> FileTree {
    let empty = file_tree::FRESH_FOLDERS.iter().map(PathBuf::from).chain(needed.empty_folders.iter().cloned());
    let empty = empty.chain([host.working_folder.clone(), host.home.clone(), folders.temporary.clone()]);
    let mut tree: FileTree = empty.map(|folder| (folder, Node::Folder)).collect();
    tree.extend(needed.links.iter().map(|(path, target)| (path.clone(), Node::Link(target.clone()))));
    let shown = needed.paths.keys().chain([&folders.home]);
    tree.extend(shown.map(|path| (path.clone(), if path.is_dir() { Node::BoundFolder } else { Node::HostFile })));
    tree
}
