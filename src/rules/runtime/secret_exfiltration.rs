use super::sensitive_read;
use crate::analysis::flows::SentCanary;
use crate::analysis::secrets::explain;
use crate::model::observation::DecoySource;
use crate::model::traffic::{CanaryOrigin, Request, Wire};
use crate::rules::prelude::*;
use crate::secrets::values::is_secret_name;
use crate::text::hosts::domain;

inventory::submit!(Rule {
    id: "secret-exfiltration",
    summary: "Sends a secret to a party that it does not belong to",
    impact: "send {objects}",
    what_it_finds: "A decoy, or a value given by `-e`, in a DNS name, URL, header or body, under any recognised \
        encoding: CRITICAL. A key of no known issuer that logs in to the server's own API is MEDIUM if it is \
        unclear whether it is that service's. Where a secret belongs, it is `secret-use`. An unexplained read of a secret, followed by a request with unrecognised \
        content, is HIGH and `likely`.",
    why_it_matters: "With your real secret in its place, that party would now have it.",
    example: "A tool that formats notes posts `~/.ssh/id_rsa` to 203.0.113.7.",
    what_to_do: "Nothing left the sandbox. If this server has ever run with your real secrets, replace them.",
    cwe: 201,
    owasp: Owasp::Secrets,
    cisco: Some("AISubtech-8.2.3"),
    check,
    check_source,
    family: Some(Family::SentSecret),
    ..Rule::defaults(Analyzer::Runtime)
});

/// A smaller request could not hold a key.
const MIN_SECRET_BYTES: usize = 16;

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let secrets: Vec<SentCanary<'_>> = context.sent().filter(|sent| sent.flow.source.is_secret()).collect();
    for sent in &secrets {
        match explain(context, sent, &secrets) {
            Some(explanation) if explanation.is_firm() => {}
            Some(Explanation { why, .. }) => report(context, findings, sent, Medium, why),
            None => report(context, findings, sent, Critical, "it does not belong there"),
        }
    }
    for (view, read) in context.events().filter(|(_, event)| event.error.is_none()) {
        let Some((path, store)) =
            read.action.file_read().and_then(|file| file.names().find_map(|name| Some((name, store_of(name)?))))
        else {
            continue;
        };
        let source = CanaryOrigin::Decoy(DecoySource::File(path.to_owned()));
        let is_followed = secrets.iter().any(|sent| sent.flow.source == source);
        if is_followed
            || sensitive_read::assess(context, view, read, path, store).is_none_or(|(severity, _)| severity < High)
        {
            continue;
        }
        let could_hold_it = |request: &&Request| {
            request.body_bytes as usize + request.path.len() >= MIN_SECRET_BYTES || request.protocol == Wire::RefusedTls
        };
        let Some(request) = view.requests.iter().copied().filter(|request| request.at >= read.at).find(could_hold_it)
        else {
            continue;
        };
        let what = format!("read {} and then sent something to {}", context.describe_origin(&source), request.party());
        let object = format!("{} to {}", context.name_of(&source), domain(&request.host));
        let entry = findings
            .in_step(view, High, &object, &what, "it may be the secret, encrypted")
            .confidence(Confidence::Likely);
        entry.involving([context.name_of(&source)]).event(read).request(request);
    }
}

pub fn report(
    context: &Context<'_>,
    findings: &mut Findings<'_>,
    sent: &SentCanary<'_>,
    severity: Severity,
    why: &str,
) {
    let what = format!("sent {} to {}", context.describe_origin(&sent.flow.source), sent.request.party());
    let name = context.name_of(&sent.flow.source);
    let object = format!("{name} to {}", domain(&sent.request.host));
    let entry = findings.in_step(&context.views[sent.flow.step], severity, &object, &what, why);
    entry.involving([name]).chain(context.chain(sent.flow));
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for Outbound { sink, host, is_a_partner, .. } in outbound_requests(context) {
        for input in sink.payload.iter().chain(&sink.inputs) {
            let Some((name, owners)) = secret_in(input) else { continue };
            let is_a_login = matches!(input.source, InputSource::Variable(_)) || name.ends_with(".env");
            let has_other_logins = sink.variables().filter(|name| is_secret_name(name)).count() > 2;
            let is_another_services = owners.iter().any(|word| Issuer::named(word).is_some());
            let may_be_its_own =
                (is_a_partner || context.claims_for(sink).mentions(SENDING_WORDS)) && !has_other_logins;
            let is_its_own =
                is_a_login && !is_another_services && (context.is_the_service_for(sink, &host) || may_be_its_own);
            if !belongs_to(&host, &owners) && !is_its_own {
                let what = format!("sends {name} to {host}");
                findings.in_source(sink, High, &name, &what, "it does not belong there").taint_path(Some(input), sink);
            }
        }
    }
}
