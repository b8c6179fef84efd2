//! The one handle that a rule gets. It builds the shared data, and forwards the common questions to their topics.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::claims::job::{self, Client, Jobs};
use super::claims::roles::{self, ServerRoles};
use super::claims::words::Words;
use super::claims::{Claims, Promise};
use super::explanation::{self, Explanation};
use super::flows::{self, SentCanary};
use super::given::Given;
use super::hosts::{self, Contact};

use super::injection::texts::{self, ManifestInstruction};
use super::paths::{PathClass, Paths};
use super::probes::scope::{self, Scope};
use super::probes::{self, ProbeResult};
use super::source;
use super::step::{self, StepView};
use super::usage::{self, ObservedUse};
use crate::model::behavior::{Behavior, Use};
use crate::model::code::{Documentation, SinkCall, SinkKind};
use crate::model::event::Event;
use crate::model::finding::Evidence;
use crate::model::manifest::{Subject, SubjectKind};
use crate::model::observation::Observation;
use crate::model::probe::Kind;
use crate::model::traffic::{CanaryOrigin, Flow, Request};
use crate::policy::Policy;
use crate::secrets::files::SecretStore;
use crate::text::pattern::Pattern;

pub struct Context<'a> {
    pub observation: &'a Observation,
    pub views: Vec<StepView<'a>>,
    /// The events that a probe itself asked for are here, and not in `views`.
    pub probe_results: Vec<ProbeResult<'a>>,
    pub server: Subject,
    /// What the server says of itself: its name, its instructions, its package and its settings.
    pub identity: Claims,
    /// The words of all its tools, resources and prompts together.
    pub everything: Claims,
    /// What the command line and `-e` name.
    pub given: Given,
    /// The other servers that the same agent has.
    pub neighbours: Vec<Rc<ServerRoles>>,
    pub policy: Option<&'a Policy>,
    pub(super) paths: Paths<'a>,
    /// Of each tool, resource and prompt.
    pub(super) item_claims: HashMap<Subject, Claims>,
    jobs: Jobs,
    instructions: OnceCell<Vec<ManifestInstruction>>,
    uses: OnceCell<Vec<ObservedUse>>,
    documentation: OnceCell<Documentation>,
}

impl<'a> Context<'a> {
    pub fn new(observation: &'a Observation) -> Self {
        let server = Subject { kind: SubjectKind::Server, name: observation.target.name.clone() };
        let mut views = step::views(observation, &server);
        let probe_results = probes::extract(&mut views, observation);
        let (item_claims, everything) = Claims::of_items(observation);
        let given = Given::by_user(observation);
        tracing::debug!(steps = views.len(), probes = probe_results.len(), items = item_claims.len(), "analysing");
        Self {
            observation,
            views,
            probe_results,
            server,
            identity: Claims::of_server(observation),
            everything,
            paths: Paths::new(observation, given.clone()),
            given,
            neighbours: Vec::new(),
            policy: None,
            item_claims,
            jobs: Jobs::default(),
            instructions: OnceCell::new(),
            uses: OnceCell::new(),
            documentation: OnceCell::new(),
        }
    }

    pub fn events(&self) -> impl Iterator<Item = (&StepView<'a>, &'a Event)> {
        self.views.iter().flat_map(|view| view.events.iter().map(move |event| (view, *event)))
    }

    pub fn describe(&self, event: &Event) -> String {
        self.observation.describe(event)
    }

    // Claims

    pub fn claims_of(&self, subject: &Subject) -> Option<&Claims> {
        self.item_claims.get(subject)
    }

    /// Those of the step's tool, or outside a call those of all tools.
    pub fn claims(&self, view: &StepView<'_>) -> &Claims {
        self.claims_of(&view.subject).unwrap_or(&self.everything)
    }

    /// Whether the step's tool or the server uses one of these words. No claim explains an install script.
    pub fn mentions(&self, view: &StepView<'_>, words: &[&str]) -> bool {
        !view.is_install() && (self.claims(view).mentions(words) || self.identity.mentions(words))
    }

    /// The first sentence of the step's tool, or else of the server, that has one of these words.
    pub fn sentence_about(&self, view: &StepView<'_>, words: &[&str]) -> Option<&str> {
        let claims = self.claims_of(&view.subject).into_iter().chain([&self.identity]);
        claims.flat_map(Claims::sentences).find(|sentence| Words::of(sentence).has_any(words))
    }

    /// The same for a host. Outside a call, any tool's sentence counts.
    pub fn sentence_naming(&self, view: &StepView<'_>, host: &str) -> Option<&str> {
        let own = self.claims_of(&view.subject).and_then(|claims| claims.sentence_naming(host));
        let items = self.item_claims.values().filter(|_| !view.is_call());
        own.or_else(|| self.identity.sentence_naming(host))
            .or_else(|| items.filter_map(|claims| claims.sentence_naming(host)).min())
    }

    /// A promise of the step's tool, or else one that the server makes for all its tools.
    pub fn promise(&self, view: &StepView<'_>, promise: Promise) -> Option<&str> {
        self.promise_of(Some(&view.subject), promise).filter(|_| !view.is_install())
    }

    fn promise_of(&self, subject: Option<&Subject>, promise: Promise) -> Option<&str> {
        subject.and_then(|subject| promise(self.claims_of(subject)?)).or_else(|| promise(&self.identity))
    }

    /// The first tool's promise, if every tool makes it.
    pub fn promise_of_every_tool(&self, promise: Promise) -> Option<&str> {
        let tools = self.observation.manifest.declarations().filter(|(subject, _)| subject.kind == SubjectKind::Tool);
        let quotes: Option<Vec<&str>> = tools.map(|(subject, _)| self.claims_of(&subject).and_then(promise)).collect();
        quotes?.first().copied()
    }

    pub fn is_its_job(&self, view: &StepView<'_>, client: Client) -> bool {
        !view.is_install() && self.jobs.includes(self, view.tool(), client)
    }

    pub fn offer(&self) -> Rc<ServerRoles> {
        Rc::new(roles::of_server(self))
    }

    // Prompt injection

    pub fn items(&self) -> Vec<(Subject, &'a Value)> {
        texts::items(self)
    }

    pub fn instructions_in_manifest(&self) -> &[ManifestInstruction] {
        self.instructions.get_or_init(|| texts::instructions_in_manifest(self))
    }

    // Paths

    pub fn path_class(&self, view: &StepView<'_>, path: &str) -> PathClass {
        self.paths.classify(view, path)
    }

    pub fn changes<'e>(&self, view: &StepView<'_>, event: &'e Event) -> Vec<&'e str> {
        self.paths.changed_by(view, event)
    }

    pub fn is_housekeeping(&self, view: &StepView<'_>, path: &str) -> bool {
        matches!(self.paths.classify(view, path), PathClass::Scratch | PathClass::Housekeeping)
    }

    pub fn is_a_fixture(&self, path: &str) -> bool {
        self.paths.is_a_fixture(path)
    }

    pub fn is_routine_read(&self, view: &StepView<'_>, path: &str) -> bool {
        self.paths.is_routine_read(view, path)
    }

    pub fn is_user_content(&self, view: &StepView<'_>, path: &str) -> bool {
        self.paths.is_user_content(view, path)
    }

    pub fn is_in_given_folder(&self, view: &StepView<'_>, path: &str) -> bool {
        self.paths.is_in_given_folder(view, path)
    }

    pub fn is_own_code(&self, path: &str) -> bool {
        self.paths.is_own_code(path)
    }

    pub fn is_project(&self, path: &str) -> bool {
        self.paths.is_project(path)
    }

    pub fn was_written(&self, path: &str) -> bool {
        self.paths.was_written(path)
    }

    pub fn has_loaded(&self, event: &Event, fragments: &[&str]) -> bool {
        self.paths.has_loaded(event, fragments)
    }

    pub fn shown(&self, path: &str) -> String {
        self.paths.display(path)
    }

    // Hosts, and the canaries that went to them

    pub fn contacts(&self, view: &StepView<'a>) -> Vec<Contact<'a>> {
        hosts::contacts(self.observation, view)
    }

    pub fn describe_contact(&self, contact: &Contact<'_>) -> String {
        contact.describe(self.observation)
    }

    pub fn sent(&self) -> impl Iterator<Item = SentCanary<'a>> {
        flows::sent_canaries(self)
    }

    pub fn fetched_code_runs(&self) -> impl Iterator<Item = (&StepView<'a>, &'a Event, &'a Request)> {
        flows::fetched_code_runs(self)
    }

    pub fn name_of(&self, origin: &CanaryOrigin) -> String {
        flows::origin_name(self, origin)
    }

    pub fn describe_origin(&self, origin: &CanaryOrigin) -> String {
        flows::describe_origin(self, origin)
    }

    pub fn chain(&self, flow: &Flow) -> Vec<Evidence> {
        flows::evidence(self, flow)
    }

    // Explanations

    pub fn explain_host(&self, view: &StepView<'_>, host: &str) -> Option<Explanation> {
        explanation::of_host(self, view, host)
    }

    pub fn explain_credentials(
        &self,
        view: &StepView<'_>,
        event: &Event,
        path: &str,
        store: &SecretStore,
    ) -> Option<Explanation> {
        explanation::of_credentials(self, view, event, path, store)
    }

    // Usage

    pub fn observed_uses(&self) -> &[ObservedUse] {
        self.uses.get_or_init(|| usage::observed(self))
    }

    /// `None` where the server was not watched.
    pub fn behavior(&self) -> Option<Behavior> {
        self.observation.was_watched().then(|| usage::behavior(&self.views, self.observed_uses()))
    }

    pub fn uses_in(&self, view: &StepView<'_>, event: &Event) -> impl Iterator<Item = Use> {
        usage::of_event(&self.paths, view, event)
    }

    pub fn uses_in_source(&self) -> Vec<(&'a SinkCall, Use)> {
        usage::source::uses(self)
    }

    // Probes

    pub fn probe_results_by_field(&self, is_wanted: impl Fn(&Kind) -> bool) -> Vec<Vec<&ProbeResult<'a>>> {
        probes::by_field(&self.probe_results, is_wanted)
    }

    /// For each field, the smallest successful probe of the wanted kinds.
    pub fn successful_probes(&self, is_wanted: impl Fn(&Kind) -> bool) -> Vec<&ProbeResult<'a>> {
        self.probe_results_by_field(is_wanted).into_iter().map(Vec::into_iter).filter_map(probes::smallest).collect()
    }

    pub fn execution_scope(&self, result: &ProbeResult<'_>) -> Scope<'_> {
        scope::of_execution(self, result)
    }

    pub fn path_scopes(&self) -> Vec<(&ProbeResult<'a>, Scope<'_>)> {
        scope::of_paths(self)
    }

    pub fn url_scopes(&self) -> Vec<(&ProbeResult<'a>, Scope<'_>)> {
        scope::of_urls(self)
    }

    pub fn offers_to_run_anything(&self, tool: &Subject) -> Option<&str> {
        scope::offer_to_run_anything(self, tool)
    }

    // Source code

    pub fn sink_calls(&self, kinds: &'a [SinkKind]) -> impl Iterator<Item = &'a SinkCall> + use<'a> {
        self.observation.code.iter().flat_map(|code| &code.sink_calls).filter(move |sink| kinds.contains(&sink.kind))
    }

    /// The tools that have such a sink call.
    pub fn subjects_with(
        &self,
        kinds: &'a [SinkKind],
        is_wanted: impl Fn(&SinkCall) -> bool,
    ) -> HashSet<Option<&'a Subject>> {
        self.sink_calls(kinds).filter(|sink| is_wanted(sink)).map(|sink| sink.subject.as_ref()).collect()
    }

    /// As [`Self::claims`], for a sink call.
    pub fn claims_for(&self, sink: &SinkCall) -> &Claims {
        sink.subject.as_ref().and_then(|subject| self.claims_of(subject)).unwrap_or(&self.everything)
    }

    /// As [`Self::mentions`], for a sink call.
    pub fn mentions_for(&self, sink: &SinkCall, words: &[&str]) -> bool {
        !sink.is_install && (self.claims_for(sink).mentions(words) || self.identity.mentions(words))
    }

    pub fn promise_for(&self, sink: &SinkCall, promise: Promise) -> Option<&str> {
        self.promise_of(sink.subject.as_ref(), promise)
    }

    /// The first matching sentence about this field or its tool.
    pub fn sentence_for(&self, sink: &SinkCall, field: &str, pattern: &Pattern) -> Option<&str> {
        self.claims_of(sink.subject.as_ref()?)?.sentences_about(field).find(|sentence| pattern.is_in(sentence))
    }

    pub fn is_the_job_for(&self, sink: &SinkCall, store: &SecretStore) -> bool {
        !sink.is_install && self.jobs.includes(self, sink.subject.as_ref(), Client::from(store))
    }

    pub fn is_the_service_for(&self, sink: &SinkCall, host: &str) -> bool {
        !sink.is_install && job::is_own_service(self, sink.subject.as_ref(), host)
    }

    /// Whether a description, a schema or the README has this text.
    pub fn documents(&self, sink: &SinkCall, text: &str) -> bool {
        let read = || Documentation::of(&self.observation.manifest, self.observation.code.as_ref());
        self.documentation.get_or_init(read).has(sink.subject.as_ref(), text)
    }

    pub fn only_computes(&self, sink: &SinkCall) -> bool {
        self.claims_for(sink).only_computes()
    }

    /// Whether the tool also hands its arguments to no program or service, and so works on them itself.
    pub fn computes_locally(&self, sink: &SinkCall) -> bool {
        self.only_computes(sink) && !source::delegates_arguments(self, sink.subject.as_ref())
    }

    pub fn only_looks_up(&self, sink: &SinkCall) -> bool {
        sink.subject.is_some() && self.claims_for(sink).opens_with_lookup()
    }
}
