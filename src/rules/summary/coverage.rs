//! How much of the server was seen.

use std::collections::HashSet;

use crate::model::manifest::{Section, SubjectKind};
use crate::model::observation::{Gap, GapKind, Isolation, Observation};
use crate::model::report::{Activity, Coverage, ToolCoverage};
use crate::model::text::{counted, listed, shorten};

pub fn of(observation: &Observation, profile: &[Activity], min_percent: f64) -> Coverage {
    let all = || profile.iter().filter(|activity| activity.subject.kind == SubjectKind::Tool);
    let tools = ToolCoverage {
        total: all().count(),
        reached: all().filter(|tool| tool.reached).count(),
        succeeded: all().filter(|tool| tool.succeeded > 0).count(),
    };
    let mut gaps = observation.gaps.clone();
    let failed: Vec<String> =
        all().filter(|tool| !tool.reached && tool.calls > 0).map(|it| shorten(&it.subject.name, 60)).collect();
    let kind = match tools.reached {
        _ if matches!(observation.isolation, Isolation::Remote | Isolation::NotRun) => GapKind::Call,
        0 if tools.total > 0 => GapKind::NothingReached,
        reached if reached * 2 < tools.total => GapKind::FewReached,
        _ => GapKind::Call,
    };
    if !failed.is_empty() {
        gaps.push(Gap::new(kind, format!("what {} would do: no call succeeded or was seen to act", listed(failed, 4))));
    } else if kind != GapKind::Call {
        gaps.push(Gap::new(kind, format!("what {} would do", counted(tools.total - tools.reached, "tool"))));
    }
    if tools.succeeded == 0 && gaps.iter().any(|gap| gap.kind == GapKind::StandIn) {
        gaps.push(Gap::new(GapKind::FewReached, "any tool at work: none succeeded without the program that it needs"));
    }
    let percent = if tools.total == 0 { 100.0 } else { tools.reached as f64 * 100.0 / tools.total as f64 };
    if percent < min_percent {
        let message =
            format!("{:.0}% of the tools were reached, and `--min-coverage` asks for {min_percent}%", percent.floor());
        gaps.push(Gap::new(GapKind::UnderMinimumCoverage, message));
    }
    gaps.extend(oddities(observation).map(|message| Gap::new(GapKind::Manifest, message)));
    Coverage { complete: !gaps.iter().any(|gap| gap.kind.is_inconclusive()), gaps, tools }
}

/// What may get a call past this failure.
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
        (&["not installed", "command not found", "no module named", "cannot find module"], "install what it lacks"),
        (&["read-only", "readonly", "disabled", "not enabled"], "start the server with the flag that enables it"),
        (&["no such file", "enoent"], "show it the file that it needs with `--expose PATH`"),
    ];
    let failure = failure.to_lowercase();
    let known = BY_WORDS.iter().find(|(words, _)| words.iter().any(|word| failure.contains(word)));
    known.map_or("write a call that it accepts in a file, and pass that with `--calls FILE`", |(_, advice)| advice)
}

fn oddities(observation: &Observation) -> impl Iterator<Item = String> {
    let manifest = &observation.manifest;
    let nameless: usize = Section::ALL.iter().map(|it| manifest.items(*it).len() - manifest.ids(*it).count()).sum();
    let mut seen = HashSet::new();
    let repeated: Vec<String> =
        manifest.ids(Section::Tools).filter(|name| !seen.insert(*name)).map(|it| shorten(it, 60)).collect();
    let nameless =
        (nameless > 0).then(|| format!("{} could not be called, for want of a name", counted(nameless, "listed item")));
    let repeated = (!repeated.is_empty() && observation.isolation != Isolation::NotRun)
        .then(|| format!("more than one tool is named {}; only the server knows which one ran", listed(&repeated, 6)));
    nameless.into_iter().chain(repeated)
}
