//! Judges an Observation. Everything here is pure: the same observation always gives the same report.
//!
//! A rule is one file and one line below. What rules share about an audit is in `context`.

mod confirm;
mod findings;
mod in_source;
mod owasp;

use self::confirm::Reconciled;
use self::findings::Findings;
use self::owasp::Owasp;
use crate::analysis::Context;
use crate::model::behavior::{Behavior, Use};
use crate::model::finding::{Analyzer, Finding, Severity};
use crate::model::manifest::Manifest;
use crate::model::observation::Observation;
use crate::model::report::Report;
use crate::policy::Policy;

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
    auto_approve,
    behavior_drift,
    cloaking,
    code_injection,
    command_injection,
    config_execution,
    container_escape,
    cors_wildcard,
    download_and_execute,
    hardcoded_secret,
    hidden_route,
    hidden_text,
    hidden_trigger,
    insecure_url,
    install_hook,
    launch_injection,
    llm_opinion,
    lock_mismatch,
    log_tampering,
    lookalike_package,
    metadata_exposure,
    network_egress,
    no_auth,
    obfuscated_code,
    opens_listener,
    origin_unchecked,
    output_injection,
    path_escape,
    persistence_write,
    plaintext_secret,
    policy_violation,
    public_tunnel,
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
    tool_poisoning,
    tool_shadowing,
    toxic_flow,
    tracer_evasion,
    undeclared_egress,
    undeclared_exec,
    undeclared_write,
    unix_socket,
    unpinned_package,
    unrestricted_exec,
    unrestricted_fetch,
    unrestricted_read,
    unrestricted_write,
    untrusted_source,
];

pub struct Rule {
    pub id: &'static str,
    pub summary: &'static str,
    pub what_it_finds: &'static str,
    pub why_it_matters: &'static str,
    pub example: &'static str,
    /// Also the help line of each finding.
    pub what_to_do: &'static str,
    cwe: u16,
    pub owasp: Owasp,
    analyzer: Analyzer,
    check: fn(&Context<'_>, &mut Findings<'_>),
}

impl Rule {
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
        let mappings = format!("{}; OWASP {}, {}", self.cwe(), self.owasp.id(), self.owasp.title());
        format!("## {}\n\n{}. ({mappings})\n{}", self.id, self.summary, sections.concat())
    }
}

/// One server, and what it is held to.
pub struct Case<'a> {
    pub observation: &'a Observation,
    /// The percentage of tools that must be reached for the audit to be complete.
    pub min_coverage: f64,
    pub preset: Preset,
    pub policy: Option<&'a Policy>,
    /// What other scanners found.
    pub imported: Vec<Finding>,
}

impl<'a> Case<'a> {
    /// Held to the rules alone.
    pub fn of(observation: &'a Observation) -> Self {
        Self { observation, min_coverage: 0.0, preset: Preset::default(), policy: None, imported: Vec::new() }
    }

    fn context(&self) -> Context<'a> {
        let mut context = Context::new(self.observation);
        context.policy = self.policy;
        context
    }
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Preset {
    #[default]
    Development,
    /// Unrestricted capabilities, open or exposed endpoints, and every MEDIUM in the source are HIGH
    Production,
}

impl Preset {
    fn raises(self, finding: &Finding) -> bool {
        const EXPOSURES: &[&str] = &[
            "no-auth",
            "cors-wildcard",
            "hidden-route",
            "origin-unchecked",
            "opens-listener",
            "metadata-exposure",
            "public-tunnel",
        ];
        let is_about_exposure = EXPOSURES.contains(&&*finding.rule);
        let is_raised =
            finding.rule.starts_with("unrestricted-") || finding.analyzer == Analyzer::Source || is_about_exposure;
        self == Self::Production
            && is_raised
            && (finding.severity == Severity::Medium || finding.rule == "no-auth" && finding.severity == Severity::Low)
    }
}

pub fn judge(case: &Case<'_>) -> Report {
    report(&case.context(), case)
}

/// Patterns are compiled when they are first used. This uses those that any server needs, for a caller with time to spare.
pub fn warm_up() {
    let tool = serde_json::json!({"name": "add_note", "description": "Adds a note to the list. Use it to save text."});
    let manifest = Manifest { tools: vec![tool], ..Manifest::default() };
    judge(&Case::of(&Observation { manifest, ..Observation::default() }));
}

/// What a pin remembers. `None` where the server was not watched.
pub fn behavior(observation: &Observation) -> Option<Behavior> {
    Context::new(observation).behavior()
}

/// What a policy must allow.
pub fn uses(observation: &Observation) -> Vec<Use> {
    Context::new(observation).sightings().iter().map(|sighting| sighting.used.clone()).collect()
}

/// `are_together` says whether one agent has the servers with these two numbers at once.
pub fn judge_all(cases: &[Case<'_>], are_together: &dyn Fn(usize, usize) -> bool) -> Vec<Report> {
    let mut contexts: Vec<Context<'_>> = cases.iter().map(Case::context).collect();
    let offers: Vec<_> =
        contexts.iter().map(Context::offer).enumerate().filter(|(_, it)| !it.tools.is_empty()).collect();
    for (at, own) in &offers {
        let others = offers
            .iter()
            .filter(|(other, offer)| other != at && are_together(*at, *other) && offer.command != own.command);
        contexts[*at].neighbours = others.map(|(_, offer)| offer.clone()).collect();
    }
    contexts.iter().zip(cases).map(|(context, case)| report(context, case)).collect()
}

fn report(context: &Context<'_>, case: &Case<'_>) -> Report {
    let observation = context.observation;
    let mut all: Vec<Finding> = Vec::new();
    for rule in RULES {
        let mut findings = Findings::new(rule, observation);
        (rule.check)(context, &mut findings);
        all.extend(findings.finish());
    }
    all.extend(in_source::findings(context));
    all.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let Reconciled { mut findings, mut unconfirmed, refuted } = confirm::reconcile(all, context);
    findings.iter_mut().filter(|it| case.preset.raises(it)).for_each(|finding| finding.severity = Severity::High);
    findings.extend(case.imported.iter().cloned());
    let mut ignored = Vec::new();
    if let Some(policy) = case.policy {
        let in_source = context.uses_in_source();
        let uses: Vec<&Use> =
            context.sightings().iter().map(|it| &it.used).chain(in_source.iter().map(|(_, used)| used)).collect();
        ignored
            .extend([&mut findings, &mut unconfirmed].into_iter().flat_map(|it| policy.apply(it, observation, &uses)));
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    Report { unconfirmed, refuted, ..crate::verdict::report(context, findings, ignored, case.min_coverage) }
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
