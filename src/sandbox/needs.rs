//! Which of the host's files a command needs in order to run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::environment::Variables;
use super::host::Host;
use crate::secrets::files::is_in_private_folder;
use crate::text::paths::{SHELLS, is_script};

const SYSTEM_FOLDERS: &[&str] =
    &["/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];
/// What an installed runtime keeps beside its `bin`.
const PREFIX_FOLDERS: &[&str] = &["bin", "lib", "lib64", "libexec", "share", "ssl", "conf", "tools", "Cellar", "opt"];
const PROJECT_MARKERS: &[&str] = &["package.json", "pyproject.toml", "setup.py", "requirements.txt", "Gemfile", ".git"];
/// Variables that name folders or files from which a runtime loads code or certificates.
const RUNTIME_VARIABLES: &[&str] = &[
    "PYTHONPATH",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "NODE_PATH",
    "JAVA_HOME",
    "DOTNET_ROOT",
    "GEM_HOME",
    "LD_LIBRARY_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];
const VERSION_FILES: &[&str] = &[".tool-versions", ".python-version", ".nvmrc", ".node-version"];
const MOST_LINKS: usize = 40;

/// Why a path is shown. Where there are two reasons, the later one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Only on `PATH`: the server starts without it.
    Searched,
    System,
    Runtime,
    /// The working folder, and paths that the user named.
    Data,
    Code,
}

#[derive(Debug, Default)]
pub struct Needs {
    /// Without symbolic links.
    pub paths: BTreeMap<PathBuf, Role>,
    /// The links that lead to them.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Folders that must exist, without what the host keeps in them.
    pub empty_folders: BTreeSet<PathBuf>,
    pub given_paths: Vec<PathBuf>,
    pub entry_point: PathBuf,
}

pub struct Finder<'a> {
    host: &'a Host,
    search_path: &'a str,
    needs: Needs,
}

impl<'a> Finder<'a> {
    /// Starts with what every command needs.
    pub fn new(host: &'a Host, variables: &'a Variables) -> Self {
        let search_path = variables.get("PATH").map_or(host.path(), String::as_str);
        let mut finder = Self { host, search_path, needs: Needs::default() };
        for folder in SYSTEM_FOLDERS {
            finder.show(Path::new(folder), Role::System);
        }
        for folder in search_path.split(':').filter(|folder| folder.starts_with('/')) {
            finder.show_installation(Path::new(folder), Role::Searched);
        }
        for list in RUNTIME_VARIABLES.iter().filter_map(|name| variables.get(*name)) {
            for path in list.split(':').filter(|path| !path.is_empty()) {
                finder.show(&host.absolute(path), Role::Runtime);
            }
        }
        for name in VERSION_FILES {
            finder.show(&host.home.join(name), Role::Runtime);
        }
        // The home is known by its real path, and may be reached by another.
        host.variables.get("HOME").and_then(|home| finder.resolve(Path::new(home)));
        finder
    }

    pub fn finish(self) -> Needs {
        self.needs
    }

    pub fn add_command(&mut self, program: &Path, arguments: &[String]) {
        // Every virtual environment links to the same interpreter, so there the link is what tells them apart.
        let is_virtual = program.ancestors().nth(2).is_some_and(|prefix| prefix.join("pyvenv.cfg").is_file());
        self.needs.entry_point = self.resolve(program).filter(|_| !is_virtual).unwrap_or_else(|| program.to_owned());
        self.add_program(program, 0);
        let is_shell = SHELLS.iter().any(|shell| program.ends_with(shell));
        let inner = |word: &String| {
            shlex::split(&word.replace(';', " ")).filter(|_| is_shell).unwrap_or_else(|| vec![word.clone()])
        };
        let arguments: Vec<String> = arguments.iter().flat_map(inner).collect();
        let mut found_script = false;
        for (index, argument) in arguments.iter().enumerate() {
            let value = argument.split_once('=').map_or(argument.as_str(), |(_, value)| value);
            let path = self.host.absolute(value);
            if index > 0 && arguments[index - 1] == "-m" {
                self.add_module(value);
            } else if path.is_file() && (is_script(value) || super::host::is_executable(&path)) {
                self.add_program(&path, 0);
                if !std::mem::replace(&mut found_script, true) {
                    self.needs.entry_point = self.resolve(&path).unwrap_or(path);
                }
            } else {
                self.add_given(value);
            }
        }
    }

    pub fn add_working_folder(&mut self) {
        self.show(&self.host.working_folder, Role::Data);
    }

    pub fn add_code(&mut self, folder: &Path) {
        self.show(folder, Role::Code);
    }

    /// A word from the user, which may be a path, or a URL that holds one.
    pub fn add_given(&mut self, word: &str) {
        let word = word.strip_prefix("file://").or_else(|| word.strip_prefix("sqlite:///")).unwrap_or(word);
        if word.is_empty() || word.starts_with('-') {
            return;
        }
        let path = self.host.absolute(word);
        if let Some(real) = self.show(&path, Role::Data) {
            self.needs.given_paths.push(real);
        } else if ["/", "./", "../", "~/"].iter().any(|start| word.starts_with(start))
            && let Some((parent, name)) = path.parent().and_then(|it| self.resolve(it)).zip(path.file_name())
        {
            // A file that the server will create.
            self.needs.given_paths.push(parent.join(name));
            self.needs.empty_folders.insert(parent);
        }
    }

    /// `python -m name` looks in the working folder first.
    fn add_module(&mut self, name: &str) {
        let top = name.split('.').next().unwrap_or(name);
        for candidate in [top.to_owned(), format!("{top}.py")] {
            if let Some(real) = self.show(&self.host.working_folder.join(candidate), Role::Code) {
                self.needs.entry_point = real;
            }
        }
    }

    fn add_program(&mut self, program: &Path, depth: usize) {
        let Some(real) = self.resolve(program).filter(|_| depth < 4) else { return };
        // A virtual environment's interpreter is a link out of it, so both ends count.
        for end in [program, &real] {
            let folder = end.parent().unwrap_or(end);
            if let Some(environment) = folder.parent().filter(|prefix| prefix.join("pyvenv.cfg").is_file()) {
                self.add_virtual_environment(environment);
            } else if ["bin", "sbin", "shims"].iter().any(|name| folder.ends_with(name)) && !in_node_modules(end) {
                self.show_installation(folder, Role::Runtime);
                self.add_project_of(end, false);
            } else {
                self.add_project_of(end, true);
            }
        }
        self.show(&real, Role::Runtime);
        for interpreter in programs_named_in(&real) {
            if let Some(interpreter) = self.host.find_program(&interpreter, self.search_path) {
                self.add_program(&interpreter, depth + 1);
            }
        }
    }

    fn add_virtual_environment(&mut self, environment: &Path) {
        if self.needs.paths.contains_key(environment) {
            return;
        }
        self.show(environment, Role::Runtime);
        self.add_program(&environment.join("bin/python"), 1);
        // An editable install keeps its code elsewhere, and names the place in a `.pth` file.
        let libraries = children(&environment.join("lib")).flat_map(|python| children(&python.join("site-packages")));
        for list in libraries.filter(|file| file.extension().is_some_and(|extension| extension == "pth")) {
            for folder in fs::read_to_string(list).unwrap_or_default().lines().filter(|line| line.starts_with('/')) {
                self.add_project_of(&Path::new(folder).join("__init__.py"), false);
            }
        }
        if let Some(project) = environment.parent().filter(|parent| parent.join("pyproject.toml").is_file()) {
            self.show(project, Role::Code);
        }
    }

    fn add_project_of(&mut self, file: &Path, or_its_folder: bool) {
        let is_system = |folder: &Path| SYSTEM_FOLDERS.iter().chain(&["/usr/local"]).any(|it| folder == Path::new(it));
        let host = self.host;
        let folders = || file.ancestors().skip(1).take_while(|folder| !host.is_too_wide(folder) && !is_system(folder));
        for modules in file.ancestors().skip(1).map(|folder| folder.join("node_modules")) {
            self.show(&modules, Role::Runtime);
        }
        let marked = folders().find(|folder| PROJECT_MARKERS.iter().any(|marker| folder.join(marker).exists()));
        // A version manager is often a Git checkout, and no project of the user's.
        let is_installed = |project: &Path| ["versions", "shims", "Cellar"].iter().any(|it| project.join(it).is_dir());
        if let Some(project) =
            marked.filter(|it| !is_installed(it)).or_else(|| folders().next().filter(|_| or_its_folder))
        {
            self.show(project, Role::Code);
        }
    }

    /// A folder of programs, and what they load from beside it.
    fn show_installation(&mut self, programs: &Path, role: Role) {
        let Some(programs) = self.show(programs, role) else { return };
        let Some(prefix) = programs.parent().filter(|prefix| prefix.parent().is_some()) else { return };
        if programs.ends_with("shims") || prefix.join("pyvenv.cfg").is_file() || prefix.ends_with("node_modules") {
            self.show(prefix, role);
        } else if programs.ends_with("bin") && prefix != self.host.home {
            for name in PREFIX_FOLDERS {
                self.show(&prefix.join(name), role);
            }
        }
    }

    /// Returns the real path, if there is one, even where it may not be shown.
    fn show(&mut self, path: &Path, role: Role) -> Option<PathBuf> {
        let real = self.resolve(path)?;
        let is_private = is_in_private_folder(&real.to_string_lossy());
        if real.is_dir() && (is_private || self.host.is_too_wide(&real)) {
            self.needs.empty_folders.insert(real.clone());
        } else if real.is_dir() || (real.is_file() && !["/proc", "/sys"].iter().any(|it| real.starts_with(it))) {
            self.needs.paths.entry(real.clone()).and_modify(|known| *known = role.max(*known)).or_insert(role);
        }
        Some(real)
    }

    /// Follows `path` to its end as the kernel would, and notes each link on the way.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let mut links = Vec::new();
        let real = follow(PathBuf::from("/"), path, &mut links)?;
        self.needs.links.extend(links);
        Some(real)
    }
}

fn follow(mut real: PathBuf, path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::RootDir => real = "/".into(),
            Component::ParentDir => drop(real.pop()),
            Component::Normal(name) if real.join(name).symlink_metadata().ok()?.is_symlink() => {
                let target = real.join(name).read_link().ok().filter(|_| links.len() < MOST_LINKS)?;
                links.push((real.join(name), target.clone()));
                real = follow(real, &target, links)?;
            }
            Component::Normal(name) => real.push(name),
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
    Some(real)
}

fn in_node_modules(path: &Path) -> bool {
    path.iter().any(|part| part == "node_modules")
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The interpreter on a script's first line, the program that `env` would look up, and what a wrapper hands over to.
fn programs_named_in(script: &Path) -> Vec<String> {
    let mut start = Vec::new();
    let _ = fs::File::open(script).and_then(|file| file.take(4096).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let words = line.split_whitespace().filter(|word| !word.starts_with('-') && !word.contains('='));
    let interpreters = words.take(if line.contains("/env ") { 2 } else { 1 }).map(String::from);
    let handovers =
        start.lines().filter(|_| line.ends_with("sh")).filter_map(|it| shlex::split(it.trim().strip_prefix("exec ")?));
    let paths =
        handovers.flatten().map(|word| word.replace("$HOME/", "~/")).filter(|word| word.starts_with(['/', '~']));
    interpreters.chain(paths.filter(|path| is_script(path) || path.contains("/bin/"))).collect()
}
