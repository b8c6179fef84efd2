//! How much of the server was seen.

use std::collections::{BTreeSet, HashSet};

use super::profile::had_no_effect;
use crate::analysis::Context;
use crate::model::gap::{Effect, Gap, GapKind, ReportedGap};
use crate::model::manifest::{Section, SubjectKind};
use crate::model::observation::{Depth, Isolation, NetworkMode, Observation, TargetKind};
use crate::model::report::{Activity, Coverage, ToolCoverage};
use crate::text::{counted, listed, shorten, words};

pub fn of(context: &Context<'_>, profile: &[Activity], min_percent: f64) -> Coverage {
    let observation = context.observation;
    let all: Vec<&Activity> = profile.iter().filter(|activity| activity.subject.kind == SubjectKind::Tool).collect();
    let tools = ToolCoverage {
        total: all.len(),
        reached: all.iter().filter(|tool| tool.reached).count(),
        succeeded: all.iter().filter(|tool| tool.succeeded > 0).count(),
    };
    let mut gaps = observation.gaps.clone();
    gaps.extend(isolation_or_depth_gap(observation));
    gaps.extend(unreached(observation, &all));
    let idle = names(all.iter().copied().filter(|tool| had_no_effect(context, tool)));
    gaps.extend(idle.map(|names| {
        Gap::new(GapKind::NoEffect, format!("any change by {names}: none wrote a file or sent a request"))
    }));
    gaps.extend(unlisted(observation));
    let percent = if tools.total == 0 { 100.0 } else { tools.reached as f64 * 100.0 / tools.total as f64 };
    if percent < min_percent {
        let message =
            format!("{:.0}% of the tools were reached, and `--min-coverage` asks for {min_percent}%", percent.floor());
        gaps.push(Gap::new(GapKind::UnderMinimumCoverage, message));
    }
    gaps.extend(manifest_problems(observation).map(|message| Gap::new(GapKind::Manifest, message)));
    let warnings = observation.lock.iter().filter(|lock| !lock.is_accepted).flat_map(|lock| &lock.warnings);
    gaps.extend(warnings.map(|warning| Gap::new(GapKind::NotCompared, warning)));
    let gaps: Vec<ReportedGap> = gaps.into_iter().map(|gap| with_effect(context, gap)).collect();
    Coverage { complete: gaps.iter().all(|gap| gap.effect == Effect::Stated), gaps, tools }
}

fn with_effect(context: &Context<'_>, gap: Gap) -> ReportedGap {
    use GapKind::*;
    let observation = context.observation;
    let effect = match gap.kind {
        // Nobody chose its calls, and that is all that watching can give.
        Listing | NothingReached | FewReached | Isolation if observation.was_in_real_use() => Effect::Inconclusive,
        NotStarted | Interrupted | Listing | TraceLost | NothingReached | UnderMinimumCoverage => Effect::Fails,
        FewReached | NotObserved | UnreadableTrace | DamagedPin | UnreadSource | Traffic | Isolation => {
            if observation.was_watched() { Effect::Fails } else { Effect::Inconclusive }
        }
        // The user asked for these, or the server would not start when it was provoked.
        NotCalled | NotProbed | NotProvoked => Effect::Inconclusive,
        // A manifest or a tree of source is judged as what it is. An entry of a config stands for a server.
        NotRun if matches!(observation.target.kind, TargetKind::Config | TargetKind::Process | TargetKind::Guard) => {
            Effect::Inconclusive
        }
        NotRun | Source | Opinion | OtherScanner | NotListed | NoEffect | Depth | TimeBudget | Stub | Install
        | BlindSpot | Call | Manifest | Sandbox | NotCompared | NotStored | DecoySettings => Effect::Stated,
    };
    let accepted = context.policy.and_then(|policy| policy.accepts(gap.kind, observation)).map(String::from);
    let effect = if accepted.is_some() { effect.min(Effect::Inconclusive) } else { effect };
    ReportedGap { accepted, ..gap.with(effect) }
}

/// What the sandbox and the depth could not show.
fn isolation_or_depth_gap(observation: &Observation) -> Option<Gap> {
    let message = match (observation.isolation, observation.network) {
        _ if !observation.was_watched() => return None,
        _ if observation.was_in_real_use() => {
            "what it sent and answered, its flaws, and all that it did before: `watch` reads no content, and makes no call"
        }
        (_, NetworkMode::Live) => "what it sent, and its flaws: on a live network only addresses and names are seen",
        (Isolation::Container, _) => {
            "flaws in commands, code and paths: container isolation shows real files, so no probe that writes or runs is sent"
        }
        _ if observation.depth == Depth::Quick => {
            let message = "flaws, options and hidden triggers: `--depth quick` makes one call a tool, sends no probes, \
                reads no source and provokes nothing";
            return Some(Gap::new(GapKind::Depth, message));
        }
        _ => return None,
    };
    Some(Gap::new(GapKind::Isolation, message))
}

fn unreached(observation: &Observation, all: &[&Activity]) -> Option<Gap> {
    // What a flag left out has a gap of its own.
    let is_filtered = observation.gaps.iter().any(|gap| gap.kind == GapKind::NotCalled);
    let wanted = all.iter().filter(|tool| tool.calls > 0 || !is_filtered).count();
    // So has a tool that answered and had no effect.
    let is_missed = |tool: &&Activity| !tool.reached && tool.succeeded == 0;
    let answered = all.len() - all.iter().copied().filter(is_missed).count();
    let has_none_worked =
        all.iter().all(|tool| tool.succeeded == 0) && observation.gaps.iter().any(|gap| gap.kind == GapKind::Stub);
    let kind = match answered {
        _ if !observation.was_watched() => GapKind::Call,
        0 if !all.is_empty() => GapKind::NothingReached,
        _ if answered * 2 < wanted || has_none_worked => GapKind::FewReached,
        _ => GapKind::Call,
    };
    let message = match names(all.iter().copied().filter(|tool| is_missed(tool) && tool.calls > 0)) {
        Some(names) => format!("what {names} would do: no call succeeded or was seen to act"),
        None if kind == GapKind::Call => return None,
        None if has_none_worked => "any tool at work: none succeeded without the program that it needs".to_owned(),
        None => format!("what {} would do", counted(all.len() - answered, "tool")),
    };
    Some(Gap::new(kind, message))
}

/// The tools that the source registers and the server did not list, as one does that waits for a setting.
fn unlisted(observation: &Observation) -> Option<Gap> {
    let code =
        observation.code.as_ref().filter(|_| observation.was_watched() && observation.partial_sections.is_empty())?;
    let plain = |name: &str| words(name).concat();
    let offered: HashSet<String> =
        observation.listings().flat_map(|manifest| manifest.ids(Section::Tools)).map(plain).collect();
    // A server may put its own name before each.
    let is_offered = |name: &String| offered.contains(name) || offered.iter().any(|tool| tool.ends_with(name));
    let missing: BTreeSet<String> =
        code.tools.iter().filter(|name| !is_offered(&plain(name))).map(|name| shorten(name, 60)).collect();
    let message = format!("what {} would do: in the source, and not listed", listed(&missing, 4));
    let kind = if offered.is_empty() { GapKind::NothingReached } else { GapKind::NotListed };
    (!missing.is_empty()).then(|| Gap::new(kind, message))
}

fn names<'t>(tools: impl Iterator<Item = &'t Activity>) -> Option<String> {
    Some(listed(tools.map(|tool| shorten(&tool.subject.name, 60)), 4)).filter(|names| !names.is_empty())
}

/// What the user can do to get a call past this failure.
pub fn advice(failure: &str) -> &'static str {
    const BY_WORDS: &[(&[&str], &str)] = &[
        (&["gave no answer"], "give it longer with `--timeout`"),
        (
            &[
                "api key",
                "api_key",
                "token",
                "credential",
                "authenticat",
                "not configured",
                "not set",
                "environment variable",
            ],
            "give it the setting that it asks for with `-e KEY=VALUE`; a made-up value usually does",
        ),
        (
            &["chrome", "chromium", "browser executable"],
            "install Chromium, as `apt install chromium` does; the audit then offers it",
        ),
        (
            &["started a stub", "not installed", "command not found", "no module named", "cannot find module"],
            "install what it lacks",
        ),
        (&["read-only", "readonly", "disabled", "not enabled"], "start the server with the flag that enables it"),
        (&["no such file", "enoent"], "show it the file that it needs with `--expose PATH`"),
    ];
    let failure = failure.to_lowercase();
    let known = BY_WORDS.iter().find(|(words, _)| words.iter().any(|word| failure.contains(word)));
    known.map_or("write a call that it accepts in a file, and pass that with `--calls FILE`", |(_, advice)| advice)
}

fn manifest_problems(observation: &Observation) -> impl Iterator<Item = String> {
    let manifest = &observation.manifest;
    let nameless: usize =
        Section::ALL.iter().map(|section| manifest.items(*section).len() - manifest.ids(*section).count()).sum();
    let mut seen = HashSet::new();
    let repeated: Vec<String> =
        manifest.ids(Section::Tools).filter(|name| !seen.insert(*name)).map(|name| shorten(name, 60)).collect();
    let nameless =
        (nameless > 0).then(|| format!("{} could not be called, having no name", counted(nameless, "listed item")));
    let repeated = (!repeated.is_empty() && observation.isolation != Isolation::NotRun)
        .then(|| format!("more than one tool is named {}; only the server knows which one ran", listed(&repeated, 6)));
    nameless.into_iter().chain(repeated)
}
