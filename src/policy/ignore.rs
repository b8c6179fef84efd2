//! A finding or a gap that the team has accepted, and why.

use std::fmt;

use jiff::civil::Date;

use crate::model::finding::Finding;
use crate::model::gap::GapKind;
use crate::model::report::Ignored;
use crate::text::paths::name_matches;

/// Every field that is given must match.
pub struct Ignore {
    pub line: usize,
    pub rule: Option<String>,
    pub fingerprint: Option<String>,
    pub gap: Option<GapKind>,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub object: Option<String>,
    pub reason: String,
    /// Its last day.
    pub expires: Option<Date>,
}

impl Ignore {
    pub fn has_expired(&self, today: Date) -> bool {
        self.expires.is_some_and(|last| last < today)
    }

    pub fn matches<'n>(&self, finding: &Finding, names_of_server: impl Iterator<Item = &'n str>) -> bool {
        let fits = |pattern: &Option<String>, name: &str| {
            pattern.as_ref().is_none_or(|pattern| pattern == name || name_matches(pattern, name))
        };
        self.gap.is_none()
            && self.rule.as_ref().is_none_or(|rule| *rule == finding.rule)
            && self.fingerprint.as_ref().is_none_or(|fingerprint| *fingerprint == finding.fingerprint)
            && fits(&self.tool, &finding.subject.name)
            && fits(&self.object, &finding.object)
            && self.is_for(names_of_server)
    }

    pub fn is_for<'n>(&self, mut names_of_server: impl Iterator<Item = &'n str>) -> bool {
        self.server.as_ref().is_none_or(|server| names_of_server.any(|name| name == server))
    }

    pub fn accept(&self, finding: Finding) -> Ignored {
        Ignored { finding, reason: self.reason.clone(), expires: self.expires.map(|day| day.to_string()) }
    }
}

/// As in "telemetry in save for *.example.test".
impl fmt::Display for Ignore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            ("", &self.rule),
            ("finding ", &self.fingerprint),
            ("the gap ", &self.gap.map(|kind| kind.to_string())),
            ("in ", &self.tool),
            ("for ", &self.object),
            ("of ", &self.server),
        ];
        let parts: Vec<String> =
            parts.iter().filter_map(|(word, value)| Some(format!("{word}{}", value.as_ref()?))).collect();
        formatter.write_str(&parts.join(" "))
    }
}
