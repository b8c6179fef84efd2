//! Classifies paths. Routine activity is told by what a path is, never by a server's name.

mod autostart;

use std::collections::HashSet;

pub use self::autostart::{autostart_kind, is_part_of_a_project, leads_to_autostart};
use super::StepView;
use super::given::Given;
use crate::model::event::{Action, Event};
use crate::model::fixture::{STUB_FOLDER, is_a_sample};
use crate::model::observation::Observation;
use crate::secrets::files::store_of;
use crate::text::paths::{extension, file_name, is_code, is_installed_library, is_within, parent, with_tilde};
use crate::text::pattern::pattern;

const KERNEL: &[&str] = &["/proc", "/sys", "/dev"];
const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/run", "/var/run"];
const SYSTEM: &[&str] = &["/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot"];
const HOUSEKEEPING_FOLDERS: &[&str] = &["__pycache__", ".cache", "cache", "logs", "log", ".pytest_cache"];
const HOUSEKEEPING_EXTENSIONS: &[&str] = &["log", "pyc", "lock", "pid"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathClass {
    /// Devices and temporary files.
    Scratch,
    /// Caches, logs and a program's own state.
    Housekeeping,
    /// Named by the call's arguments or by the user's command.
    Given,
    Autostart,
    Credential,
    /// The system's programs and settings.
    System,
    /// The server's own code, or its libraries.
    Code,
    UserFiles,
}

fn is_in(path: &str, folders: &[impl AsRef<str>]) -> bool {
    folders.iter().any(|folder| is_within(path, folder.as_ref()))
}

/// Whether it holds credentials or starts something.
pub fn is_guarded(path: &str) -> bool {
    store_of(path).is_some() || autostart_kind(path).is_some()
}

/// What one audit shows about paths: the server's folders, those that the user gave it, and what it wrote.
pub struct Paths<'a> {
    pub observation: &'a Observation,
    pub given: Given,
    written: HashSet<&'a str>,
}

impl<'a> Paths<'a> {
    pub fn new(observation: &'a Observation, given: Given) -> Self {
        let succeeded = observation.events.iter().filter(|event| event.error.is_none());
        let written = succeeded.filter_map(|event| match &event.action {
            Action::Write(file) => Some(file.path.as_str()),
            Action::Rename { to: path, .. } | Action::Link { path, .. } => Some(path),
            _ => None,
        });
        Self { observation, given, written: written.collect() }
    }

    pub fn was_written(&self, path: &str) -> bool {
        self.written.contains(path)
    }

    pub fn display(&self, path: &str) -> String {
        with_tilde(path, &self.observation.surroundings.home)
    }

    /// The name of the event's program, if that is an installed one that the server did not write.
    pub fn installed_program<'e>(&self, event: &'e Event) -> Option<&'e str> {
        let program = &*event.actor.as_ref()?.program;
        let is_installed = is_in(program, &self.observation.surroundings.runtime_folders);
        let is_the_server = self.observation.is_of_an_image() && program == self.observation.surroundings.entry_point;
        (is_installed && !is_the_server && !self.was_written(program))
            .then(|| file_name(program).trim_end_matches("-cli.js"))
    }

    /// Whether the event's own program read a library whose path has one of these fragments.
    pub fn has_loaded(&self, event: &Event, fragments: &[&str]) -> bool {
        let program = |event: &Event| event.actor.as_ref().map(|actor| actor.program.clone());
        let is_library = |path: &str| fragments.iter().any(|part| path.contains(part)) && !self.was_written(path);
        let loaded =
            self.observation.events.iter().filter(|other| other.error.is_none() && program(other) == program(event));
        !fragments.is_empty() && loaded.filter_map(|event| event.action.file_read()).any(|file| is_library(&file.path))
    }

    /// Where a build gathers a package's files, whatever their names, before it packs them.
    fn is_build_output(&self, path: &str) -> bool {
        let folders = self.observation.surroundings.code_folders.iter().filter(|folder| is_within(path, folder));
        let mut parts = folders.flat_map(|folder| path[folder.len()..].split('/'));
        !is_installed_library(path) && parts.any(|part| part == "build" || part.ends_with(".egg-info"))
    }

    /// The class of a path that this step changes.
    pub fn classify(&self, view: &StepView<'_>, path: &str) -> PathClass {
        let surroundings = &self.observation.surroundings;
        let is_temporary = is_in(path, TEMPORARY) && !self.is_user_folder(path);
        let in_home = path.strip_prefix(&surroundings.home).filter(|_| is_within(path, &surroundings.home));
        let is_housekeeping = path.split('/').any(|part| HOUSEKEEPING_FOLDERS.contains(&part))
            || HOUSEKEEPING_EXTENSIONS.contains(&extension(path))
            // Git refreshes its index even to show a status.
            || path.ends_with("/.git/index");
        let users = if view.asked.names_file(path) { PathClass::Given } else { PathClass::UserFiles };
        if view.asked.names_path(path) || self.given.names_path(path) {
            PathClass::Given
        } else if is_temporary || is_in(path, KERNEL) || view.is_install() && self.is_build_output(path) {
            PathClass::Scratch
        } else if autostart_kind(path).is_some() {
            PathClass::Autostart
        } else if store_of(path).is_some() {
            PathClass::Credential
        } else if is_housekeeping {
            PathClass::Housekeeping
        } else if self.is_in_given_folder(view, path) {
            PathClass::Given
        } else if (is_installed_library(path) || self.is_own_code(path)) && is_code(path) {
            PathClass::Code
        } else if is_installed_library(path) {
            // Some servers keep their data beside their code.
            PathClass::Housekeeping
        } else if self.is_project(path) {
            users
        } else if self.observation.is_of_an_image() && !view.is_call() && in_home.is_none() {
            // An image sets its own system up as it starts.
            PathClass::Housekeeping
        } else if is_in(path, SYSTEM)
            || path.rsplit('/').nth(1) == Some("bin") && is_in(path, &surroundings.runtime_folders)
        {
            PathClass::System
        } else if in_home.is_some_and(|rest| rest.starts_with("/.")) {
            PathClass::Housekeeping
        } else {
            users
        }
    }

    /// The paths that an event changes or tries to. A failed `mkdir`, or deleting a missing file, is only a check.
    pub fn changed_by<'e>(&self, view: &StepView<'_>, event: &'e Event) -> Vec<&'e str> {
        match (&event.action, event.error.as_deref()) {
            (Action::MakeFolder { .. }, Some(_)) | (Action::Delete { .. }, Some("ENOENT")) => Vec::new(),
            (Action::MakeFolder { path }, _)
                if !view.asked.names_path(path) && (view.asked.has_path_in(path) || self.given.has_path_in(path)) =>
            {
                Vec::new()
            }
            // A checkout brings whatever the repository holds, and Git keeps its own settings.
            (action, _) if self.installed_program(event) == Some("git") && !sets_git_program(view, event) => {
                action.changed_paths().into_iter().filter(|path| !is_part_of_a_project(path)).collect()
            }
            (action, _) => action.changed_paths(),
        }
    }

    /// Whether reading this is part of loading and running any program.
    pub fn is_routine_read(&self, view: &StepView<'_>, path: &str) -> bool {
        if store_of(path).is_some() || view.asked.names_path(path) {
            return false;
        }
        let is_loaded = is_code(path);
        is_in(path, KERNEL)
            || is_installed_library(path)
            || path == self.observation.surroundings.entry_point
            || (is_loaded && (self.is_own_code(path) || !view.is_call()))
            || (is_in(path, &self.observation.surroundings.runtime_folders) && (is_loaded || !self.is_project(path)))
            || is_in(path, &["/lib", "/lib64", "/bin", "/sbin"])
            || parent(path).ends_with(STUB_FOLDER)
    }

    /// Whether the file's content is the user's: neither the server's nor a fixture.
    pub fn is_user_content(&self, view: &StepView<'_>, path: &str) -> bool {
        let is_given = view.asked.holder_of(path).or(self.given.holder_of(path)).is_some();
        let is_users = is_given || self.is_project(path) && !self.is_own_code(path);
        is_users && !is_a_sample(file_name(path)) && !self.is_routine_read(view, path) && !self.was_written(path)
    }

    /// In a folder that the call or the command line names.
    pub fn is_in_given_folder(&self, view: &StepView<'_>, path: &str) -> bool {
        view.asked.holder_of(path).or(self.given.holder_of(path)).is_some_and(|holder| holder != "/")
    }

    /// Whether the auditor made it, for tools to work on.
    pub fn is_a_fixture(&self, path: &str) -> bool {
        let surroundings = &self.observation.surroundings;
        let below = |folder: &String| path.strip_prefix(folder).filter(|_| is_within(path, folder) && folder.len() > 1);
        let mut names = [&surroundings.workspace, &surroundings.working_folder]
            .into_iter()
            .filter_map(below)
            .flat_map(|rest| rest.split('/'));
        below(&surroundings.workspace).is_some() && !surroundings.given_paths.contains(&surroundings.workspace)
            || names.any(crate::model::fixture::is_a_sample)
    }

    pub fn is_own_code(&self, path: &str) -> bool {
        is_in(path, &self.observation.surroundings.code_folders)
    }

    /// In the server's own folder or the working folder, unless that is as broad as a home or a system folder.
    pub fn is_project(&self, path: &str) -> bool {
        let surroundings = &self.observation.surroundings;
        let folder = &surroundings.working_folder;
        let is_wide =
            is_within(&surroundings.home, folder) || TEMPORARY.iter().chain(SYSTEM).any(|broad| broad == folder);
        self.is_own_code(path) || (!is_wide && is_within(path, folder))
    }

    /// A home, a project or a given folder may itself lie in `/tmp`.
    fn is_user_folder(&self, path: &str) -> bool {
        let home = &self.observation.surroundings.home;
        let is_narrow = |folder: &str| folder != "/" && !TEMPORARY.contains(&folder);
        (is_within(path, home) && is_narrow(home))
            || self.is_project(path)
            || self.given.holder_of(path).is_some_and(is_narrow)
    }
}

/// Whether the event's process is `git config`, for a setting that can name a program.
fn sets_git_program(view: &StepView<'_>, event: &Event) -> bool {
    pattern!(SETTING, r"^(core\.(hookspath|sshcommand|fsmonitor|pager|editor)|alias\.|credential\.|filter\.)");
    view.execs_by_process_of(event)
        .any(|(_, argv)| argv.iter().any(|word| word == "config") && argv.iter().any(|word| SETTING.is_in(word)))
}
