//! Enough of a report to compare it with another, and what became of a finding between the two.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::scope::{Method, Needs, Scope};
use crate::model::behavior::Behavior;
use crate::model::finding::Severity;
use crate::model::report::{Report, Verdict};
use crate::text::counted;

#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub verdict: Verdict,
    pub scope: Scope,
    manifest_sha256: String,
    behavior: Option<Behavior>,
    /// By fingerprint, as are the next two.
    pub listed: BTreeMap<String, (Severity, Needs)>,
    pub unlisted: BTreeMap<String, Severity>,
    pub ignored: BTreeSet<String>,
    /// How many findings it counts and does not list. An older report does not say which.
    pub hidden: usize,
}

/// What a later report says of a finding.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Listed(Severity),
    /// With its severity, if the report is known to have it.
    NotListed(Option<Severity>),
    Ignored,
    NotChecked,
    Gone,
}

impl Outline {
    pub fn of(report: &Report) -> Self {
        // The worst come first, and so are inserted last.
        let listed =
            report.findings.iter().rev().map(|it| (it.fingerprint.clone(), (it.severity, Needs::of_finding(it))));
        Self {
            verdict: report.verdict,
            scope: Scope::of(report),
            manifest_sha256: report.manifest_sha256.clone(),
            behavior: report.behavior.clone(),
            listed: listed.collect(),
            unlisted: report.unlisted.clone(),
            ignored: report.ignored.iter().map(|ignored| ignored.finding.fingerprint.clone()).collect(),
            hidden: report.counts.hidden,
        }
    }

    pub fn fate_of(&self, fingerprint: &str, severity: Severity, needs: &Needs, earlier: &Scope) -> Fate {
        match self.severity_of(fingerprint) {
            Some(now) if self.listed.contains_key(fingerprint) => Fate::Listed(now),
            Some(now) => Fate::NotListed(Some(now)),
            None if self.ignored.contains(fingerprint) => Fate::Ignored,
            None if !self.scope.could_see(&needs.given(self.behavior.as_ref()), earlier) => Fate::NotChecked,
            None if self.may_hide(severity) => Fate::NotListed(None),
            None => Fate::Gone,
        }
    }

    pub fn severity_of(&self, fingerprint: &str) -> Option<Severity> {
        self.listed.get(fingerprint).map(|(severity, _)| *severity).or(self.unlisted.get(fingerprint).copied())
    }

    /// Whether such a finding may be among those that it neither lists nor names.
    pub fn may_hide(&self, severity: Severity) -> bool {
        self.hidden > self.unlisted.len() && (severity < Severity::High || self.verdict == Verdict::Block)
    }

    /// Whether both know the whole manifest, in the same way.
    pub fn can_compare_manifests(&self, other: &Self) -> bool {
        let are_scans = [self, other].iter().all(|outline| outline.scope.method == Method::Scan);
        are_scans || self.scope.has_manifest() && other.scope.has_manifest()
    }

    pub fn has_new_manifest(&self, earlier: &Self) -> bool {
        self.can_compare_manifests(earlier) && self.manifest_sha256 != earlier.manifest_sha256
    }

    pub fn new_behaviors(&self, earlier: &Self) -> usize {
        self.behavior.as_ref().zip(earlier.behavior.as_ref()).map_or(0, |(now, before)| now.beyond(before).len())
    }

    /// In a few words. Empty if nothing changed.
    pub fn changes_since(&self, earlier: &Self) -> String {
        let fates: Vec<(Severity, Fate)> = (earlier.listed.iter())
            .map(|(id, (severity, needs))| (*severity, self.fate_of(id, *severity, needs, &earlier.scope)))
            .collect();
        let some = |count: usize, noun: &str, rest: &str| (count > 0).then(|| counted(count, noun) + rest);
        let findings = |rest, is_wanted: fn(Severity, Fate) -> bool| {
            some(fates.iter().filter(|(was, fate)| is_wanted(*was, *fate)).count(), "finding", rest)
        };
        let is_new = |(id, (severity, _)): &(&String, &(Severity, Needs))| {
            earlier.severity_of(id).is_none() && !earlier.may_hide(*severity)
        };
        let has_seen_less =
            self.scope.lost_items(&earlier.scope).next().is_some() || self.scope.is_shallower_than(&earlier.scope);
        let parts = [
            (self.verdict != earlier.verdict).then(|| format!("was {}", earlier.verdict)),
            self.has_new_manifest(earlier).then(|| "new manifest".to_owned()),
            some(self.new_behaviors(earlier), "new behaviour", ""),
            some(self.listed.iter().filter(is_new).count(), "new finding", ""),
            findings(" worse", |was, fate| matches!(fate, Fate::Listed(now) | Fate::NotListed(Some(now)) if now > was)),
            findings(" milder", |was, fate| matches!(fate, Fate::Listed(now) if now < was)),
            findings(" gone", |_, fate| fate == Fate::Gone),
            findings(" not checked", |_, fate| fate == Fate::NotChecked),
            findings(" ignored", |_, fate| fate == Fate::Ignored),
            findings(" not listed", |_, fate| matches!(fate, Fate::NotListed(_))),
            (has_seen_less || self.scope.has_new_gaps(&earlier.scope)).then(|| "less coverage".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
