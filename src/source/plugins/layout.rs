//! Where plugins and clients keep what an agent reads and runs.

use std::path::Path;

use crate::configs::plugins::MANIFESTS;
use crate::files;
use crate::text::paths::extension;

const SKILL: &str = "SKILL.md";
const FOLDERS: &[&str] = &["skills", "commands", "agents", "hooks", "bin"];
/// A project's own skills and commands are in one of these.
const CLIENT_FOLDERS: &[&str] = &[".claude", ".cursor", ".gemini", ".codex", ".agents", ".opencode"];
const ROOT_FILES: &[&str] =
    &["GEMINI.md", "hooks.json", "settings.json", "settings.local.json", ".mcp.json", "mcp.json"];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Markdown,
    /// Hooks in JSON, or a command of Gemini's in TOML.
    Settings,
    ShellScript,
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
}

fn is_a_root(folder: &Path) -> bool {
    let has_a_skill = |all: std::fs::ReadDir| all.flatten().any(|skill| skill.path().join(SKILL).is_file());
    is_named(folder, CLIENT_FOLDERS)
        || MANIFESTS.iter().chain(&["hooks/hooks.json"]).any(|name| folder.join(name).is_file())
        || folder.join("skills").read_dir().is_ok_and(has_a_skill)
}

/// Whether an agent may read or run anything below this folder.
pub fn is_agents_folder(folder: &Path) -> bool {
    folder.join(SKILL).is_file() || is_named(folder, FOLDERS) && folder.parent().is_some_and(is_a_root)
}

/// Whether a client loads this file by its name, outside such a folder.
pub fn is_agents_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL))
        || root_of_manifest(path).is_some()
        || is_named(path, ROOT_FILES) && path.parent().is_some_and(is_a_root)
}

pub fn root_of_manifest(path: &Path) -> Option<&Path> {
    path.ancestors().nth(MANIFESTS.iter().find(|name| path.ends_with(name))?.split('/').count())
}

/// A file with no ending is opened only where `may_look_inside`.
pub fn format_of(path: &Path, may_look_inside: bool) -> Option<Format> {
    let is_a_script =
        |start: String| start.starts_with("#!") && start.lines().next().is_some_and(|line| line.contains("sh"));
    match &*extension(&path.file_name()?.to_string_lossy()).to_lowercase() {
        "md" | "markdown" | "txt" => Some(Format::Markdown),
        "json" | "toml" => Some(Format::Settings),
        "sh" | "bash" | "zsh" => Some(Format::ShellScript),
        "" if may_look_inside && files::read_start(path, 40).is_some_and(is_a_script) => Some(Format::ShellScript),
        _ => None,
    }
}
