//! Puts the results of the analysis and of the text search together into an Observation.

use super::entry_points::{self, Analysis};
use super::evidence::{self, Places};
use super::knowledge::Knowledge;
use super::module::Module;
use super::plugins::Plugin;
use super::taint::RawSinkCall;
use super::text_search;
use crate::files::Node;
use crate::model::code::{Code, SinkCall, SinkKind};
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::SubjectKind;
use crate::model::observation::{Isolation, Observation};
use crate::model::origin::Location;
use crate::text::{counted, listed};

/// `packages` are the path and text of each `package.json`. `is_a_script` says which modules the plugin runs on their own.
pub fn build(
    modules: &[Module],
    packages: &[(String, String)],
    plugin: Plugin,
    is_a_script: &[bool],
    listed: &[serde_json::Value],
    knowledge: &Knowledge,
) -> Observation {
    let numbered = (modules.len()..).zip(packages);
    let parsed = numbered.filter_map(|(file, (_, text))| Some((file, Node::parse(text, "json").ok()?)));
    let hooks: Vec<_> = parsed.flat_map(|(file, package)| text_search::install_hooks(&package, file)).collect();
    let words = hooks.iter().flat_map(|hook| hook.text.split([' ', '"', '\''])).filter(|word| word.contains('.'));
    let scripts: Vec<&str> = words.map(|word| word.trim_start_matches('.')).chain(["/setup.py"]).collect();
    let is_an_installer = |file: &usize| scripts.iter().any(|script| modules[*file].path.ends_with(script));
    let installers: Vec<usize> = (0..modules.len()).filter(is_an_installer).collect();
    let mut analysis = entry_points::analyse(modules, knowledge, &installers, listed);

    let (places, registry) = (Places::new(modules, packages), &analysis.registry);
    let tools: Vec<String> = registry.of_kind(SubjectKind::Tool).map(|tool| tool.name.clone()).collect();
    let is_install = |call: &RawSinkCall| call.kind == SinkKind::InstallHook || installers.contains(&call.span.file);
    // A script that the server never loads is no part of it.
    let is_loaded = |file: usize| {
        tools.is_empty()
            || is_a_script[file]
            || analysis.own_files.contains(&file)
            || modules[file].language.family.shares_names()
    };
    for call in &mut analysis.sink_calls[0].1 {
        call.is_dropped |= !is_loaded(call.span.file) && !is_install(call) || call.kind == SinkKind::Reply;
    }
    let found_in_text = modules.iter().flat_map(|module| module.found_in_text.clone());
    analysis.sink_calls.push((None, found_in_text.chain(hooks).collect()));
    // A skill beside a server must not hide that the server's tools were not found.
    let has_a_plugin = !plugin.skills.is_empty() || !plugin.commands.is_empty();
    let has_no_server = has_a_plugin && !plugin.may_have_a_server;
    let mut code = Code { is_named: true, skills: plugin.skills, sink_calls: plugin.commands, ..Code::default() };
    code.summary.skills = code.skills.len();
    for (subject, calls) in &analysis.sink_calls {
        code.sink_calls
            .extend(places.sink_calls(subject.as_ref(), calls, |call| subject.is_none() && is_install(call)));
    }
    for route in registry.of_kind(SubjectKind::Route) {
        code.summary.routes.push(route.name.clone());
        let (text, place) = (route.name.clone(), places.of(route.span));
        code.sink_calls.push(SinkCall { text, place, ..SinkCall::of(SinkKind::Route) });
    }
    for module in modules {
        code.summary.files += 1;
        code.summary.lines += module.text.lines().count();
        *code.summary.languages.entry(module.language.name.to_owned()).or_default() += 1;
    }
    let mut known = std::collections::HashSet::new();
    code.constants = analysis.constants.iter().filter(|constant| known.insert(*constant)).cloned().collect();
    evidence::flag_execution_triggers(&mut code.constants, &code.sink_calls);
    tracing::debug!(tools = tools.len(), sink_calls = code.sink_calls.len(), "analysed the source");
    // A server may put its own name before each tool's.
    let is_followed =
        |name: &&str| tools.iter().any(|tool| name.ends_with(tool) && !analysis.without_code.contains(tool));
    let unfollowed = listed
        .iter()
        .filter_map(|tool| tool["name"].as_str())
        .filter(|name| !is_followed(name))
        .map(String::from)
        .collect();
    let located = registry.entry_points.iter().map(|entry| (entry.name.clone(), places.of(entry.span)));
    Observation {
        manifest: evidence::manifest(registry),
        locations: located.map(|(name, place)| (name, Location { path: place.path, line: place.line })).collect(),
        isolation: Isolation::NotRun,
        gaps: gaps(modules, &analysis, tools.len(), has_no_server),
        code: Some(Code { tools, unfollowed, ..code }),
        ..Observation::begun()
    }
}

fn gaps(modules: &[Module], analysis: &Analysis, tools: usize, has_no_server: bool) -> Vec<Gap> {
    let problem = |module: &Module| Some(format!("{} ({})", module.shown, module.problem.as_ref()?));
    let problems: Vec<String> = modules.iter().filter_map(problem).collect();
    let (lacking, too_long) = (&analysis.without_code, &analysis.over_budget);
    let lacking_kind = if lacking.len() * 2 > tools { GapKind::NotObserved } else { GapKind::Source };
    let unparsed = format!("some of {}: {}", counted(problems.len(), "file"), listed(&problems, 10));
    let unfollowed = format!("some of the code of {}: it is too long to follow", listed(too_long, 4));
    let all = [
        (true, GapKind::NotRun, "what it does at run time: only its source was read".to_owned()),
        (tools == 0 && !has_no_server, GapKind::NotObserved, "any tool: none was found in the source".to_owned()),
        (!problems.is_empty(), GapKind::Source, unparsed),
        (!lacking.is_empty(), lacking_kind, format!("the code of {}: it was not found", listed(lacking, 4))),
        (!too_long.is_empty(), GapKind::Source, unfollowed),
    ];
    all.into_iter().filter(|(applies, ..)| *applies).map(|(_, kind, message)| Gap::new(kind, message)).collect()
}
