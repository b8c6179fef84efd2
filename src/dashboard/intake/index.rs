//! The parts of a report that lists search, so that none of them has to open one.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::dashboard::names::UseKind;
use crate::diff::scope::Needs;
use crate::model::finding::{Analyzer, Evidence, Finding, Severity};
use crate::model::fixture::SAMPLE_STEM;
use crate::model::manifest::Subject;
use crate::model::observation::Phase;
use crate::model::probe::markers_in;
use crate::model::report::Report;
use crate::model::traffic::without_canaries;
use crate::text::paths::{file_name, with_tilde};
use crate::text::{sha256, shorten};

const MAX_TEXT_CHARS: usize = 1000;
const MAX_SEARCH_CHARS: usize = 20_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct IndexedFinding {
    pub fingerprint: String,
    pub rule: String,
    pub severity: Severity,
    pub subject: String,
    pub object: String,
    pub message: String,
    /// The keys of the hosts, programs and files that it names.
    pub mentions: String,
    /// See [`shown`].
    pub shown: String,
    pub is_drift: bool,
    pub needs: Needs,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct IndexedUse {
    pub kind: UseKind,
    pub name: String,
    pub keys: String,
    /// `None` for the server as a whole.
    pub tool: Option<String>,
    pub is_a_change: bool,
    pub needs: Needs,
}

impl IndexedUse {
    pub fn verb(&self) -> &'static str {
        match self.kind {
            UseKind::Hosts => "reached",
            UseKind::Programs => "ran",
            UseKind::Files if self.is_a_change => "changed",
            UseKind::Files => "read",
        }
    }
}

pub fn search(server: &str, report: &Report) -> String {
    let names = [server].into_iter().chain(report.target.server_name.as_deref());
    let words: Vec<&str> = names.chain(report.declared.tools.iter().map(String::as_str)).collect();
    shorten(&words.join(" "), MAX_SEARCH_CHARS).to_lowercase()
}

/// A hash of what a reviewer reads of a finding, less what differs from one run to the next. An acceptance is for this.
pub fn shown(finding: &Finding) -> String {
    static NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)[0-9a-f]{12,}|[0-9]{4,}|\btmp[a-z0-9_]{8}\b").expect("the pattern is valid")
    });
    let steady = |text: &str| markers_in(text).fold(without_canaries(text), |text, marker| text.replace(marker, ""));
    let was_read = finding.analyzer != Analyzer::Runtime || finding.rule == "output-injection";
    let quoted = finding.evidence.iter().filter_map(|evidence| match evidence {
        Evidence::Change { field, after, .. } => Some(json!([field, after])),
        Evidence::Claim { text } | Evidence::Excerpt { text } | Evidence::Code { text, .. } if was_read => {
            Some(steady(text).into())
        }
        Evidence::Match { matched, .. } if was_read => Some(steady(matched).into()),
        _ => None,
    });
    let message = steady(&finding.message);
    let message = if was_read { message } else { NUMBERS.replace_all(&message, "").into_owned() };
    sha256(json!([finding.rule, finding.object, message, quoted.collect::<Vec<_>>()]).to_string())[..32].to_owned()
}

pub fn uses(report: &Report) -> Vec<IndexedUse> {
    let home = home_of(report).unwrap_or_default();
    let (mut all, mut known, mut attributed) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut add = |by: Option<(&Subject, Phase)>, kind: UseKind, name: &str, is_a_change: bool| {
        let name = kind.plain(&without_canaries(name));
        let is_made_up = name.contains("{arg}") && kind == UseKind::Files || file_name(&name).starts_with(SAMPLE_STEM);
        let is_first = attributed.insert((kind, name.clone()));
        if name.is_empty() || is_made_up || by.is_none() && !is_first {
            return;
        }
        let server = Subject::default();
        let (subject, phase) = by.unwrap_or((&server, Phase::Idle));
        let tool = subject.tool().map(|tool| shorten(tool, 80));
        if known.insert((kind, name.clone(), tool.clone(), is_a_change)) {
            let in_full =
                name.strip_prefix("~/").filter(|_| !home.is_empty()).map(|rest| kind.keys(&format!("{home}/{rest}")));
            let keys = kind.keys(&name) + &in_full.unwrap_or_default();
            all.push(IndexedUse { kind, name, keys, tool, is_a_change, needs: Needs::of_use(subject, phase) });
        }
    };
    for row in &report.profile {
        let lists = [
            (UseKind::Hosts, &row.hosts, false),
            (UseKind::Programs, &row.programs, false),
            (UseKind::Files, &row.reads, false),
            (UseKind::Files, &row.writes, true),
        ];
        for (kind, names, is_a_change) in lists {
            names.iter().for_each(|name| add(Some((&row.subject, row.phase)), kind, name, is_a_change));
        }
    }
    // A report with no profile still names what its findings are about.
    for finding in report.findings.iter().filter(|it| it.analyzer == Analyzer::Runtime && !it.object.contains(' ')) {
        if finding.rule.ends_with("-egress") {
            add(Some((&finding.subject, finding.phase)), UseKind::Hosts, &finding.object, false);
        }
    }
    let observed = &report.observed;
    observed.hosts.iter().for_each(|host| add(None, UseKind::Hosts, host, false));
    for (paths, is_a_change) in [(&observed.writes, true), (&observed.files_opened, false)] {
        let shown = |path: &String| if home.is_empty() { path.clone() } else { with_tilde(path, home) };
        let notable = paths.iter().filter(|path| !path.contains("/.git/objects/"));
        notable.for_each(|path| add(None, UseKind::Files, &shown(path), is_a_change));
    }
    all
}

/// A report has each file with `~` and in full, and does not say what `~` was.
fn home_of(report: &Report) -> Option<&str> {
    let in_home = report.profile.iter().flat_map(|row| row.reads.iter().chain(&row.writes));
    let full = || report.observed.files_opened.iter().chain(&report.observed.writes);
    in_home
        .filter_map(|path| path.strip_prefix('~'))
        .take(50)
        .find_map(|rest| full().find_map(|path| path.strip_suffix(rest)))
}

pub fn findings(report: &Report, uses: &[IndexedUse]) -> Vec<IndexedFinding> {
    let keys: std::collections::HashMap<(UseKind, &str), &str> =
        uses.iter().map(|it| ((it.kind, &*it.name), &*it.keys)).collect();
    let indexed = |finding: &Finding| {
        let (object, message) = (shorten(&finding.object, MAX_TEXT_CHARS), shorten(&finding.message, MAX_TEXT_CHARS));
        let words = [&object, &message].into_iter().flat_map(|text| text.split([' ', ',', ';', '(', ')', '`']));
        let words: BTreeSet<&str> = words.chain([&*object]).map(|word| word.trim_end_matches(['.', ':'])).collect();
        let keys_of = |kind: UseKind, word: &str| {
            let is_alike = match kind {
                UseKind::Hosts => word.contains(['.', ':']) && !word.starts_with(['/', '~']) || word == "localhost",
                UseKind::Programs => true,
                UseKind::Files => word.starts_with(['/', '~']),
            };
            let name = is_alike.then(|| kind.plain(word))?;
            // What a guard denied, or the source names, is not among the uses.
            let is_its_object =
                word == object && (kind != UseKind::Programs || finding.message.contains(&format!(" run {word}")));
            keys.get(&(kind, &*name)).map(|keys| (*keys).to_owned()).or_else(|| is_its_object.then(|| kind.keys(&name)))
        };
        let mentions: BTreeSet<String> =
            words.iter().flat_map(|word| UseKind::ALL.map(|kind| keys_of(kind, word))).flatten().collect();
        IndexedFinding {
            fingerprint: finding.fingerprint.clone(),
            rule: finding.rule.clone(),
            severity: finding.severity,
            subject: finding.subject.to_string(),
            mentions: mentions.into_iter().collect(),
            shown: shown(finding),
            is_drift: finding.is_drift(),
            needs: Needs::of_finding(finding),
            object: object.clone(),
            message: message.clone(),
        }
    };
    report.findings.iter().map(indexed).collect()
}
