//! What is known of a server from all its reports. A finding stays open until a report that could have seen it does not.

mod deployments;
mod standing;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

pub use self::deployments::{Deployment, Sighting};
pub use self::standing::Standing;
use super::intake::{Index, IndexedFinding, IndexedUse};
use super::names::UseKind;
use crate::diff::scope::Method;
use crate::model::finding::Severity;
use crate::model::report::Verdict;
use crate::text::listed;
use crate::verdict::score::score;

/// Real use names new files without end, so only this many watches keep theirs.
const MAX_WATCHES: usize = 100;

/// It is stored as JSON, and can be made again from the reports.
#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// The oldest first.
    standing: Vec<Standing>,
    pub deployments: Vec<Deployment>,
}

pub struct OpenFinding<'a> {
    pub report: &'a Standing,
    pub finding: &'a IndexedFinding,
}

pub struct KnownUse<'a> {
    pub audit: i64,
    pub kind: UseKind,
    pub name: &'a str,
    pub keys: String,
    pub used_by: String,
}

impl State {
    /// `new` has already yielded to the reports that are later than it.
    pub fn add(&mut self, new: Standing, index: &Index) {
        self.standing.retain(|known| known.audit != new.audit);
        self.standing
            .iter_mut()
            .filter(|known| known.order() < new.order())
            .for_each(|known| known.yield_to(&index.outline));
        self.note_deployment(&new, index);
        let at = self.standing.partition_point(|known| known.order() < new.order());
        self.standing.insert(at, new);

        let (mut known, mut watches) = (HashSet::new(), 0);
        for report in self.standing.iter_mut().rev() {
            let (method, machine) = (report.scope.method, &report.scope.machine);
            watches += usize::from(method == Method::Watch);
            let is_new = |used: &IndexedUse| {
                known.insert((method, machine.clone(), used.keys.clone(), used.tool.clone(), used.is_a_change))
            };
            report.uses.retain(is_new);
            report.uses.retain(|_| method != Method::Watch || watches <= MAX_WATCHES);
        }
        self.standing.retain(|report| !report.is_spent());
    }

    /// The latest report of the kind that says most.
    pub fn lead(&self) -> Option<&Standing> {
        self.standing.iter().filter(|report| report.is_latest).max_by_key(|report| report.scope.method)
    }

    /// The worst first, and each fingerprint once.
    pub fn findings(&self) -> Vec<OpenFinding<'_>> {
        let all = self
            .standing
            .iter()
            .rev()
            .flat_map(|report| report.findings.iter().map(move |finding| OpenFinding { report, finding }));
        let (mut all, mut known) = (all.collect::<Vec<_>>(), HashSet::new());
        all.sort_by_key(|open| Reverse((open.finding.severity, open.report.scope.method)));
        all.retain(|open| known.insert(&open.finding.fingerprint));
        all
    }

    /// Honest servers meet denials too, so of those only a tripwire counts.
    fn counted(&self) -> impl Iterator<Item = (&str, Severity)> {
        self.standing.iter().flat_map(|report| {
            let listed = report.findings.iter().map(|finding| (&*finding.rule, finding.severity));
            let all = listed.chain(report.unlisted.values().map(|severity| ("", *severity)));
            all.filter(|(_, severity)| report.scope.method != Method::Guard || *severity >= Severity::High)
        })
    }

    /// The reports whose own verdict and score still count.
    fn deciding(&self) -> impl Iterator<Item = &Standing> {
        self.lead().into_iter().chain(self.standing.iter().filter(|report| report.unnamed > 0))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        let by_findings = Verdict::by_worst(self.counted().map(|(_, severity)| severity).max(), true);
        self.deciding().map(|report| report.floor.max(by_findings)).max()
    }

    pub fn risk_score(&self) -> u8 {
        let is_complete = self.lead().is_some_and(|lead| lead.floor != Verdict::Inconclusive);
        let named = self.counted().filter(|(rule, severity)| !rule.is_empty() || *severity >= Severity::Medium);
        self.deciding().filter_map(|report| report.risk_score).fold(score(named, is_complete), u8::max)
    }

    /// How many findings count, and are not among the open ones since no report lists them.
    pub fn unlisted(&self) -> usize {
        let listed: HashSet<&String> =
            self.standing.iter().flat_map(|it| &it.findings).map(|it| &it.fingerprint).collect();
        let named: HashSet<&String> = self.standing.iter().flat_map(|report| report.unlisted.keys()).collect();
        named.difference(&listed).count() + self.standing.iter().map(|report| report.unnamed).max().unwrap_or(0)
    }

    pub fn ignored(&self) -> usize {
        self.standing.iter().filter(|report| report.is_latest).map(|report| report.ignored).max().unwrap_or(0)
    }

    pub fn search(&self) -> String {
        let texts: BTreeSet<&str> =
            self.standing.iter().filter(|report| report.is_latest).map(|report| &*report.search).collect();
        Vec::from_iter(texts).join(" ")
    }

    pub fn uses(&self) -> Vec<KnownUse<'_>> {
        let mut by_name: BTreeMap<(UseKind, &str), Vec<(i64, &IndexedUse)>> = BTreeMap::new();
        for report in &self.standing {
            report
                .uses
                .iter()
                .for_each(|used| by_name.entry((used.kind, &used.name)).or_default().push((report.audit, used)));
        }
        let known = |((kind, name), all): ((UseKind, _), Vec<(i64, &IndexedUse)>)| {
            let users = |is_a_change: bool| {
                let alike = || all.iter().filter(move |(_, used)| used.is_a_change == is_a_change);
                let tools: BTreeSet<&str> = alike().filter_map(|(_, used)| used.tool.as_deref()).collect();
                alike().next().map(|_| if tools.is_empty() { "the server".to_owned() } else { listed(tools, 5) })
            };
            let used_by = match kind {
                UseKind::Files => {
                    let parts = [
                        users(false).map(|it| format!("read by {it}")),
                        users(true).map(|it| format!("changed by {it}")),
                    ];
                    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
                }
                _ => users(false).unwrap_or_default(),
            };
            let keys: BTreeSet<&str> = all.iter().map(|(_, used)| &*used.keys).collect();
            KnownUse { audit: all[all.len() - 1].0, kind, name, keys: keys.into_iter().collect(), used_by }
        };
        by_name.into_iter().map(known).collect()
    }
}
