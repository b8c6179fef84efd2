//! A plugin of Claude Code, Codex, Copilot or Cursor, or an extension of Gemini CLI: a folder with a manifest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::disabled::CLAUDE_SETTINGS;
use super::inputs::Input;
use super::places::CLAUDE_CODE;
use super::references::ROOT_NAMES;
use super::user::{matching, mentions};
use super::{ConfigError, ConfigFile, Entry, MAX_SERVERS, Word, bundles, entries, expand};
use crate::files::{self, Node, Shape};
use crate::model::gap::{Gap, GapKind};
use crate::model::origin::{Extension, ExtensionKind};
use crate::secrets::values::redact_url;
use crate::text::shorten;

/// One folder often has several, each for another client.
pub const MANIFESTS: &[&str] = &[
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    ".cursor-plugin/plugin.json",
    ".github/plugin/plugin.json",
    ".plugin/plugin.json",
    "gemini-extension.json",
    "plugin.json",
];
const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
const SERVER_FILES: &str = ".mcp.json|mcp.json";

pub fn has_files(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file()) || !matching(folder, SERVER_FILES).is_empty()
}

/// Other programs have a `plugin.json` too, and a plugin needs no manifest.
pub fn is_a_plugin(folder: &Path) -> bool {
    let server_files = matching(folder, SERVER_FILES);
    MANIFESTS.iter().chain([&MARKETPLACE]).any(|name| *name != "plugin.json" && folder.join(name).is_file())
        || folder.join("plugin.json").is_file() && !server_files.is_empty()
        || mentions(&folder.join("plugin.json"), &["mcpServers"])
        || server_files.iter().any(|path| mentions(path, &["PLUGIN_ROOT}"]))
}

/// The plugin that this file is the manifest of, or the list of servers of.
pub fn folder_of(file: &Path) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok().filter(|file| file.is_file())?;
    match MANIFESTS.iter().chain([&MARKETPLACE]).find(|name| file.ends_with(name)) {
        Some(name) => file.ancestors().nth(name.split('/').count()),
        None => file.parent().filter(|folder| matching(folder, SERVER_FILES).contains(&file) && is_a_plugin(folder)),
    }
    .map(Path::to_owned)
}

pub fn read(source: &ConfigFile) -> Result<Vec<Entry>, ConfigError> {
    let folder = source.path.canonicalize()?;
    let mut all = read_one(&folder, source, None)?;
    let path = folder.join(MARKETPLACE);
    // An installed plugin may be a copy of its whole marketplace.
    if source.plugin_id.is_none() && path.is_file() {
        let marketplace =
            parse(&path).inspect_err(|error| all.push(unreadable(&path, error))).unwrap_or(Node::NULL.clone());
        let base = folder.join(marketplace.get("metadata").get("pluginRoot").text().unwrap_or_default());
        for listing in marketplace.get("plugins").items() {
            let Some(name) = listing.get("source").text() else { continue };
            let Some(plugin) = inside(&folder, name).or_else(|| inside(&base, name)) else { continue };
            all.extend(read_one(&plugin, source, Some((path.clone(), listing.clone())))?);
            within_limit(&all)?;
        }
    }
    let mut seen = HashSet::new();
    all.retain(|entry| seen.insert((entry.name.clone(), entry.identity(), entry.problem.clone())));
    Ok(all)
}

/// `listing` is its entry in a marketplace, which can say all that a manifest can.
fn read_one(folder: &Path, source: &ConfigFile, listing: Option<(PathBuf, Node)>) -> Result<Vec<Entry>, ConfigError> {
    let paths = MANIFESTS.iter().map(|name| folder.join(name)).filter(|path| path.is_file());
    let (mut all, mut manifests) = (Vec::new(), Vec::new());
    for path in paths {
        match parse(&path) {
            Ok(manifest) => manifests.push((path, manifest)),
            Err(error) => all.push(unreadable(&path, &error)),
        }
    }
    manifests.extend(listing);
    let first = |field: &str| manifests.iter().map(|(_, node)| node.get(field)).find(|node| !node.is_null());
    let own_name = first("name").and_then(Node::text).map(String::from);
    let name = own_name.unwrap_or_else(|| folder.file_name().unwrap_or_default().display().to_string());

    for path in matching(folder, SERVER_FILES).iter().filter(|path| path.is_file()) {
        all.extend(in_file(path));
    }
    for (path, manifest) in &manifests {
        let declared = manifest.get("mcpServers");
        let parts = if let Shape::List(items) = &declared.shape { &items[..] } else { std::slice::from_ref(declared) };
        for part in parts {
            let entries = match Word::of(part) {
                Some(named) => by_path(folder, &named, &name),
                None => entries::in_list(Some(part.get("mcpServers")).filter(|it| !it.is_null()).unwrap_or(part)),
            };
            all.extend(entries.into_iter().map(|entry| entry.found_in(path)));
            within_limit(&all)?;
        }
    }

    let id = source.plugin_id.clone().unwrap_or(name);
    let is_claudes = source.client == Some(CLAUDE_CODE) && !all.is_empty();
    let settings = if is_claudes { source.user.settings(CLAUDE_SETTINGS, None) } else { Vec::new() };
    let mut saved = settings.iter().map(|layer| layer.get("pluginConfigs").get(&id).get("options"));
    let saved = saved.rfind(|options| !options.is_null()).unwrap_or(Node::NULL);
    let mut inputs = Input::all(first("userConfig").unwrap_or(Node::NULL), saved)?;
    // Gemini names each setting by its variable.
    let variables = first("settings").unwrap_or(Node::NULL).items().iter();
    let variables = variables.filter_map(|setting| Some(Input::of(setting.get("envVar").text()?, setting)));
    inputs.extend(variables.map(|input| Input { is_required: true, ..input }));
    let data = format!("~/.claude/plugins/data/{}", id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-"));
    let plugin = Extension {
        kind: ExtensionKind::Plugin,
        name: id,
        version: first("version").and_then(Node::text).map(String::from),
        path: folder.display().to_string(),
        settings: Default::default(),
    };
    for entry in all.iter_mut().filter(|entry| entry.origin.extension.is_none()) {
        entry.origin.extension = Some(plugin.clone());
        entry.inputs.extend(inputs.iter().cloned());
        entry.data_folder =
            source.user.find(&data, None).pop().filter(|_| is_claudes).and_then(|it| it.canonicalize().ok());
    }
    Ok(all)
}

fn by_path(folder: &Path, named: &Word, plugin: &str) -> Vec<Entry> {
    let relative = expand(&named.text, |name, _| ROOT_NAMES.contains(&name).then(|| ".".to_owned()));
    let mut lost = Entry { name: plugin.to_owned(), ..Entry::default() };
    lost.origin.line = Some(named.line);
    let shown = shorten(&redact_url(&named.text), 200);
    match inside(folder, &relative).filter(|path| path.is_file()) {
        Some(path) if bundles::is_an_archive(&relative) => {
            vec![bundles::read_archive(&path).unwrap_or_else(|error| unreadable(&path, &error)).found_in(&path)]
        }
        Some(path) => in_file(&path),
        None if relative.contains("://") => {
            let why = format!("what it says and does: it is the bundle at {shown}; download that, and audit the file");
            vec![Entry { gap: Some(Gap::new(GapKind::NotObserved, why)), ..lost }]
        }
        None => {
            vec![lost.malformed(named.line, &format!("`mcpServers` names {shown}, which is no file of the plugin"))]
        }
    }
}

fn inside(folder: &Path, relative: &str) -> Option<PathBuf> {
    folder.join(relative.replace('\\', "/")).canonicalize().ok().filter(|path| path.starts_with(folder))
}

fn in_file(path: &Path) -> Vec<Entry> {
    match parse(path).and_then(|root| entries::find_all(&root)) {
        Ok(entries) => entries.into_iter().map(|entry| entry.found_in(path)).collect(),
        Err(error) => vec![unreadable(path, &error)],
    }
}

/// One broken file must not hide the plugin's other servers.
fn unreadable(path: &Path, error: &ConfigError) -> Entry {
    let mut entry = Entry { name: path.file_name().unwrap_or_default().display().to_string(), ..Entry::default() };
    entry.origin.line = Some(1);
    entry.with_problem(error.to_string()).found_in(path)
}

fn within_limit(entries: &[Entry]) -> Result<(), ConfigError> {
    if entries.len() > MAX_SERVERS { Err(ConfigError::TooMany) } else { Ok(()) }
}

fn parse(path: &Path) -> Result<Node, ConfigError> {
    Ok(Node::parse(&files::read_text(path, files::MAX_FILE_BYTES)?, "json")?)
}
