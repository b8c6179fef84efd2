//! An MCP bundle: a `.mcpb` or `.dxt` archive, or the folder that a client has unpacked one into.

use std::path::Path;

use super::inputs::Input;
use super::user::{mentions, settings_at};
use super::{ConfigError, Entry, Word, entries, expand};
use crate::files::{self, Archive, Node};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Package, Registry};
use crate::model::origin::{Extension, ExtensionKind};
use crate::text::paths::extension;
use crate::text::{listed, shorten};

const MANIFEST: &str = "manifest.json";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;

pub fn is_an_archive(path: &str) -> bool {
    ["mcpb", "dxt"].contains(&extension(path).to_lowercase().as_str())
}

/// Browser extensions and web apps have a file of this name too.
pub fn is_a_manifest(path: &Path) -> bool {
    let is_installed = path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("Claude Extensions"));
    path.ends_with(MANIFEST)
        && (is_installed || mentions(path, &["\"server\""]) && mentions(path, &["mcp_config", "entry_point"]))
}

pub fn read_archive(path: &Path) -> Result<Entry, ConfigError> {
    let mut archive = Archive::open(path)?;
    let text = archive.read_text(MANIFEST, MAX_MANIFEST_BYTES)?;
    let text = text.ok_or(std::io::Error::other(format!("it has no {MANIFEST} at its top")))?;
    let read = || entry(&Node::parse(&text, "json")?, path, Node::NULL);
    let entry = read().map_err(|error| std::io::Error::other(format!("{MANIFEST}: {error}")))?;
    let package = entry.origin.extension.as_ref().map(|bundle| Package {
        registry: Registry::Mcpb,
        name: bundle.name.clone(),
        version: bundle.version.clone().unwrap_or_default(),
        integrity: format!("sha256:{}", archive.sha256),
        is_local: false,
        platform: None,
    });
    Ok(Entry { package, ..entry })
}

/// Claude Desktop keeps the settings of `Claude Extensions/ID` in `Claude Extensions Settings/ID.json`.
pub fn read_manifest(path: &Path) -> Result<Entry, ConfigError> {
    let manifest = Node::parse(&files::read_text(path, MAX_MANIFEST_BYTES)?, "json")?;
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let id = folder.file_name().unwrap_or_default().display();
    let settings = folder.parent().filter(|parent| parent.ends_with("Claude Extensions"));
    let settings = settings.map(|it| settings_at(&it.with_file_name(format!("Claude Extensions Settings/{id}.json"))));
    let settings = settings.as_ref().unwrap_or(Node::NULL);
    let mut entry = entry(&manifest, folder, settings.get("userConfig"))?;
    entry.origin.is_disabled = settings.get("isEnabled").text() == Some("false");
    Ok(entry)
}

fn entry(manifest: &Node, path: &Path, saved: &Node) -> Result<Entry, ConfigError> {
    let name = manifest.get("name").text().ok_or(ConfigError::Shape(manifest.line, "it has no `name`"))?;
    let server = manifest.get("server");
    if server.fields().is_empty() {
        return Err(ConfigError::Shape(manifest.line, "it has no `server`"));
    }
    let mut entry = on_platform(name, server, "linux");
    if entry.command.is_empty() && entry.gap.is_none() {
        return Err(ConfigError::Shape(
            server.line,
            "its `server` has neither a command nor a known type and entry point",
        ));
    }
    if !server.get("mcp_config").get("platform_overrides").is_null() {
        entry.variants = ["darwin", "win32"].map(|platform| on_platform(name, server, platform)).into();
    }
    entry.inputs = Input::all(manifest.get("user_config"), saved)?;
    entry.tools = manifest.get("tools").items().iter().map(Node::to_json).collect();
    // Scripts often run here all the same.
    let supported: Vec<&str> =
        manifest.get("compatibility").get("platforms").items().iter().filter_map(Node::text).collect();
    if server.get("type").text() == Some("binary") && !supported.is_empty() && !supported.contains(&"linux") {
        let platforms = shorten(&listed(supported, 3), 60);
        let why =
            format!("what it says and does: its program is built only for {platforms}; audit its bundle for Linux");
        entry.gap = entry.gap.or(Some(Gap::new(GapKind::NotObserved, why)));
    }
    entry.origin.extension = Some(Extension {
        kind: ExtensionKind::Bundle,
        name: name.to_owned(),
        version: manifest.get("version").text().map(String::from),
        path: path.display().to_string(),
        settings: Default::default(),
    });
    Ok(entry)
}

/// A platform's `command`, `args` and `env` each replace the general one.
fn on_platform(name: &str, server: &Node, platform: &str) -> Entry {
    let general = server.get("mcp_config");
    let special = general.get("platform_overrides").get(platform);
    let fields = general
        .fields()
        .iter()
        .chain(special.fields())
        .filter(|(name, _)| ["command", "args", "env"].contains(&&**name));
    let merged = Node::new(general.line.max(server.line), files::Shape::Map(fields.cloned().collect()));
    let mut entry = entries::entry((name.to_owned(), &merged));
    if entry.command.is_empty() {
        entry.command = by_type(server).unwrap_or_default();
    }
    for word in entry.command.iter_mut().chain(entry.variables.iter_mut().map(|(_, value)| value)) {
        if word.text.starts_with("${__dirname}\\") {
            word.text = word.text.replace('\\', "/");
        }
        word.text = expand(&word.text, |name, _| ["/", "pathSeparator"].contains(&name).then(|| "/".to_owned()));
    }
    entry
}

fn by_type(server: &Node) -> Option<Vec<Word>> {
    let entry_point = Word::of(server.get("entry_point"))?;
    let runner: &[&str] = match server.get("type").text()? {
        "node" => &["node"],
        "python" => &["python"],
        "uv" => &["uv", "run", "--directory", "${__dirname}"],
        "binary" => &[],
        _ => return None,
    };
    let path = format!("${{__dirname}}/{}", entry_point.text.trim_start_matches("${__dirname}/"));
    let words = runner.iter().map(|word| (*word).to_owned()).chain([path]);
    Some(words.map(|text| Word { text, line: entry_point.line }).collect())
}
