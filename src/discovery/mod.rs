//! Finds running MCP servers, and the tunnels that expose them, by reading `/proc`. It connects to nothing.

mod containers;
mod processes;
mod signs;
mod tunnels;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use self::processes::RunningProcess;
use crate::configs::Entry;
use crate::model::origin::{Origin, Process, Tunnel};

/// No real chain of launchers is longer, and a forged one may be a cycle.
const MAX_ANCESTORS: usize = 32;

/// Each running server, the likeliest first. `root` holds `proc`. The `skipped` pids count as no server or launcher.
pub fn running(root: &Path, skipped: &[i32]) -> std::io::Result<Vec<Entry>> {
    let mut all = processes::all(&root.join("proc"))?;
    all.retain(|process| !skipped.contains(&process.pid));
    let by_pid: HashMap<i32, &RunningProcess> = all.iter().map(|process| (process.pid, process)).collect();
    let ancestors = |process| {
        std::iter::successors(Some(process), |child: &&RunningProcess| by_pid.get(&child.parent).copied())
            .take(MAX_ANCESTORS)
    };
    let tunnels: Vec<Tunnel> = all.iter().flat_map(tunnels::of).collect();
    let signs: HashMap<i32, Vec<String>> =
        all.iter().map(|process| (process.pid, signs::of(process, by_pid.get(&process.parent).copied()))).collect();
    // A launcher and what it started are one server.
    let launcher_of =
        |process| ancestors(process).filter(|ancestor| !signs[&ancestor.pid].is_empty()).last().unwrap_or(process);
    let mut families: HashMap<i32, Vec<&RunningProcess>> = HashMap::new();
    all.iter().for_each(|process| families.entry(launcher_of(process).pid).or_default().push(process));

    let mut found = Vec::new();
    for launcher in all.iter().filter(|process| families.contains_key(&process.pid)) {
        let is_ours = ancestors(launcher).any(|ancestor| ancestor.program() == "mcp-behave");
        let signs = signs[&launcher.pid].clone();
        let is_listed = !signs.is_empty() || !tunnels.is_empty();
        let members = families[&launcher.pid].iter().filter(|_| is_listed && !is_ours);
        let listens_on: Vec<_> = members.flat_map(|process| process.listeners()).collect();
        let container = (!signs.is_empty() || !listens_on.is_empty()).then(|| containers::of(launcher, root)).flatten();
        let published = container.iter().flat_map(|container| container.published_ports.iter().copied());
        let ports: Vec<u16> = listens_on.iter().map(|address| address.port()).chain(published).collect();
        let exposing: Vec<Tunnel> = tunnels.iter().filter(|tunnel| ports.contains(&tunnel.port)).cloned().collect();
        if !is_ours && (!signs.is_empty() || !exposing.is_empty() && launcher.program() != "docker-proxy") {
            let folder = launcher.folder();
            let git_commit = folder
                .as_deref()
                .filter(|_| container.is_none())
                .and_then(|folder| launcher.as_owner(|| crate::files::commit_of(folder)));
            let name =
                container.as_ref().and_then(|container| container.compose_service.clone().or(container.name.clone()));
            let name = name.unwrap_or_else(|| signs::name_of(launcher));
            let mut entry = Entry::of_process(name, &launcher.command, folder.as_deref());
            let path = folder.map(|folder| folder.display().to_string());
            let process = Some(Process { pid: launcher.pid, listens_on, signs });
            entry.origin = Origin { path, git_commit, process, container, tunnels: exposing, ..Origin::default() };
            found.push(entry);
        }
    }
    // Another user's sockets cannot be seen, but their tunnels can.
    for tunnel in &tunnels {
        if !found.iter().any(|entry| entry.origin.tunnels.contains(tunnel)) {
            let mut entry = Entry::of_process(tunnel.program.clone(), &[], None);
            entry.origin.tunnels.push(tunnel.clone());
            found.push(entry);
        }
    }
    tracing::debug!(processes = all.len(), tunnels = tunnels.len(), servers = found.len(), "read /proc");
    found.sort_by_key(|entry| std::cmp::Reverse(likelihood(&entry.origin)));
    Ok(found)
}

fn likelihood(origin: &Origin) -> (usize, bool, bool) {
    let (signs, listens) =
        origin.process.as_ref().map_or((0, false), |process| (process.signs.len(), !process.listens_on.is_empty()));
    (signs, !origin.tunnels.is_empty(), listens)
}

/// The file that a process knows by this path.
fn resolve_in(process: &RunningProcess, path: &str) -> PathBuf {
    match path.strip_prefix('/') {
        Some(rest) => process.proc_folder.join("root").join(rest),
        None => process.proc_folder.join("cwd").join(path),
    }
}
