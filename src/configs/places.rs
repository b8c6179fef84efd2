//! Where each client keeps its servers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::user::{User, fits};
use super::{bundles, installed, plugins};

pub const CLAUDE_CODE: &str = "Claude Code";
pub const GEMINI: &str = "Gemini CLI";
pub const CODEX: &str = "Codex";
pub const COPILOT: &str = "Copilot CLI";

/// `User::find` says how to read a place.
const PLACES: &[(&str, &str)] = &[
    ("Claude Desktop", "Claude|claude/claude_desktop_config.json"),
    ("Claude Desktop", "Claude|claude/Claude Extensions/*/manifest.json"),
    ("VS Code", "Code|Code - Insiders|VSCodium/User/mcp.json|settings.json"),
    ("VS Code", "Code|Code - Insiders|VSCodium/User/profiles/*/mcp.json|settings.json"),
    ("VS Code", "~/.vscode-server/data/User|Machine/mcp.json|settings.json"),
    // Any editor that is built on VS Code can have these two.
    ("Cline", "*/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
    ("Roo", "*/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"),
    ("Zed", "zed|Zed/settings.json"),
    ("Goose", "goose/config.yaml"),
    ("Goose", "Block/goose/config/config.yaml"),
    ("OpenCode", "opencode/config.json|opencode.json|opencode.jsonc"),
    ("Devin", "devin/config.json|mcp_config.json"),
    (CLAUDE_CODE, "~/.claude.json"),
    (CLAUDE_CODE, "$CLAUDE_CONFIG_DIR/.claude.json"),
    ("Cursor", "~/.cursor/mcp.json"),
    ("Windsurf", "~/.codeium/windsurf/mcp_config.json"),
    (CODEX, "~/.codex/config.toml"),
    (CODEX, "$CODEX_HOME/config.toml"),
    (GEMINI, "~/.gemini/settings.json"),
    (GEMINI, "$GEMINI_CLI_HOME/.gemini/settings.json"),
    ("Continue", "~/.continue/config.yaml"),
    ("Continue", "~/.continue/mcpServers/*.json|*.yaml|*.yml"),
    ("Cline", "~/.cline/data/settings/cline_mcp_settings.json"),
    ("Cline", "~/.cline/mcp.json"),
    ("Cline", "$CLINE_DIR/data/settings/cline_mcp_settings.json"),
    ("Cline", "$CLINE_DATA_DIR/settings/cline_mcp_settings.json"),
    ("Cline", "$CLINE_MCP_SETTINGS_PATH"),
    (COPILOT, "~/.copilot/mcp-config.json"),
    (COPILOT, "$COPILOT_HOME/mcp-config.json"),
    ("OpenCode", "~/.opencode/opencode.json|opencode.jsonc"),
    ("OpenCode", "$OPENCODE_CONFIG"),
    ("OpenCode", "$OPENCODE_CONFIG_DIR/opencode.json|opencode.jsonc"),
    (CLAUDE_CODE, "/etc/claude-code/managed-mcp.json"),
    (CLAUDE_CODE, "/Library/Application Support/ClaudeCode/managed-mcp.json"),
    (CLAUDE_CODE, "/Program Files|ProgramData/ClaudeCode/managed-mcp.json"),
    (GEMINI, "/etc|ProgramData/gemini-cli/system-defaults.json|settings.json"),
    (GEMINI, "/Library/Application Support/GeminiCli/system-defaults.json|settings.json"),
    (GEMINI, "$GEMINI_CLI_SYSTEM_DEFAULTS_PATH"),
    (GEMINI, "$GEMINI_CLI_SYSTEM_SETTINGS_PATH"),
    (CODEX, "/etc/codex/config.toml"),
    ("OpenCode", "/etc|ProgramData/opencode/opencode.json|opencode.jsonc"),
    ("OpenCode", "/Library/Application Support/opencode/opencode.json|opencode.jsonc"),
    (CLAUDE_CODE, "./.mcp.json"),
    ("Cursor", "./.cursor/mcp.json"),
    ("VS Code", "./.vscode/mcp.json|settings.json"),
    (COPILOT, "./.github/mcp.json"),
    ("Zed", "./.zed/settings.json"),
    (CODEX, "./.codex/config.toml"),
    (GEMINI, "./.gemini/settings.json"),
    (GEMINI, "./.gemini/extensions/*/gemini-extension.json"),
    ("Roo", "./.roo/mcp.json"),
    ("Continue", "./.continue/mcpServers/*.json|*.yaml|*.yml"),
    ("Devin", "./.devin/config.json|config.local.json|mcp_config.json|mcp_config.local.json"),
    ("OpenCode", "./.opencode/opencode.json|opencode.jsonc"),
    ("OpenCode", "./opencode.json|opencode.jsonc"),
    ("MCP registry", "./server.json"),
];

#[derive(Clone, Debug)]
pub struct ConfigFile {
    /// For a plugin, its folder.
    pub path: PathBuf,
    /// The config itself, where it was typed in place of a path.
    pub inline: Option<String>,
    pub client: Option<&'static str>,
    pub project: Option<PathBuf>,
    pub user: User,
    /// What the client calls an installed plugin.
    pub plugin_id: Option<String>,
}

impl ConfigFile {
    pub(super) fn at(path: PathBuf, client: Option<&'static str>, user: &User) -> Self {
        Self { path, inline: None, client, project: None, user: user.clone(), plugin_id: None }
    }

    /// Each config that exists, without duplicates. `root` holds the system's folders, and perhaps other users' homes.
    pub fn all(root: &Path, project: &Path) -> Vec<Self> {
        let of_user = |user: &User| {
            let inline = user.variable("OPENCODE_CONFIG_CONTENT").map(|text| Self {
                inline: Some(text),
                ..Self::at("$OPENCODE_CONFIG_CONTENT".into(), Some("OpenCode"), user)
            });
            within(user, None).into_iter().chain(inline).chain(installed::plugins(user)).collect::<Vec<_>>()
        };
        let users = User::all(root);
        let mut seen = HashSet::new();
        let all = users.iter().flat_map(of_user).chain(in_folder(project, &users[0]));
        all.filter(|file| seen.insert((file.path.canonicalize().ok(), file.plugin_id.clone()))).collect()
    }

    /// What a word of the command line stands for: a file, a project's configs, a plugin, a bundle, stdin, or JSON.
    pub fn named(word: &str, root: &Path) -> Vec<Self> {
        let (path, user) = (PathBuf::from(word), User::current(root));
        if word.trim_start().starts_with(['{', '[', '"']) && !path.exists() {
            return vec![Self { inline: Some(word.to_owned()), ..Self::at("(inline)".into(), None, &user) }];
        } else if path.is_dir() {
            return in_folder(&path, &user);
        } else if let Some(folder) = plugins::folder_of(&path) {
            return vec![Self::at(folder, None, &user)];
        }
        let absolute = std::path::absolute(&path).unwrap_or_default();
        let mut known =
            PLACES.iter().filter_map(|(client, place)| Some((*client, *place, start_of(&absolute, place)?)));
        let client = known.clone().next().map(|(client, ..)| client);
        let project = known.find(|(_, place, start)| place.starts_with("./") && *start != user.home);
        vec![Self { project: project.map(|(.., start)| start.to_owned()), ..Self::at(path, client, &user) }]
    }

    /// The bundle or the plugin that the first word of a command names, in place of a program.
    pub fn extension_named(word: &str) -> Option<Self> {
        let path = Path::new(word);
        // A bare word may also be a program on the PATH, which a folder here must not replace.
        let is_a_program = !word.contains('/')
            && std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .any(|folder| folder.join(word).is_file());
        let found = match () {
            () if is_a_program || word.contains("://") => None,
            () if bundles::is_an_archive(word) || bundles::is_a_manifest(path) => Some(path.to_owned()),
            () if path.is_dir() => extensions_in(path).into_iter().next(),
            () => plugins::folder_of(path),
        };
        found.map(|path| Self::at(path, None, &User::current(Path::new("/"))))
    }
}

/// The folder that `path` lies at this place in.
fn start_of<'p>(path: &'p Path, place: &str) -> Option<&'p Path> {
    let parts: Vec<&str> = place.split('/').filter(|part| !["", ".", "~"].contains(part)).collect();
    let is_there = parts.iter().rev().zip(path.iter().rev()).all(|(part, name)| fits(part, &name.to_string_lossy()));
    path.ancestors().nth(parts.len()).filter(|_| is_there)
}

fn extensions_in(folder: &Path) -> Vec<PathBuf> {
    let plugin = plugins::is_a_plugin(folder).then(|| folder.to_owned());
    let bundle = Some(folder.join("manifest.json")).filter(|path| bundles::is_a_manifest(path));
    plugin.into_iter().chain(bundle).collect()
}

fn in_folder(folder: &Path, user: &User) -> Vec<ConfigFile> {
    let mut all = within(user, Some(folder));
    // A plugin reads its own `.mcp.json`.
    let is_its_own = |file: &mut ConfigFile| file.path.ends_with(".mcp.json") && plugins::is_a_plugin(folder);
    let client = all.extract_if(.., is_its_own).last().and_then(|file| file.client);
    let extensions = extensions_in(folder).into_iter();
    let extensions = extensions.map(|path| ConfigFile::at(path.clone(), client.filter(|_| path == folder), user));
    all.into_iter().chain(extensions).collect()
}

/// The configs of a project, or with `None` all the others.
fn within(user: &User, project: Option<&Path>) -> Vec<ConfigFile> {
    let places = PLACES.iter().filter(|(_, place)| place.starts_with("./") == project.is_some());
    let found =
        places.flat_map(|(client, place)| user.find(place, project).into_iter().map(move |path| (client, path)));
    let file = |(client, path): (&&'static str, PathBuf)| {
        let plugin = path.ends_with("gemini-extension.json").then(|| plugins::folder_of(&path)).flatten();
        let project = project.and_then(|folder| std::path::absolute(folder).ok());
        ConfigFile { project, ..ConfigFile::at(plugin.unwrap_or(path), Some(client), user) }
    };
    found.filter(|(_, path)| path.is_file()).map(file).collect()
}
