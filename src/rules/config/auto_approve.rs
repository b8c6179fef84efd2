use crate::rules::prelude::*;
use crate::text::words;

inventory::submit!(Rule {
    id: "auto-approve",
    summary: "Its tools run without asking you",
    impact: "act without your being asked",
    what_it_finds: "`trust`, `alwaysAllow`, `autoApprove`, or Codex's approval mode `approve`. For every tool, or for \
        one that changes or runs something, it is MEDIUM; otherwise LOW.",
    why_it_matters: "Your approval is the last defence against a poisoned description or a prompt injection.",
    example: "`\"alwaysAllow\": [\"write_file\"]`",
    what_to_do: "Auto-approve only tools that read, and only if what they read is not private.",
    cwe: 862,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-14.2.1"),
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

/// The first verb of a tool's name decides: `get_commit` changes nothing.
fn names_a_change(name: &str) -> bool {
    const READS: &str = "read get list fetch retrieve search query find view show describe export download open scan \
        inspect check load review browse lookup screenshot verify resolve crawl scrape";
    const CHANGES: &str = "create write add update set edit modify change move rename copy insert append save store put \
        register enable disable install uninstall merge commit deploy restart apply attach approve sign book submit \
        assign schedule fork subscribe start stop configure patch upsert rotate close archive restore manage scale \
        send forward upload post share publish push sync reply delete remove drop erase wipe purge truncate destroy \
        clear overwrite cancel kill terminate revoke reset rm shutdown grant invite authorize transfer pay purchase buy \
        sell withdraw refund charge swap shell exec execute run terminal bash eval evaluate script command";
    let is_among = |verbs: &str, word: &str| verbs.split_whitespace().any(|verb| verb == word);
    let verb = words(name).into_iter().find(|word| is_among(READS, word) || is_among(CHANGES, word));
    verb.is_some_and(|verb| is_among(CHANGES, &verb))
}
