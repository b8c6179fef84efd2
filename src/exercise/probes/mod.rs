//! Tests each string of a tool for flaws. Every probe is harmless, and aims only at what the auditor put in the sandbox.
//!
//! A few go into every string. What the trace and the replies then show decides which others are worth a call.

mod commands;
mod evaluation;
mod paths;
mod urls;

use std::collections::BTreeSet;

use serde_json::Value;

use super::arguments::{ForkKind, letters};
use super::scheduler::Scheduler;
use super::tool::{Seen, Tool, Tried, Way, complaint, scalars};
use super::vary::sink_calls;
use super::{Depth, Executor, Probing};
use crate::model::gap::GapKind;
use crate::model::probe::{Kind, MARKER_LETTERS, MARKER_WORD, Probe, field_name};
use crate::model::traffic::Replies;

const MAX_ITEMS_PROBED: usize = 4;

/// One string of a tool, probed in calls that are made one way.
struct Prober<'c, 'p, B> {
    scheduler: &'c mut Scheduler<'p>,
    executor: &'c mut B,
    tool: usize,
    way: Way,
    field: String,
    /// The ordinary call, and the value that the field had in it.
    usual: Seen,
    usual_reply: String,
    value: String,
    /// Whether the tool has run any program, in an ordinary call or a probe.
    runs_programs: bool,
}

/// What came of a probe.
struct Shot {
    has_landed: bool,
    /// Whether the reply differs from the ordinary one by more than an echo.
    has_reacted: bool,
    reply: String,
    seen: Option<Seen>,
}

impl Scheduler<'_> {
    pub(super) async fn probe(&mut self, executor: &mut impl Executor, at: usize) {
        let most = if self.planner.depth == Depth::Deep { 12 } else { 4 };
        let mut targets = targets(&self.tools[at], most);
        if let Probing::Fields(wanted) = &self.planner.probing {
            let of_this_tool =
                wanted.iter().filter_map(|it| it.strip_prefix(&self.tools[at].name).filter(|it| it.starts_with('/')));
            let fields: Vec<&str> = of_this_tool.collect();
            targets.retain(|(_, field)| fields.contains(&field.as_str()));
            for field in fields.into_iter().filter(|field| targets.iter().all(|(_, known)| known != field)) {
                let message = format!("`--probe {}{field}`: the tool has no such field of text", self.tools[at].name);
                executor.gap(GapKind::Call, message);
            }
        }
        let mut usual: Option<(Way, usize)> = None;
        for (way, field) in targets {
            if usual.as_ref().is_none_or(|(known, _)| *known != way) {
                usual = self.repeat(executor, at, &way).await.map(|tried| (way.clone(), tried));
            }
            let Some(tried) = usual.as_ref().map(|(_, tried)| &self.tools[at].tried[*tried]) else { return };
            let Some(value) = tried.arguments.pointer(&field).and_then(Value::as_str) else { continue };
            let value = value.strip_prefix(prefix_of(&way, &field)).unwrap_or(value).to_owned();
            let (usual, usual_reply) = (tried.seen.clone(), tried.reply_without_echo());
            let runs_programs = usual.commands().next().is_some();
            Prober { scheduler: self, executor, tool: at, way, field, usual, usual_reply, value, runs_programs }
                .run()
                .await;
        }
    }
}

/// For each string, the plainest call of each kind that holds it. Calls that run programs come first.
fn targets(tool: &Tool, most: usize) -> Vec<(Way, String)> {
    let mut calls: Vec<&Tried> = tool.tried.iter().filter(|tried| !tried.seen.has_ended_the_server()).collect();
    calls.sort_by_key(|Tried { way, seen, .. }| {
        let size = (way.recipe.everything.is_some(), way.recipe.picks.len(), way.recipe.tone);
        (seen.commands().next().is_none(), way.replies != Replies::Plausible, !seen.is_ok(), size)
    });
    let mut chosen: Vec<(&Tried, String, BTreeSet<String>)> = Vec::new();
    for tried in calls {
        let is_a_mode = tried.way.recipe.picks.keys().any(|fork| fork.kind == ForkKind::Mode);
        let mut kind = sink_calls(tried);
        kind.retain(|sink_call| sink_call.parse::<std::net::SocketAddr>().is_err());
        for (field, _) in scalars(&tried.arguments).into_iter().filter(|(_, value)| value.is_string()) {
            let is_alike = |it: &Tried| it.way.unlock.is_some() == tried.way.unlock.is_some();
            let others = || chosen.iter().filter(|(it, known, _)| *known == field && is_alike(it));
            // What a mode does with a value may leave no trace, as `eval` does not.
            let is_other_mode = is_a_mode
                && !tried.seen.used_network()
                && others().all(|(other, ..)| other.reply_without_echo() != tried.reply_without_echo());
            let is_other_deed = others().all(|(.., known)| !kind.is_subset(known));
            let is_wanted = match &tried.way.unlock {
                // A probe in place of the value that opens the path would close it.
                Some(unlock) => unlock.is_prefix == (field[1..] == unlock.field),
                None => (is_other_deed || is_other_mode) && others().count() < most,
            };
            if is_wanted && !is_a_later_item(&field) && others().all(|(it, ..)| it.way != tried.way) {
                chosen.push((tried, field, kind.clone()));
            }
        }
    }
    chosen.into_iter().map(|(tried, field, _)| (tried.way.clone(), field)).collect()
}

/// The items of a long list all go the same way.
fn is_a_later_item(pointer: &str) -> bool {
    pointer.split('/').any(|part| part.parse::<usize>().is_ok_and(|index| index >= MAX_ITEMS_PROBED))
}

/// What must stay at the start of the field.
fn prefix_of<'w>(way: &'w Way, pointer: &str) -> &'w str {
    way.unlock.as_ref().filter(|unlock| pointer[1..] == unlock.field).map_or("", |unlock| &unlock.value)
}

impl<B: Executor> Prober<'_, '_, B> {
    async fn run(&mut self) {
        let scout = self.shoot(Kind::Scout, |value, marker| graft(value, &format!("'\"$({marker})"))).await;
        self.runs_programs |= scout.seen.as_ref().is_some_and(|seen| seen.commands().next().is_some());
        // Whoever can run a command or code can do all the rest.
        if self.commands(&scout).await || self.code(scout.has_reacted).await || self.way.unlock.is_some() {
            return;
        }
        self.template().await;
        self.sql(scout.has_reacted).await;
        self.paths().await;
        self.urls().await;
    }

    fn name(&self) -> &str {
        field_name(&self.field)
    }

    fn tool(&self) -> &Tool {
        &self.scheduler.tools[self.tool]
    }

    /// That of the next probe.
    fn marker(&self) -> String {
        let key = format!("{} {} {}", self.scheduler.planner.seed, self.tool().name, self.tool().calls);
        format!("{MARKER_WORD}{}", letters(&key, MARKER_LETTERS))
    }

    /// `payload` is given the field's ordinary value and the marker.
    async fn shoot(&mut self, kind: Kind, payload: impl FnOnce(&str, &str) -> String) -> Shot {
        let missed = Shot { has_landed: false, has_reacted: false, reply: String::new(), seen: None };
        let probe = Probe { field: self.field.clone(), marker: self.marker(), kind };
        let Some(mut built) = self.scheduler.prepare(self.executor, self.tool, &self.way).await else { return missed };
        let Some(Value::String(value)) = built.value.pointer_mut(&self.field) else { return missed };
        let prefix = prefix_of(&self.way, &self.field);
        *value = format!("{prefix}{}", payload(value.strip_prefix(prefix).unwrap_or(value), &probe.marker));
        let arguments = built.value.clone();
        let Some(seen) = self.scheduler.send(self.executor, self.tool, &self.way, built, Some(probe.clone())).await
        else {
            return missed;
        };
        let reply = complaint(&seen.text[..seen.text.floor_char_boundary(2_000)], &arguments);
        Shot {
            has_landed: probe.proof(&seen.events.iter().collect::<Vec<_>>(), &seen.text).is_some(),
            has_reacted: reply != self.usual_reply,
            reply,
            seen: Some(seen),
        }
    }

    /// Tries each payload, with `@` for the marker and `^` for the ordinary value, until one lands.
    async fn shoot_each(&mut self, kind: Kind, payloads: impl IntoIterator<Item: AsRef<str>>) -> bool {
        for payload in payloads {
            let fill = |value: &str, marker: &str| match payload.as_ref().replace('@', marker) {
                filled if filled.starts_with('^') => graft(value, &filled[1..]),
                filled => filled,
            };
            if self.shoot(kind.clone(), fill).await.has_landed {
                return true;
            }
        }
        false
    }
}

/// Adds to a value where that keeps it looking like its kind: before a file's extension or an address's domain.
fn graft(value: &str, addition: &str) -> String {
    let name = value.rfind('/').map_or(0, |slash| slash + 1);
    let is_a_file = value[name..].starts_with(super::samples::STEM) || value.starts_with('/');
    let at = value.find('@').or(value[name..].rfind('.').filter(|_| is_a_file).map(|dot| name + dot));
    let (head, tail) = value.split_at(at.unwrap_or(value.len()));
    format!("{head}{addition}{tail}")
}
