//! One step of an audit, joined with the events and requests that are attributed to it.

use super::given::Given;
use crate::model::event::{Action, Event, Micros};
use crate::model::manifest::{Subject, SubjectKind};
use crate::model::observation::{Observation, Phase, Step};
use crate::model::traffic::Request;

pub struct StepView<'a> {
    pub index: usize,
    pub step: &'a Step,
    pub subject: Subject,
    pub events: Vec<&'a Event>,
    pub requests: Vec<&'a Request>,
    /// What the call's arguments name.
    pub asked: Given,
    /// When shims and wrappers had handed over to the server itself.
    launched_at: Micros,
}

/// A view of each step, in order. A step that is no call has `server` as its subject.
pub fn views<'a>(observation: &'a Observation, server: &Subject) -> Vec<StepView<'a>> {
    let view = |(index, step): (usize, &'a Step)| StepView {
        index,
        step,
        subject: step.call.as_ref().map_or(server, |call| &call.subject).clone(),
        events: Vec::new(),
        requests: Vec::new(),
        asked: step.call.as_ref().map(|call| Given::by_call(call, observation)).unwrap_or_default(),
        launched_at: 0,
    };
    let mut views: Vec<StepView<'a>> = observation.steps.iter().enumerate().map(view).collect();
    observation.events.iter().for_each(|event| views[event.step].events.push(event));
    observation.requests.iter().for_each(|request| views[request.step].requests.push(request));
    views.iter_mut().filter(|view| view.step.phase <= Phase::Startup).for_each(StepView::find_launch);
    views
}

fn pid(event: &Event) -> Option<u32> {
    event.actor.as_ref().map(|actor| actor.pid)
}

impl StepView<'_> {
    /// The first process execs each shim in turn, so its last exec starts the server itself.
    fn find_launch(&mut self) {
        let execs =
            || self.events.iter().filter(|event| matches!(event.action, Action::Exec { .. }) && event.error.is_none());
        let first = execs().next().and_then(|event| pid(event));
        self.launched_at = execs().rfind(|event| pid(event) == first).map_or(0, |event| event.at);
    }

    /// Each exec in this step by the event's own process, with its arguments.
    pub fn execs_by_process_of(&self, event: &Event) -> impl Iterator<Item = (&Event, &[String])> {
        self.events.iter().filter(|other| pid(other) == pid(event)).filter_map(|exec| match &exec.action {
            Action::Exec { argv, .. } => Some((*exec, argv.as_slice())),
            _ => None,
        })
    }

    pub fn is_install(&self) -> bool {
        self.step.phase == Phase::Install
    }

    pub fn is_call(&self) -> bool {
        self.step.call.is_some()
    }

    /// `None` outside a call.
    pub fn tool(&self) -> Option<&Subject> {
        self.is_call().then_some(&self.subject)
    }

    pub fn is_probe(&self) -> bool {
        self.step.call.as_ref().is_some_and(|call| call.probe.is_some())
    }

    /// Whether a shim or wrapper did this on the way to starting the server.
    pub fn is_launching(&self, event: &Event) -> bool {
        event.at <= self.launched_at
    }

    /// As in "during read_file" or "at start-up".
    pub fn when(&self) -> String {
        match (self.step.phase, self.subject.kind) {
            (_, SubjectKind::Tool) => format!("during {}", crate::text::shorten(&self.subject.name, 80)),
            (_, SubjectKind::Resource | SubjectKind::Prompt | SubjectKind::Route | SubjectKind::Skill) => {
                format!("during {}", self.subject)
            }
            _ if !self.step.overlapping.is_empty() => {
                format!("during {}, which overlapped", self.step.overlapping.join(" or "))
            }
            (Phase::Install, _) => format!("during the {}", self.step.script.as_deref().unwrap_or("install")),
            (Phase::Startup, _) => "at start-up".to_owned(),
            (Phase::Listing, _) => "while listing its tools".to_owned(),
            (Phase::Call | Phase::Idle, _) => "while idle".to_owned(),
            (Phase::Shutdown, _) => "at shutdown".to_owned(),
        }
    }
}
