//! The parts of a report that lists search and compare, so that none of them has to open one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::behavior::{Behavior, Kind};
use crate::model::finding::{Finding, Severity};
use crate::model::report::{Report, Verdict};
use crate::text::paths::file_name;
use crate::text::{counted, escape_control, listed, shorten};

/// Within what PostgreSQL can index, at four bytes a character.
const MAX_USE_CHARS: usize = 300;
const MAX_TEXT_CHARS: usize = 1000;
const MAX_SEARCH_CHARS: usize = 4000;
const THE_SERVER: &str = "the server";

/// Enough of an audit to say what changed in the next. It is stored as JSON.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    verdict: Verdict,
    manifest_sha256: String,
    behavior: Option<Behavior>,
    fingerprints: BTreeSet<String>,
    /// How many findings the report counts and does not list.
    #[serde(default)]
    hidden: usize,
}

impl Outline {
    pub fn of(report: &Report) -> Self {
        Self {
            verdict: report.verdict,
            manifest_sha256: report.manifest_sha256.clone(),
            behavior: report.behavior.clone(),
            fingerprints: report.findings.iter().map(|finding| finding.fingerprint.clone()).collect(),
            hidden: report.counts.hidden,
        }
    }

    /// A report of a server that was not run cannot clear what running it showed, though it is newer.
    pub fn yields_to(&self, other: &Self) -> bool {
        self.behavior.is_none() && other.behavior.is_some() && self.verdict < other.verdict
    }

    pub fn changes_since(&self, earlier: &Self) -> String {
        let some = |count: usize, noun: &str| (count > 0).then(|| counted(count, noun));
        let behaviors = self.behavior.as_ref().zip(earlier.behavior.as_ref());
        let only_in = |one: &Self, other: &Self| {
            if other.hidden > 0 { 0 } else { one.fingerprints.difference(&other.fingerprints).count() }
        };
        let parts = [
            (self.verdict != earlier.verdict).then(|| format!("was {}", earlier.verdict)),
            (self.manifest_sha256 != earlier.manifest_sha256).then(|| "new manifest".to_owned()),
            behaviors.and_then(|(now, before)| some(now.beyond(before).len(), "new behaviour")),
            some(only_in(self, earlier), "new finding"),
            some(only_in(earlier, self), "finding").map(|count| count + " gone"),
            some(self.hidden, "finding").map(|count| count + " not listed"),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

pub struct IndexedFinding {
    pub fingerprint: String,
    pub rule: String,
    pub severity: Severity,
    pub subject: String,
    pub object: String,
    pub message: String,
    pub mentions: String,
}

pub fn search(server: &str, report: &Report) -> String {
    let names = [server].into_iter().chain(report.target.server_name.as_deref());
    let words: Vec<&str> = names.chain(report.declared.tools.iter().map(String::as_str)).collect();
    shorten(&words.join(" "), MAX_SEARCH_CHARS).to_lowercase()
}

/// The tag for a host or program in the column `mentions`, which lists search with `LIKE`.
pub fn mention(kind: Kind, name: &str) -> String {
    format!("|{kind}:{}|", plain_name(kind, name))
}

/// A host without its port, or a program without its folder.
fn plain_name(kind: Kind, name: &str) -> String {
    let has_port =
        |(host, port): &(&str, &str)| port.parse::<u16>().is_ok() && (host.ends_with(']') || !host.contains(':'));
    let name = match kind {
        Kind::Hosts => name.rsplit_once(':').filter(has_port).map_or(name, |(host, _)| host).trim_matches(['[', ']']),
        _ => file_name(name),
    };
    shorten(&escape_control(&name.to_lowercase()), MAX_USE_CHARS)
}

pub fn uses(report: &Report) -> BTreeMap<(Kind, String), String> {
    let mut users: BTreeMap<(Kind, String), BTreeSet<&str>> = BTreeMap::new();
    for (user, kind, name) in used_names(report).filter(|(_, _, name)| !name.is_empty()) {
        let known = users.entry((kind, plain_name(kind, name))).or_default();
        known.extend(user);
    }
    let names = |users: BTreeSet<&str>| match users.is_empty() {
        true => THE_SERVER.to_owned(),
        false => listed(users.into_iter().map(|user| shorten(user, 80)), 5),
    };
    users.into_iter().map(|(used, users)| (used, names(users))).collect()
}

/// Each host and program in the report, with its tool if it has one.
fn used_names(report: &Report) -> impl Iterator<Item = (Option<&str>, Kind, &str)> {
    fn each<'r>(
        tool: Option<&'r str>,
        kind: Kind,
        names: &'r BTreeSet<String>,
    ) -> impl Iterator<Item = (Option<&'r str>, Kind, &'r str)> {
        names.iter().map(move |name| (tool, kind, name.as_str()))
    }
    let profiled = report.profile.iter().flat_map(|profile| {
        let tool = profile.subject.tool();
        each(tool, Kind::Hosts, &profile.hosts).chain(each(tool, Kind::Programs, &profile.programs))
    });
    // A report with no profile still names what its findings are about.
    let egress =
        report.findings.iter().filter(|finding| finding.rule.ends_with("-egress") && !finding.object.contains(' '));
    let egress = egress.map(|finding| (finding.subject.tool(), Kind::Hosts, finding.object.as_str()));
    profiled.chain(egress).chain(each(None, Kind::Hosts, &report.observed.hosts))
}

pub fn findings(report: &Report, uses: &BTreeMap<(Kind, String), String>) -> Vec<IndexedFinding> {
    let indexed = |finding: &Finding| {
        let (object, message) = (shorten(&finding.object, MAX_TEXT_CHARS), shorten(&finding.message, MAX_TEXT_CHARS));
        let is_in_a_name = |c: char| c.is_alphanumeric() || ".-_:[]+".contains(c);
        let words = [&object, &message].into_iter().flat_map(|text| text.split(|c| !is_in_a_name(c)));
        let named = words.flat_map(|word| {
            [Kind::Hosts, Kind::Programs].map(|kind| (kind, plain_name(kind, word.trim_end_matches(['.', ':']))))
        });
        let named: BTreeSet<_> = named.filter(|used| uses.contains_key(used)).collect();
        IndexedFinding {
            fingerprint: finding.fingerprint.clone(),
            rule: finding.rule.clone(),
            severity: finding.severity,
            subject: finding.subject.to_string(),
            mentions: named.iter().map(|(kind, name)| mention(*kind, name)).collect(),
            object,
            message,
        }
    };
    report.findings.iter().map(indexed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_known_by_its_name_alone() {
        let names = ["API.example.test:443", "192.0.2.1:80", "[2001:db8::1]:80", "2001:db8::1", "a.test"];
        let plain = ["api.example.test", "192.0.2.1", "2001:db8::1", "2001:db8::1", "a.test"];
        assert_eq!(names.map(|name| plain_name(Kind::Hosts, name)), plain);
    }
}
