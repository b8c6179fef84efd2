//! What `/proc` says of a server: its command, its owner's home, its code, and what it was given.
//!
//! The server can make all of that up, except its owner. So no path from here is opened, and none excuses a credential.

use std::path::Path;

use procfs::process::Process;

use crate::configs::Entry;
use crate::model::observation::{Isolation, NetworkMode, Observation, Surroundings};
use crate::model::origin;
use crate::secrets::files::{is_in_private_folder, store_of};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{Suspicion, replace_command_secrets, secret_ranges};
use crate::text::paths::{absolute, file_name, is_script, is_within, parent};

const SYSTEM_FOLDERS: [&str; 4] = ["/usr", "/etc", "/opt", "/nix/store"];
const PROJECT_FILES: [&str; 3] = ["package.json", "pyproject.toml", ".git"];
/// Every process has these, and they say nothing of what it is for.
const SHELL_VARIABLES: [&str; 6] = ["HOME", "PWD", "OLDPWD", "PATH", "SHELL", "_"];

/// This process, and those above it. Watching one of them would watch the watcher, without end.
pub fn own_ancestors() -> Vec<i32> {
    let parent_of = |pid: &i32| Some(Process::new(*pid).ok()?.stat().ok()?.ppid).filter(|parent| *parent != 0);
    std::iter::successors(Some(std::process::id() as i32), parent_of).collect()
}

fn home_of(user: u32) -> Option<String> {
    let users = std::fs::read_to_string("/etc/passwd").ok()?;
    let fields = users
        .lines()
        .map(|line| line.split(':').collect::<Vec<_>>())
        .find(|it| it.get(2) == Some(&&*user.to_string()))?;
    Some((*fields.get(5)?).to_owned())
}

/// An observation with no step yet, and the server's secrets.
pub fn describe(process: &Process, found: Option<Entry>) -> anyhow::Result<(Observation, Redactor)> {
    let (command, folder) = (process.cmdline()?, process.cwd()?);
    anyhow::ensure!(!command.is_empty(), "it has no command line");
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let variables: Vec<_> = process.environ()?.iter().map(|(name, value)| (text(name), text(value))).collect();
    let mut secrets: Vec<String> = variables
        .iter()
        .flat_map(|(name, value)| {
            secret_ranges(name, value, Suspicion::Ordinary).into_iter().map(|range| value[range].to_owned())
        })
        .collect();
    replace_command_secrets(&command, |_, secret| secrets.push_mut(secret.to_owned()).clone());

    let script = command.iter().find(|word| is_script(word)).or(command.get(1).filter(|word| word.contains("bin/")));
    let mut entry = found.unwrap_or_else(|| {
        let mut entry = Entry::of_process(file_name(script.unwrap_or(&command[0])).to_owned(), &command, Some(&folder));
        entry.origin.process = Some(origin::Process { pid: process.pid, listens_on: Vec::new(), signs: Vec::new() });
        entry
    });
    entry.origin.machine = origin::this_machine();
    let (working_folder, program) = (text(folder.as_os_str()), text(process.exe()?.as_os_str()));
    let real = |path: &str| Path::new(path).canonicalize().map_or(path.to_owned(), |real| text(real.as_os_str()));
    let entry_point = script.map_or(program.clone(), |script| real(&absolute(&working_folder, script)));
    let home = home_of(process.status()?.ruid).unwrap_or_default();
    let is_narrow = |path: &String| {
        path.len() > 1 && !is_within(&home, path) && !is_in_private_folder(path) && store_of(path).is_none()
    };

    let settings = variables.iter().filter(|(name, _)| !SHELL_VARIABLES.contains(&&**name)).map(|(_, value)| &**value);
    let words =
        command[1..].iter().filter(|word| Some(*word) != script).map(|word| word.rsplit('=').next().unwrap_or(word));
    let given: Vec<&str> = words.chain(settings).collect();
    let paths =
        given.iter().filter(|text| ["/", "./", "../"].iter().any(|start| text.starts_with(start)) || **text == ".");
    let prefixes = [&program, &command[0]].map(|program| parent(parent(program)).to_owned());
    let surroundings = Surroundings {
        code_folders: project_of(&entry_point).filter(is_narrow).into_iter().collect(),
        runtime_folders: prefixes
            .into_iter()
            .filter(|prefix| prefix.starts_with('/') && is_narrow(prefix))
            .chain(SYSTEM_FOLDERS.map(String::from))
            .collect(),
        given_paths: paths.map(|path| absolute(&working_folder, path)).filter(is_narrow).collect(),
        configured: given.iter().filter_map(|text| Some(url::Url::parse(text).ok()?.host_str()?.to_owned())).collect(),
        // No file was put anywhere for its tools, and an empty path would hold every other.
        workspace: "/dev/null".to_owned(),
        home,
        working_folder,
        entry_point,
        ..Surroundings::default()
    };
    let observation = Observation {
        isolation: Isolation::None,
        network: NetworkMode::Live,
        surroundings,
        gaps: Vec::new(),
        ..entry.observe()
    };
    Ok((observation, Redactor::new(secrets.iter().map(String::as_str))))
}

fn project_of(file: &str) -> Option<String> {
    if let Some((above, _)) = file.split_once("/node_modules/") {
        return Some(format!("{above}/node_modules"));
    }
    let is_a_project = |folder: &&Path| PROJECT_FILES.iter().any(|name| folder.join(name).exists());
    let marked = Path::new(file).ancestors().skip(1).find(is_a_project).and_then(Path::to_str);
    marked.or(is_script(file).then(|| parent(file))).map(String::from)
}
