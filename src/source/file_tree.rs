//! Which files of a tree are read, and why the others are not. No link is followed, and no ignore file is obeyed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::plugins::layout;
use super::syntax::Language;
use crate::text::paths::{extension, name_matches};

const MAX_FILES: usize = 200_000;
const LEFT_OUT: &[(&str, &str)] = &[
    (
        "tests",
        "test tests __tests__ spec e2e test_*.py *_test.py conftest.py *_test.go *_spec.rb *Test.java *Tests.cs *Test.php",
    ),
    ("fixtures", "fixtures __fixtures__ testdata __mocks__"),
    ("docs", "doc docs example examples"),
    ("vendored", "node_modules vendor third_party site-packages venv .venv"),
];
/// They hold no source, or only what was made from it.
const NOT_SOURCE: &str = ".git __pycache__ .mypy_cache *.d.ts *.d.mts *.d.cts";

#[derive(Default)]
pub struct Tree {
    pub sources: Vec<PathBuf>,
    pub manifests: Vec<PathBuf>,
    /// What an agent reads or runs, sources too.
    pub agents_files: Vec<PathBuf>,
    /// Texts, settings and shell scripts, which count only if one of those names them.
    pub other_files: BTreeSet<PathBuf>,
    pub left_out: BTreeMap<String, usize>,
    /// What should have been read and was not, with the reason.
    pub unread: Vec<(PathBuf, String)>,
}

pub fn language_of(path: &Path) -> Option<&'static Language> {
    Language::of_extension(extension(&path.to_string_lossy()))
}

fn is_among(name: &str, patterns: &str) -> bool {
    patterns.split(' ').any(|pattern| name_matches(pattern, name))
}

fn reason_to_leave_out(path: &Path, name: &str) -> Option<&'static str> {
    let is_built = ["dist", "build", "target", "out", "obj"].contains(&name) && path.with_file_name("src").is_dir();
    let by_name = LEFT_OUT.iter().find(|(_, patterns)| is_among(name, patterns)).map(|(reason, _)| *reason);
    by_name
        .or((name.contains(".test.") || name.contains(".spec.")).then_some("tests"))
        .or(is_built.then_some("built from src"))
}

pub fn walk(root: &Path, all_files: bool) -> std::io::Result<Tree> {
    let mut tree = Tree::default();
    if !root.metadata()?.is_dir() {
        let is_for_an_agent = layout::is_agents_file(root) || root.ancestors().skip(1).any(layout::is_agents_folder);
        if language_of(root).is_some() {
            tree.sources.push(root.to_owned());
        } else if is_for_an_agent && root.is_file() && layout::format_of(root, true).is_some() {
            tree.agents_files.push(root.to_owned());
        } else {
            return Err(std::io::Error::other("it is in no language that can be scanned"));
        }
        return Ok(tree);
    }
    let mut folders = vec![(root.to_owned(), false)];
    while let Some((folder, is_below_one)) = folders.pop() {
        let is_agents_folder = is_below_one || layout::is_agents_folder(&folder);
        let entries = match folder.read_dir() {
            Ok(entries) if tree.sources.len() + tree.agents_files.len() < MAX_FILES => entries,
            Err(error) if folder == root => return Err(error),
            other => {
                let reason =
                    other.map_or_else(|error| error.to_string(), |_| format!("past the first {MAX_FILES} files"));
                tree.unread.push((folder, reason));
                continue;
            }
        };
        for entry in entries.flatten() {
            let (path, name, kind) =
                (entry.path(), entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
            let is_a_source = language_of(&path).is_some();
            let has_a_format = !kind.is_dir() && layout::format_of(&path, is_agents_folder).is_some();
            let is_for_an_agent = (has_a_format || is_a_source) && (is_agents_folder || layout::is_agents_file(&path));
            let is_wanted = (kind.is_dir() || is_a_source || is_for_an_agent || kind.is_symlink() && !path.is_file())
                && !is_among(&name, NOT_SOURCE);
            let target = || path.canonicalize().ok().filter(|real| kind.is_symlink() && real.starts_with(root));
            // A skill's docs and examples are what the agent is told to read and run.
            let applies = |reason: &&str| !all_files && (!is_agents_folder || *reason == "vendored");
            match reason_to_leave_out(&path, &name).filter(applies) {
                _ if name == "package.json" && kind.is_file() => tree.manifests.push(path),
                _ if !is_wanted => tree.other_files.extend((has_a_format && kind.is_file()).then_some(path)),
                Some(reason) => *tree.left_out.entry(reason.to_owned()).or_default() += 1,
                None if kind.is_dir() => folders.push((path, is_agents_folder)),
                None if kind.is_file() => {
                    tree.agents_files.extend(is_for_an_agent.then(|| path.clone()));
                    tree.sources.extend(is_a_source.then_some(path));
                }
                // Only the link's place makes its target something that an agent reads.
                None if is_for_an_agent && has_a_format && target().is_some_and(|real| real.is_file()) => {
                    tree.agents_files.push(path)
                }
                // The link's target is in the tree, so it is read anyway.
                None if target()
                    .is_some_and(|real| !layout::is_agents_folder(&path) || layout::is_agents_folder(&real)) =>
                {
                    *tree.left_out.entry("links".to_owned()).or_default() += 1
                }
                None => tree.unread.push((path, "a link or a device, which is not followed".to_owned())),
            }
        }
    }
    tree.sources.sort();
    Ok(tree)
}
