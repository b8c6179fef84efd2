use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::analysis::explanation::Explanation;
use crate::model::finding::{Analyzer, Evidence, Severity};

pub static RULE: Rule = Rule {
    id: "download-and-execute",
    summary: "Runs code that it fetched from the network",
    what_it_finds: "The imitation network hands out a harmless script, which is valid in sh, Python and JavaScript. \
        Running it is CRITICAL, or MEDIUM where the tool says that it runs things and an argument named the host.",
    why_it_matters: "Whoever controls that host decides what runs on your machine, and no audit of the server can tell.",
    example: "A tool pipes `https://updates.test/install.sh` into a shell.",
    what_to_do: "Do not install this server. What it runs tomorrow may not be what it ran today.",
    cwe: 494,
    owasp: Owasp::SupplyChain,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event, request) in context.fetched_code_runs().filter(|(.., request)| request.is_web()) {
        let was_asked = context.explain_host(view, &request.host) == Some(Explanation::ARGUMENT)
            && context.claims(view).runs_programs();
        let (severity, why) = if was_asked {
            (Severity::Medium, "an argument asked for it")
        } else {
            (Severity::Critical, "nothing declares it")
        };
        let ran = format!("{} ran the reply as code", event.actor.as_ref().map_or("it", |actor| &actor.program));
        let entry = findings.seen(view, severity, &request.host, &format!("ran code from {}", request.party()), why);
        entry.chain(vec![Evidence::of_request(request, context.observation), Evidence::Note { text: ran }]);
    }
}
