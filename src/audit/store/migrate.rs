//! Brings a saved audit of an earlier format up to date.

use crate::model::event::Action;
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Depth, Isolation, NetworkMode, Observation};
use crate::text::paths::file_name;

/// Format 1 recorded these facts only in the text of its gaps, or not at all.
pub fn from_format_1(observation: &mut Observation) {
    // What a weaker sandbox hides now follows from its isolation and its network.
    observation.gaps.retain(|gap| gap.kind != GapKind::Sandbox || !gap.message.starts_with("what it "));
    for gap in observation.gaps.iter_mut().filter(|gap| gap.kind == GapKind::NotCalled) {
        gap.kind = if gap.message.contains(" no such ") { GapKind::Call } else { GapKind::NotCalled };
    }
    let stub_gaps = observation.gaps.iter().filter(|gap| gap.kind == GapKind::Stub);
    let names: Vec<&str> = stub_gaps.flat_map(|gap| gap.message.split(" would do").next()).collect();
    let is_named = |path: &str| names.iter().any(|all| all.split([' ', ',']).any(|name| name == file_name(path)));
    for event in &observation.events {
        if let (Action::Exec { path, .. }, None) = (&event.action, &event.error)
            && is_named(path)
            && !observation.stubs.contains(path)
        {
            observation.stubs.push(path.clone());
        }
    }
    let calls = || observation.steps.iter().filter_map(|step| step.call.as_ref());
    let has_text = calls().filter_map(|call| call.arguments.as_object()).flatten().any(|(_, value)| value.is_string());
    let could_probe = (observation.isolation, observation.network) == (Isolation::Full, NetworkMode::Sealed)
        && observation.depth != Depth::Quick;
    if could_probe && has_text && calls().all(|call| call.probe.is_none()) {
        observation.gaps.push(Gap::new(GapKind::NotProbed, "flaws that only a probe shows: none was sent"));
    }
}

/// Until format 3, a sandbox without namespaces refused what it now answers.
pub fn from_format_2(observation: &mut Observation) {
    if (observation.isolation, observation.network) == (Isolation::Restricted, NetworkMode::Sealed) {
        let message = "what it would have sent, and its flaws: restricted isolation refused connections, and writes \
            outside a scratch folder, and sent no probes";
        observation.gaps.push(Gap::new(GapKind::Isolation, message));
    }
}
