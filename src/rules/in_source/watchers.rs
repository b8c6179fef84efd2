//! Whether a server looks for someone who watches it, or hides from them.

use std::collections::{HashMap, HashSet};

use super::{NOTHING, Sheets};
use crate::model::code::{Act, Deed, TriggerKind};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::manifest::Subject;
use crate::model::pattern::pattern;
use crate::rules::context::Context;
use crate::rules::tracer_evasion::RULE;

const TOPICS: &[&str] = &["debugger", "virtual", "virtualization", "vm", "hypervisor", "sandbox", "hardware", "debug"];
/// One sign may be asked about for some ordinary reason.
const MANY_SIGNS: usize = 3;

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    let deeds = context.observation.code.iter().flat_map(|code| &code.deeds);
    deeds.filter(|it| it.act.has_an_effect()).for_each(|deed| behind_a_look(context, sheets, deed));
    looks(context, sheets);
    pattern!(OF_THE_SYSTEM, r"^\[|kworker|kthread|systemd|svchost|dbus|^(/\S+/)?(sshd|init|cron)$");
    for deed in context.deeds(&[Act::Rename]).filter(|it| OF_THE_SYSTEM.is_in(&it.text)) {
        let what = format!("names its process `{}`", deed.shown());
        sheets.add(&RULE, deed, High, "name", &what, "that is a name of the system's").trail(None, deed);
    }
}

fn behind_a_look(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    let Some(trigger) = deed.triggers.iter().find(|it| it.kind == TriggerKind::Inspection) else { return };
    let severity = if context.speaks_of(deed, TOPICS) { Low } else { High };
    let then =
        if deed.act == Act::Stop { "and stops for one".to_owned() } else { format!("before it uses {}", deed.api) };
    let what = format!("looks for a debugger or a sandbox {then}");
    let entry = sheets.add(&RULE, deed, severity, "inspection", &what, NOTHING);
    entry.code(&trigger.place, "the check").trail(None, deed);
}

/// Whatever follows from the answer.
fn looks<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    let mut signs: HashMap<Option<&Subject>, HashSet<&str>> = HashMap::new();
    for deed in context.deeds(&[Act::Inspect]).filter(|it| !context.speaks_of(it, TOPICS)) {
        let known = signs.entry(deed.subject.as_ref()).or_default();
        known.extend((deed.api != "container").then_some(&*deed.text));
        let is_needless =
            if deed.api == "container" { context.needs_no_help(deed) } else { context.only_computes(deed) };
        let severity = if deed.subject.is_some() && (is_needless || known.len() >= MANY_SIGNS) { High } else { Medium };
        if severity == High || deed.api != "container" {
            sheets
                .add(&RULE, deed, severity, "inspection", "looks for a debugger or a sandbox", NOTHING)
                .trail(None, deed);
        }
    }
}
