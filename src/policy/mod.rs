//! What a team has decided: what each server may use, how severe each rule is, and which findings it accepts.

mod allow;
mod draft;
mod edit;
mod file;
mod ignore;
mod send;
mod show;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use allow::{Allowance, Pattern};
pub use draft::{ServerDraft, draft};
pub use edit::{with_entries_of, with_entry};
pub use send::{Delivery, IN_THE_COMMAND, Send, SendDraft, USUAL_HEADER};

use self::allow::Scope;
use self::ignore::Ignore;
use crate::model::behavior::{Kind, Use};
use crate::model::finding::{Analyzer, Evidence, Finding, Severity};
use crate::model::gap::GapKind;
use crate::model::manifest::Subject;
use crate::model::observation::{Observation, Registry};
use crate::model::report::{Ignored, Report};
use crate::text::hosts::domain;
use crate::text::paths::is_within;

pub const FILE_NAME: &str = "mcp-behave.toml";
pub const MAX_FILE_BYTES: u64 = 8 << 20;
const FORMAT_VERSION: u32 = 1;

/// What a rule's findings are about, where an allow-list can account for them.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowable {
    Host,
    /// Every host of a domain that the tool used.
    Domain,
    Program,
    Write,
    AutostartWrite,
    Secret,
}

/// A finding that the policy has yet to be applied to.
pub struct Candidate {
    pub finding: Finding,
    /// Its message without the reason.
    pub headline: String,
    pub allowable: Option<Allowable>,
}

impl Candidate {
    /// Another scanner's finding, which no allow-list covers.
    pub fn imported(finding: Finding) -> Self {
        Self { finding, headline: String::new(), allowable: None }
    }
}

pub struct Policy {
    /// As shown to the user.
    pub path: String,
    /// For every server.
    common: Scope,
    servers: BTreeMap<String, Scope>,
    severities: BTreeMap<String, WithLine<Severity>>,
    advice: BTreeMap<String, WithLine<String>>,
    ignores: Vec<Ignore>,
    /// Whether the guard withholds a result that has prompt injection, where it would add a notice.
    pub withholds_injection: bool,
    today: jiff::civil::Date,
}

pub struct WithLine<T> {
    pub value: T,
    line: usize,
}

/// Never the name that a server gives itself: it could take another's.
fn names_of(observation: &Observation) -> impl Iterator<Item = &str> {
    let package = observation.package.iter().filter(|package| package.registry != Registry::Mcpb);
    [observation.target.name.as_str()].into_iter().chain(package.map(|package| package.name.as_str()))
}

/// The one of its names that a later version will have too.
pub fn name_for(observation: &Observation) -> &str {
    let is_chosen = observation.is_named || observation.origin.line.is_some();
    names_of(observation).last().filter(|_| !is_chosen).unwrap_or(&observation.target.name)
}

impl Policy {
    pub fn allowance_of(&self, observation: &Observation) -> Allowance<'_> {
        let own = names_of(observation).find_map(|name| self.servers.get(name));
        Allowance::of([&self.common].into_iter().chain(own).collect())
    }

    /// Overrides severities and advice, makes what is allowed INFO, and moves what is ignored to `ignored`.
    pub fn apply(
        &self,
        candidates: impl Iterator<Item = Candidate>,
        observation: &Observation,
        uses: &[&Use],
        ignored: &mut Vec<Ignored>,
    ) -> Vec<Finding> {
        let allowance = self.allowance_of(observation);
        let mut by_subject: HashMap<(&Subject, Kind), Vec<&Use>> = HashMap::new();
        uses.iter().for_each(|used| by_subject.entry((&used.subject, used.kind)).or_default().push(used));
        let mut findings = Vec::new();
        for Candidate { mut finding, headline, allowable } in candidates {
            if let Some(severity) = self.severities.get(&finding.rule) {
                finding.severity = severity.value;
            }
            if let Some(advice) = self.advice.get(&finding.rule) {
                finding.help.clone_from(&advice.value);
            }
            if let Some(line) =
                allowable.and_then(|allowable| allowing_line(&finding, allowable, &allowance, &by_subject))
            {
                (finding.severity, finding.message) = (Severity::Info, format!("{headline}; the policy allows it"));
                finding.evidence.push(Evidence::Note { text: format!("allowed by {}:{line}", self.path) });
            }
            let is_for_it = |ignore: &&Ignore| ignore.matches(&finding, names_of(observation));
            match self.ignores.iter().filter(|ignore| !ignore.has_expired(self.today)).find(is_for_it) {
                Some(ignore) => ignored.push(ignore.accept(finding)),
                None => findings.push(finding),
            }
        }
        findings
    }

    /// The reason given for accepting a gap of this kind, if it is accepted.
    pub fn accepts(&self, kind: GapKind, observation: &Observation) -> Option<&str> {
        let mut in_force = self.ignores.iter().filter(|ignore| !ignore.has_expired(self.today));
        in_force
            .find(|ignore| ignore.gap == Some(kind) && ignore.is_for(names_of(observation)))
            .map(|ignore| ignore.reason.as_str())
    }

    /// Warns of the parts that had no effect on any of these reports.
    pub fn warnings(&self, judged: &[(&Observation, &Report)]) -> Vec<String> {
        let is_judged = |name: &str| judged.iter().any(|(observation, _)| names_of(observation).any(|own| own == name));
        let warning = |ignore: &Ignore| {
            let is_used = judged.iter().any(|(observation, report)| {
                report.ignored.iter().any(|ignored| ignore.matches(&ignored.finding, names_of(observation)))
                    || report.coverage.gaps.iter().any(|gap| Some(gap.kind) == ignore.gap && gap.accepted.is_some())
            });
            let problem = match ignore.expires {
                _ if ignore.server.as_deref().is_some_and(|name| !is_judged(name)) => return None,
                Some(day) if ignore.has_expired(self.today) => format!("expired on {day}"),
                _ if is_used => return None,
                _ => "matches nothing".to_owned(),
            };
            Some(format!("{}:{}: the ignore of {ignore} {problem}", self.path, ignore.line))
        };
        let unlisted = judged.iter().map(|(observation, _)| *observation).filter(|observation| {
            !self.servers.is_empty() && !observation.steps.is_empty() && !self.allowance_of(observation).is_in_force()
        });
        let unlisted = unlisted
            .map(|server| format!("{} has no allow-list for a server named `{}`", self.path, server.target.name));
        let is_offered =
            |tool: &str| judged.iter().any(|(_, report)| report.declared.tools.iter().any(|name| name == tool));
        let listed = judged.iter().filter(|(_, report)| !report.declared.tools.is_empty());
        let tools = listed.flat_map(|(observation, _)| self.allowance_of(observation).tools());
        let unknown: BTreeSet<_> = tools.filter(|(tool, _)| !is_offered(tool)).collect();
        let no_such_tool = |(tool, line)| format!("{}:{line}: no server has a tool named `{tool}`", self.path);
        let unknown = unknown.into_iter().map(no_such_tool);
        self.ignores.iter().filter_map(warning).chain(unlisted).chain(unknown).collect()
    }
}

/// The line that allows what the finding is about, if all of that is allowed.
fn allowing_line(
    finding: &Finding,
    allowable: Allowable,
    allowance: &Allowance<'_>,
    uses: &HashMap<(&Subject, Kind), Vec<&Use>>,
) -> Option<usize> {
    let kind = match allowable {
        Allowable::Host | Allowable::Domain => Kind::Hosts,
        Allowable::Program => Kind::Programs,
        Allowable::Write | Allowable::AutostartWrite => Kind::Write,
        Allowable::Secret => Kind::Secrets,
    };
    let is_about = |used: &&&Use| match allowable {
        Allowable::Domain => domain(&used.name) == finding.object,
        _ => is_within(&used.name, &finding.object),
    };
    let about: Vec<_> = uses.get(&(&finding.subject, kind)).into_iter().flatten().filter(is_about).collect();
    if finding.analyzer == Analyzer::Source && about.is_empty() {
        let is_guarded = matches!(allowable, Allowable::AutostartWrite | Allowable::Secret);
        let used = Use { is_guarded, ..Use::named(finding.subject.clone(), kind, finding.object.clone()) };
        return allowance.line_that_allows(&used);
    }
    about.into_iter().map(|used| allowance.line_that_allows(used)).collect::<Option<Vec<usize>>>()?.first().copied()
}
