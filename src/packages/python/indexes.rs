//! The indexes that a project, script or list names. That file may be the server's, so uv gets a copy of only these
//! settings, and no index keeps its name: uv would send it the login that the user has under that name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::manifest::{items, texts};
use crate::text::sha256;

/// They choose among versions, and name no program, file or host.
const PLAIN_SETTINGS: &[&str] = &["no-index", "index-strategy", "prerelease", "resolution", "exclude-newer"];

#[derive(Clone, Debug, Default)]
pub struct ProjectIndexes {
    /// Each as a TOML table.
    indexes: Vec<String>,
    plain: BTreeMap<&'static str, String>,
    pub urls: Vec<String>,
}

impl ProjectIndexes {
    /// From `[tool.uv]` or a `uv.toml` in `folder`. What was added earlier goes first.
    pub fn add(&mut self, settings: &Value, folder: &Path) {
        let default = settings["index-url"].as_str().map(|url| json!({"url": url, "default": true}));
        let extra = texts(&settings["extra-index-url"]).map(|url| json!({"url": url}));
        for index in items(&settings["index"]).cloned().chain(default).chain(extra) {
            let (is_default, is_explicit) = (index["default"] == true, index["explicit"] == true);
            // An explicit one serves only what is tied to it, and as the default it also turns the usual one off.
            let url = index["url"].as_str().filter(|_| is_default || !is_explicit).map(|url| absolute_url(url, folder));
            if let Some(url) = url.filter(|url| !self.urls.contains(url)) {
                let fields = index_fields(&url, index["format"] == "flat").join(", ");
                self.indexes.push(format!("{{ {fields}, default = {is_default}, explicit = {is_explicit} }}"));
                self.urls.push(url);
            }
        }
        let links: Vec<String> = texts(&settings["find-links"]).map(|url| absolute_url(url, folder)).collect();
        if !links.is_empty() {
            let known = self.plain.remove("find-links").and_then(|list| serde_json::from_str(&list).ok());
            self.plain.insert("find-links", json!([known.unwrap_or_default(), links.clone()].concat()).to_string());
        }
        self.urls.extend(links);
        for name in PLAIN_SETTINGS.iter().filter(|name| settings[**name].is_string() || settings[**name].is_boolean()) {
            self.plain.entry(name).or_insert_with(|| settings[*name].to_string().replace('$', ""));
        }
    }

    /// As a `uv.toml`, which uv ranks below the user's flags and variables, and above the user's own file.
    pub fn to_settings(&self) -> String {
        let plain: String = self.plain.iter().map(|(name, value)| format!("{name} = {value}\n")).collect();
        format!("{plain}index = [{}]\n", self.indexes.join(", "))
    }
}

/// A `pyproject.toml` that ties each of these names to the index with that URL. uv takes this in no other form.
pub fn pinning_project(pins: &BTreeMap<String, String>) -> String {
    let names = json!(pins.keys().collect::<Vec<_>>());
    let mut text = format!("[project]\nname = 'mcp-behave-pins'\nversion = '0'\ndependencies = {names}\n");
    for (name, url) in pins {
        text += &format!("[tool.uv.sources.{name}]\nindex = '{}'\n", name_of(url));
    }
    for (url, name) in pins.iter().map(|(name, url)| (url, name)).collect::<BTreeMap<_, _>>() {
        let is_flat = local_folder(url).is_some_and(|folder| !folder.join(name).is_dir());
        text += &format!("[[tool.uv.index]]\nexplicit = true\n{}\n", index_fields(url, is_flat).join("\n"));
    }
    text
}

fn index_fields(url: &str, is_flat: bool) -> [String; 3] {
    let format = if is_flat { "flat" } else { "simple" };
    [format!("name = '{}'", name_of(url)), format!("url = {}", json!(url)), format!("format = '{format}'")]
}

fn name_of(url: &str) -> String {
    format!("index-{}", &sha256(url)[..16])
}

/// An index may be a folder. It may not refer to one of the user's variables.
pub fn absolute_url(url: &str, base: &Path) -> String {
    let from_path = || url::Url::from_file_path(base.join(url).canonicalize().unwrap_or(base.join(url))).ok();
    if url.contains("://") { url.replace('$', "%24") } else { from_path().map(String::from).unwrap_or_default() }
}

pub fn local_folder(url: &str) -> Option<PathBuf> {
    url::Url::parse(url).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// Whether `settings`, which are the user's, name this URL's host and port too.
pub fn is_among(url: &str, settings: &str) -> bool {
    let origin = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
    let mut words = settings.split(|c: char| c.is_whitespace() || "=\"',".contains(c)).filter(|it| it.contains("://"));
    local_folder(url).is_some() || words.any(|word| origin(word).is_some() && origin(word) == origin(url))
}
