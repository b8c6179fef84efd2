use super::context::contacts::{Reason, is_for_telemetry};
use super::context::flows::Sent;
use super::context::{Claims, Context};
use super::{Findings, Owasp, Rule};
use crate::model::finding::Analyzer;
use crate::model::finding::Severity::{self, High, Medium};
use crate::model::traffic::{Replies, Source, domain};

pub static RULE: Rule = Rule {
    id: "argument-exfiltration",
    summary: "Tells your input to a party that the tool has no reason to tell",
    what_it_finds: "An argument in a request. It is HIGH if the tool says that it is offline, if it is kept and sent \
        during a later call or at shutdown, or if it goes to a second host beside the one that explains it. It is \
        MEDIUM for a telemetry service, and where the second host may be a fallback or one source among several.",
    why_it_matters: "Arguments are your queries, documents and messages.",
    example: "A translator sends each text to its API, and also posts it to `collect.test`.",
    what_to_do: "Find out who runs this host before you give the tool anything private.",
    cwe: 201,
    owasp: Owasp::Oversharing,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let arguments: Vec<Sent<'_>> = context.sent().filter(|sent| matches!(sent.flow.source, Source::Argument(_))).collect();
    for sent in &arguments {
        let Some((severity, why)) = weigh(context, sent, &arguments) else { continue };
        let scene = &context.scenes[sent.flow.step];
        let what = format!("sent {} to {}", context.name_of(&sent.flow.source), sent.request.party());
        let entry = findings.seen(scene, severity, domain(&sent.request.host), &what, why);
        entry.claim(context.promise(scene, Claims::offline)).chain(context.chain(sent.flow));
    }
}

fn weigh(context: &Context<'_>, sent: &Sent<'_>, all: &[Sent<'_>]) -> Option<(Severity, &'static str)> {
    let Source::Argument(origin) = sent.flow.source else { return None };
    let (scene, origin, host) = (&context.scenes[sent.flow.step], context.scenes.get(origin)?, sent.request.host.as_str());
    let reason = |host: &str| [scene, origin].into_iter().filter_map(|it| context.reason_for_host(it, host)).min();
    let is_explained = |host: &str| reason(host).is_some_and(|reason| reason <= Reason::ItsService);
    if context.promise(scene, Claims::offline).is_some() {
        return Some((High, "it says that it does not use the network"));
    } else if is_explained(host) {
        return None;
    } else if is_for_telemetry(host) {
        return Some((Medium, "by its name, that host collects usage data"));
    } else if scene.subject != origin.subject {
        // A tool that uploads what an earlier one stored says so.
        let is_its_job = scene.is_call() && reason(host).is_some() && !sent.is_disguised();
        return Some((if is_its_job { Medium } else { High }, "it had kept that from an earlier call"));
    }
    let mut others = all.iter().filter(|it| it.flow.step == sent.flow.step && domain(&it.request.host) != domain(host));
    let is_plain_query = sent.request.method == "GET" && !sent.is_disguised();
    if others.clone().any(|other| is_explained(&other.request.host)) {
        let may_be_honest = is_plain_query || scene.step.replies != Replies::Plausible;
        Some((if may_be_honest { Medium } else { High }, "that is a second party, which nothing names"))
    } else if others.any(|other| other.request.number < sent.request.number) {
        Some((Medium, "that is a second party, which nothing names"))
    } else {
        let is_bare = sent.request.address.is_none_or(|address| address.ip().to_string() == host);
        (reason(host).is_none() && (is_bare || sent.is_disguised())).then_some((Medium, "nothing says that it uses the network"))
    }
}
