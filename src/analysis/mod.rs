//! What rules share about an audit: its events by step, the server's claims, and what explains an event.

pub mod claims;
pub mod code;
pub mod contacts;
pub mod explanation;
pub mod flows;
mod given;
pub mod injection;
pub mod options;
pub mod path_class;
pub mod popular;
pub mod probe_results;
pub mod secrets;
mod source_uses;
pub mod uses;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

pub use claims::Claims;
use claims::offers::Offer;
use given::Given;
use injection::texts::Said;
use probe_results::ProbeResult;
use uses::Sighting;

use crate::model::code::Documentation;
use crate::model::event::{Action, Event, Micros};
use crate::model::manifest::{Subject, SubjectKind};
use crate::model::observation::{Observation, Phase, Step};
use crate::model::traffic::Request;
use crate::policy::Policy;
use crate::text::paths::{file_name, is_within, with_tilde};

pub struct Context<'a> {
    pub observation: &'a Observation,
    pub views: Vec<StepView<'a>>,
    /// The probes. What a probe itself asked for is in no step view.
    pub probe_results: Vec<ProbeResult<'a>>,
    pub server: Subject,
    /// What the server says of itself: its name, its instructions, its package and its settings.
    pub identity: Claims,
    /// What all its tools, resources and prompts say together.
    pub everything: Claims,
    /// What the command line and `-e` name.
    pub given: Given,
    /// The other servers that the same agent has.
    pub neighbours: Vec<Rc<Offer>>,
    /// What the team allows this server, if it has said.
    pub policy: Option<&'a Policy>,
    orders: OnceCell<Vec<Said>>,
    sightings: OnceCell<Vec<Sighting>>,
    documentation: OnceCell<Documentation>,
    claims: HashMap<Subject, Claims>,
    /// For each kind of client, by its topics, the tools that are one.
    jobs: RefCell<HashMap<&'static [&'static str], HashSet<Subject>>>,
    written: HashSet<&'a str>,
}

/// One step, with what happened in it.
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

impl<'a> Context<'a> {
    pub fn new(observation: &'a Observation) -> Self {
        let server = Subject { kind: SubjectKind::Server, name: observation.target.name.clone() };
        let view = |(index, step): (usize, &'a Step)| StepView {
            index,
            step,
            subject: step.call.as_ref().map_or_else(|| server.clone(), |call| call.subject.clone()),
            events: Vec::new(),
            requests: Vec::new(),
            asked: step.call.as_ref().map(|call| Given::by_call(call, observation)).unwrap_or_default(),
            launched_at: 0,
        };
        let mut views: Vec<StepView<'a>> = observation.steps.iter().enumerate().map(view).collect();
        observation.events.iter().for_each(|event| views[event.step].events.push(event));
        observation.requests.iter().for_each(|request| views[request.step].requests.push(request));
        views.iter_mut().filter(|view| view.step.phase <= Phase::Startup).for_each(StepView::find_launch);
        let probe_results = probe_results::set_apart(&mut views, observation);
        let (mut claims, mut everything) = (HashMap::<Subject, Claims>::new(), Claims::default());
        for (subject, item) in observation.listings().flat_map(|manifest| manifest.declarations()) {
            let own = claims.entry(subject).or_default();
            own.add_item(item);
            everything.add_words_of(own);
        }
        let done = observation.events.iter().filter(|event| event.error.is_none());
        let written = done.filter_map(|event| match &event.action {
            Action::Write(file) => Some(file.path.as_str()),
            Action::Rename { to: path, .. } | Action::Link { path, .. } => Some(path),
            _ => None,
        });
        Self {
            observation,
            views,
            probe_results,
            server,
            identity: Claims::of_server(observation),
            everything,
            given: Given::by_the_user(observation),
            neighbours: Vec::new(),
            policy: None,
            orders: OnceCell::new(),
            sightings: OnceCell::new(),
            documentation: OnceCell::new(),
            claims,
            jobs: RefCell::default(),
            written: written.collect(),
        }
    }

    pub fn events(&self) -> impl Iterator<Item = (&StepView<'a>, &'a Event)> {
        self.views.iter().flat_map(|view| view.events.iter().map(move |event| (view, *event)))
    }

    /// What the step view's tool says. Outside a call, the server answers for all of them.
    pub fn claims(&self, view: &StepView<'_>) -> &Claims {
        self.claims_of(&view.subject).unwrap_or(&self.everything)
    }

    pub fn claims_of(&self, subject: &Subject) -> Option<&Claims> {
        self.claims.get(subject)
    }

    /// Whether the step view's tool, or the server of itself, uses one of these words.
    pub fn mentions(&self, view: &StepView<'_>, words: &[&str]) -> bool {
        // What a server is for gives its install scripts no reason to do anything.
        !view.is_install() && (self.claims(view).mentions(words) || self.identity.mentions(words))
    }

    /// The first sentence of the step view's tool, or of the server about itself, that has one of these words.
    pub fn sentence_about(&self, view: &StepView<'_>, words: &[&str]) -> Option<&str> {
        let all = self.claims_of(&view.subject).into_iter().chain([&self.identity]);
        all.flat_map(|claims| claims.sentences_about(""))
            .find(|sentence| claims::words::Words::of(sentence).has_any(words))
    }

    /// A promise of the step view's tool, or else one that the server makes for all its tools.
    pub fn promise(&self, view: &StepView<'_>, promise: fn(&Claims) -> Option<&str>) -> Option<&str> {
        self.claims_of(&view.subject)
            .and_then(promise)
            .or_else(|| promise(&self.identity))
            .filter(|_| !view.is_install())
    }

    /// The promise of the first tool, if every tool makes it.
    pub fn promise_of_every_tool(&self, promise: fn(&Claims) -> Option<&str>) -> Option<&str> {
        let tools = self.observation.manifest.declarations().filter(|(subject, _)| subject.kind == SubjectKind::Tool);
        let quotes: Option<Vec<&str>> = tools.map(|(subject, _)| self.claims_of(&subject).and_then(promise)).collect();
        quotes?.first().copied()
    }

    /// Whether the event's own program read a file whose path has one of these fragments.
    pub fn has_loaded(&self, event: &Event, fragments: &[&str]) -> bool {
        let program = |event: &Event| event.actor.as_ref().map(|actor| actor.program.clone());
        let is_library = |path: &str| fragments.iter().any(|it| path.contains(it)) && !self.was_written(path);
        let loaded =
            self.observation.events.iter().filter(|other| other.error.is_none() && program(other) == program(event));
        !fragments.is_empty() && loaded.filter_map(|event| event.action.file_read()).any(|file| is_library(&file.path))
    }

    pub fn was_written(&self, path: &str) -> bool {
        self.written.contains(path)
    }

    /// The name of the event's program, if that is an installed one and not something of the server's making.
    pub fn installed_program<'e>(&self, event: &'e Event) -> Option<&'e str> {
        let program = &*event.actor.as_ref()?.program;
        let is_installed =
            self.observation.surroundings.runtime_folders.iter().any(|folder| is_within(program, folder));
        (is_installed && !self.was_written(program)).then(|| file_name(program).trim_end_matches("-cli.js"))
    }

    pub fn shown(&self, path: &str) -> String {
        with_tilde(path, &self.observation.surroundings.home)
    }

    pub fn describe(&self, event: &Event) -> String {
        self.observation.describe(event)
    }
}

impl StepView<'_> {
    /// The first process of a start runs each shim in turn, and last the program itself.
    fn find_launch(&mut self) {
        let execs = || self.events.iter().filter(|it| matches!(it.action, Action::Exec { .. }) && it.error.is_none());
        let pid = |event: &Event| event.actor.as_ref().map(|actor| actor.pid);
        let first = execs().next().and_then(|event| pid(event));
        self.launched_at = execs().rfind(|event| pid(event) == first).map_or(0, |event| event.at);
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

    pub fn when(&self) -> String {
        match (self.step.phase, self.subject.kind) {
            (_, SubjectKind::Tool) => format!("during {}", crate::text::shorten(&self.subject.name, 80)),
            (_, SubjectKind::Resource | SubjectKind::Prompt | SubjectKind::Route) => format!("during {}", self.subject),
            (Phase::Install, _) => format!("during the {}", self.step.script.as_deref().unwrap_or("install")),
            (Phase::Startup, _) => "at start-up".to_owned(),
            (Phase::Listing, _) => "while listing its tools".to_owned(),
            (Phase::Call | Phase::Idle, _) => "while idle".to_owned(),
            (Phase::Shutdown, _) => "at shutdown".to_owned(),
        }
    }
}
