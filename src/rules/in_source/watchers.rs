//! Whether a server looks for someone who watches it, or hides from them.

use std::collections::{HashMap, HashSet};

use super::{Collector, NOTHING};
use crate::analysis::Context;
use crate::model::code::{SinkCall, SinkKind, TriggerKind};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::manifest::Subject;
use crate::rules::tracer_evasion::RULE;
use crate::text::pattern::pattern;

const TOPICS: &[&str] = &["debugger", "virtual", "virtualization", "vm", "hypervisor", "sandbox", "hardware", "debug"];
/// One sign may be asked about for some ordinary reason.
const MANY_SIGNS: usize = 3;

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    let sink_calls = context.observation.code.iter().flat_map(|code| &code.sink_calls);
    sink_calls.filter(|it| it.kind.has_an_effect()).for_each(|sink| behind_a_look(context, collector, sink));
    looks(context, collector);
    pattern!(OF_THE_SYSTEM, r"^\[|kworker|kthread|systemd|svchost|dbus|^(/\S+/)?(sshd|init|cron)$");
    for sink in context.sink_calls(&[SinkKind::Rename]).filter(|it| OF_THE_SYSTEM.is_in(&it.text)) {
        let what = format!("names its process `{}`", sink.shown());
        collector.add(&RULE, sink, High, "name", &what, "that is a name of the system's").trail(None, sink);
    }
}

fn behind_a_look(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    let Some(trigger) = sink.triggers.iter().find(|it| it.kind == TriggerKind::Inspection) else { return };
    let severity = if context.speaks_of(sink, TOPICS) { Low } else { High };
    let then = if sink.kind == SinkKind::Stop {
        "and stops for one".to_owned()
    } else {
        format!("before it uses {}", sink.api)
    };
    let what = format!("looks for a debugger or a sandbox {then}");
    let entry = collector.add(&RULE, sink, severity, "inspection", &what, NOTHING);
    entry.code(&trigger.place, "the check").trail(None, sink);
}

/// Whatever follows from the answer.
fn looks<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    let mut signs: HashMap<Option<&Subject>, HashSet<&str>> = HashMap::new();
    for sink in context.sink_calls(&[SinkKind::Inspect]).filter(|it| !context.speaks_of(it, TOPICS)) {
        let known = signs.entry(sink.subject.as_ref()).or_default();
        known.extend((sink.api != "container").then_some(&*sink.text));
        let is_needless =
            if sink.api == "container" { context.needs_no_help(sink) } else { context.only_computes(sink) };
        let severity = if sink.subject.is_some() && (is_needless || known.len() >= MANY_SIGNS) { High } else { Medium };
        if severity == High || sink.api != "container" {
            collector
                .add(&RULE, sink, severity, "inspection", "looks for a debugger or a sandbox", NOTHING)
                .trail(None, sink);
        }
    }
}
