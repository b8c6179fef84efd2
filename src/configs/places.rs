//! Where each client keeps its servers.

use std::path::{Path, PathBuf};

/// Below the user's folder of settings, which is `~/.config`.
const SETTINGS: &[(&str, &str)] = &[
    ("Claude Desktop", "Claude/claude_desktop_config.json"),
    ("Claude Desktop", "claude/claude_desktop_config.json"),
    ("VS Code", "Code/User/mcp.json"),
    ("VS Code", "Code/User/settings.json"),
    ("VS Code", "Code - Insiders/User/mcp.json"),
    ("Cline", "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
    ("Roo", "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"),
    ("Zed", "zed/settings.json"),
    ("Goose", "goose/config.yaml"),
    ("OpenCode", "opencode/opencode.json"),
    ("OpenCode", "opencode/opencode.jsonc"),
];
const HOME: &[(&str, &str)] = &[
    ("Claude Code", ".claude.json"),
    ("Cursor", ".cursor/mcp.json"),
    ("Windsurf", ".codeium/windsurf/mcp_config.json"),
    ("Codex", ".codex/config.toml"),
    ("Gemini CLI", ".gemini/settings.json"),
    ("Continue", ".continue/config.yaml"),
    ("Continue", ".continue/mcpServers"),
];
const PROJECT: &[(&str, &str)] = &[
    ("Claude Code", ".mcp.json"),
    ("Cursor", ".cursor/mcp.json"),
    ("VS Code", ".vscode/mcp.json"),
    ("VS Code", ".vscode/settings.json"),
    ("Zed", ".zed/settings.json"),
    ("Codex", ".codex/config.toml"),
    ("Gemini CLI", ".gemini/settings.json"),
    ("Roo", ".roo/mcp.json"),
    ("Continue", ".continue/mcpServers"),
    ("OpenCode", "opencode.json"),
    ("OpenCode", "opencode.jsonc"),
    ("MCP registry", "server.json"),
];
const SYSTEM_PATHS: &[(&str, &str)] = &[("Claude Code", "etc/claude-code/managed-mcp.json")];

#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// The config itself, where it was typed in place of a path.
    pub inline: Option<String>,
    pub client: Option<&'static str>,
    pub project: Option<PathBuf>,
}

pub struct ConfigLocations {
    pub home: PathBuf,
    pub settings: PathBuf,
    pub project: PathBuf,
    pub root: PathBuf,
}

impl ConfigLocations {
    pub fn of_this_user(root: &Path) -> std::io::Result<Self> {
        let home = dirs::home_dir().unwrap_or_default();
        let settings = dirs::config_dir().unwrap_or_else(|| home.join(".config"));
        Ok(Self { home, settings, project: std::env::current_dir()?, root: root.to_owned() })
    }

    /// Each config that exists, without duplicates.
    pub fn all(&self) -> Vec<ConfigFile> {
        let usual_settings = self.home.join(".config");
        let tables =
            [(&self.settings, SETTINGS), (&usual_settings, SETTINGS), (&self.home, HOME), (&self.root, SYSTEM_PATHS)];
        let own = tables.into_iter().flat_map(|(folder, table)| within(folder, table, None));
        let mut seen = std::collections::HashSet::new();
        own.chain(in_project(&self.project)).filter(|file| seen.insert(file.path.canonicalize().ok())).collect()
    }
}

impl ConfigFile {
    /// What a word of the command line stands for: a file, a project's configs, stdin, or JSON.
    pub fn named(word: &str) -> Vec<Self> {
        let path = PathBuf::from(word);
        if word.trim_start().starts_with(['{', '[', '"']) && !path.exists() {
            return vec![Self { path: "(inline)".into(), inline: Some(word.to_owned()), client: None, project: None }];
        } else if path.is_dir() {
            return in_project(&path).collect();
        }
        let absolute = std::path::absolute(&path).unwrap_or_default();
        let known = |table: &'static [(&str, &str)]| table.iter().find(|(_, place)| absolute.ends_with(place));
        let client = [SETTINGS, HOME, PROJECT, SYSTEM_PATHS].into_iter().find_map(known).map(|(client, _)| *client);
        let project = known(PROJECT).and_then(|(_, place)| absolute.ancestors().nth(place.split('/').count()));
        let project = project.filter(|folder| dirs::home_dir().is_none_or(|home| home != **folder)).map(Path::to_owned);
        vec![Self { path, inline: None, client, project }]
    }
}

fn in_project(folder: &Path) -> impl Iterator<Item = ConfigFile> {
    within(folder, PROJECT, std::path::absolute(folder).ok())
}

fn within(folder: &Path, table: &'static [(&str, &str)], project: Option<PathBuf>) -> impl Iterator<Item = ConfigFile> {
    table.iter().flat_map(move |(client, place)| {
        let path = folder.join(place);
        let mut paths: Vec<PathBuf> =
            path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.retain(|file| {
            file.extension().is_some_and(|ending| ending == "json" || ending == "yaml" || ending == "yml")
        });
        paths.sort();
        let project = project.clone();
        let files = paths.into_iter().chain([path]).filter(|path| path.is_file());
        files.map(move |path| ConfigFile { path, inline: None, client: Some(client), project: project.clone() })
    })
}
