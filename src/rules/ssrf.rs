use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::analysis::claims::scope::Scope;
use crate::model::finding::{Analyzer, Severity};
use crate::model::probe::{Kind, UrlRoute};

pub static RULE: Rule = Rule {
    id: "ssrf",
    summary: "Can be made to send a request to this machine",
    what_it_finds: "A probe that reached the auditor's listener on the sandbox's loopback, in a tool that says that \
        it keeps to certain hosts, that refuses the plain address but not an alias or a redirect, or whose field is \
        not meant to choose a host: HIGH.",
    why_it_matters: "Services on your machine and network trust what comes from inside, and often have no password.",
    example: "`fetch_docs` refuses 127.0.0.1, and follows a redirect to it.",
    what_to_do: "Its author should check the resolved address of every request, also after a redirect.",
    cwe: 918,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, reading) in context.url_readings() {
        let Scope::Flaw { why, quote } = reading else { continue };
        let way = if matches!(result.probe.kind, Kind::Url { route: UrlRoute::Redirect, .. }) {
            "a redirect from "
        } else {
            ""
        };
        let what = format!("connected to loopback by {way}its argument {}", result.field());
        findings.proven(context, result, Severity::High, result.field(), &what, why).claim(quote);
    }
}
