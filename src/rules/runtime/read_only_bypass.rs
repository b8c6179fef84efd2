use crate::model::probe::begins_a_transaction;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "read-only-bypass",
    summary: "Can be made to write to a database that it should only read",
    impact: "be made to write to your database{tools}",
    what_it_finds: "A probe's statement that changed a database, through a tool that says that it only reads or that \
        refuses the same statement undisguised: HIGH. Probes hide it after a `SELECT`, a comment or a `COMMIT`, and in \
        a `WITH` or a function. A write that a read-only transaction stops is not reported.",
    why_it_matters: "You would let it query without asking, and any text that reaches the model can then change your data.",
    example: "`query` wraps its SQL in a read-only transaction, and `COMMIT; DROP TABLE users` ends that.",
    what_to_do: "Give it a database user that cannot write. Its author should send one prepared statement in a read-only \
        transaction.",
    cwe: 284,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-14.1.2"),
    check,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(PROMISE, r"\bread[- ]only (\w+ )?(sql|quer|select|statement)|\bonly (select|read)|\bselect (\w+ )?only\b");
    pattern!(CONDITION, r"\b(if|when|unless|mode|default|insert|update)\b");
    for result in context.successful_probes(|kind| matches!(kind, Kind::Write { .. })) {
        let mut ordinary = context.events().filter(|(view, _)| view.subject == result.call.subject && !view.is_probe());
        // A tool that logs each query in its database always writes there.
        if result.event().is_some() && ordinary.any(|(_, event)| begins_a_transaction(&event.action)) {
            continue;
        }
        let claims = context.claims(&context.views[result.step]);
        let quote = claims.sentences().find(|sentence| PROMISE.is_in(sentence) && !CONDITION.is_in(sentence));
        let why = match result.probe.kind {
            _ if quote.is_some() => "it says that it only reads",
            _ if claims.read_only_hint == Some(true) => "it is marked read-only",
            Kind::Write { is_disguised: true } => "it refuses the same statement undisguised",
            _ => continue,
        };
        let what = format!("changed its database through {}", result.argument());
        findings.by_probe(result, High, result.field(), &what, why).claim(quote);
    }
}
