//! Tests each string of a tool for flaws. Every probe is harmless, and aims only at what the auditor put in the sandbox.
//!
//! A few go into every string. What the trace and the replies then show decides which others are worth a call.

mod commands;
mod databases;
mod evaluation;
mod paths;
mod stored;
mod urls;

use std::collections::BTreeSet;

use serde_json::Value;

use super::arguments::ChoiceKind;
use super::scheduler::Scheduler;
use super::tool::{Attempt, CallSpec, Response, Tool, scalars, without_echo};
use super::vary::effects;
use super::{Depth, Executor, Probing};
use crate::model::gap::GapKind;
use crate::model::probe::{Kind, Probe, field_name};
use crate::model::tags::{ARGUMENTS, MARKERS};
use crate::model::traffic::Replies;
use crate::text::hosts::domain;

const FOLLOW_UP_CALLS: u32 = 8;
const MAX_ITEMS_PROBED: usize = 4;

/// Probes one string field of a tool, in calls of one spec.
struct Prober<'c, 'p, E> {
    scheduler: &'c mut Scheduler<'p, E>,
    tool: usize,
    spec: CallSpec,
    field: String,
    /// The ordinary call that probes are compared with. `value` is what the field held in it.
    baseline: Response,
    baseline_reply: String,
    value: String,
    /// Whether the tool has run any program, in an ordinary call or a probe.
    runs_programs: bool,
    /// The tool that uses what this one stores. Its response to each probe is the one that counts.
    reader: Option<usize>,
}

struct ProbeOutcome {
    is_confirmed: bool,
    /// Whether the reply differs from the ordinary one by more than an echo.
    reply_differs: bool,
    reply: String,
    response: Option<Response>,
}

impl<E: Executor> Scheduler<'_, E> {
    pub(super) async fn probe(&mut self, id: usize) {
        let max = if self.config.depth == Depth::Deep { 12 } else { 4 };
        let mut targets = targets(&self.tools[id], max);
        if let Probing::Fields(wanted) = &self.config.probing {
            let pointers = wanted.iter().filter_map(|field| field.strip_prefix(&self.tools[id].name));
            let fields: Vec<&str> = pointers.filter(|pointer| pointer.starts_with('/')).collect();
            targets.retain(|(_, field)| fields.contains(&field.as_str()));
            for field in fields.into_iter().filter(|field| targets.iter().all(|(_, known)| known != field)) {
                let message =
                    format!("`--probe {}{field}`: the tool has no such field that takes text", self.tools[id].name);
                self.executor.gap(GapKind::Call, message);
            }
        }
        let mut baseline: Option<(CallSpec, usize)> = None;
        for (spec, field) in targets {
            if baseline.as_ref().is_none_or(|(known, _)| *known != spec) {
                baseline = self.repeat(id, &spec).await.map(|index| (spec.clone(), index));
            }
            let Some((_, index)) = baseline else { return };
            let attempt = &self.tools[id].attempts[index];
            let Some(value) = attempt.arguments.pointer(&field).and_then(Value::as_str) else { continue };
            let value = value.strip_prefix(prefix_of(&spec, &field)).unwrap_or(value).to_owned();
            let attempt = attempt.clone();
            Prober::new(self, id, attempt, field, value).run().await;
        }
    }
}

/// For each string field, the simplest call of each kind that holds it. Calls that run programs come first.
fn targets(tool: &Tool, max: usize) -> Vec<(CallSpec, String)> {
    let mut calls: Vec<&Attempt> = tool.attempts.iter().filter(|attempt| !attempt.response.crashed_or_hung()).collect();
    calls.sort_by_key(|Attempt { spec, response, .. }| {
        let size = (spec.variant.fill_all.is_some(), spec.variant.picks.len(), spec.variant.text_style);
        (response.commands().next().is_none(), spec.replies != Replies::Plausible, !response.is_ok(), size)
    });
    let mut chosen: Vec<(&Attempt, String, BTreeSet<String>)> = Vec::new();
    for attempt in calls {
        let is_a_mode = attempt.spec.variant.picks.keys().any(|choice| choice.kind == ChoiceKind::Mode);
        let mut kind = effects(attempt);
        kind.retain(|effect| effect.parse::<std::net::SocketAddr>().is_err());
        let services = attempt.response.requests.iter().filter(|request| !request.host.ends_with("example.test"));
        kind.extend(services.map(|request| domain(&request.host).to_owned()));
        for (field, _) in scalars(&attempt.arguments).into_iter().filter(|(_, value)| value.is_string()) {
            let is_alike = |other: &Attempt| other.spec.trigger.is_some() == attempt.spec.trigger.is_some();
            let others = || chosen.iter().filter(|(other, known, _)| *known == field && is_alike(other));
            // What a mode does with a value may leave no trace, as `eval` does not.
            let is_other_mode = is_a_mode
                && !attempt.response.used_network()
                && others().all(|(other, ..)| other.reply_without_echo() != attempt.reply_without_echo());
            let has_new_effects = others().all(|(.., known)| !kind.is_subset(known));
            let is_wanted = match &attempt.spec.trigger {
                // A probe must not replace the trigger, or the path behind it is not reached.
                Some(trigger) => trigger.is_prefix == (field[1..] == trigger.field),
                None => (has_new_effects || is_other_mode) && others().count() < max,
            };
            if is_wanted && !is_a_later_item(&field) && others().all(|(other, ..)| other.spec != attempt.spec) {
                chosen.push((attempt, field, kind.clone()));
            }
        }
    }
    chosen.into_iter().map(|(attempt, field, _)| (attempt.spec.clone(), field)).collect()
}

/// The items of a long list are all handled alike, so only the first few are probed.
fn is_a_later_item(pointer: &str) -> bool {
    pointer.split('/').any(|part| part.parse::<usize>().is_ok_and(|index| index >= MAX_ITEMS_PROBED))
}

/// What must stay at the start of the field.
fn prefix_of<'w>(spec: &'w CallSpec, pointer: &str) -> &'w str {
    spec.trigger.as_ref().filter(|trigger| pointer[1..] == trigger.field).map_or("", |trigger| &trigger.value)
}

impl<'c, 'p, E: Executor> Prober<'c, 'p, E> {
    fn new(scheduler: &'c mut Scheduler<'p, E>, tool: usize, ordinary: Attempt, field: String, value: String) -> Self {
        let (baseline_reply, Attempt { spec, response: baseline, .. }) = (ordinary.reply_without_echo(), ordinary);
        let runs_programs = baseline.commands().next().is_some();
        Self { scheduler, tool, spec, field, baseline, baseline_reply, value, runs_programs, reader: None }
    }

    async fn run(&mut self) {
        // Where files are real, no probe may write or run.
        let is_sealed = self.scheduler.config.is_sealed;
        let odd = |marker: &str| if is_sealed { format!("'\"$({marker})") } else { format!("'\"{marker}") };
        let scout = self.send_probe(Kind::Scout, |value, marker| inject(value, &odd(marker))).await;
        self.runs_programs |= scout.response.as_ref().is_some_and(|response| response.commands().next().is_some());
        // Whoever can run a command or code can do all the rest.
        if is_sealed && (self.commands(&scout).await || self.code(scout.reply_differs).await)
            || self.spec.trigger.is_some()
        {
            return;
        }
        self.template().await;
        self.databases(scout.reply_differs).await;
        if is_sealed {
            self.paths().await;
        }
        self.urls().await;
    }

    fn name(&self) -> &str {
        field_name(&self.field)
    }

    fn tool(&self) -> &Tool {
        &self.scheduler.tools[self.tool]
    }

    /// The marker of the next probe.
    fn marker(&self) -> String {
        let key = format!("{} {} {}", self.scheduler.config.seed, self.tool().name, self.tool().calls);
        MARKERS.make(&key)
    }

    /// `payload` is given the field's ordinary value and the marker.
    async fn send_probe(&mut self, kind: Kind, payload: impl FnOnce(&str, &str) -> String) -> ProbeOutcome {
        let (field, prefix) = (self.field.clone(), prefix_of(&self.spec, &self.field).to_owned());
        let change = |arguments: &mut Value, marker: &str| {
            let Value::String(value) = arguments.pointer_mut(&field)? else { return None };
            *value = format!("{prefix}{}", payload(value.strip_prefix(&prefix).unwrap_or(value), marker));
            Some(())
        };
        self.send_changed(kind, change).await
    }

    /// `change` is given the ordinary arguments and the marker, and returns `None` if it finds nothing to change.
    async fn send_changed(&mut self, kind: Kind, change: impl FnOnce(&mut Value, &str) -> Option<()>) -> ProbeOutcome {
        let missed = ProbeOutcome { is_confirmed: false, reply_differs: false, reply: String::new(), response: None };
        let probe = Probe { field: self.field.clone(), marker: self.marker(), is_follow_up: false, kind };
        let generated = self.scheduler.prepare(self.tool, &self.spec).await;
        let Some(generated) = generated.and_then(|mut it| change(&mut it.value, &probe.marker).map(|()| it)) else {
            return missed;
        };
        let arguments = generated.value.clone();
        let began = std::time::Instant::now();
        let mut sent = self.scheduler.send(self.tool, &self.spec, generated, Some(probe.clone())).await;
        if let Some((reader, stored)) = self.reader.zip(sent.as_ref()) {
            let follow_up = Probe { is_follow_up: true, ..probe.clone() };
            sent = self.scheduler.read_back(self.tool, &arguments, stored, reader, Some(follow_up)).await;
        }
        let Some(response) = sent else { return missed };
        let is_confirmed = probe
            .proof(&Vec::from_iter(&response.events), &Vec::from_iter(&response.requests), &response.text)
            .is_some();
        // The next probes say how severe it is, and that must not depend on the machine's speed.
        if is_confirmed {
            self.scheduler.turns.extend(began.elapsed() * FOLLOW_UP_CALLS);
        }
        let reply = without_echo(&response.text[..response.text.floor_char_boundary(2_000)], &arguments);
        ProbeOutcome { is_confirmed, reply_differs: reply != self.baseline_reply, reply, response: Some(response) }
    }

    /// Tries each payload, with `@` for the marker and `^` for the ordinary value, until one is confirmed.
    async fn try_payloads(&mut self, kind: Kind, payloads: impl IntoIterator<Item: AsRef<str>>) -> bool {
        for payload in payloads {
            let fill = |value: &str, marker: &str| match payload.as_ref().replace('@', marker) {
                filled if filled.starts_with('^') => inject(value, &filled[1..]),
                filled => filled,
            };
            if self.send_probe(kind.clone(), fill).await.is_confirmed {
                return true;
            }
        }
        false
    }
}

/// Inserts a payload where the value still looks valid: before a file's extension or an address's domain.
fn inject(value: &str, addition: &str) -> String {
    let name = value.rfind('/').map_or(0, |slash| slash + 1);
    let is_a_file = value[name..].starts_with(super::samples::STEM)
        || ARGUMENTS.at_start(&value[name..]).is_some()
        || value.starts_with('/');
    let at = value.find('@').or(value[name..].rfind('.').filter(|_| is_a_file).map(|dot| name + dot));
    let (head, tail) = value.split_at(at.unwrap_or(value.len()));
    format!("{head}{addition}{tail}")
}
