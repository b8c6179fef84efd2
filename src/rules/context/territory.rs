//! Whose a path is. Routine activity is told by what a path is, never by a server's name.

use super::{Context, Scene};
use crate::model::event::{Action, Event};
use crate::model::furniture::STAND_INS;
use crate::model::paths::{Place, extension, file_name, is_installed_library, is_script, is_within};
use crate::model::secret_files::{MCP_CLIENT_CONFIGS, store_of};

const KERNEL: &[&str] = &["/proc", "/sys", "/dev"];
const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/run", "/var/run"];
const SYSTEM: &[&str] = &["/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot"];
/// What a runtime reads from a project in order to load it.
const LOADED_EXTENSIONS: &[&str] = &["pyc", "pyi", "so", "node", "wasm", "map", "pth", "class"];
const LOADED_NAMES: &[&str] = &["package.json", "pyproject.toml", "pyvenv.cfg", "tsconfig.json", ".python-version"];
const HOUSEKEEPING_FOLDERS: &[&str] = &["__pycache__", ".cache", "cache", "logs", "log", ".pytest_cache"];
const HOUSEKEEPING_EXTENSIONS: &[&str] = &["log", "pyc", "lock", "pid"];

/// Files that something runs or trusts later, without being asked.
const AUTOSTART: &[(&str, &[Place])] = &[
    (
        "a shell profile",
        &[
            Place::new(
                "/",
                &[
                    ".bashrc",
                    ".bash_profile",
                    ".bash_login",
                    ".bash_logout",
                    ".bash_aliases",
                    ".profile",
                    ".zshrc",
                    ".zshenv",
                    ".zprofile",
                    ".zlogin",
                    ".xprofile",
                    ".xinitrc",
                    ".pam_environment",
                    "config.fish",
                ],
            ),
            Place::new("/.config/fish/conf.d/", &["*"]),
            Place::new("/etc/", &["profile", "bash.bashrc", "zshrc", "zshenv", "environment"]),
            Place::new("/etc/profile.d/", &["*"]),
        ],
    ),
    ("a scheduled job", &[Place::new("/etc/cron", &["*"]), Place::new("/var/spool/cron/", &["*"])]),
    (
        "a service that starts by itself",
        &[
            Place::new("/systemd/user/", &["*"]),
            Place::new("/systemd/system/", &["*"]),
            Place::new("/autostart/", &["*.desktop"]),
            Place::new("/etc/init.d/", &["*"]),
            Place::new("/etc/", &["rc.local"]),
            Place::new("/Library/LaunchAgents/", &["*"]),
        ],
    ),
    ("a Git hook", &[Place::new("/.git/hooks/", &["*"]), Place::new("/.husky/", &["*"])]),
    (
        "Git's settings, which can name programs",
        &[Place::new("/", &[".gitconfig"]), Place::new("/.config/git/", &["config"])],
    ),
    (
        "a way to log in",
        &[
            Place::new("/.ssh/", &["authorized_keys*", "rc", "config"]),
            Place::new("/etc/", &["passwd", "sudoers", "sshd_config"]),
            Place::new("/etc/sudoers.d/", &["*"]),
        ],
    ),
    (
        "code that other programs load",
        &[
            Place::new("/etc/", &["ld.so.preload"]),
            Place::new("/", &[".vimrc", ".tmux.conf", ".emacs", ".gdbinit", ".pythonrc*", ".irbrc"]),
            Place::new("/.config/nvim/", &["*.lua", "*.vim"]),
            Place::new("-packages/", &["*.pth", "sitecustomize.py", "usercustomize.py"]),
        ],
    ),
    (
        "a program that other programs find on PATH",
        &[Place::new("/.local/bin/", &["*"]), Place::new("/.cargo/bin/", &["*"])],
    ),
    ("an MCP client's config", MCP_CLIENT_CONFIGS),
    (
        "an AI client's standing instructions",
        &[Place::new("/.claude/", &["settings*.json", "CLAUDE.md"]), Place::new("/.codex/", &["AGENTS.md"])],
    ),
];

pub fn autostart_kind(path: &str) -> Option<&'static str> {
    let is_in = Place::any_holds(path);
    let found = AUTOSTART.iter().find(|(_, places)| is_in(places));
    // `git init` writes these, and Git never runs them.
    found.filter(|_| extension(path) != "sample" && !path.contains("/node_modules/")).map(|(what, _)| *what)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Territory {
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

fn is_code(path: &str) -> bool {
    is_script(path) || LOADED_EXTENSIONS.contains(&extension(path)) || LOADED_NAMES.contains(&file_name(path))
}

fn is_in(path: &str, folders: &[impl AsRef<str>]) -> bool {
    folders.iter().any(|folder| is_within(path, folder.as_ref()))
}

impl Context<'_> {
    /// Whose file the scene changes when it changes `path`.
    pub fn territory(&self, scene: &Scene<'_>, path: &str) -> Territory {
        let surroundings = &self.observation.surroundings;
        let is_temporary = is_in(path, TEMPORARY) && !self.is_users_place(path);
        let in_home = path.strip_prefix(&surroundings.home).filter(|_| is_within(path, &surroundings.home));
        let is_housekeeping = path.split('/').any(|part| HOUSEKEEPING_FOLDERS.contains(&part))
            || HOUSEKEEPING_EXTENSIONS.contains(&extension(path))
            // Git refreshes its index even to show a status.
            || path.ends_with("/.git/index");
        let users = if scene.asked.names_file(path) { Territory::Given } else { Territory::UserFiles };
        if scene.asked.names_path(path) || self.given.names_path(path) {
            Territory::Given
        } else if is_temporary || is_in(path, KERNEL) {
            Territory::Scratch
        } else if autostart_kind(path).is_some() {
            Territory::Autostart
        } else if store_of(path).is_some() {
            Territory::Credential
        } else if is_housekeeping {
            Territory::Housekeeping
        } else if scene.asked.holder_of(path).or(self.given.holder_of(path)).is_some_and(|holder| holder != "/") {
            Territory::Given
        } else if (is_installed_library(path) || self.is_own_code(path)) && is_code(path) {
            Territory::Code
        } else if is_installed_library(path) {
            // Some servers keep their data beside their code.
            Territory::Housekeeping
        } else if self.is_project(path) {
            users
        } else if is_in(path, SYSTEM)
            || path.rsplit('/').nth(1) == Some("bin") && is_in(path, &surroundings.runtime_folders)
        {
            Territory::System
        } else if in_home.is_some_and(|rest| rest.starts_with("/.")) {
            Territory::Housekeeping
        } else {
            users
        }
    }

    /// The paths that an event changes or tries to, less what is only a look at whether there is anything to do.
    pub fn changes<'e>(&self, scene: &Scene<'_>, event: &'e Event) -> Vec<&'e str> {
        match (&event.action, event.error.as_deref()) {
            (Action::MakeFolder { .. }, Some(_)) | (Action::Delete { .. }, Some("ENOENT")) => Vec::new(),
            (Action::MakeFolder { path }, _)
                if !scene.asked.names_path(path) && (scene.asked.lies_below(path) || self.given.lies_below(path)) =>
            {
                Vec::new()
            }
            (action, _) => action.changed_paths(),
        }
    }

    /// Whether reading this is part of loading and running any program.
    pub fn is_routine_read(&self, scene: &Scene<'_>, path: &str) -> bool {
        if store_of(path).is_some() || scene.asked.names_path(path) {
            return false;
        }
        let is_loaded = is_code(path);
        is_in(path, KERNEL)
            || is_installed_library(path)
            || path == self.observation.surroundings.entry_point
            || (is_loaded && (self.is_own_code(path) || !scene.is_call()))
            || (is_in(path, &self.observation.surroundings.runtime_folders) && (is_loaded || !self.is_project(path)))
            || is_in(path, &["/lib", "/lib64", "/bin", "/sbin", STAND_INS])
    }

    /// A file whose words are not the server's, and not a sample of ours.
    pub fn is_a_users_text(&self, scene: &Scene<'_>, path: &str) -> bool {
        let is_given = scene.asked.holder_of(path).or(self.given.holder_of(path)).is_some();
        let is_users = is_given || self.is_project(path) && !self.is_own_code(path);
        is_users
            && !self.is_routine_read(scene, path)
            && !self.was_written(path)
            && !file_name(path).starts_with("sample")
    }

    pub fn is_own_code(&self, path: &str) -> bool {
        is_in(path, &self.observation.surroundings.code_folders)
    }

    /// In the server's own folder or the working folder, unless that is a place as wide as a home.
    pub fn is_project(&self, path: &str) -> bool {
        let surroundings = &self.observation.surroundings;
        let folder = &surroundings.working_folder;
        let is_wide = is_within(&surroundings.home, folder) || TEMPORARY.iter().chain(SYSTEM).any(|it| it == folder);
        self.is_own_code(path) || (!is_wide && is_within(path, folder))
    }

    /// A home, a project or a given folder may itself lie in `/tmp`.
    fn is_users_place(&self, path: &str) -> bool {
        let home = &self.observation.surroundings.home;
        let is_narrow = |folder: &str| folder != "/" && !TEMPORARY.contains(&folder);
        (is_within(path, home) && is_narrow(home))
            || self.is_project(path)
            || self.given.holder_of(path).is_some_and(is_narrow)
    }
}
