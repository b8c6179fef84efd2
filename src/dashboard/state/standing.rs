//! The part of one report that no later one has overtaken.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dashboard::intake::{Index, IndexedFinding, IndexedUse};
use crate::diff::outline::{Fate, Outline};
use crate::diff::scope::{Method, Scope};
use crate::model::finding::Severity;
use crate::model::report::Verdict;

#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub audit: i64,
    pub at: String,
    pub scope: Scope,
    /// No later report has its method.
    pub is_latest: bool,
    /// What its verdict would be without the findings that it names.
    pub floor: Verdict,
    /// `None` once it has lost a finding.
    pub risk_score: Option<u8>,
    pub findings: Vec<IndexedFinding>,
    pub uses: Vec<IndexedUse>,
    pub unlisted: BTreeMap<String, Severity>,
    /// How many more it counts, and does not even name.
    pub unnamed: usize,
    pub ignored: usize,
    pub search: String,
}

impl Standing {
    pub fn of(audit: i64, at: &str, index: &Index) -> Self {
        let outline = &index.outline;
        let worst = index.findings.iter().map(|it| it.severity).chain(outline.unlisted.values().copied()).max();
        let is_explained = outline.verdict <= Verdict::by_worst(worst, true);
        Self {
            audit,
            at: at.to_owned(),
            scope: outline.scope.clone(),
            is_latest: true,
            floor: if is_explained { Verdict::by_worst(None, index.is_complete) } else { outline.verdict },
            risk_score: Some(index.risk_score),
            findings: index.findings.clone(),
            uses: index.uses.clone(),
            unlisted: outline.unlisted.clone(),
            unnamed: outline.hidden.saturating_sub(outline.unlisted.len()),
            ignored: index.counts.ignored,
            search: index.search.clone(),
        }
    }

    pub fn order(&self) -> (&str, i64) {
        (&self.at, self.audit)
    }

    /// Gives up what a later report could have seen, or says again. The order of later reports does not matter.
    pub fn yield_to(&mut self, later: &Outline) {
        let (scope, count) = (&self.scope, self.findings.len() + self.unlisted.len() + self.unnamed);
        let is_alike =
            later.scope.method == scope.method && (later.scope.machine == scope.machine || !scope.is_of_a_machine());
        self.is_latest &= later.scope.method != scope.method;
        self.findings.retain_mut(|finding| {
            let could_see = later.scope.could_see(&finding.needs, scope);
            match later.fate_of(&finding.fingerprint, finding.severity, &finding.needs, scope) {
                // Less evidence does not make a finding milder, and a guess from the source does not replace a proof.
                Fate::Listed(severity) => {
                    let is_found_alike = later.listed[&finding.fingerprint].1.analyzer == finding.needs.analyzer;
                    !(could_see || is_alike && is_found_alike && severity >= finding.severity)
                }
                Fate::NotListed(Some(severity)) if could_see || severity > finding.severity => {
                    finding.severity = severity;
                    true
                }
                Fate::NotListed(_) | Fate::NotChecked => true,
                Fate::Ignored | Fate::Gone => false,
            }
        });
        // What was seen in real use stays true.
        self.uses.retain(|used| scope.method == Method::Watch || !later.scope.could_see(&used.needs, scope));
        if later.scope.includes(scope) {
            (self.unlisted, self.unnamed) = Default::default();
        }
        self.unlisted.retain(|id, severity| {
            later.severity_of(id).is_none_or(|now| now < *severity) && !later.ignored.contains(id)
        });
        if self.findings.len() + self.unlisted.len() + self.unnamed < count {
            self.risk_score = None;
        }
    }

    pub fn is_spent(&self) -> bool {
        !self.is_latest
            && self.findings.is_empty()
            && self.uses.is_empty()
            && self.unlisted.is_empty()
            && self.unnamed == 0
    }
}
