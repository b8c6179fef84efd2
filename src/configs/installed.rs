//! Finds the plugins and extensions that clients have installed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::places::{CLAUDE_CODE, CODEX, COPILOT, GEMINI};
use super::user::{User, matching, settings_at};
use super::{ConfigFile, plugins};
use crate::files::Node;

const CLAUDE_FOLDERS: &[&str] = &["~/.claude/plugins", "$CLAUDE_CONFIG_DIR/plugins"];
/// Each holds a folder for each marketplace, with one for each of its plugins.
const MARKETPLACES: &[(&str, &str)] = &[
    (CODEX, "~/.codex/plugins/cache"),
    (CODEX, "$CODEX_HOME/plugins/cache"),
    (COPILOT, "~/.copilot/installed-plugins"),
    (COPILOT, "$COPILOT_HOME/installed-plugins"),
    ("Cursor", "~/.cursor/plugins/cache"),
];
const GEMINI_EXTENSIONS: &[&str] = &["~/.gemini/extensions/*", "$GEMINI_CLI_HOME/.gemini/extensions/*"];

pub fn plugins(user: &User) -> Vec<ConfigFile> {
    let mut all = Vec::new();
    for folder in CLAUDE_FOLDERS.iter().flat_map(|place| user.find(place, None)) {
        // The cache also keeps what was removed, so it counts only where there is no index.
        match settings_at(&folder.join("installed_plugins.json")).get("plugins") {
            index if index.is_null() => all.extend(in_marketplaces(&folder.join("cache"), CLAUDE_CODE, user)),
            index => all.extend(in_index(index, &folder, user)),
        }
    }
    for (client, place) in MARKETPLACES {
        all.extend(user.find(place, None).iter().flat_map(|folder| in_marketplaces(folder, client, user)));
    }
    let extensions = GEMINI_EXTENSIONS.iter().flat_map(|place| user.find(place, None)).map(|folder| {
        let install = settings_at(&folder.join(".gemini-extension-install.json"));
        let linked = install.get("source").text().filter(|_| install.get("type").text() == Some("link"));
        (GEMINI, linked.map_or(folder, |source| user.reach(source)))
    });
    let local = user.find("~/.cursor/plugins/local/*", None).into_iter().map(|folder| ("Cursor", folder));
    let folders = extensions.chain(local).filter(|(_, folder)| folder.is_dir());
    all.extend(folders.map(|(client, folder)| ConfigFile::at(folder, Some(client), user)));
    all
}

/// Claude Code's, which has one install of each plugin, or a list of them.
fn in_index(index: &Node, folder: &Path, user: &User) -> Vec<ConfigFile> {
    let installs =
        index.fields().iter().flat_map(|(id, node)| node.items().iter().chain([node]).map(move |it| (id, it)));
    let file = |(id, install): (&String, &Node)| {
        let written = install.get("installPath").text()?.replace('\\', "/");
        // The home may have been moved, or mounted elsewhere.
        let moved = written.split_once("/.claude/plugins/").map(|(_, rest)| folder.join(rest));
        let path = moved.into_iter().chain([user.reach(&written)]).find(|path| path.is_dir())?;
        let project = install.get("projectPath").text().map(PathBuf::from);
        Some(ConfigFile { project, plugin_id: Some(id.clone()), ..ConfigFile::at(path, Some(CLAUDE_CODE), user) })
    };
    installs.filter_map(file).collect()
}

/// A plugin's folder may hold one for each version, of which the last to be written counts.
fn in_marketplaces(parent: &Path, client: &'static str, user: &User) -> Vec<ConfigFile> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut found = BTreeMap::new();
    for folder in matching(parent, "*/*") {
        let id = format!("{}@{}", name(&folder), name(folder.parent().unwrap_or(parent)));
        let mut versions = if plugins::has_files(&folder) { vec![folder] } else { matching(&folder, "*") };
        versions.retain(|version| plugins::has_files(version));
        let newest = versions.into_iter().max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        found.extend(newest.map(|path| (id, path)));
    }
    let file = |(id, path)| ConfigFile { plugin_id: Some(id), ..ConfigFile::at(path, Some(client), user) };
    found.into_iter().map(file).collect()
}
