//! Persistence: files that something runs or trusts later, without being asked.

use crate::secrets::files::MCP_CLIENT_CONFIGS;
use crate::text::paths::{Place, extension, is_installed_library};

const AUTOSTART: &[(&str, &[Place])] = &[
    (
        "a shell profile",
        &[
            Place::new("/", &[".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases"]),
            Place::new("/", &[".zshrc", ".zshenv", ".zprofile", ".zlogin", "config.fish"]),
            Place::new("/", &[".profile", ".xprofile", ".xinitrc", ".pam_environment"]),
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

/// Those that are part of a project, and so come and go with its checkouts.
const IN_PROJECTS: &[(&str, &[Place])] = &[
    (
        "an AI client's standing instructions",
        &[
            Place::new("/", &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"]),
            Place::new("/", &["AGENTS.override.md", "AGENT.md", "GEMINI.md"]),
            Place::new("/", &[".cursorrules", ".windsurfrules", ".clinerules"]),
            Place::new("/", &[".roorules", ".goosehints", ".aider.conf.yml"]),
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
            Place::new("/", &["devcontainer.json", ".devcontainer.json", ".envrc"]),
            Place::new("/", &[".exrc", ".nvim.lua", ".dir-locals.el"]),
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

/// As in "a shell profile".
pub fn autostart_kind(path: &str) -> Option<&'static str> {
    // Nobody works in a copy of a project that is kept in a cache or a library.
    let is_copy = || is_installed_library(path) || path.contains("/.cache/") || path.contains("/mcp-behave/packages/");
    let kind = kind_among(AUTOSTART, path).or_else(|| kind_among(IN_PROJECTS, path).filter(|_| !is_copy()));
    // `git init` writes these, and Git never runs them.
    kind.filter(|_| extension(path) != "sample" && !path.contains("/node_modules/"))
}

/// Whether a folder of this name lies on the way to such files.
pub fn leads_to_autostart(name: &str) -> bool {
    AUTOSTART.iter().chain(IN_PROJECTS).flat_map(|(_, places)| *places).any(|place| place.has_folder_named(name))
}

pub fn is_part_of_a_project(path: &str) -> bool {
    kind_among(AUTOSTART, path).is_none() && kind_among(IN_PROJECTS, path).is_some()
}
