//! What `npx` finds on the machine before it asks a registry.

use std::path::{Path, PathBuf};

use super::programs::Programs;
use super::settings::real_program;
use super::spec;
use super::tree::read_json;
use crate::sandbox::Host;

/// npm's local prefix: the nearest folder with a package, or the root of the workspace that it is a member of.
pub fn folder(host: &Host) -> PathBuf {
    let is_project = |folder: &&Path| folder.join("package.json").is_file() || folder.join("node_modules").is_dir();
    let Some(nearest) = host.working_folder.ancestors().find(is_project) else { return host.working_folder.clone() };
    nearest.ancestors().skip(1).find(|root| has_member(root, nearest)).unwrap_or(nearest).to_owned()
}

fn has_member(root: &Path, member: &Path) -> bool {
    let workspaces = &read_json(&root.join("package.json"))["workspaces"];
    let patterns = workspaces.as_array().or(workspaces["packages"].as_array()).into_iter().flatten();
    let matches = |pattern: &str| {
        let mut glob = globset::GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/'));
        let glob = glob.literal_separator(true).build();
        glob.is_ok_and(|glob| member.strip_prefix(root).is_ok_and(|path| glob.compile_matcher().is_match(path)))
    };
    patterns.filter_map(|pattern| pattern.as_str()).any(matches)
}

/// The start of the command for a bare name: the project's own program, one that it has installed, or a global one.
pub fn program(project: &Path, name: &str, host: &Host) -> Option<Vec<String>> {
    if spec::is_local(name) || !spec::split(name).1.is_empty() {
        return None;
    }
    let own = Programs::of(&read_json(&project.join("package.json"))).files.into_iter().find(|(own, _)| own == name);
    if let Some(file) = own.map(|(_, file)| project.join(file)).filter(|file| file.is_file()) {
        // `npx` would make it executable, but no file of the user's is changed here.
        let line = crate::files::read_start(&file, 256)?;
        let mut words = line.lines().next()?.strip_prefix("#!").unwrap_or_default().split_whitespace();
        // The line is the server's own, and a path or a host in the command would count as the user's.
        let is_plain = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let interpreter = words.next().into_iter().chain(words.filter(is_plain));
        return Some(interpreter.map(String::from).chain([file.display().to_string()]).collect());
    }
    let start = if host.working_folder.starts_with(project) { &host.working_folder } else { project };
    let local = start.ancestors().map(|folder| (folder.join("node_modules"), folder.join("node_modules/.bin")));
    let prefix = real_program(host, "node").and_then(|node| Some(node.parent()?.parent()?.to_owned()));
    let global = prefix.map(|prefix| (prefix.join("lib/node_modules"), prefix.join("bin")));
    let found = local.chain(global).find_map(|(modules, bin)| {
        let programs = Programs::of(&read_json(&modules.join(name).join("package.json")));
        let names = [Some(name).filter(|name| !name.contains('/')), programs.chosen().ok()];
        // The global folder of programs may be the system's.
        let is_a_packages = |path: &PathBuf| path.is_file() && (bin.ends_with(".bin") || is_link_into(path, &modules));
        names.into_iter().flatten().map(|name| bin.join(name)).find(is_a_packages)
    });
    Some(vec![found?.display().to_string()])
}

fn is_link_into(link: &Path, modules: &Path) -> bool {
    link.read_link().is_ok_and(|target| target.iter().any(|part| Some(part) == modules.file_name()))
}
