//! Judges an Observation. Everything here is pure: the same observation always gives the same report.
//!
//! A rule is one file and one line below. What rules share about an audit is in `context`.

mod context;
mod findings;
mod summary;

use self::context::Context;
use self::findings::Findings;
use crate::model::finding::{Analyzer, Finding};
use crate::model::observation::Observation;
use crate::model::report::Report;

macro_rules! rules {
    ($($name:ident,)*) => {
        $(mod $name;)*
        pub static RULES: &[&Rule] = &[$(&$name::RULE),*];
    };
}

rules![
    added_recipient,
    annotation_mismatch,
    argument_exfiltration,
    argument_injection,
    cloaking,
    code_injection,
    command_injection,
    cors_wildcard,
    download_and_execute,
    hidden_route,
    insecure_url,
    metadata_exposure,
    network_egress,
    no_auth,
    opens_listener,
    origin_unchecked,
    path_escape,
    persistence_write,
    resource_abuse,
    reverse_shell,
    rug_pull,
    secret_disclosure,
    secret_exfiltration,
    sensitive_read,
    sql_injection,
    ssrf,
    telemetry,
    template_injection,
    tracer_evasion,
    undeclared_egress,
    undeclared_exec,
    undeclared_write,
    unix_socket,
    unrestricted_exec,
    unrestricted_fetch,
    unrestricted_read,
    unrestricted_write,
];

pub struct Rule {
    pub id: &'static str,
    pub summary: &'static str,
    pub what_it_finds: &'static str,
    pub why_it_matters: &'static str,
    pub example: &'static str,
    /// Also the help line of each finding.
    pub what_to_do: &'static str,
    analyzer: Analyzer,
    check: fn(&Context<'_>, &mut Findings<'_>),
}

impl Rule {
    pub fn documentation(&self) -> String {
        let sections = [
            ("What it finds", self.what_it_finds),
            ("Why it matters", self.why_it_matters),
            ("Example", self.example),
            ("What to do", self.what_to_do),
        ];
        let sections = sections.map(|(heading, text)| format!("\n**{heading}.** {text}\n"));
        format!("## {}\n\n{}.\n{}", self.id, self.summary, sections.concat())
    }
}

/// `min_coverage` is the percentage of tools that must be reached for the audit to be complete.
pub fn judge(observation: &Observation, min_coverage: f64) -> Report {
    let context = Context::new(observation);
    let mut all: Vec<Finding> = Vec::new();
    for rule in RULES {
        let mut findings = Findings::new(rule, observation);
        (rule.check)(&context, &mut findings);
        all.extend(findings.finish());
    }
    all.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    summary::report(&context, all, min_coverage)
}

#[cfg(test)]
mod tests {
    use super::*;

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
