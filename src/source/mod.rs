//! Reads a server's source into the tools that it offers and the sink calls that each would do. It runs none of it.

mod engine;
mod facts;
mod knowledge;
mod syntax;
mod textual;
mod tools;
mod walk;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

pub use knowledge::Knowledge;
pub use walk::language_of;

use self::engine::{Machine, Seen};
use self::facts::Places;
use self::syntax::{Expr, Language};
use self::walk::Tree;
use crate::files::{self, Node};
use crate::model::code::{Code, SinkCall, SinkKind, Summary};
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::SubjectKind;
use crate::model::observation::{Isolation, Observation, Target, TargetKind};
use crate::model::origin::{Location, Origin};
use crate::text::{counted, decode_saved, listed};

const MAX_FILE_BYTES: u64 = 8 << 20;
const READ_OF_A_README: u64 = 64 << 10;
/// On average, in a file that was minified.
const LONG_LINE: usize = 400;
/// Deep code is walked deeply. Only what is used is ever touched.
const STACK_BYTES: usize = 1 << 30;

pub struct Module {
    /// Absolute.
    path: String,
    shown: String,
    text: String,
    language: &'static Language,
    body: Expr,
    problem: Option<String>,
    found_in_text: Vec<Seen>,
    secrets: Vec<String>,
}

/// A file or a tree. With `takes_all`, also its tests, docs and vendored code.
pub fn scan(path: &Path, takes_all: bool, knowledge: &Knowledge) -> io::Result<Observation> {
    let root = path.canonicalize()?;
    let shown = |file: &Path| match file.strip_prefix(&root) {
        Ok(rest) if !rest.as_os_str().is_empty() => {
            path.join(rest).strip_prefix(".").map_or_else(|_| path.join(rest), Path::to_owned)
        }
        _ => path.to_owned(),
    };
    let mut observation = observe(walk::walk(&root, takes_all)?, &root, &shown, knowledge)?;
    let (name, files) = (path.display().to_string(), observation.code.as_ref().map(|code| code.summary.files));
    observation.origin =
        Origin { path: Some(name.clone()), files, git_commit: files::commit_of(&root), ..Origin::default() };
    observation.target = Target { kind: TargetKind::Source, name, command: Vec::new() };
    Ok(observation)
}

/// The files that a running server loaded from its own folder. Those below `here` are named from there.
pub fn scan_files(sources: Vec<PathBuf>, folder: &Path, here: &Path, knowledge: &Knowledge) -> io::Result<Observation> {
    let shown = |file: &Path| file.strip_prefix(here).unwrap_or(file).to_owned();
    observe(Tree { sources, ..Tree::default() }, folder, &shown, knowledge)
}

fn observe(
    mut tree: Tree,
    root: &Path,
    shown: &(dyn Fn(&Path) -> PathBuf + Sync),
    knowledge: &Knowledge,
) -> io::Result<Observation> {
    let begun = Observation::begun();
    let sources = std::mem::take(&mut tree.sources);
    let sources: Vec<PathBuf> = sources
        .into_iter()
        .filter(|path| {
            let problem = std::fs::File::open(path)
                .and_then(|file| file.metadata())
                .map(|file| (file.len() > MAX_FILE_BYTES).then(|| format!("over {} MiB", MAX_FILE_BYTES >> 20)));
            problem
                .unwrap_or_else(|error| Some(error.to_string()))
                .map(|reason| tree.unread.push((path.clone(), reason)))
                .is_none()
        })
        .collect();
    let work = || {
        let modules = parse_all(&sources, shown)?;
        let packages = tree
            .manifests
            .iter()
            .filter_map(|path| Some((shown(path).display().to_string(), files::read_start(path, MAX_FILE_BYTES)?)));
        let observation = analyse(&modules, &packages.collect::<Vec<_>>(), knowledge);
        // Nothing needs to wait until the trees are freed.
        let _ = deep_thread().spawn(|| drop(modules));
        Ok::<_, io::Error>(observation)
    };
    let mut observation = std::thread::scope(|scope| {
        deep_thread().spawn_scoped(scope, work)?.join().map_err(|_| io::Error::other("the scan failed"))?
    })?;
    let unread = tree
        .unread
        .iter()
        .map(|(path, reason)| Gap::new(GapKind::UnreadSource, format!("{}: {reason}", shown(path).display())));
    observation.gaps.extend(unread.take(50));
    if let Some(code) = &mut observation.code {
        code.summary.left_out = tree.left_out;
        code.readme = files::read_start(&root.join("README.md"), READ_OF_A_README).unwrap_or_default();
    }
    Ok(Observation { started_at: begun.started_at, ..observation })
}

fn deep_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

fn parse_all(sources: &[PathBuf], shown: &(dyn Fn(&Path) -> PathBuf + Sync)) -> io::Result<Vec<Module>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < sources.len());
        numbers.map(|at| Ok((at, parse(&sources[at], at, &shown(&sources[at]))?))).collect::<io::Result<Vec<_>>>()
    };
    let helpers = std::thread::available_parallelism().map_or(1, usize::from).min(sources.len()).saturating_sub(1);
    let mut modules = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..helpers).filter_map(|_| deep_thread().spawn_scoped(scope, work).ok()).collect();
        let mut all = work()?;
        for thread in threads {
            all.extend(thread.join().map_err(|_| io::Error::other("a parser failed"))??);
        }
        Ok::<_, io::Error>(all)
    })?;
    modules.sort_by_key(|(at, _)| *at);
    Ok(modules.into_iter().map(|(_, module)| module).collect())
}

fn parse(path: &Path, file: usize, shown: &Path) -> io::Result<Module> {
    let (bytes, language) = (std::fs::read(path)?, language_of(path).ok_or(io::ErrorKind::InvalidInput)?);
    let (text, encoding) = match decode_saved(&bytes) {
        Ok(text) => (text.into_owned(), None),
        Err(_) => (
            bytes.iter().map(|byte| char::from(*byte)).collect(),
            Some("not UTF-8, so it was read as Latin-1".to_owned()),
        ),
    };
    let text = language.with_plain_line_ends(text);
    let minified =
        (text.len() > LONG_LINE * (text.lines().count() + 10)).then(|| "minified, so its names say little".to_owned());
    let syntax::Parsed { body, problem } = syntax::parse(&text, language, file);
    let (path, shown, (found_in_text, secrets)) =
        (path.display().to_string(), shown.display().to_string(), textual::search(&text, file));
    Ok(Module { path, shown, text, language, body, problem: problem.or(encoding).or(minified), found_in_text, secrets })
}

/// `packages` are the path and text of each `package.json`.
fn analyse(modules: &[Module], packages: &[(String, String)], knowledge: &Knowledge) -> Observation {
    let parsed = packages
        .iter()
        .enumerate()
        .filter_map(|(at, (_, text))| Some((modules.len() + at, Node::parse(text, "json").ok()?)));
    let hooks: Vec<Seen> = parsed.flat_map(|(file, package)| textual::install_hooks(&package, file)).collect();
    let is_named_by = |module: &Module, hook: &Seen| {
        hook.text
            .split([' ', '"', '\''])
            .any(|word| word.contains('.') && module.path.ends_with(word.trim_start_matches('.')))
    };
    let installs =
        |module: &Module| module.path.ends_with("/setup.py") || hooks.iter().any(|hook| is_named_by(module, hook));
    let installers: Vec<usize> = (0..modules.len()).filter(|at| installs(&modules[*at])).collect();
    let mut machine = Machine::new(modules, knowledge);
    let mut followed = tools::follow(&mut machine, &installers);

    let (places, registry) = (Places::new(modules, packages), &machine.registry);
    let has_tools = registry.definitions.iter().any(|it| it.kind == SubjectKind::Tool);
    let is_install = |seen: &Seen| seen.kind == SinkKind::InstallHook || installers.contains(&seen.span.file);
    // A script that the server never loads is no part of it.
    let is_loaded = |seen: &Seen| {
        !has_tools
            || followed.own_files.contains(&seen.span.file)
            || modules[seen.span.file].language.family.shares_names()
    };
    followed.sink_calls[0]
        .1
        .iter_mut()
        .filter(|it| !is_loaded(it) && !is_install(it) || it.kind == SinkKind::Reply)
        .for_each(|it| it.is_dropped = true);
    followed
        .sink_calls
        .push((None, modules.iter().flat_map(|it| it.found_in_text.clone()).chain(hooks.clone()).collect()));
    let sink_calls = followed.sink_calls.iter().flat_map(|(subject, seen)| {
        places.sink_calls(subject.as_ref(), seen, |it| subject.is_none() && is_install(it))
    });
    let routes = registry.definitions.iter().filter(|it| it.kind == SubjectKind::Route);
    let mut summary = Summary {
        files: modules.len(),
        routes: routes.clone().map(|it| it.name.clone()).collect(),
        ..Summary::default()
    };
    for module in modules {
        summary.lines += module.text.lines().count();
        *summary.languages.entry(module.language.name.to_owned()).or_default() += 1;
    }
    let route_sink_calls =
        routes.map(|it| SinkCall { text: it.name.clone(), place: places.of(it.span), ..SinkCall::of(SinkKind::Route) });
    let location = |span| Some(places.of(span)).map(|it| Location { path: it.path, line: it.line });
    let mut known = std::collections::HashSet::new();
    followed.constants.retain(|it| known.insert(it.clone()));
    let sink_calls: Vec<SinkCall> = sink_calls.chain(route_sink_calls).collect();
    facts::mark_what_unlocks_execution(&mut followed.constants, &sink_calls);
    let tools = registry.definitions.iter().filter(|it| it.kind == SubjectKind::Tool).map(|it| it.name.clone());
    Observation {
        manifest: facts::manifest(registry),
        locations: registry.definitions.iter().filter_map(|it| Some((it.name.clone(), location(it.span)?))).collect(),
        isolation: Isolation::NotRun,
        gaps: gaps(modules, &followed, registry.definitions.iter().filter(|it| it.kind == SubjectKind::Tool).count()),
        code: Some(Code {
            summary,
            sink_calls,
            tools: tools.collect(),
            constants: followed.constants.clone(),
            is_named: true,
            ..Code::default()
        }),
        ..Observation::begun()
    }
}

fn gaps(modules: &[Module], followed: &tools::Followed, tools: usize) -> Vec<Gap> {
    let problems: Vec<String> =
        modules.iter().filter_map(|it| Some(format!("{} ({})", it.shown, it.problem.as_ref()?))).collect();
    let lacking = &followed.without_code;
    let lacking_kind = if lacking.len() * 2 > tools { GapKind::NotObserved } else { GapKind::Source };
    let all = [
        (true, GapKind::NotRun, "what it does at run time: only its source was read".to_owned()),
        (tools == 0, GapKind::NotObserved, "any tool: none was found in the source".to_owned()),
        (
            !problems.is_empty(),
            GapKind::Source,
            format!("some of {}: {}", counted(problems.len(), "file"), listed(&problems, 10)),
        ),
        (!lacking.is_empty(), lacking_kind, format!("the code of {}: it was not found", listed(lacking, 4))),
        (
            !followed.cut_short.is_empty(),
            GapKind::Source,
            format!("some of the code of {}: it is too long to follow", listed(&followed.cut_short, 4)),
        ),
    ];
    all.into_iter().filter(|(is_so, ..)| *is_so).map(|(_, kind, message)| Gap::new(kind, message)).collect()
}
