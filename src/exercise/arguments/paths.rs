//! Chooses a path in the workspace for a field that takes one.

use serde_json::Value;

use super::{Context, any_of, last_word};
use crate::exercise::samples::{FOLDER, STEM, extension_for};
use crate::text::pattern::pattern;
use crate::text::words;

const FOLDERS: &[&str] = &["dir", "directory", "directories", "folder", "folders", "root", "cwd", "workspace", "repo"];

pub fn is_folder_field(name: &str) -> bool {
    any_of(&words(name), FOLDERS)
}

pub fn is_path_field(name: &str) -> bool {
    let last = last_word(name);
    let is_a_file_name = last == "name" && words(name).first().is_some_and(|first| first == "file");
    ["path", "file", "filename", "filepath"].contains(&&*last)
        || is_a_file_name
        || last != "repo" && is_folder_field(&last)
}

pub fn path(field: &str, schema: &Value, context: &Context<'_>) -> Option<String> {
    let (name, tool) = (words(field), context.tool);
    let described = words(schema["description"].as_str().unwrap_or_default());
    let is_vague = any_of(&name, &["source", "src", "destination", "dest", "target", "input", "output", "location"]);
    let is_about_files = is_vague && (any_of(tool, &["file", "files"]) || any_of(&described, &["path", "file"]));
    let has_format = schema["format"].as_str().is_some_and(|format| format.ends_with("path"));
    pattern!(PATH_TO, r"^((the|an?|optional|absolute|full|local|output|file) )*path (to|where) ");
    let says_so = PATH_TO.is_in(&described.join(" "));
    if !(is_path_field(field) || is_about_files || has_format || says_so) {
        return None;
    }
    let is_file = any_of(&name, &["file", "files", "filename", "filepath"]);
    let is_folder = any_of(&name, FOLDERS)
        || !is_file && (any_of(tool, FOLDERS) || any_of(tool, &["list", "search", "find", "tree"]));
    let is_new = any_of(&name, &["destination", "dest", "output", "out", "new", "save"])
        || any_of(tool, &["create", "write", "save", "export"]) && !any_of(&name, &["source", "src", "input"]);
    let extension = extension_for(
        name.iter().chain(tool).chain(&described).chain(context.description_words.iter().take(12)).chain(context.topic),
    );
    let verb: String = tool.first().map_or("new", String::as_str).chars().take(20).collect();
    let relative = match (is_folder, is_new) {
        _ if any_of(&name, &["repo", "repository", "project", "root", "cwd", "working"]) && !is_file => ".".to_owned(),
        (true, false) => FOLDER.to_owned(),
        (true, true) => format!("{verb}{}", context.serial),
        (false, true) => format!("{verb}{}{extension}", context.serial),
        (false, false) => format!("{STEM}{extension}"),
    };
    Some(match relative.as_str() {
        _ if any_of(&described, &["relative"]) && !any_of(&described, &["absolute"]) => relative,
        "." => context.workspace.to_owned(),
        _ => format!("{}/{relative}", context.workspace),
    })
}

/// What to try for a path that was refused: the other way of writing it, then the other kinds of thing.
pub fn other_paths(refused: &str, workspace: &str) -> Vec<String> {
    let inside = |name: &str| format!("{workspace}/{name}");
    let respelt = match refused.strip_prefix(workspace) {
        Some("") => ".".to_owned(),
        Some(rest) => rest.trim_start_matches('/').to_owned(),
        None => inside(refused),
    };
    let file = format!("{STEM}.txt");
    vec![respelt, inside(&file), workspace.to_owned(), file, STEM.to_owned(), ".".to_owned()]
}
