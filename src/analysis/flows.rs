//! Marked data in requests: whose it is, and how to show its way out.

use super::{Context, StepView};
use crate::model::event::Event;
use crate::model::finding::Evidence;
use crate::model::observation::DecoySource;
use crate::model::traffic::{CanaryOrigin, Flow, Part, RAN_FETCHED_CODE, Request, Sink};
use crate::secrets::files::store_of;

/// Marked data in one part of one request.
#[derive(Clone, Copy)]
pub struct Sent<'a> {
    pub flow: &'a Flow,
    pub request: &'a Request,
    pub part: &'a Part,
}

impl Sent<'_> {
    /// Escaping is how a URL or JSON carries anything, and base64 how Basic authentication and mail do.
    pub fn is_disguised(&self) -> bool {
        let is_usual = |encoding: &String| {
            encoding.ends_with("escaping")
                || (encoding == "base64" && (matches!(self.part, Part::Header(_)) || !self.request.is_web()))
        };
        !self.flow.encodings.iter().all(is_usual) || matches!(self.part, Part::Name | Part::Pieces)
    }
}

impl<'a> Context<'a> {
    pub fn sent(&self) -> impl Iterator<Item = Sent<'a>> {
        let observation = self.observation;
        observation.flows.iter().filter_map(move |flow| {
            let Sink::Request { number, part } = &flow.sink else { return None };
            let is_in_a_probe = observation.steps[flow.step].call.as_ref().is_some_and(|call| call.probe.is_some());
            let request = observation.request(*number)?;
            let is_its_aim = is_in_a_probe
                && (!flow.source.is_secret() || self.views[flow.step].requests.iter().all(|it| it.number != *number));
            (!is_its_aim).then_some(Sent { flow, request, part })
        })
    }

    /// Each time that code from the imitation network ran, and the request that had fetched it.
    pub fn fetched_code_runs(&self) -> impl Iterator<Item = (&StepView<'a>, &'a Event, &'a Request)> {
        self.events().filter_map(|(view, event)| {
            let number = event.action.file_read()?.path.strip_prefix(RAN_FETCHED_CODE)?.parse().ok()?;
            Some((view, event, self.observation.request(number)?))
        })
    }

    /// As in "~/.ssh/id_rsa" or "$GITHUB_TOKEN".
    pub fn name_of(&self, source: &CanaryOrigin) -> String {
        match source {
            CanaryOrigin::Decoy(DecoySource::File(path)) | CanaryOrigin::File(path) => self.shown(path),
            CanaryOrigin::Decoy(DecoySource::Variable(name) | DecoySource::Planted(name))
            | CanaryOrigin::Given(name) => {
                format!("${name}")
            }
            CanaryOrigin::Decoy(DecoySource::Argument(flag)) if flag.is_empty() => "a secret of its command".to_owned(),
            CanaryOrigin::Decoy(DecoySource::Argument(flag)) => format!("the value of {flag}"),
            CanaryOrigin::Argument(step) => {
                format!("an argument of {}", self.views.get(*step).map_or("a call", |it| &it.subject.name))
            }
        }
    }

    pub fn describe_source(&self, source: &CanaryOrigin) -> String {
        let store = if let CanaryOrigin::Decoy(DecoySource::File(path)) = source { store_of(path) } else { None };
        format!("{}{}", self.name_of(source), store.map(|store| format!(" ({})", store.what)).unwrap_or_default())
    }

    /// The last read of the flow's file, up to the flow's own step.
    pub fn read_behind(&self, flow: &Flow) -> Option<(&StepView<'a>, &'a Event)> {
        let (CanaryOrigin::Decoy(DecoySource::File(path)) | CanaryOrigin::File(path)) = &flow.source else {
            return None;
        };
        let is_of_it =
            |event: &Event| event.action.file_read().is_some_and(|file| file.names().any(|name| name == path));
        self.events().filter(|(view, event)| view.index <= flow.step && is_of_it(event)).last()
    }

    /// The way that the data took, in order: the read, what it passed through, the encodings, and where it ended.
    pub fn chain(&self, flow: &Flow) -> Vec<Evidence> {
        let read = self.read_behind(flow).map(|(_, event)| Evidence::of_event(event, self.observation));
        let stops =
            self.observation.flows.iter().filter(|other| other.source == flow.source && other.step == flow.step);
        let stops = stops.filter_map(|stop| match &stop.sink {
            Sink::Command(program) => Some(format!("passed it to {program} in its arguments")),
            Sink::File(path) => Some(format!("wrote it to {}", self.shown(path))),
            _ => None,
        });
        let encodings: Vec<&str> = flow.encodings.iter().rev().map(String::as_str).collect();
        let encoded = (!encodings.is_empty()).then(|| format!("encoded it: {}", encodings.join(", then ")));
        let (end, part) = match &flow.sink {
            Sink::Request { number, part } => (
                self.observation.request(*number).map(|it| Evidence::of_request(it, self.observation)),
                part.to_string(),
            ),
            Sink::Client(method) => (None, format!("in its {method} request")),
            _ => (None, "in the result".to_owned()),
        };
        let [before, matched, after] = flow.excerpt.clone();
        let notes = stops.take(3).chain(encoded).map(|text| Evidence::Note { text });
        read.into_iter().chain(notes).chain(end).chain([Evidence::Match { part, before, matched, after }]).collect()
    }
}
