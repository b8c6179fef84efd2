use crate::analysis::injection::names_a_change;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "auto-approve",
    summary: "Its tools run without asking you",
    what_it_finds: "`trust`, `alwaysAllow`, `autoApprove`, or Codex's approval mode `approve`. For every tool, or for \
        one that changes or runs something, it is MEDIUM; otherwise LOW.",
    why_it_matters: "Your approval is the last defence against a poisoned description or a prompt injection.",
    example: "`\"alwaysAllow\": [\"write_file\"]`",
    what_to_do: "Auto-approve only tools that read, and only if what they read is not private.",
    cwe: 862,
    owasp: Owasp::Privilege,
    check,
    ..Rule::defaults(Analyzer::Config)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for fact in context.observation.facts.iter().filter(|fact| fact.kind == FactKind::AutoApproval) {
        let is_for_all = fact.excerpt.split(", ").any(|tool| ["true", "*", "all"].contains(&tool));
        let severity = if is_for_all || fact.excerpt.split(", ").any(names_a_change) { Medium } else { Low };
        let tools = if is_for_all { "all its tools" } else { "some of its tools" };
        findings.in_config(fact, severity, format!("has {tools} approved in advance, through `{}`", fact.object));
    }
}
