//! Collects one rule's findings: one for each subject and object, however often it was seen.

use std::collections::HashMap;

use super::Rule;
use crate::analysis::probe_results::ProbeResult;
use crate::analysis::uses::{Proof, Sighting};
use crate::analysis::{Context, StepView};
use crate::model::code::{Input, Place, SinkCall};
use crate::model::event::Event;
use crate::model::finding::{Analyzer, Confidence, Evidence, Finding, OWN_SOURCE, Severity, fingerprint};
use crate::model::manifest::Subject;
use crate::model::observation::{Observation, Phase};
use crate::model::origin::{Fact, FactKind, Location};
use crate::model::traffic::{Replies, without_marks};
use crate::text::{command_line, counted, shorten};

const MOST_EVIDENCE: usize = 12;
/// For each subject. The worst are kept, and the last says how many are not.
const MOST_FINDINGS: usize = 25;

pub struct Findings<'a> {
    rule: &'static Rule,
    observation: &'a Observation,
    all: Vec<Finding>,
    by_fingerprint: HashMap<String, usize>,
}

pub struct Entry<'a> {
    finding: &'a mut Finding,
    observation: &'a Observation,
    /// False for a later sighting, whose evidence would repeat the first's under another call.
    is_open: bool,
}

impl<'a> Findings<'a> {
    pub fn new(rule: &'static Rule, observation: &'a Observation) -> Self {
        Self { rule, observation, all: Vec::new(), by_fingerprint: HashMap::new() }
    }

    /// The message reads "`what` during the step view; `why`".
    pub fn seen(&mut self, view: &StepView<'_>, severity: Severity, object: &str, what: &str, why: &str) -> Entry<'_> {
        let message = format!("{} {}; {why}", shorten(what, 240), view.when());
        let call = view.step.call.as_ref();
        let call = call.map(|call| Evidence::Call { subject: call.subject.clone(), arguments: call.arguments.clone() });
        let mut entry = self.about(&view.subject, view.step.phase, severity, object, message);
        match (call, entry.finding.evidence.first()) {
            (Some(call), Some(first)) => entry.is_open &= call == *first,
            (call, _) => entry.finding.evidence.extend(call),
        }
        if view.step.replies == Replies::Failing && entry.finding.evidence.len() == 1 {
            return entry.note("the network was made to fail".to_owned());
        }
        entry
    }

    /// With the call, its proof, and a command that makes it again.
    pub fn proven(
        &mut self,
        context: &Context<'_>,
        result: &ProbeResult<'_>,
        severity: Severity,
        object: &str,
        what: &str,
        why: &str,
    ) -> Entry<'_> {
        let observation = self.observation;
        let probe = format!("{}{}", result.call.subject.name, result.probe.field);
        let words = ["mcp-behave", "--probe", &probe]
            .into_iter()
            .chain(observation.flags_to_repeat.iter().chain(&observation.target.command).map(String::as_str));
        let replay = Evidence::Replay { command: command_line(&words.collect::<Vec<_>>()) };
        let entry = self.seen(&context.views[result.step], severity, object, what, why);
        result.evidence(observation).into_iter().chain([replay]).fold(entry, Entry::evidence)
    }

    /// Something that the server used.
    pub fn used(
        &mut self,
        context: &Context<'_>,
        sighting: &Sighting,
        severity: Severity,
        object: &str,
        why: &str,
    ) -> Entry<'_> {
        let view = &context.views[sighting.view];
        match &sighting.proof {
            Proof::Event(event) => self.seen(view, severity, object, &context.describe(event), why).event(event),
            Proof::Flow(flow) => {
                let what = format!("passed on {}", sighting.used.name);
                self.seen(view, severity, object, &what, why).chain(context.chain(flow))
            }
        }
    }

    pub fn of_endpoint(
        &mut self,
        context: &Context<'_>,
        severity: Severity,
        object: &str,
        message: String,
    ) -> Entry<'_> {
        self.about(&context.server, Phase::Listing, severity, object, message)
    }

    /// One for each fact that `judge` gives a severity and a message. It is told the fact's kind and object.
    pub fn of_facts(&mut self, context: &Context<'_>, judge: fn(FactKind, &str) -> Option<(Severity, String)>) {
        for fact in &context.observation.facts {
            if let Some((severity, message)) = judge(fact.kind, &fact.object) {
                self.of_fact(context, fact, severity, message);
            }
        }
    }

    /// Something that the server's entry in a config says.
    pub fn of_fact(&mut self, context: &Context<'_>, fact: &Fact, severity: Severity, message: String) -> Entry<'_> {
        let location = self.location(Some(fact.line).filter(|line| *line > 0));
        let entry = self.about(&context.server, Phase::Startup, severity, &fact.object, message);
        if entry.is_open && entry.finding.evidence.is_empty() {
            (entry.finding.location, entry.finding.analyzer) = (location, Analyzer::Config);
        }
        entry.confidence(Confidence::Likely).evidence(Evidence::Excerpt { text: fact.excerpt.clone() })
    }

    /// Something that the source would do. The message reads "`what` in the subject; `why`".
    pub fn in_code(
        &mut self,
        context: &Context<'_>,
        sink: &SinkCall,
        severity: Severity,
        object: &str,
        what: &str,
        why: &str,
    ) -> Entry<'_> {
        let (subject, phase, when) = match &sink.subject {
            Some(subject) => (subject, Phase::Call, format!("in {subject}")),
            None if sink.is_install => (&context.server, Phase::Install, "on install".to_owned()),
            None => (&context.server, Phase::Startup, "outside any one tool".to_owned()),
        };
        let entry = self.about(subject, phase, severity, object, format!("{} {when}; {why}", shorten(what, 240)));
        let is_open = entry.is_open && entry.finding.evidence.is_empty();
        if is_open {
            let location = Location { path: sink.place.path.clone(), line: sink.place.line };
            (entry.finding.location, entry.finding.analyzer, entry.finding.confidence) =
                (Some(location), Analyzer::Source, Confidence::Likely);
        }
        Entry { is_open, ..entry }
    }

    fn location(&self, line: Option<usize>) -> Option<Location> {
        let origin = &self.observation.origin;
        Some(Location { path: origin.path.clone()?, line: line.or(origin.line)? })
    }

    pub fn about(
        &mut self,
        subject: &Subject,
        phase: Phase,
        severity: Severity,
        object: &str,
        message: String,
    ) -> Entry<'_> {
        // An argument is another on each call, and the sink call is the same.
        let object = &without_marks(object);
        let fingerprint = fingerprint(self.rule.id, subject, object);
        let finding = Finding {
            severity,
            message,
            rule: self.rule.id.to_owned(),
            title: self.rule.summary.to_owned(),
            confidence: Confidence::Confirmed,
            analyzer: self.rule.analyzer,
            subject: subject.clone(),
            phase,
            object: object.to_owned(),
            location: self.observation.locations.get(&subject.name).cloned().or_else(|| self.location(None)),
            evidence: Vec::new(),
            help: self.rule.what_to_do.to_owned(),
            fingerprint: fingerprint.clone(),
            source: OWN_SOURCE.to_owned(),
            cwe: Some(self.rule.cwe()),
            owasp: Some(self.rule.owasp.id()),
        };
        let index = *self.by_fingerprint.entry(fingerprint).or_insert(self.all.len());
        match self.all.get_mut(index) {
            None => self.all.push(finding),
            Some(known) if known.severity < severity => *known = finding,
            Some(_) => {}
        }
        let finding = &mut self.all[index];
        Entry {
            is_open: finding.severity == severity && finding.phase == phase,
            finding,
            observation: self.observation,
        }
    }

    pub fn finish(mut self) -> Vec<Finding> {
        self.all.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        let mut kept: Vec<Finding> = Vec::new();
        let mut counts: HashMap<Subject, (usize, usize)> = HashMap::new();
        for finding in self.all {
            let (count, last) = counts.entry(finding.subject.clone()).or_default();
            *count += 1;
            if *count <= MOST_FINDINGS {
                *last = kept.len();
                kept.push(finding);
            }
        }
        for (count, last) in counts.into_values().filter(|(count, _)| *count > MOST_FINDINGS) {
            let text = format!(
                "{} like this, none more severe, are not listed",
                counted(count - MOST_FINDINGS, "more finding")
            );
            kept[last].evidence.push(Evidence::Note { text });
        }
        kept
    }
}

impl Entry<'_> {
    pub fn event(self, event: &Event) -> Self {
        let text = self.observation.describe(event);
        let is_known = |known: &Evidence| matches!(known, Evidence::Event { text: same, .. } if *same == text);
        if self.finding.evidence.iter().any(is_known) {
            return self;
        }
        let evidence = Evidence::of_event(event, self.observation);
        self.evidence(evidence)
    }

    /// The first chain of evidence is kept whole, and later ones would only repeat it.
    pub fn chain(self, chain: Vec<Evidence>) -> Self {
        let is_first =
            !self.finding.evidence.iter().any(|it| matches!(it, Evidence::Request { .. } | Evidence::Match { .. }));
        chain.into_iter().filter(|_| is_first).fold(self, Self::evidence)
    }

    pub fn code(self, place: &Place, label: &str) -> Self {
        let Place { path, line, text } = place.clone();
        let is_known =
            self.finding.evidence.iter().any(
                |it| matches!(it, Evidence::Code { path, line, .. } if (path, *line) == (&place.path, place.line)),
            );
        if is_known { self } else { self.evidence(Evidence::Code { path, line, text, label: label.to_owned() }) }
    }

    /// The way from where an input comes in to the sink call.
    pub fn trail(self, input: Option<&Input>, sink: &SinkCall) -> Self {
        let passed = input.iter().flat_map(|input| &input.trail).filter(|place| **place != sink.place);
        passed.fold(self, |entry, place| entry.code(place, "")).code(&sink.place, &sink.api)
    }

    pub fn claim(self, quote: Option<&str>) -> Self {
        quote.into_iter().fold(self, |entry, text| entry.evidence(Evidence::Claim { text: shorten(text, 300) }))
    }

    pub fn note(self, text: String) -> Self {
        self.evidence(Evidence::Note { text })
    }

    pub fn confidence(self, confidence: Confidence) -> Self {
        if self.is_open {
            self.finding.confidence = confidence;
        }
        self
    }

    /// For a rule about behaviour, where only the manifest shows it.
    pub fn only_declared(self) -> Self {
        self.finding.analyzer = Analyzer::Manifest;
        self
    }

    pub fn evidence(self, evidence: Evidence) -> Self {
        let most = if matches!(evidence, Evidence::Change { .. }) { MOST_EVIDENCE * 10 } else { MOST_EVIDENCE };
        if self.is_open && self.finding.evidence.len() < most && !self.finding.evidence.contains(&evidence) {
            self.finding.evidence.push(evidence);
        }
        self
    }
}
