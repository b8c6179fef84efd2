//! Static analysis of a server's source: `syntax` parses it, `entry_points` finds its tools, and `taint` follows data
//! from each of them to sinks. None of the code is run.

mod entry_points;
mod evidence;
mod file_tree;
mod knowledge;
mod module;
mod observation;
mod plugins;
mod syntax;
mod taint;
mod text_search;

use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

pub use file_tree::language_of;
pub use knowledge::Knowledge;
use serde_json::Value;

use self::file_tree::Tree;
use self::module::{big_stack_threads, parse_all};
use self::plugins::Plugin;
use crate::files;
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Observation, Target, TargetKind};
use crate::model::origin::Origin;

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_README_BYTES: u64 = 64 << 10;

/// Scans a file or a tree. With `all_files`, also its tests, docs and vendored code.
pub fn scan(path: &Path, all_files: bool, knowledge: &Knowledge) -> io::Result<Observation> {
    let root = path.canonicalize()?;
    let shown = |file: &Path| match file.strip_prefix(&root) {
        Ok(rest) if !rest.as_os_str().is_empty() => {
            path.join(rest).strip_prefix(".").map_or_else(|_| path.join(rest), Path::to_owned)
        }
        _ => path.to_owned(),
    };
    let mut observation = observe(file_tree::walk(&root, all_files)?, &root, &shown, &[], knowledge)?;
    let (name, files) = (path.display().to_string(), observation.code.as_ref().map(|code| code.summary.files));
    observation.origin =
        Origin { path: Some(name.clone()), files, git_commit: files::commit_of(&root), ..Origin::default() };
    observation.target = Target { kind: TargetKind::Source, name, command: Vec::new() };
    Ok(observation)
}

/// Scans the files that a running server loaded from its own folder. Paths below `here` are shown relative to it.
/// The tools that it `listed` are looked for by name where no known SDK registers them.
pub fn scan_files(
    sources: Vec<PathBuf>,
    folder: &Path,
    shown: &(dyn Fn(&Path) -> PathBuf + Sync),
    listed: &[Value],
    knowledge: &Knowledge,
) -> io::Result<Observation> {
    observe(Tree { sources, ..Tree::default() }, folder, shown, listed, knowledge)
}

fn observe(
    mut tree: Tree,
    root: &Path,
    shown: &(dyn Fn(&Path) -> PathBuf + Sync),
    listed: &[Value],
    knowledge: &Knowledge,
) -> io::Result<Observation> {
    let begun = Observation::begun();
    tree.sources.retain(|path| {
        let reason = match std::fs::File::open(path).and_then(|file| file.metadata()) {
            Ok(file) if file.len() <= MAX_FILE_BYTES => return true,
            Ok(_) => format!("over {} MiB", MAX_FILE_BYTES >> 20),
            Err(error) => error.to_string(),
        };
        tree.unread.push((path.clone(), reason));
        false
    });
    tracing::debug!(files = tree.sources.len(), unread = tree.unread.len(), "scanning source");
    let plugin = Plugin::read(&mut tree, shown);
    let is_a_script: Vec<bool> = tree.sources.iter().map(|path| plugin.scripts.contains(path)).collect();
    let work = || {
        let modules = parse_all(&tree.sources, shown)?;
        let read = |path: &PathBuf| Some((shown(path).display().to_string(), files::read_start(path, MAX_FILE_BYTES)?));
        let packages = tree.manifests.iter().filter_map(read);
        let observation =
            observation::build(&modules, &packages.collect::<Vec<_>>(), plugin, &is_a_script, listed, knowledge);
        // Nothing needs to wait until the trees are freed.
        rayon::spawn(|| drop(modules));
        Ok::<_, io::Error>(observation)
    };
    let threads = big_stack_threads(tree.sources.len())?;
    let mut observation = std::panic::catch_unwind(AssertUnwindSafe(|| threads.install(work)))
        .map_err(|_| io::Error::other("the scan failed"))??;
    let reasons = tree.unread.iter().map(|(path, reason)| format!("{}: {reason}", shown(path).display()));
    let unread = reasons.map(|reason| Gap::new(GapKind::UnreadSource, reason));
    observation.gaps.extend(unread.take(50));
    if let Some(code) = &mut observation.code {
        code.summary.left_out = tree.left_out;
        code.readme = files::read_start(&root.join("README.md"), MAX_README_BYTES).unwrap_or_default();
    }
    Ok(Observation { started_at: begun.started_at, ..observation })
}
