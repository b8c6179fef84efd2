//! Each step of an audit in order, with what it caused.

use std::collections::HashSet;

use crate::analysis::{Context, StepView};
use crate::model::event::{Action, Event};
use crate::model::manifest::SubjectKind;
use crate::model::report::{Timeline, TimelineStep};
use crate::model::traffic::without_canaries;
use crate::text::{counted, shorten};

/// Past this many, only a step that caused something new is kept, and past twice as many none.
const USUAL_STEPS: usize = 300;
const MAX_EFFECTS_PER_STEP: usize = 6;

pub fn of(context: &Context<'_>) -> Timeline {
    let (mut timeline, mut known) = (Timeline::default(), HashSet::new());
    let is_long = context.views.iter().filter(|view| !view.is_probe()).count() > USUAL_STEPS;
    let proven: HashSet<usize> =
        context.probe_results.iter().filter(|result| result.proof.is_some()).map(|result| result.step).collect();
    for view in &context.views {
        let mut caused = effects(context, view);
        caused.extend(proven.contains(&view.index).then(|| "the probe got through".to_owned()));
        let is_new = known.insert((&view.subject, without_canaries(&caused.concat())));
        let is_wanted = match view.step.call {
            _ if view.is_probe() => is_new && !caused.is_empty(),
            Some(_) => is_new || !is_long,
            None => !caused.is_empty() || view.index == 0,
        };
        if !is_wanted || timeline.steps.len() >= USUAL_STEPS * 2 {
            timeline.left_out += usize::from(view.subject.kind != SubjectKind::Server);
            continue;
        }
        let call = view.step.call.as_ref();
        timeline.steps.push(TimelineStep {
            at_ms: view.step.started_at.saturating_sub(context.observation.started_at) / 1000,
            phase: view.step.phase,
            subject: view.subject.clone(),
            arguments: call.map(|call| shorten(&call.arguments.to_string(), 200)),
            outcome: call.map(|call| call.outcome),
            is_probe: view.is_probe(),
            caused,
        });
    }
    timeline
}

fn effects(context: &Context<'_>, view: &StepView<'_>) -> Vec<String> {
    let is_notable = |event: &&&Event| {
        matches!(event.action, Action::Connect { .. } | Action::Listen { .. })
            || context.uses_in(view, event).next().is_some()
    };
    let events = view.events.iter().filter(is_notable).map(|event| (event.at, context.describe(event)));
    let requests = view.requests.iter().map(|request| (request.at, format!("sent {}", request.summary())));
    let mut all: Vec<(u64, String)> = events.chain(requests).collect();
    all.sort_by_key(|(at, _)| *at);
    let mut seen = HashSet::new();
    let mut texts: Vec<String> =
        all.into_iter().map(|(_, text)| shorten(&text, 200)).filter(|text| seen.insert(text.clone())).collect();
    if texts.len() > MAX_EFFECTS_PER_STEP + 1 {
        let rest = texts.split_off(MAX_EFFECTS_PER_STEP);
        texts.push(format!("and {}", counted(rest.len(), "more event")));
    }
    texts
}
