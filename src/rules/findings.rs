//! Collects one rule's findings: one for each subject and object, however often it was seen.

use std::collections::HashMap;

use serde_json::Value;

use super::registry::{Check, Rule};
use super::replay::replay;
use crate::analysis::probes::ProbeResult;
use crate::analysis::usage::{ObservedUse, Proof};
use crate::analysis::{Context, StepView};
use crate::model::code::{Input, Place, SinkCall};
use crate::model::event::Event;
use crate::model::finding::{Analyzer, Confidence, Evidence, Finding, Severity, fingerprint};
use crate::model::manifest::Subject;
use crate::model::observation::Phase;
use crate::model::origin::{Fact, FactKind, Location};
use crate::model::provocation::{Provocations, causes};
use crate::model::traffic::{Replies, Request, without_canaries};
use crate::text::{counted, shorten};

pub const UNDECLARED: &str = "nothing declares it";

const MAX_EVIDENCE_ITEMS: usize = 12;
/// The worst are kept, and the last says how many are not.
const MAX_FINDINGS_PER_SUBJECT: usize = 25;
const MAX_WHAT_CHARS: usize = 240;

/// A finding, with what later stages need to know about it and a report does not hold.
pub struct Detection {
    pub finding: Finding,
    pub rule: &'static Rule,
    /// The message without its reason, for a stage that gives another.
    pub headline: String,
    /// The paths, hosts and secrets that it is about, besides its object.
    pub involved: Vec<String>,
}

pub struct Findings<'a> {
    rule: &'static Rule,
    context: &'a Context<'a>,
    all: Vec<Detection>,
    by_fingerprint: HashMap<String, usize>,
    /// For each finding about a step: the fewest provocations under which it was seen.
    provocations: HashMap<String, Provocations>,
}

/// Adds evidence to the finding that was just reported.
pub struct Entry<'a> {
    finding: &'a mut Finding,
    /// `None` if the finding was already known.
    involved: Option<&'a mut Vec<String>>,
    context: &'a Context<'a>,
    /// False for a repeat, whose evidence would only say the same under another call.
    is_open: bool,
}

impl<'a> Findings<'a> {
    pub fn collect(rule: &'static Rule, check: Check, context: &'a Context<'a>) -> Vec<Detection> {
        let mut findings =
            Self { rule, context, all: Vec::new(), by_fingerprint: HashMap::new(), provocations: HashMap::new() };
        check(context, &mut findings);
        findings.finish()
    }

    /// Something that the server did. The message reads "`what` during TOOL; `why`".
    pub fn in_step(
        &mut self,
        view: &StepView<'_>,
        severity: Severity,
        object: &str,
        what: &str,
        why: &str,
    ) -> Entry<'_> {
        let headline = format!("{} {}", shorten(what, MAX_WHAT_CHARS), view.when());
        self.in_step_with_headline(view, severity, object, headline, why)
    }

    /// The message reads "`headline`; `why`".
    pub fn in_step_with_headline(
        &mut self,
        view: &StepView<'_>,
        severity: Severity,
        object: &str,
        headline: String,
        why: &str,
    ) -> Entry<'_> {
        let (id, own) = (fingerprint(self.rule.id, &view.subject, &without_canaries(object)), &view.step.provocations);
        if self.provocations.get(&id).is_none_or(|known| own.len() < known.len()) {
            self.provocations.insert(id, own.clone());
        }
        let mut entry = self.insert(&view.subject, view.step.phase, severity, object, headline, Some(why));
        match (call_of(view), entry.finding.evidence.first()) {
            (Some(call), Some(first)) => entry.is_open &= call == *first,
            (call, _) => entry.finding.evidence.extend(call),
        }
        if view.step.replies == Replies::Failing && entry.finding.evidence.len() == 1 {
            return entry.note("the network was made to fail".to_owned());
        }
        entry
    }

    /// A probe that got through, with its proof and a command that replays it.
    pub fn by_probe(
        &mut self,
        result: &ProbeResult<'_>,
        severity: Severity,
        object: &str,
        what: &str,
        why: &str,
    ) -> Entry<'_> {
        let Context { observation, views, .. } = self.context;
        let replay = replay(observation, "--probe", &format!("{}{}", result.call.subject.name, result.probe.field));
        let entry = self.in_step(&views[result.step], severity, object, what, why);
        result.evidence(observation).into_iter().chain([replay]).fold(entry, Entry::evidence)
    }

    /// A command that provokes the server in these ways alone.
    pub fn replay_of(&self, provocations: &Provocations) -> Evidence {
        replay(
            self.context.observation,
            "--provoke",
            &provocations.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
        )
    }

    /// Says what set off each finding that no ordinary step shows.
    fn name_provocations(&mut self) {
        for (id, provocations) in std::mem::take(&mut self.provocations).into_iter().filter(|(_, all)| !all.is_empty())
        {
            let replay = self.replay_of(&provocations);
            if let Some(Detection { finding, .. }) = self.by_fingerprint.get(&id).map(|at| &mut self.all[*at]) {
                finding.message += &format!("; set off by {}", causes(&provocations));
                finding.evidence.push(replay);
            }
        }
    }

    /// A host, path, program or secret that the server used.
    pub fn for_use(&mut self, observed: &ObservedUse, severity: Severity, object: &str, why: &str) -> Entry<'_> {
        let context = self.context;
        let view = &context.views[observed.view];
        match &observed.proof {
            Proof::Event(event) => self.in_step(view, severity, object, &context.describe(event), why).event(event),
            Proof::Flow(flow) => {
                let what = format!("passed on {}", observed.used.name);
                self.in_step(view, severity, object, &what, why).chain(context.chain(flow))
            }
        }
    }

    pub fn at_endpoint(&mut self, severity: Severity, object: &str, message: String) -> Entry<'_> {
        self.add(&self.context.server, Phase::Listing, severity, object, message)
    }

    /// Reports each fact of the config for which `assess`, given its kind and object, returns a severity and a message.
    pub fn for_each_fact(&mut self, assess: fn(FactKind, &str) -> Option<(Severity, String)>) {
        for fact in &self.context.observation.facts {
            if let Some((severity, message)) = assess(fact.kind, &fact.object) {
                self.in_config(fact, severity, message);
            }
        }
    }

    /// Something that the server's entry in a config says.
    pub fn in_config(&mut self, fact: &Fact, severity: Severity, message: String) -> Entry<'_> {
        let location = self.location(Some(fact.line).filter(|line| *line > 0));
        let entry = self.add(&self.context.server, Phase::Startup, severity, &fact.object, message);
        if entry.is_open && entry.finding.evidence.is_empty() {
            (entry.finding.location, entry.finding.analyzer) = (location, Analyzer::Config);
        }
        entry.confidence(Confidence::Likely).evidence(Evidence::Excerpt { text: fact.excerpt.clone() })
    }

    /// Something that the source would do. The message reads "`what` in TOOL; `why`".
    pub fn in_source(&mut self, sink: &SinkCall, severity: Severity, object: &str, what: &str, why: &str) -> Entry<'_> {
        let (subject, phase, when) = match &sink.subject {
            Some(subject) => (subject, Phase::Call, format!("in {subject}")),
            None if sink.is_install => (&self.context.server, Phase::Install, "on install".to_owned()),
            None => (&self.context.server, Phase::Startup, "outside any one tool".to_owned()),
        };
        let headline = format!("{} {when}", shorten(what, MAX_WHAT_CHARS));
        let entry = self.insert(subject, phase, severity, object, headline, Some(why));
        let is_open = entry.is_open && entry.finding.evidence.is_empty();
        if is_open {
            let location = Location { path: sink.place.path.clone(), line: sink.place.line };
            (entry.finding.location, entry.finding.analyzer, entry.finding.confidence) =
                (Some(location), Analyzer::Source, Confidence::Likely);
        }
        Entry { is_open, ..entry }
    }

    /// The commonest finding in the source: nothing declares the sink call, and its line is all the evidence.
    pub fn undeclared(&mut self, sink: &SinkCall, severity: Severity, object: &str, what: &str) {
        self.in_source(sink, severity, object, what, UNDECLARED).sink_line(sink);
    }

    fn location(&self, line: Option<usize>) -> Option<Location> {
        let origin = &self.context.observation.origin;
        Some(Location { path: origin.path.clone()?, line: line.or(origin.line)? })
    }

    /// Any other finding, with its whole message.
    pub fn add(
        &mut self,
        subject: &Subject,
        phase: Phase,
        severity: Severity,
        object: &str,
        message: String,
    ) -> Entry<'_> {
        self.insert(subject, phase, severity, object, message, None)
    }

    fn insert(
        &mut self,
        subject: &Subject,
        phase: Phase,
        severity: Severity,
        object: &str,
        headline: String,
        why: Option<&str>,
    ) -> Entry<'_> {
        // Each call has its own canary, which must not make it another finding.
        let object = &without_canaries(object);
        let message = why.map_or_else(|| headline.clone(), |why| format!("{headline}; {why}"));
        let location = self.context.observation.locations.get(&subject.name).cloned().or_else(|| self.location(None));
        let finding = Finding { location, ..self.rule.finding(severity, subject, phase, object, message) };
        let index = *self.by_fingerprint.entry(finding.fingerprint.clone()).or_insert(self.all.len());
        let is_new = self.all.get(index).is_none_or(|known| known.finding.severity < severity);
        let detection = Detection { finding, rule: self.rule, headline, involved: Vec::new() };
        match self.all.get_mut(index) {
            None => self.all.push(detection),
            Some(known) if is_new => *known = detection,
            Some(_) => {}
        }
        let Detection { finding, involved, .. } = &mut self.all[index];
        let is_open = finding.severity == severity && finding.phase == phase;
        Entry { finding, involved: is_new.then_some(involved), context: self.context, is_open }
    }

    fn finish(mut self) -> Vec<Detection> {
        self.name_provocations();
        self.all.sort_by_key(|detection| std::cmp::Reverse(detection.finding.severity));
        let mut kept: Vec<Detection> = Vec::new();
        let mut counts: HashMap<Subject, (usize, usize)> = HashMap::new();
        for detection in self.all {
            let (count, last) = counts.entry(detection.finding.subject.clone()).or_default();
            *count += 1;
            if *count <= MAX_FINDINGS_PER_SUBJECT {
                *last = kept.len();
                kept.push(detection);
            }
        }
        for (count, last) in counts.into_values().filter(|(count, _)| *count > MAX_FINDINGS_PER_SUBJECT) {
            let text = format!(
                "{} like this, none more severe, are not listed",
                counted(count - MAX_FINDINGS_PER_SUBJECT, "more finding")
            );
            kept[last].finding.evidence.push(Evidence::Note { text });
        }
        kept
    }
}

pub fn call_of(view: &StepView<'_>) -> Option<Evidence> {
    let call = view.step.call.as_ref()?;
    Some(Evidence::Call { subject: call.subject.clone(), arguments: call.arguments.clone() })
}

impl Entry<'_> {
    /// Names what else the finding is about, so that it can confirm a finding in the source about the same.
    pub fn involving(mut self, names: impl IntoIterator<Item = String>) -> Self {
        if let Some(involved) = &mut self.involved {
            involved.extend(names);
        }
        self
    }

    pub fn involving_paths(self, event: &Event) -> Self {
        let context = self.context;
        self.involving(event.action.paths().into_iter().map(|path| context.shown(path)))
    }

    pub fn event(self, event: &Event) -> Self {
        let text = self.context.observation.describe(event);
        let is_known = |known: &Evidence| matches!(known, Evidence::Event { text: same, .. } if *same == text);
        if self.finding.evidence.iter().any(is_known) {
            return self;
        }
        let evidence = Evidence::of_event(event, self.context.observation);
        self.evidence(evidence)
    }

    pub fn events<'e>(self, events: impl IntoIterator<Item = &'e Event>) -> Self {
        events.into_iter().fold(self, Self::event)
    }

    /// The first chain of evidence is kept whole, and later ones would only repeat it.
    pub fn chain(self, chain: Vec<Evidence>) -> Self {
        let is_of_a_chain = |known: &Evidence| matches!(known, Evidence::Request { .. } | Evidence::Match { .. });
        let is_first = !self.finding.evidence.iter().any(is_of_a_chain);
        chain.into_iter().filter(|_| is_first).fold(self, Self::evidence)
    }

    pub fn code(self, place: &Place, label: &str) -> Self {
        let Place { path, line, text } = place.clone();
        let is_known = self.finding.evidence.iter().any(
            |known| matches!(known, Evidence::Code { path, line, .. } if (path, *line) == (&place.path, place.line)),
        );
        if is_known { self } else { self.evidence(Evidence::Code { path, line, text, label: label.to_owned() }) }
    }

    pub fn sink_line(self, sink: &SinkCall) -> Self {
        self.code(&sink.place, &sink.api)
    }

    /// The lines from the input's source to the sink call.
    pub fn taint_path(self, input: Option<&Input>, sink: &SinkCall) -> Self {
        let passed = input.iter().flat_map(|input| &input.trail).filter(|place| **place != sink.place);
        passed.fold(self, |entry, place| entry.code(place, "")).sink_line(sink)
    }

    pub fn claim(self, quote: Option<&str>) -> Self {
        quote.into_iter().fold(self, |entry, text| entry.evidence(Evidence::Claim { text: shorten(text, 300) }))
    }

    pub fn request(self, request: &Request) -> Self {
        let evidence = Evidence::of_request(request, self.context.observation);
        self.evidence(evidence)
    }

    pub fn change(self, field: String, before: Option<Value>, after: Option<Value>) -> Self {
        self.evidence(Evidence::Change { field, before, after })
    }

    pub fn note(self, text: String) -> Self {
        self.evidence(Evidence::Note { text })
    }

    pub fn at(self, location: Location) -> Self {
        if self.involved.is_some() {
            self.finding.location = Some(location);
        }
        self
    }

    pub fn confidence(self, confidence: Confidence) -> Self {
        if self.is_open {
            self.finding.confidence = confidence;
        }
        self
    }

    /// For a rule about behaviour, where only the manifest shows it.
    pub fn declared_only(self) -> Self {
        self.finding.analyzer = Analyzer::Manifest;
        self
    }

    pub fn evidence(self, evidence: Evidence) -> Self {
        // Whoever accepts a change must have been shown all of it.
        let limit = if evidence.is_a_change() { usize::MAX } else { MAX_EVIDENCE_ITEMS };
        if self.is_open && self.finding.evidence.len() < limit && !self.finding.evidence.contains(&evidence) {
            self.finding.evidence.push(evidence);
        }
        self
    }
}
