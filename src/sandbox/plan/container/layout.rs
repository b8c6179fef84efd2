//! What is where in a container: its program, its code, its runtime, and the places that its user named.
//!
//! The image is a stranger's, so each of its paths reaches the host's disk only through `on_host`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::volumes::Volumes;
use crate::sandbox::host::{KERNEL_FOLDERS, is_executable, is_in_any};
use crate::sandbox::plan::host_paths::PROJECT_MARKERS;
use crate::sandbox::plan::stage_config::on_host;
use crate::sandbox::plan::{ca_bundles, text};
use crate::sandbox::{Container, SandboxError, children, resolve_in};
use crate::text::paths::{SHELLS, extension, file_name, is_script};

const MAX_READ_BYTES: u64 = 1 << 20;
const MAX_FOLDERS_SEARCHED: usize = 20_000;
const MAX_RUNTIME_FOLDERS: usize = 500;
/// They start the command that follows them.
const WRAPPERS: &[&str] = &["tini", "tini-static", "dumb-init", "catatonit", "env", "gosu", "su-exec", "uv"];
/// They hold what is made at run time, or another user's files.
const DATA_FOLDERS: &[&str] = &["/tmp", "/var/tmp", "/run", "/home", "/root", "/mnt", "/media"];
const SYSTEM_FOLDERS: &[&str] =
    &["/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/bin", "/sbin", "/etc"];

pub struct Layout<'a> {
    root: &'a Path,
    targets: &'a [PathBuf],
    decoys: &'a [(PathBuf, &'static str)],
    pub mounts: &'a [(PathBuf, PathBuf)],
    /// Those that are made if the image lacks them.
    pub folders: BTreeSet<PathBuf>,
    pub working_folder: PathBuf,
}

impl<'a> Layout<'a> {
    pub fn new(container: &'a Container, volumes: &'a Volumes) -> Self {
        let (root, folders) = (container.root.as_path(), volumes.folders.iter().cloned().collect());
        let Volumes { targets, decoys, mounts, .. } = volumes;
        let top = Self { root, targets, decoys, mounts, folders, working_folder: "/".into() };
        Self { working_folder: top.resolve(Path::new(&container.working_folder)), ..top }
    }

    pub fn resolve(&self, path: &Path) -> PathBuf {
        let whole = self.working_folder.join(path);
        resolve_in(self.root, &whole).unwrap_or_else(|_| crate::text::paths::absolute("/", &text(&whole)).into())
    }

    pub fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let mounts = self.mounts.iter().map(|(source, target)| (source.as_path(), target.as_path()));
        on_host(self.root, mounts, &self.working_folder.join(path))
    }

    pub fn is_from_host(&self, path: &Path) -> bool {
        self.mounts.iter().any(|(_, target)| path.starts_with(target))
    }

    /// Nothing of a volume, where secrets are not masked yet.
    pub fn read(&self, path: &Path) -> String {
        let file = self.on_host(path).filter(|file| file.starts_with(self.root));
        file.and_then(|file| crate::files::read_start(&file, MAX_READ_BYTES)).unwrap_or_default()
    }

    fn is(&self, path: &Path, test: fn(&Path) -> bool) -> bool {
        self.on_host(path).is_some_and(|path| test(&path))
    }

    fn is_folder(&self, path: &Path) -> bool {
        let mut made = self.folders.iter().chain(self.mounts.iter().map(|(_, target)| target));
        self.is(path, Path::is_dir)
            || self.folders.contains(path)
            || made.any(|low| low != path && low.starts_with(path))
    }

    /// Its last link is kept, since a program may go by the name that it was started under.
    fn find_program(&self, name: &str, search_path: &str) -> Option<PathBuf> {
        let folders = search_path.split(':').filter(|_| !name.contains('/')).chain(name.contains('/').then_some(""));
        let mut candidates = folders.map(|folder| self.working_folder.join(folder).join(name).components().collect());
        candidates.find(|path: &PathBuf| self.is(path, if name.contains('/') { Path::is_file } else { is_executable }))
    }

    pub fn program(&self, name: &str, search_path: &str) -> Result<PathBuf, SandboxError> {
        self.find_program(name, search_path).ok_or_else(|| SandboxError::Image {
            problem: format!("the image has no program `{name}`"),
            help: "words after the image replace its command; name a program that it has with `--entrypoint`"
                .to_owned(),
        })
    }

    /// The server's own script or program, behind the shells and wrappers that start it.
    pub fn entry_point(&self, command: &[String], search_path: &str) -> Option<PathBuf> {
        let has_shell = command.iter().any(|word| SHELLS.contains(&file_name(word)));
        let inner = |word: &String| shlex::split(&word.replace(';', " ")).filter(|_| has_shell);
        let mut words: Vec<String> =
            command.iter().flat_map(|word| inner(word).unwrap_or(vec![word.clone()])).collect();
        // A shell script often ends in `exec "$@"`, or in the server's command.
        let wrapper = self.find_program(words.first()?, search_path).map(|script| self.read(&script));
        let lines = wrapper.iter().filter(|script| is_a_shell_script(script)).flat_map(|script| script.lines());
        let last_exec = lines.filter_map(|line| line.trim().strip_prefix("exec ")).next_back();
        words.extend(last_exec.and_then(shlex::split).unwrap_or_default());

        let is_own = |path: &PathBuf| self.is(path, Path::is_file);
        let scripts = words.iter().filter(|word| is_script(word) && extension(word) != "sh");
        let script = scripts.map(|word| self.resolve(Path::new(word))).find(is_own);
        let top = words.windows(2).find(|pair| pair[0] == "-m").and_then(|pair| pair[1].split('.').next());
        let modules = top.into_iter().flat_map(|top| [top.to_owned(), format!("{top}.py")]);
        let module = || modules.map(|name| self.resolve(Path::new(&name))).find(|path| self.is(path, Path::exists));
        let is_a_wrapper = |word: &str| SHELLS.iter().chain(WRAPPERS).any(|wrapper| *wrapper == file_name(word));
        let programs = words.iter().filter(|word| !is_a_wrapper(word));
        let mut programs = programs.filter_map(|word| self.find_program(word, search_path));
        let program = || programs.find(|path| self.is(path, is_executable) && !is_a_shell_script(&self.read(path)));
        let shell_script =
            || words.iter().filter(|word| is_script(word)).map(|word| self.resolve(Path::new(word))).find(is_own);
        script.or_else(module).or_else(program).or_else(shell_script).map(|path| self.resolve(&path))
    }

    /// Those that the user's words name, and then the volumes.
    pub fn given_paths<'w>(&self, words: impl Iterator<Item = &'w String>, entry_point: &Path) -> Vec<PathBuf> {
        let named = words.filter_map(|word| {
            let word = word.split_once('=').map_or(word.as_str(), |(_, value)| value);
            let word = word.strip_prefix("file://").or_else(|| word.strip_prefix("sqlite:///")).unwrap_or(word);
            let path = self.resolve(Path::new(word));
            // It may be a file that the server will create.
            let is_a_path = ["/", "./", "../"].iter().any(|start| word.starts_with(start)) && !word.contains(':');
            let is_there = self.is(&path, Path::exists) || self.is_folder(&path);
            let may_be_made = is_a_path && path.parent().is_some_and(|parent| self.is_folder(parent));
            let is_code = path == entry_point || self.is(&path, is_executable);
            (!word.is_empty() && !word.starts_with('-') && !is_code && (is_there || may_be_made)).then_some(path)
        });
        let mut known = BTreeSet::new();
        named.chain(self.targets.iter().cloned()).filter(|path| known.insert(path.clone())).collect()
    }

    /// The first given folder that is meant for data.
    pub fn workspace(&self, given: &[PathBuf]) -> Option<PathBuf> {
        let is_system = |path: &Path| is_in_any(path, KERNEL_FOLDERS) || is_in_any(path, SYSTEM_FOLDERS);
        let is_for_data = |path: &&PathBuf| path.parent().is_some() && !is_system(path) && !text(path).contains("/.");
        given.iter().filter(is_for_data).find(|path| self.is_folder(path)).cloned()
    }

    /// The image chooses these, so none holds the decoys: a file in a server's own folder is judged more mildly.
    pub fn code_folders(&self, entry_point: &Path, home: &Path) -> BTreeSet<PathBuf> {
        let is_narrow = |folder: &&Path| {
            let mut wide = SYSTEM_FOLDERS.iter().chain(DATA_FOLDERS).map(Path::new).chain([home, Path::new("/opt")]);
            let is_hidden_in_home = folder.strip_prefix(home).is_ok_and(|rest| text(rest).starts_with('.'));
            let has_decoys = self.decoys.iter().any(|(decoy, _)| decoy.starts_with(folder));
            !wide.any(|wide| wide.starts_with(folder)) && !is_hidden_in_home && !has_decoys
        };
        let above = || entry_point.ancestors().skip(1).filter(is_narrow);
        let is_marked = |folder: &&Path| PROJECT_MARKERS.iter().any(|name| self.is(&folder.join(name), Path::exists));
        let working = Some(self.working_folder.as_path()).filter(is_narrow);
        let holding = working.filter(|folder| entry_point.starts_with(folder));
        let project = above().find(is_marked).or(holding).or_else(|| above().next());
        let working = working.filter(|folder| !self.targets.iter().any(|target| folder.starts_with(target)));
        project.into_iter().chain(working).map(Path::to_owned).collect()
    }

    /// All that the image brings, apart from homes, volumes, and places for data.
    pub fn runtime_folders(&self, home: &Path) -> Vec<PathBuf> {
        let others: Vec<&Path> = self.targets.iter().map(PathBuf::as_path).chain([home]).collect();
        let others: Vec<&Path> = DATA_FOLDERS.iter().chain(KERNEL_FOLDERS).map(Path::new).chain(others).collect();
        let (mut pending, mut found) = (vec![PathBuf::from("/")], Vec::new());
        while let Some(folder) = pending.pop() {
            for (path, real) in self.entries(&folder).filter(|(path, _)| !others.contains(&path.as_path())) {
                let is_a_folder = !real.is_symlink() && real.is_dir();
                if is_a_folder && others.iter().any(|other| other.starts_with(&path)) {
                    pending.push(path);
                } else if !is_a_folder || children(&real).next().is_some() {
                    found.push(path);
                }
            }
        }
        found.sort_by_key(|path| (path.iter().count(), path.clone()));
        found.truncate(MAX_RUNTIME_FOLDERS);
        found
    }

    /// The image's entries in a folder that has no link in its path, each with its place on the host.
    fn entries(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let real = self.root.join(folder.strip_prefix("/").unwrap_or(folder));
        children(&real).map(move |child| (folder.join(child.file_name().unwrap_or_default()), child))
    }

    /// The system's, and certifi's in any Python environment.
    pub fn certificate_bundles(&self) -> Vec<PathBuf> {
        let mut found: Vec<PathBuf> = ca_bundles::OTHER_BUNDLES.iter().map(PathBuf::from).collect();
        let mut pending = std::collections::VecDeque::from([PathBuf::from("/")]);
        for _ in 0..MAX_FOLDERS_SEARCHED {
            let Some(folder) = pending.pop_front() else { break };
            for (path, _) in self.entries(&folder).filter(|(_, real)| !real.is_symlink() && real.is_dir()) {
                match file_name(&text(&path)) {
                    "site-packages" | "dist-packages" => found.push(path.join("certifi/cacert.pem")),
                    "certifi" => found.push(path.join("cacert.pem")),
                    "node_modules" | "include" | "doc" | "man" | "locale" | "zoneinfo" | "__pycache__" => {}
                    _ => pending.push_back(path),
                }
            }
        }
        found.retain(|bundle| self.is(bundle, Path::is_file));
        found
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new(ca_bundles::BUNDLE)])
            .map(|path| self.resolve(path))
            .collect()
    }
}

fn is_a_shell_script(text: &str) -> bool {
    let line = text.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    line.split_whitespace().any(|word| SHELLS.contains(&file_name(word)))
}
