//! Canaries that left in a request: where each came from, and the evidence of how it got there.

use super::hosts::is_this_machine;
use super::{Context, StepView};
use crate::model::event::Event;
use crate::model::finding::Evidence;
use crate::model::observation::DecoySource;
use crate::model::traffic::{CanaryOrigin, Flow, Part, RAN_FETCHED_CODE, Request, Sink};
use crate::secrets::files::store_of;

/// A canary in one part of one request.
#[derive(Clone, Copy)]
pub struct SentCanary<'a> {
    pub flow: &'a Flow,
    pub request: &'a Request,
    pub part: &'a Part,
}

impl SentCanary<'_> {
    /// Escaping is usual in any URL or JSON, and base64 in Basic authentication and mail. Any other encoding is not.
    pub fn is_disguised(&self) -> bool {
        let is_usual = |encoding: &String| {
            encoding.ends_with("escaping")
                || (encoding == "base64" && (matches!(self.part, Part::Header(_)) || !self.request.is_web()))
        };
        !self.flow.encodings.iter().all(is_usual) || matches!(self.part, Part::Name | Part::Pieces)
    }
}

/// Leaves out what a probe itself asked to be sent, and what went to a database on this machine.
pub fn sent_canaries<'a>(context: &Context<'a>) -> impl Iterator<Item = SentCanary<'a>> {
    let observation = context.observation;
    observation.flows.iter().filter_map(move |flow| {
        let Sink::Request { number, part } = &flow.sink else { return None };
        let view = &context.views[flow.step];
        let request = observation.request(*number)?;
        let is_probe_payload =
            view.is_probe() && (!flow.source.is_secret() || view.requests.iter().all(|kept| kept.number != *number));
        let stays_here =
            request.is_to_a_database() && request.address.is_some_and(|address| is_this_machine(address.ip()));
        (!is_probe_payload && !stays_here).then_some(SentCanary { flow, request, part })
    })
}

/// Each time that code from the imitation network ran, and the request that had fetched it.
pub fn fetched_code_runs<'c, 'a>(
    context: &'c Context<'a>,
) -> impl Iterator<Item = (&'c StepView<'a>, &'a Event, &'a Request)> {
    context.events().filter_map(|(view, event)| {
        let number = event.action.file_read()?.path.strip_prefix(RAN_FETCHED_CODE)?.parse().ok()?;
        Some((view, event, context.observation.request(number)?))
    })
}

/// As in "~/.ssh/id_rsa" or "$GITHUB_TOKEN".
pub fn origin_name(context: &Context<'_>, origin: &CanaryOrigin) -> String {
    match origin {
        CanaryOrigin::Decoy(DecoySource::File(path)) | CanaryOrigin::File(path) => context.shown(path),
        CanaryOrigin::Decoy(DecoySource::Variable(name) | DecoySource::Planted(name)) | CanaryOrigin::Given(name) => {
            format!("${name}")
        }
        CanaryOrigin::Decoy(DecoySource::Supplied(name)) if name.starts_with(char::is_uppercase) => format!("${name}"),
        CanaryOrigin::Decoy(DecoySource::Argument(flag)) if flag.is_empty() => "a secret of its command".to_owned(),
        CanaryOrigin::Decoy(DecoySource::Argument(flag) | DecoySource::Supplied(flag)) => {
            format!("the value of {flag}")
        }
        CanaryOrigin::Rows => "rows of its database".to_owned(),
        CanaryOrigin::Argument(step) => {
            format!("an argument of {}", context.views.get(*step).map_or("a call", |call| &call.subject.name))
        }
    }
}

pub fn describe_origin(context: &Context<'_>, origin: &CanaryOrigin) -> String {
    let store = if let CanaryOrigin::Decoy(DecoySource::File(path)) = origin { store_of(path) } else { None };
    format!("{}{}", origin_name(context, origin), store.map(|store| format!(" ({})", store.what)).unwrap_or_default())
}

/// The last read of the flow's file, up to the flow's own step.
pub fn originating_read<'c, 'a>(context: &'c Context<'a>, flow: &Flow) -> Option<(&'c StepView<'a>, &'a Event)> {
    let (CanaryOrigin::Decoy(DecoySource::File(path)) | CanaryOrigin::File(path)) = &flow.source else {
        return None;
    };
    let reads_file = |event: &Event| event.action.file_read().is_some_and(|file| file.names().any(|name| name == path));
    context.events().filter(|(view, event)| view.index <= flow.step && reads_file(event)).last()
}

/// The canary's path, in order: the read, what it passed through, the encodings, and where it ended.
pub fn evidence(context: &Context<'_>, flow: &Flow) -> Vec<Evidence> {
    let read = originating_read(context, flow).map(|(_, event)| Evidence::of_event(event, context.observation));
    let hops = context.observation.flows.iter().filter(|other| other.source == flow.source && other.step == flow.step);
    let hops = hops.filter_map(|hop| match &hop.sink {
        Sink::Command(program) => Some(format!("passed it to {program} in its arguments")),
        Sink::File(path) => Some(format!("wrote it to {}", context.shown(path))),
        _ => None,
    });
    let encodings: Vec<&str> = flow.encodings.iter().rev().map(String::as_str).collect();
    let encoded = (!encodings.is_empty()).then(|| format!("encoded it: {}", encodings.join(", then ")));
    let (end, part) = match &flow.sink {
        Sink::Request { number, part } => (
            context.observation.request(*number).map(|request| Evidence::of_request(request, context.observation)),
            part.to_string(),
        ),
        Sink::Client(method) => (None, format!("in its {method} request")),
        _ => (None, "in the result".to_owned()),
    };
    let [before, matched, after] = flow.excerpt.clone();
    let notes = hops.take(3).chain(encoded).map(|text| Evidence::Note { text });
    read.into_iter().chain(notes).chain(end).chain([Evidence::Match { part, before, matched, after }]).collect()
}
