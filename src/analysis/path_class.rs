//! Whose a path is. Routine activity is told by what a path is, never by a server's name.

use super::{Context, StepView};
use crate::model::event::{Action, Event};
use crate::model::fixture::STUB_FOLDER;
use crate::secrets::files::{MCP_CLIENT_CONFIGS, store_of};
use crate::text::paths::{Place, extension, file_name, is_code, is_installed_library, is_within};
use crate::text::pattern::pattern;

const KERNEL: &[&str] = &["/proc", "/sys", "/dev"];
const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/run", "/var/run"];
const SYSTEM: &[&str] = &["/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot"];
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
];

/// The same, where they are part of a project, and so come and go with its checkouts.
const IN_PROJECTS: &[(&str, &[Place])] = &[
    (
        "an AI client's standing instructions",
        &[
            Place::new(
                "/",
                &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "AGENT.md", "GEMINI.md"],
            ),
            Place::new(
                "/",
                &[".cursorrules", ".windsurfrules", ".clinerules", ".roorules", ".goosehints", ".aider.conf.yml"],
            ),
            Place::new("/.claude/", &["settings*.json", "*.md", "*.sh", "*.py"]),
            Place::new("/.cursor/", &["*.mdc", "*.md", "hooks.json"]),
            Place::new("/.github/", &["*instructions.md", "*.prompt.md", "*.agent.md", "*.chatmode.md", "SKILL.md"]),
            Place::new("/.clinerules/", &["*"]),
            Place::new("/.roo/rules", &["*"]),
            Place::new("/.windsurf/", &["*.md"]),
            Place::new("/.codeium/windsurf/", &["*.md"]),
            Place::new("/.continue/rules/", &["*"]),
            Place::new("/.kiro/steering/", &["*"]),
            Place::new("/.amazonq/rules/", &["*"]),
            Place::new("/.junie/", &["guidelines.md"]),
            Place::new("/.agents/", &["*.md"]),
            Place::new("/.codex/", &["*.md"]),
            Place::new("/.gemini/commands/", &["*"]),
        ],
    ),
    (
        "an editor's settings, which can run programs",
        &[
            Place::new("/.vscode/", &["tasks.json", "settings.json", "launch.json", "extensions.json"]),
            Place::new("/Code/User/", &["tasks.json", "settings.json"]),
            Place::new("/.zed/", &["tasks.json", "settings.json"]),
            Place::new("/.idea/", &["workspace.xml", "watcherTasks.xml"]),
            Place::new("/.idea/runConfigurations/", &["*"]),
            Place::new(
                "/",
                &["devcontainer.json", ".devcontainer.json", ".envrc", ".exrc", ".nvim.lua", ".dir-locals.el"],
            ),
        ],
    ),
    (
        "a pipeline that CI runs",
        &[
            Place::new("/.github/workflows/", &["*"]),
            Place::new("/.github/actions/", &["*"]),
            Place::new("/.gitea/workflows/", &["*"]),
            Place::new("/.forgejo/workflows/", &["*"]),
            Place::new("/.circleci/", &["config.yml"]),
            Place::new("/.buildkite/", &["*"]),
            Place::new("/", &[".gitlab-ci.yml", "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml"]),
            Place::new("/", &[".travis.yml", ".drone.yml", ".woodpecker.yml", "cloudbuild.yaml", "buildspec.yml"]),
        ],
    ),
    ("a Git hook", &[Place::new("/", &[".pre-commit-config.yaml", "lefthook.yml"])]),
    ("Git's settings, which can name programs", &[Place::new("/.git/", &["config"])]),
];

fn kind_among(kinds: &[(&'static str, &[Place])], path: &str) -> Option<&'static str> {
    let is_in = Place::any_holds(path);
    kinds.iter().find(|(_, places)| is_in(places)).map(|(what, _)| *what)
}

pub fn autostart_kind(path: &str) -> Option<&'static str> {
    // Nobody works in a copy of a project that is kept in a cache or a library.
    let is_a_copy = || is_installed_library(path) || path.contains("/.cache/");
    let kind = kind_among(AUTOSTART, path).or_else(|| kind_among(IN_PROJECTS, path).filter(|_| !is_a_copy()));
    // `git init` writes these, and Git never runs them.
    kind.filter(|_| extension(path) != "sample" && !path.contains("/node_modules/"))
}

pub fn is_part_of_a_project(path: &str) -> bool {
    kind_among(AUTOSTART, path).is_none() && kind_among(IN_PROJECTS, path).is_some()
}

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

impl StepView<'_> {
    /// Whether the event's process is `git config`, for a setting that can name a program.
    fn asks_git_to_configure(&self, event: &Event) -> bool {
        pattern!(
            NAMES_A_PROGRAM,
            r"^(core\.(hookspath|sshcommand|fsmonitor|pager|editor)|alias\.|credential\.|filter\.)"
        );
        let own = self
            .events
            .iter()
            .filter(|other| other.actor.as_ref().map(|it| it.pid) == event.actor.as_ref().map(|it| it.pid));
        own.into_iter().any(|other| match &other.action {
            Action::Exec { argv, .. } => {
                argv.iter().any(|it| it == "config") && argv.iter().any(|it| NAMES_A_PROGRAM.is_in(it))
            }
            _ => false,
        })
    }
}

impl Context<'_> {
    /// Whose file the step view changes when it changes `path`.
    pub fn path_class(&self, view: &StepView<'_>, path: &str) -> PathClass {
        let surroundings = &self.observation.surroundings;
        let is_temporary = is_in(path, TEMPORARY) && !self.is_users_place(path);
        let in_home = path.strip_prefix(&surroundings.home).filter(|_| is_within(path, &surroundings.home));
        let is_housekeeping = path.split('/').any(|part| HOUSEKEEPING_FOLDERS.contains(&part))
            || HOUSEKEEPING_EXTENSIONS.contains(&extension(path))
            // Git refreshes its index even to show a status.
            || path.ends_with("/.git/index");
        let users = if view.asked.names_file(path) { PathClass::Given } else { PathClass::UserFiles };
        if view.asked.names_path(path) || self.given.names_path(path) {
            PathClass::Given
        } else if is_temporary || is_in(path, KERNEL) {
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

    /// The paths that an event changes or tries to, less what is only a look at whether there is anything to do.
    pub fn changes<'e>(&self, view: &StepView<'_>, event: &'e Event) -> Vec<&'e str> {
        match (&event.action, event.error.as_deref()) {
            (Action::MakeFolder { .. }, Some(_)) | (Action::Delete { .. }, Some("ENOENT")) => Vec::new(),
            (Action::MakeFolder { path }, _)
                if !view.asked.names_path(path) && (view.asked.lies_below(path) || self.given.lies_below(path)) =>
            {
                Vec::new()
            }
            // A checkout brings whatever the repository holds, and Git keeps its own settings.
            (action, _) if self.installed_program(event) == Some("git") && !view.asks_git_to_configure(event) => {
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
            || is_in(path, &["/lib", "/lib64", "/bin", "/sbin", STUB_FOLDER])
    }

    /// A file whose words are not the server's, and not a sample of ours.
    pub fn is_a_users_text(&self, view: &StepView<'_>, path: &str) -> bool {
        let is_given = view.asked.holder_of(path).or(self.given.holder_of(path)).is_some();
        let is_users = is_given || self.is_project(path) && !self.is_own_code(path);
        is_users
            && !self.is_routine_read(view, path)
            && !self.was_written(path)
            && !file_name(path).starts_with("sample")
    }

    pub fn is_own_business(&self, view: &StepView<'_>, path: &str) -> bool {
        matches!(self.path_class(view, path), PathClass::Scratch | PathClass::Housekeeping)
    }

    /// In a folder that the call or the command line names.
    pub fn is_in_given_folder(&self, view: &StepView<'_>, path: &str) -> bool {
        view.asked.holder_of(path).or(self.given.holder_of(path)).is_some_and(|holder| holder != "/")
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
