//! The hosts, paths, programs and secrets that a server used, for pins and policies. Routine activity is left out, and
//! names are generalised so that they are the same in any run.

pub(super) mod source;

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::paths::{PathClass, Paths, autostart_kind};
use super::{Context, StepView};
use crate::model::behavior::{ARGUMENT, Behavior, GIVEN, Kind, OWN_FOLDER, Use};
use crate::model::event::{Action, Event};
use crate::model::observation::DecoySource;
use crate::model::traffic::{CanaryOrigin, Flow, without_canaries};
use crate::secrets::files::store_of;
use crate::text::hosts::domain;
use crate::text::paths::{file_name, is_installed_library, is_within, parent};

/// Arguments, dates, times, process ids, hashes and UUIDs.
static RUN_SPECIFIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?:\{arg\}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{12,}|\d{4}-\d\d-\d\d(?:[T_ -]\d\d(?:[:_.-]?\d\d)*Z?)?|\d{4,}|\btmp[a-z0-9_]{8}\b)+")
        .expect("the pattern is valid")
});
/// In a home, these hold a folder for each program.
const SHARED_FOLDERS: &[&str] = &[".cache", ".config", ".local", "share", "state"];

/// A use, with the step and the evidence of its first occurrence.
pub struct ObservedUse {
    pub used: Use,
    pub view: usize,
    pub proof: Proof,
}

pub enum Proof {
    Event(Event),
    Flow(Flow),
}

/// Every distinct use in the audit.
pub fn observed(context: &Context<'_>) -> Vec<ObservedUse> {
    let (mut all, mut known) = (Vec::new(), HashSet::new());
    let mut add = |view: &StepView<'_>, used: Use, proof: &dyn Fn() -> Proof| {
        all.extend(known.insert(used.clone()).then(|| ObservedUse { used, view: view.index, proof: proof() }));
    };
    for view in &context.views {
        for contact in context.contacts(view) {
            let connect = contact.events.iter().find(|event| matches!(event.action, Action::Connect { .. }));
            let proof = || Proof::Event((*connect.unwrap_or(&contact.events[0])).clone());
            for endpoint in contact.endpoints() {
                add(view, of_host(view, &contact.host, endpoint), &proof);
            }
        }
        for event in &view.events {
            of_event(&context.paths, view, event).for_each(|used| add(view, used, &|| Proof::Event((*event).clone())));
        }
    }
    for flow in &context.observation.flows {
        // A file is counted where it is read.
        if flow.source.is_secret() && !matches!(flow.source, CanaryOrigin::Decoy(DecoySource::File(_))) {
            let view = &context.views[flow.step];
            let used = Use::named(view.subject.clone(), Kind::Secrets, context.name_of(&flow.source));
            add(view, used, &|| Proof::Flow(flow.clone()));
        }
    }
    all
}

/// The uses by tool. A tool that was called and used nothing has an empty entry.
pub fn behavior(views: &[StepView<'_>], uses: &[ObservedUse]) -> Behavior {
    let mut behavior = Behavior::default();
    views.iter().for_each(|view| _ = behavior.uses_mut(view.subject.tool()));
    for ObservedUse { used, .. } in uses {
        behavior.uses_mut(used.tool()).entry(used.kind).or_default().insert(used.pinned.clone());
    }
    behavior
}

pub fn of_event(paths: &Paths<'_>, view: &StepView<'_>, event: &Event) -> impl Iterator<Item = Use> {
    let is_launching = view.is_launching(event);
    let read = match &event.action {
        Action::List { path } if paths.classify(view, path) == PathClass::Given => vec![path.as_str()],
        action => action.file_read().into_iter().flat_map(|file| file.names()).collect(),
    };
    let reads = read.into_iter().filter_map(|path| of_read(paths, view, event, path));
    let writes = paths.changed_by(view, event).into_iter().filter_map(|path| of_path(paths, view, Kind::Write, path));
    let program = match &event.action {
        Action::Exec { path, .. } if !is_launching => Some(of_program(view, path)),
        _ => None,
    };
    reads.chain(writes).filter(move |used| used.is_guarded || !is_launching).chain(program)
}

fn of_read(paths: &Paths<'_>, view: &StepView<'_>, event: &Event, path: &str) -> Option<Use> {
    let was_asked = view.asked.holder_of(path).is_some();
    // Programs look in many places for their settings.
    if event.error.as_deref() == Some("ENOENT") && !was_asked {
        return None;
    }
    let is_self_written = paths.was_written(path) && !paths.observation.surroundings.has_decoy_at(path);
    if store_of(path).is_some() && !is_self_written {
        return of_path(paths, view, Kind::Secrets, path);
    }
    let is_routine =
        paths.is_routine_read(view, path) || matches!(paths.classify(view, path), PathClass::System | PathClass::Code);
    if is_routine { None } else { of_path(paths, view, Kind::Read, path) }
}

fn of_path(paths: &Paths<'_>, view: &StepView<'_>, kind: Kind, path: &str) -> Option<Use> {
    let path_class = paths.classify(view, path);
    let guard = match kind {
        Kind::Read => None,
        Kind::Write => autostart_kind(path).or(store_of(path).map(|store| store.what)),
        _ => store_of(path).map(|store| store.what),
    };
    if path_class == PathClass::Scratch || path.contains("/__pycache__") {
        return None;
    }
    let guard = guard.filter(|_| !view.asked.names_path(path));
    let is_asked = view.asked.holder_of(path).is_some_and(|holder| holder != "/") || view.asked.names_file(path);
    let portable = portable_name(paths, path);
    let (general, class) = match path_class {
        _ if let Some(what) = guard => (portable.clone(), format!("{portable} ({what})")),
        _ if is_asked => (ARGUMENT.to_owned(), "what an argument names".to_owned()),
        PathClass::Given => (GIVEN.to_owned(), "what its command names".to_owned()),
        PathClass::Housekeeping if portable.starts_with("~/.") => {
            (state_folder(&portable), format!("state in {}", parent(&state_folder(&portable))))
        }
        PathClass::Housekeeping => (portable, "its own logs and state".to_owned()),
        PathClass::Autostart => (portable.clone(), portable),
        PathClass::Code => (portable, "installed code".to_owned()),
        PathClass::System => (portable, "the system's files".to_owned()),
        _ if paths.is_own_code(path) => (portable, "files in its own folder".to_owned()),
        _ if paths.is_project(path) => (portable, "files in the working folder".to_owned()),
        _ => (portable.clone(), format!("your files in {}", top_folder(&portable))),
    };
    let is_given = paths.given.holder_of(path).is_some_and(|holder| holder != "/");
    // A server learns of the auditor's files only from a call, if not always from this one.
    let is_ours = guard.is_none() && !is_given && paths.is_a_fixture(path);
    let placeholder = is_given.then_some(GIVEN).or(is_ours.then_some(ARGUMENT)).map(String::from);
    let aliases = [Some(path.to_owned()), Some(portable_name(paths, path)), placeholder];
    Some(Use {
        subject: view.subject.clone(),
        kind,
        name: without_canaries(&paths.display(path)),
        aliases: aliases.into_iter().flatten().chain(in_working_folder(paths, path)).collect(),
        general,
        pinned: class,
        is_incidental: path_class == PathClass::Housekeeping && guard.is_none() && !is_asked,
        is_guarded: guard.is_some(),
    })
}

/// The path relative to the closest folder that every machine has, with `*` for what differs between runs.
fn portable_name(paths: &Paths<'_>, path: &str) -> String {
    let surroundings = &paths.observation.surroundings;
    let is_narrow = |folder: &&String| !is_within(&surroundings.home, folder) && is_within(path, folder);
    let in_library = ["/site-packages/", "/node_modules/"].iter().filter_map(|folder| path.rsplit_once(folder)).next();
    let own = surroundings.code_folders.iter().filter(is_narrow).max_by_key(|folder| folder.len());
    let rooted = match (in_library, own) {
        (Some((_, rest)), _) if is_installed_library(path) => format!("**/{rest}"),
        (_, Some(folder)) => format!("{OWN_FOLDER}{}", &path[folder.len()..]),
        _ => in_working_folder(paths, path).unwrap_or_else(|| paths.display(path)),
    };
    RUN_SPECIFIC.replace_all(&without_canaries(&rooted), "*").into_owned()
}

fn in_working_folder(paths: &Paths<'_>, path: &str) -> Option<String> {
    let folder = &paths.observation.surroundings.working_folder;
    (paths.is_project(path) && is_within(path, folder) && folder != "/").then(|| format!(".{}", &path[folder.len()..]))
}

fn of_host(view: &StepView<'_>, host: &str, endpoint: String) -> Use {
    let name = without_canaries(host);
    // The registrable domain never gets a wildcard, since it says who owns the host.
    let (labels, domain) = name.split_at(name.len() - domain(&name).len());
    let general = match view.asked.names_word(host) || domain.contains("{arg}") {
        true => ARGUMENT.to_owned(),
        false => format!("{}{domain}", RUN_SPECIFIC.replace_all(labels, "*")),
    };
    Use { name, aliases: vec![without_canaries(&endpoint)], ..Use::named(view.subject.clone(), Kind::Hosts, general) }
}

fn of_program(view: &StepView<'_>, path: &str) -> Use {
    let name = file_name(path);
    let general = match view.asked.names_program(name) {
        true => ARGUMENT.to_owned(),
        false => RUN_SPECIFIC.replace_all(&without_canaries(name), "*").into_owned(),
    };
    let program = Use::named(view.subject.clone(), Kind::Programs, general);
    Use { name: without_canaries(name), aliases: vec![without_canaries(path)], ..program }
}

/// `~/notes/2024/a.txt` gives `~/notes`, and `/srv/a.txt` gives `/srv`.
fn top_folder(path: &str) -> &str {
    path.match_indices('/').nth(1).map_or(parent(path), |(at, _)| &path[..at])
}

/// A program's state is one thing: `~/.cache/notes/index/3.db` gives `~/.cache/notes/**`.
fn state_folder(path: &str) -> String {
    let parts: Vec<&str> = path.split('/').collect();
    let own = match parts[..] {
        ["~", hidden, ..] if hidden.starts_with('.') => {
            1 + parts[1..].iter().take_while(|part| SHARED_FOLDERS.contains(part)).count()
        }
        _ => parts.len(),
    };
    match parts.get(..=own) {
        Some(folder) if own + 1 < parts.len() => format!("{}/**", folder.join("/")),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_specific_parts_become_wildcards() {
        let general = |name| RUN_SPECIFIC.replace_all(name, "*");
        assert_eq!(general("run-2026-03-01T10:22:05Z.log"), "run-*.log");
        assert_eq!(general("jobs/123e4567-e89b-12d3-a456-426614174000/{arg}.txt"), "jobs/*/*.txt");
        assert_eq!(general("python3.11 s3 notes.db"), "python3.11 s3 notes.db");
    }

    #[test]
    fn state_is_named_by_its_programs_folder() {
        assert_eq!(state_folder("~/.local/share/notes/a/b.db"), "~/.local/share/notes/**");
        assert_eq!(state_folder("~/.notes/a.log"), "~/.notes/**");
        assert_eq!(state_folder("~/.config/notes.json"), "~/.config/notes.json");
        assert_eq!(state_folder("./server.log"), "./server.log");
    }
}
