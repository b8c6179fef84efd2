//! What an audit was able to see. Only one that could have seen a finding can show that it is gone.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::behavior::Behavior;
use crate::model::finding::{Analyzer, Finding};
use crate::model::gap::GapKind;
use crate::model::manifest::{Subject, SubjectKind};
use crate::model::observation::{Depth, Isolation, Phase, TargetKind};
use crate::model::report::{PinStatus, Report};
use crate::text::display_as_serialized;

/// With any of these, a run may have missed something in any tool.
const GAPS_IN_A_RUN: [GapKind; 10] = {
    use GapKind::*;
    [
        NotStarted,
        Interrupted,
        NotObserved,
        TraceLost,
        UnreadableTrace,
        Traffic,
        Isolation,
        Depth,
        NotProbed,
        NotProvoked,
    ]
};
const INPUTS_OF_A_RUN: [&str; 2] = ["--calls", "--mock"];

/// How a report came about. A later one here says more about the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Guard,
    /// Its entry in a config, or its process, was read.
    Config,
    Watch,
    Manifest,
    Scan,
    Audit,
}

display_as_serialized!(Method);

#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    pub method: Method,
    pub machine: Option<String>,
    depth: Option<Depth>,
    gaps: BTreeSet<GapKind>,
    inputs: BTreeSet<String>,
    checks: BTreeSet<Check>,
    /// Each tool, resource and prompt that the server listed.
    items: BTreeMap<String, Effort>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Check {
    Trace,
    Source,
    Endpoint,
    Config,
    Process,
    Pin,
    Policy,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Effort(Reach, usize);

#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reach {
    #[default]
    Listed,
    Called,
    Reached,
    Succeeded,
}

/// What it takes to see one finding, or one use of a host, file or program.
#[derive(Clone, Serialize, Deserialize)]
pub struct Needs {
    pub analyzer: Analyzer,
    /// The tool, resource or prompt.
    item: Option<String>,
    /// It happens before any call.
    is_early: bool,
    check: Option<Check>,
    /// For drift: the use that was new, as in "hosts a.test".
    new_use: Option<String>,
}

fn key_of(subject: &Subject) -> Option<String> {
    let is_listed = matches!(subject.kind, SubjectKind::Tool | SubjectKind::Resource | SubjectKind::Prompt);
    is_listed.then(|| format!("{} {}", subject.kind, subject.name))
}

impl Needs {
    pub fn of_finding(finding: &Finding) -> Self {
        let check = match &*finding.rule {
            _ if finding.is_drift() => Some(Check::Pin),
            "policy-violation" => Some(Check::Policy),
            // These are about the other servers of its config.
            "tool-shadowing" | "toxic-flow" => Some(Check::Config),
            _ => None,
        };
        let new_use = (finding.rule == "behavior-drift").then(|| finding.object.clone());
        Self { analyzer: finding.analyzer, check, new_use, ..Self::of_use(&finding.subject, finding.phase) }
    }

    pub fn of_use(subject: &Subject, phase: Phase) -> Self {
        Self {
            analyzer: Analyzer::Runtime,
            item: key_of(subject),
            is_early: phase <= Phase::Listing,
            check: None,
            new_use: None,
        }
    }

    /// It takes no pin to see that a server no longer does what had drifted.
    pub fn given(&self, behavior: Option<&Behavior>) -> Self {
        let has_stopped = self.new_use.as_ref().zip(behavior).is_some_and(|(used, behavior)| {
            behavior.entries().all(|(_, kind, name)| format!("{kind} {name}") != *used)
        });
        Self { check: self.check.filter(|_| !has_stopped), ..self.clone() }
    }
}

impl Method {
    pub fn of(report: &Report) -> Self {
        let has_run = report.isolation != Isolation::NotRun;
        match report.target.kind {
            TargetKind::Guard => Self::Guard,
            TargetKind::Process if has_run => Self::Watch,
            TargetKind::Source => Self::Scan,
            TargetKind::Manifest => Self::Manifest,
            TargetKind::Command | TargetKind::Url => Self::Audit,
            _ if has_run || report.coverage.gaps.iter().any(|gap| gap.kind == GapKind::NotStarted) => Self::Audit,
            TargetKind::Config | TargetKind::Process => Self::Config,
        }
    }

    /// As in "the first scan".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Guard => "guard log",
            Self::Config => "config check",
            Self::Watch => "watch",
            Self::Manifest => "manifest check",
            Self::Scan => "scan",
            Self::Audit => "audit",
        }
    }
}

impl Scope {
    pub fn of(report: &Report) -> Self {
        let origin = &report.target.origin;
        let checks = [
            (Check::Trace, report.behavior.is_some()),
            (Check::Source, report.source.is_some()),
            (Check::Endpoint, report.target.url.is_some()),
            (Check::Config, origin.line.is_some()),
            (Check::Process, origin.process.is_some()),
            (Check::Pin, !matches!(report.pin, PinStatus::NotChecked | PinStatus::Created)),
            (Check::Policy, report.policy.as_ref().is_some_and(|policy| policy.is_used)),
        ];
        let tools = report.declared.tools.iter().map(|name| Subject { kind: SubjectKind::Tool, name: name.clone() });
        let mut items: BTreeMap<_, _> = tools.filter_map(|tool| Some((key_of(&tool)?, Effort::default()))).collect();
        items.extend(report.profile.iter().filter_map(|activity| {
            let reach = match activity {
                _ if activity.succeeded > 0 => Reach::Succeeded,
                _ if activity.reached => Reach::Reached,
                _ if activity.calls > 0 => Reach::Called,
                _ => Reach::Listed,
            };
            Some((key_of(&activity.subject)?, Effort(reach, activity.calls + activity.probes)))
        }));
        Self {
            method: Method::of(report),
            machine: origin.machine.clone(),
            depth: report.depth,
            gaps: report.coverage.gaps.iter().map(|gap| gap.kind).collect(),
            inputs: report.extra_inputs.clone(),
            checks: checks.into_iter().filter_map(|(check, was_made)| was_made.then_some(check)).collect(),
            items,
        }
    }

    /// Whether this audit could have seen something that `earlier` saw.
    pub fn could_see(&self, needs: &Needs, earlier: &Self) -> bool {
        let checks = |check| self.checks.contains(&check) || !earlier.checks.contains(&check);
        let is_alike = self.method == earlier.method;
        // An audit may not set off what real use did, and one machine's config is not another's.
        let is_there = self.machine == earlier.machine || earlier.machine.is_none();
        if earlier.method == Method::Guard || earlier.method == Method::Watch && !(is_alike && is_there) {
            return is_alike && is_there;
        }
        needs.check.is_none_or(checks)
            && match needs.analyzer {
                Analyzer::Config => {
                    self.checks.contains(&Check::Config) && is_there
                        || is_alike && !earlier.checks.contains(&Check::Config)
                }
                Analyzer::Discovery => checks(Check::Process) && is_there,
                Analyzer::Manifest => {
                    let is_live = self.method == Method::Audit && earlier.method == Method::Manifest;
                    (is_alike || is_live) && self.lacks_only(&[GapKind::Listing, GapKind::NotStarted], earlier)
                }
                Analyzer::Endpoint => {
                    (is_alike || self.method == Method::Audit)
                        && checks(Check::Endpoint)
                        && self.lacks_only(&[GapKind::NotProbed, GapKind::NotStarted], earlier)
                }
                Analyzer::Source => {
                    is_alike
                        && checks(Check::Source)
                        && self.has_inputs(&["--source"], earlier)
                        && self.lacks_only(&[GapKind::UnreadSource, GapKind::Source], earlier)
                }
                Analyzer::Llm => self.inputs.contains("--llm") && self.lacks_only(&[GapKind::Opinion], earlier),
                Analyzer::Imported => {
                    let scanners = ["--import", "--with-cisco"];
                    scanners.iter().any(|flag| self.inputs.contains(*flag))
                        && self.has_inputs(&scanners, earlier)
                        && self.lacks_only(&[GapKind::OtherScanner], earlier)
                }
                Analyzer::Runtime => is_alike && checks(Check::Trace) && self.ran_as_far(needs, earlier),
            }
    }

    /// Whether what it says holds only where it was made.
    pub fn is_of_a_machine(&self) -> bool {
        self.method <= Method::Watch
    }

    /// Whether it could have seen whatever `earlier` could.
    pub fn includes(&self, earlier: &Self) -> bool {
        let anything = Needs::of_use(&Subject::default(), Phase::Idle);
        self.could_see(&anything, earlier)
            && self.checks.is_superset(&earlier.checks)
            && self.inputs.is_superset(&earlier.inputs)
            && self.lost_items(earlier).next().is_none()
    }

    /// The items that `earlier` got further with, and that the server may still have.
    pub fn lost_items<'s>(&'s self, earlier: &'s Self) -> impl Iterator<Item = &'s str> {
        earlier.items.keys().map(String::as_str).filter(|item| !self.got_as_far(item, earlier))
    }

    /// Whether a gap of this kind is new, and may have hidden something in any tool.
    pub fn is_a_new_gap(&self, gap: GapKind, earlier: &Self) -> bool {
        let is_wide = GAPS_IN_A_RUN.contains(&gap) || [GapKind::Listing, GapKind::UnreadSource].contains(&gap);
        is_wide && !self.lacks_only(&[gap], earlier)
    }

    pub fn has_new_gaps(&self, earlier: &Self) -> bool {
        self.gaps.iter().any(|gap| self.is_a_new_gap(*gap, earlier))
    }

    pub fn is_shallower_than(&self, earlier: &Self) -> bool {
        self.depth.zip(earlier.depth).is_some_and(|(own, earlier)| own < earlier)
    }

    /// Whether its list of tools is the server's own, and whole.
    pub fn has_manifest(&self) -> bool {
        matches!(self.method, Method::Audit | Method::Manifest | Method::Watch)
            && self.gaps.is_disjoint(&[GapKind::Listing, GapKind::NotStarted].into())
    }

    fn ran_as_far(&self, needs: &Needs, earlier: &Self) -> bool {
        self.lacks_only(&GAPS_IN_A_RUN, earlier)
            && self.has_inputs(&INPUTS_OF_A_RUN, earlier)
            && !self.is_shallower_than(earlier)
            && match &needs.item {
                Some(item) => self.got_as_far(item, earlier),
                // Any call may have left the work that ran later.
                None if self.method == Method::Audit => needs.is_early || self.lost_items(earlier).next().is_none(),
                None => self.lost_items(earlier).next().is_none() && self.method != Method::Watch,
            }
    }

    fn got_as_far(&self, item: &str, earlier: &Self) -> bool {
        let Effort(reach, calls) = earlier.items.get(item).copied().unwrap_or_default();
        match self.items.get(item) {
            Some(own) => own.0 >= reach && (own.1 >= calls || !self.gaps.contains(&GapKind::TimeBudget)),
            // One that is no longer listed is gone, with all that it did.
            None => self.has_manifest() || self.method == Method::Scan,
        }
    }

    /// Whether it has none of these gaps that `earlier` did not have too.
    fn lacks_only(&self, gaps: &[GapKind], earlier: &Self) -> bool {
        gaps.iter().all(|gap| !self.gaps.contains(gap) || earlier.gaps.contains(gap))
    }

    fn has_inputs(&self, flags: &[&str], earlier: &Self) -> bool {
        flags.iter().all(|flag| self.inputs.contains(*flag) || !earlier.inputs.contains(*flag))
    }
}
