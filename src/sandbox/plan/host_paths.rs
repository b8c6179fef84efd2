//! Finds the files of the host that a command needs in order to run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::stage_config::Program;
use super::text;
use crate::sandbox::host::{is_executable, is_in_any};
use crate::sandbox::{Host, Request, SandboxError, Variables, children};
use crate::secrets::files::is_in_private_folder;
use crate::text::paths::{SHELLS, is_script};

const SYSTEM_FOLDERS: &[&str] =
    &["/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];
/// What an installed runtime keeps beside its `bin`.
const PREFIX_FOLDERS: &[&str] = &["bin", "lib", "lib64", "libexec", "share", "ssl", "conf", "tools", "Cellar", "opt"];
pub const PROJECT_MARKERS: &[&str] =
    &["package.json", "pyproject.toml", "setup.py", "requirements.txt", "Gemfile", ".git"];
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
const MAX_LINKS_PER_PATH: usize = 40;
pub const NEVER_SHOWN: &str = "a home, a drive, a shared folder or a folder of credentials is never shown";

/// Why a path is shown. Of two roles, the one listed later wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Only on `PATH`: the server starts without it.
    OnPath,
    System,
    Runtime,
    /// The working folder, and paths that the user named.
    Data,
    Code,
}

#[derive(Debug, Default)]
pub struct HostPaths {
    /// Without symbolic links.
    pub paths: BTreeMap<PathBuf, Role>,
    /// The links that lead to them.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Folders that must exist, without what the host keeps in them.
    pub empty_folders: BTreeSet<PathBuf>,
    pub given_paths: Vec<PathBuf>,
    pub entry_point: PathBuf,
}

pub fn find(
    host: &Host,
    request: &Request,
    variables: &Variables,
    server: &Program,
) -> Result<HostPaths, SandboxError> {
    let search_path = variables.get("PATH").map_or(host.path(), String::as_str);
    let mut finder = Finder { host, search_path, needed: HostPaths::default() };
    finder.add_system(variables);
    finder.show(&host.working_folder, Role::Data);
    finder.add_command(Path::new(&server.path), &server.script.command[1..], !request.is_from_manifest);
    request.code.iter().for_each(|folder| drop(finder.show(folder, Role::Code)));
    request.programs.iter().for_each(|program| drop(finder.show(program, Role::Runtime)));
    request.variables.values().for_each(|value| finder.add_given(value));
    for path in &request.expose {
        exposable(host, path)?;
        finder.add_given(&text(path));
    }
    request.download.iter().flat_map(|download| &download.settings).for_each(|path| finder.add_given(&text(path)));
    Ok(finder.needed)
}

/// Whether the sandbox shows the folders that this variable names.
pub fn is_a_search_path(name: &str) -> bool {
    name == "PATH" || RUNTIME_VARIABLES.contains(&name)
}

/// Takes out of a manifest's search paths, such as `PYTHONPATH`, each folder that only they would show.
pub fn confine_search_paths(request: &mut Request, host: &Host) {
    let mut confined = request.code_variables.clone();
    for (name, list) in confined.iter_mut().filter(|(name, _)| is_a_search_path(name)) {
        let inherited = host.variables.get(name).map_or("", String::as_str);
        let is_shown = |part: &&str| match host.absolute(part).canonicalize() {
            Ok(real) => {
                inherited.split(':').any(|known| known == *part)
                    || SYSTEM_FOLDERS.iter().any(|folder| real.starts_with(folder))
                    || request.may_show(&real)
            }
            Err(_) => true,
        };
        *list = list.split(':').filter(is_shown).collect::<Vec<_>>().join(":");
    }
    request.code_variables = confined;
}

/// The real path, if the user may show it to a server.
pub fn exposable(host: &Host, path: &Path) -> Result<PathBuf, SandboxError> {
    let refuse = |reason: &str| SandboxError::NotExposable { path: text(path), reason: reason.to_owned() };
    let real = path.canonicalize().map_err(|error| refuse(&error.to_string()))?;
    if host.is_too_wide(&real) || is_in_private_folder(&text(&real)) { Err(refuse(NEVER_SHOWN)) } else { Ok(real) }
}

struct Finder<'a> {
    host: &'a Host,
    search_path: &'a str,
    needed: HostPaths,
}

impl Finder<'_> {
    /// What every command needs.
    fn add_system(&mut self, variables: &Variables) {
        for folder in SYSTEM_FOLDERS {
            self.show(Path::new(folder), Role::System);
        }
        for folder in self.search_path.split(':').filter(|folder| folder.starts_with('/')) {
            self.show_installation(Path::new(folder), Role::OnPath);
        }
        let lists = RUNTIME_VARIABLES.iter().filter_map(|name| variables.get(*name));
        for path in lists.flat_map(|list| list.split(':')).filter(|path| !path.is_empty()) {
            self.show(&self.host.absolute(path), Role::Runtime);
        }
        for name in VERSION_FILES {
            self.show(&self.host.home.join(name), Role::Runtime);
        }
        // `$HOME` may lead to the home through links, which the sandbox then needs too.
        self.host.variables.get("HOME").and_then(|home| self.resolve(Path::new(home)));
    }

    fn add_command(&mut self, program: &Path, arguments: &[String], are_given: bool) {
        // Every virtual environment links to the same interpreter, so there the link is what tells them apart.
        let is_virtual = program.ancestors().nth(2).is_some_and(|prefix| prefix.join("pyvenv.cfg").is_file());
        self.needed.entry_point = self.resolve(program).filter(|_| !is_virtual).unwrap_or_else(|| program.to_owned());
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
            } else if path.is_file() && (is_script(value) || is_executable(&path)) {
                self.add_program(&path, 0);
                if !std::mem::replace(&mut found_script, true) {
                    self.needed.entry_point = self.resolve(&path).unwrap_or(path);
                }
            } else if are_given {
                self.add_given(value);
            }
        }
    }

    /// A word from the user, which may be a path, or a URL that holds one.
    fn add_given(&mut self, word: &str) {
        let word = word.strip_prefix("file://").or_else(|| word.strip_prefix("sqlite:///")).unwrap_or(word);
        if word.is_empty() || word.starts_with('-') {
            return;
        }
        let path = self.host.absolute(word);
        if let Some(real) = self.show(&path, Role::Data) {
            self.needed.given_paths.push(real);
        } else if ["/", "./", "../", "~/"].iter().any(|start| word.starts_with(start))
            && let Some((parent, name)) = path.parent().and_then(|parent| self.resolve(parent)).zip(path.file_name())
        {
            // A file that the server will create.
            self.needed.given_paths.push(parent.join(name));
            self.needed.empty_folders.insert(parent);
        }
    }

    /// `python -m name` looks in the working folder first.
    fn add_module(&mut self, name: &str) {
        let top = name.split('.').next().unwrap_or(name);
        for candidate in [top.to_owned(), format!("{top}.py")] {
            if let Some(real) = self.show(&self.host.working_folder.join(candidate), Role::Code) {
                self.needed.entry_point = real;
            }
        }
    }

    fn add_program(&mut self, program: &Path, depth: usize) {
        let Some(real) = self.resolve(program).filter(|_| depth < 4) else { return };
        // A virtual environment's interpreter is a link out of it, so both ends count.
        for end in [program, &real] {
            let folder = end.parent().unwrap_or(end);
            if let Some(environment) = folder.parent().filter(|prefix| prefix.join("pyvenv.cfg").is_file()) {
                self.add_virtual_environment(environment, depth);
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

    fn add_virtual_environment(&mut self, environment: &Path, depth: usize) {
        if self.needed.paths.contains_key(environment) {
            return;
        }
        self.show(environment, Role::Runtime);
        // This leads back here, and `paths` does not know an environment by a link to it.
        self.add_program(&environment.join("bin/python"), depth + 1);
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

    fn add_project_of(&mut self, file: &Path, falls_back_to_folder: bool) {
        let is_system =
            |folder: &Path| SYSTEM_FOLDERS.iter().chain(&["/usr/local"]).any(|system| folder == Path::new(system));
        let host = self.host;
        let folders = || file.ancestors().skip(1).take_while(|folder| !host.is_too_wide(folder) && !is_system(folder));
        for modules in file.ancestors().skip(1).map(|folder| folder.join("node_modules")) {
            self.show(&modules, Role::Runtime);
        }
        let marked = folders().find(|folder| PROJECT_MARKERS.iter().any(|marker| folder.join(marker).exists()));
        // A version manager is often a Git checkout, but it is not the user's project.
        let is_installed =
            |project: &Path| ["versions", "shims", "Cellar"].iter().any(|name| project.join(name).is_dir());
        let project = marked.filter(|folder| !is_installed(folder));
        if let Some(project) = project.or_else(|| folders().next().filter(|_| falls_back_to_folder)) {
            self.show(project, Role::Code);
        }
    }

    /// A folder of programs, and the sibling folders that they load from.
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

    /// Makes `path` visible in the sandbox if that is safe. Either way, returns its real path if it exists.
    fn show(&mut self, path: &Path, role: Role) -> Option<PathBuf> {
        let real = self.resolve(path)?;
        let is_private = is_in_private_folder(&real.to_string_lossy());
        if real.is_dir() && (is_private || self.host.is_too_wide(&real)) {
            self.needed.empty_folders.insert(real.clone());
        } else if real.is_dir() || (real.is_file() && !is_in_any(&real, &["/proc", "/sys"])) {
            self.needed.paths.entry(real.clone()).and_modify(|known| *known = role.max(*known)).or_insert(role);
        }
        Some(real)
    }

    /// Follows `path` to its end as the kernel would, and notes each link on the way.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let mut links = Vec::new();
        let real = follow(PathBuf::from("/"), path, &mut links)?;
        self.needed.links.extend(links);
        Some(real)
    }
}

fn follow(mut real: PathBuf, path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::RootDir => real = "/".into(),
            Component::ParentDir => drop(real.pop()),
            Component::Normal(name) if real.join(name).symlink_metadata().ok()?.is_symlink() => {
                let target = real.join(name).read_link().ok().filter(|_| links.len() < MAX_LINKS_PER_PATH)?;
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

/// The interpreter on a script's first line, the program that `env` would look up, and what a shell wrapper `exec`s.
fn programs_named_in(script: &Path) -> Vec<String> {
    let mut start = Vec::new();
    let _ = fs::File::open(script).and_then(|file| file.take(4096).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let words = line.split_whitespace().filter(|word| !word.starts_with('-') && !word.contains('='));
    let interpreters = words.take(if line.contains("/env ") { 2 } else { 1 }).map(String::from);
    let execs = start.lines().filter(|_| line.ends_with("sh")).filter_map(|line| line.trim().strip_prefix("exec "));
    let words = execs.filter_map(shlex::split).flatten().map(|word| word.replace("$HOME/", "~/"));
    let paths = words.filter(|word| word.starts_with(['/', '~']));
    interpreters.chain(paths.filter(|path| is_script(path) || path.contains("/bin/"))).collect()
}
