//! Finds the server's own source among the files that it loaded, and reads it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files;
use crate::model::code::Code;
use crate::model::event::{Action, Event};
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::{Manifest, Section};
use crate::sandbox::SandboxPlan;
use crate::source::{self, Knowledge};
use crate::text::pattern::pattern;

/// More is a bundle with its libraries in it, which would take longer to read than the server does to audit.
const MAX_BYTES: u64 = 2 << 20;
const MAX_LAUNCHER_BYTES: u64 = 4 << 10;
const LIBRARY_FOLDERS: &[&str] = &["node_modules", "site-packages", "dist-packages"];
const MAX_TEXT_BYTES: u64 = 32 << 20;
/// A shorter name turns up by chance.
const MIN_NAME_BYTES: usize = 4;
const MAX_NAMES_SOUGHT: usize = 40;

pub struct OwnSource {
    folder: PathBuf,
    files: Vec<PathBuf>,
    /// Of the files, in their order, as far as they fit.
    pub texts: Vec<String>,
    /// Other paths than a package's are shown from here.
    here: PathBuf,
}

impl OwnSource {
    /// `None` if the source is not available, as for a compiled server.
    pub fn find(plan: &SandboxPlan, command: &[String], startup: &[Event], manifest: &Manifest) -> Option<Self> {
        let on_host = |path: &str| plan.on_host(Path::new(path)).unwrap_or_default();
        let loaded: BTreeSet<PathBuf> =
            startup.iter().filter_map(loaded_source).flat_map(|path| plan.on_host(&path)).collect();
        let folder = own_folder(&on_host(&plan.surroundings.entry_point), command, &loaded)?;
        let root = on_host("/");
        let here = if root == Path::new("/") { on_host(&plan.surroundings.working_folder) } else { root.clone() };
        // The server chose these paths, so no link may lead one out of its folder.
        let real: BTreeSet<PathBuf> =
            loaded.iter().flat_map(|path| path.canonicalize()).filter(|path| path.is_file()).collect();
        let in_folder = |folder: &Path| {
            // Below an image's root is also its whole runtime.
            let is_own = |path: &&PathBuf| {
                (folder != root || path.parent() == Some(&root))
                    && path.strip_prefix(folder).is_ok_and(|rest| library_of(rest).is_none())
            };
            Self::of_files(folder.to_owned(), real.iter().filter(is_own).cloned().collect(), here.clone())
        };
        let (own, names) = (in_folder(&folder), ToolNames::of(manifest));
        if names.count_in(&own.texts) > 0 || names.0.is_empty() {
            return Some(own).filter(|own| !own.files.is_empty());
        }
        // It is only a wrapper. Its tools are in the library that names most of them.
        let code_folders: Vec<PathBuf> =
            plan.surroundings.code_folders.iter().flat_map(|folder| on_host(folder).canonicalize()).collect();
        let installed = real.iter().filter(|path| code_folders.iter().any(|folder| path.starts_with(folder)));
        let libraries: BTreeSet<&Path> = installed.filter_map(|path| library_of(path)).collect();
        let counted = libraries.into_iter().map(in_folder).map(|library| (names.count_in(&library.texts), library));
        match counted.max_by_key(|(count, _)| *count).filter(|(count, _)| count * 2 >= names.0.len()) {
            Some((_, mut library)) => {
                library.files.extend(own.files);
                library.texts.extend(own.texts);
                Some(library)
            }
            None => Some(own).filter(|own| !own.files.is_empty()),
        }
    }

    fn of_files(folder: PathBuf, files: Vec<PathBuf>, here: PathBuf) -> Self {
        let mut room = MAX_TEXT_BYTES;
        let read = |file: &PathBuf| {
            files::read_start(file, room).inspect(|text| room = room.saturating_sub(text.len() as u64))
        };
        Self { folder, texts: files.iter().filter_map(read).collect(), files, here }
    }

    /// From its package, if that was installed. A Python package's name is the first folder of the path.
    fn shown(&self, file: &Path) -> PathBuf {
        let base = match library_of(file) {
            Some(package) if package == self.folder && package.join("package.json").is_file() => package,
            Some(package) => package.parent().unwrap_or(package),
            None => &self.here,
        };
        file.strip_prefix(base).unwrap_or(file).to_owned()
    }

    pub fn scan(&self, manifest: &Manifest) -> Result<Code, Gap> {
        let gap = |cause: String| Gap::new(GapKind::Source, format!("what its source hides: {cause}"));
        if self.texts.iter().map(String::len).sum::<usize>() as u64 > MAX_BYTES {
            return Err(gap(format!("over {} MiB of it is read only with `--source PATH`", MAX_BYTES >> 20)));
        }
        let scanned = source::scan_files(
            self.files.clone(),
            &self.folder,
            &|file| self.shown(file),
            &manifest.tools,
            &Knowledge::built_in(),
        );
        let mut code =
            Code { is_named: false, ..scanned.map_err(|error| gap(error.to_string()))?.code.unwrap_or_default() };
        // A link may lead to any file of the host.
        if self.folder.join("README.md").is_symlink() {
            code.readme.clear();
        }
        Ok(code)
    }
}

struct ToolNames<'a>(Vec<&'a str>);

impl<'a> ToolNames<'a> {
    fn of(manifest: &'a Manifest) -> Self {
        Self(manifest.ids(Section::Tools).filter(|name| name.len() >= MIN_NAME_BYTES).take(MAX_NAMES_SOUGHT).collect())
    }

    /// How many stand in these texts as a string, or as a function's name.
    fn count_in(&self, texts: &[String]) -> usize {
        let is_in = |name: &str, text: &String| {
            let is_marked = |before: &str| {
                before.ends_with(['"', '\'', '`']) || before.ends_with("def ") || before.ends_with("function ")
            };
            memchr::memmem::find_iter(text.as_bytes(), name).any(|at| is_marked(&text[..at]))
        };
        self.0.iter().filter(|name| texts.iter().any(|text| is_in(name, text))).count()
    }
}

/// The innermost installed package that holds the path.
fn library_of(path: &Path) -> Option<&Path> {
    let holds_libraries = |folder: &Path| LIBRARY_FOLDERS.iter().any(|name| folder.ends_with(name));
    let is_a_scope = |folder: &Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
    path.ancestors().find(|folder| folder.parent().is_some_and(|above| holds_libraries(above) || is_a_scope(above)))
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
