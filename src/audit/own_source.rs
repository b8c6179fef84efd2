//! Finds the server's own source among the files that it loaded, and reads it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files;
use crate::model::code::Code;
use crate::model::event::{Action, Event};
use crate::model::gap::{Gap, GapKind};
use crate::sandbox::SandboxPlan;
use crate::source::{self, Knowledge};
use crate::text::pattern::pattern;

/// More is a bundle with its libraries in it, which would take longer to read than the server does to audit.
const MAX_BYTES: u64 = 2 << 20;
const MAX_LAUNCHER_BYTES: u64 = 4 << 10;
const LIBRARY_FOLDERS: &[&str] = &["node_modules", "site-packages", "dist-packages"];

/// `None` if the source is not available, as for a compiled server.
pub fn read(plan: &SandboxPlan, command: &[String], startup: &[Event]) -> Result<Option<Code>, Gap> {
    let on_host = |path: &str| plan.on_host(Path::new(path)).unwrap_or_default();
    let loaded: BTreeSet<PathBuf> =
        startup.iter().filter_map(loaded_source).flat_map(|path| plan.on_host(&path)).collect();
    let Some(folder) = own_folder(&on_host(&plan.surroundings.entry_point), command, &loaded) else { return Ok(None) };
    let root = on_host("/");
    // The server chose these paths, so no link may lead one out of its folder.
    let is_own = |path: &PathBuf| {
        let rest = path.strip_prefix(&folder);
        // Below an image's root is also its whole runtime.
        path.is_file()
            && (folder != root || path.parent() == Some(&root))
            && rest.is_ok_and(|rest| !rest.iter().any(|part| LIBRARY_FOLDERS.iter().any(|name| part == *name)))
    };
    let own: BTreeSet<PathBuf> = loaded.iter().filter_map(|path| path.canonicalize().ok()).filter(is_own).collect();
    let gap = |cause: String| Gap::new(GapKind::Source, format!("what its source hides: {cause}"));
    if own.is_empty() {
        return Ok(None);
    } else if own.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum::<u64>() > MAX_BYTES {
        return Err(gap(format!("over {} MiB of it is read only with `--source PATH`", MAX_BYTES >> 20)));
    }
    let here = if root == Path::new("/") { on_host(&plan.surroundings.working_folder) } else { root };
    let scanned = source::scan_files(own.into_iter().collect(), &folder, &here, &Knowledge::built_in());
    let mut code = scanned.map_err(|error| gap(error.to_string()))?.code.map(|code| Code { is_named: false, ..code });
    // A link may lead to any file of the host.
    code.iter_mut().filter(|_| folder.join("README.md").is_symlink()).for_each(|code| code.readme.clear());
    Ok(code)
}

fn loaded_source(event: &Event) -> Option<PathBuf> {
    let Action::Read(file) = &event.action else { return None };
    // Python loads what it compiled earlier, or looks for that first.
    let path = match file.path.rsplit_once("/__pycache__/") {
        Some((folder, name)) => PathBuf::from(format!("{folder}/{}.py", name.split('.').next()?)),
        None => PathBuf::from(&file.path),
    };
    source::language_of(&path).map(|_| path)
}

fn own_folder(entry_point: &Path, command: &[String], loaded: &BTreeSet<PathBuf>) -> Option<PathBuf> {
    pattern!(LAUNCHED, r"(?m)^from ([\w.]+) import ");
    let folder = if entry_point.is_dir() {
        entry_point
    } else if source::language_of(entry_point).is_some() {
        let package = entry_point.ancestors().take(4).find(|folder| folder.join("package.json").is_file());
        package.or(entry_point.parent())?
    } else {
        // `python -m name`, or the launcher that pip wrote.
        let launcher = files::read_start(entry_point, MAX_LAUNCHER_BYTES).filter(|text| text.starts_with("#!"));
        let by_flag = command.windows(2).find(|pair| pair[0] == "-m").map(|pair| pair[1].as_str());
        let module = by_flag.or_else(|| Some(LAUNCHED.find(launcher.as_ref()?)?.value()))?;
        let top = module.split('.').next()?;
        let is_its_package = |folder: &&Path| folder.ends_with(top) || folder.ends_with(format!("{top}.py"));
        loaded.iter().find_map(|path| path.ancestors().find(is_its_package))?
    };
    folder.canonicalize().ok()
}
