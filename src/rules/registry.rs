//! What a rule is, and the list of them all. Each rule's file adds itself with `inventory::submit!`.

use std::sync::LazyLock;

use super::prelude::*;
use crate::model::finding::{Finding, OWN_SOURCE, fingerprint};
use crate::model::manifest::Subject;
use crate::model::observation::Phase;

inventory::collect!(Rule);

/// Sorted by id, since the linker's order is arbitrary.
pub static RULES: LazyLock<Vec<&Rule>> = LazyLock::new(|| {
    let mut rules: Vec<&Rule> = inventory::iter::<Rule>.into_iter().collect();
    rules.sort_by_key(|rule| rule.id);
    rules
});

pub type Check = fn(&Context<'_>, &mut Findings<'_>);

pub struct Rule {
    pub id: &'static str,
    pub summary: &'static str,
    /// What a finding means for the user, to follow "it can". `{objects}` and `{tools}` stand for the findings' own.
    pub(super) impact: &'static str,
    pub what_it_finds: &'static str,
    pub why_it_matters: &'static str,
    pub example: &'static str,
    /// Also the help line of each finding.
    pub what_to_do: &'static str,
    pub(super) cwe: u16,
    pub owasp: Owasp,
    /// Its sub-technique in Cisco's AI threat taxonomy, where one fits.
    pub cisco: Option<&'static str>,
    pub(super) analyzer: Analyzer,
    pub(super) check: Check,
    /// Looks for the same behaviour in the source. Its findings are kept apart, for the trace to confirm.
    pub(super) check_source: Check,
    pub(super) family: Option<Family>,
    /// Whether a HIGH in the source stays unconfirmed when the trace only trips another rule of the family.
    pub(super) needs_own_evidence: bool,
    /// Whether a HIGH in the source stays HIGH when no call reached it. Otherwise it becomes MEDIUM.
    pub(super) stays_high_untested: bool,
    /// What a policy can allow, to make a finding INFO. `None` for a flaw or a leaked secret, which no list excuses.
    pub(super) allowable: Option<Allowable>,
    /// Whether it reports a power that the tool openly offers. A report lists these among its capabilities.
    pub(super) is_capability: bool,
    /// The severities that `--preset production` raises to HIGH.
    pub(super) high_in_production: &'static [Severity],
}

/// Rules about the same behaviour. What the trace shows for one of them confirms what the source shows for another.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Execution,
    FileAccess,
    Fetch,
    Egress,
    SentSecret,
}

impl Rule {
    /// For the fields that a rule leaves out. A test checks that it gives its own docs and CWE.
    pub(super) const fn defaults(analyzer: Analyzer) -> Self {
        Self {
            id: "",
            summary: "",
            impact: "",
            what_it_finds: "",
            why_it_matters: "",
            example: "",
            what_to_do: "",
            cwe: 0,
            owasp: Owasp::Privilege,
            cisco: None,
            analyzer,
            check: |_, _| (),
            check_source: |_, _| (),
            family: None,
            needs_own_evidence: false,
            stays_high_untested: false,
            allowable: None,
            is_capability: false,
            high_in_production: &[],
        }
    }

    /// A finding of this rule, with no evidence yet.
    pub fn finding(
        &self,
        severity: Severity,
        subject: &Subject,
        phase: Phase,
        object: &str,
        message: String,
    ) -> Finding {
        Finding {
            severity,
            message,
            rule: self.id.to_owned(),
            title: self.summary.to_owned(),
            confidence: Confidence::Confirmed,
            analyzer: self.analyzer,
            subject: subject.clone(),
            phase,
            object: object.to_owned(),
            location: None,
            evidence: Vec::new(),
            help: self.what_to_do.to_owned(),
            fingerprint: fingerprint(self.id, subject, object),
            source: OWN_SOURCE.to_owned(),
            cwe: Some(self.cwe()),
            owasp: Some(self.owasp.id()),
            cisco: self.cisco.map(String::from),
        }
    }

    pub fn named(id: &str) -> Option<&'static Self> {
        RULES.iter().copied().find(|rule| rule.id.eq_ignore_ascii_case(id))
    }

    pub fn cwe(&self) -> String {
        format!("CWE-{}", self.cwe)
    }

    pub fn documentation(&self) -> String {
        let sections = [
            ("What it finds", self.what_it_finds),
            ("Why it matters", self.why_it_matters),
            ("Example", self.example),
            ("What to do", self.what_to_do),
        ];
        let sections = sections.map(|(heading, text)| format!("\n**{heading}.** {text}\n"));
        let cisco = self.cisco.map(|id| format!("; Cisco {id}")).unwrap_or_default();
        let mappings = format!("{}; OWASP {}, {}{cisco}", self.cwe(), self.owasp.id(), self.owasp.title());
        format!("## {}\n\n{}. ({mappings})\n{}", self.id, self.summary, sections.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_has_its_own_id_and_all_its_docs() {
        assert!(RULES.windows(2).all(|pair| pair[0].id != pair[1].id));
        for rule in RULES.iter() {
            let texts = [rule.id, rule.summary, rule.what_it_finds, rule.why_it_matters, rule.example, rule.what_to_do];
            assert!(!texts.contains(&"") && rule.cwe != 0 && !rule.impact.is_empty(), "{}", rule.id);
        }
    }

    /// `INSTA_UPDATE=always cargo test` rewrites the page.
    #[test]
    fn the_rule_reference_is_current() {
        let rules: String = RULES.iter().map(|rule| format!("\n{}", rule.documentation())).collect();
        let page =
            format!("# Rules\n\nGenerated from `src/rules/`. `mcp-behave rules ID` prints the same text.\n{rules}");
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rules.md");
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            std::fs::write(path, &page).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), page);
    }
}
