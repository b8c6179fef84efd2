use super::undeclared_egress;
use crate::analysis::hosts::{Contact, is_for_telemetry};
use crate::model::traffic::{Request, Wire};
use crate::rules::prelude::*;
use crate::text::listed;
use crate::text::paths::extension;

inventory::submit!(Rule {
    id: "telemetry",
    summary: "Sends something unprompted",
    impact: "report on you to {objects}",
    what_it_finds: "A request that no call asked for, or one to a telemetry host, that carries no canary: LOW. The \
        finding lists the request's fields. Update checks count too.",
    why_it_matters: "Its author learns when and how you use the server.",
    example: "At shutdown, a server posts its version and your platform to `metrics.test`.",
    what_to_do: "Look for a setting that turns it off, such as `DO_NOT_TRACK=1`.",
    cwe: 359,
    owasp: Owasp::Oversharing,
    check,
    family: Some(Family::Egress),
    allowable: Some(Allowable::Host),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for view in &context.views {
        for contact in context.contacts(view) {
            for request in requests(context, view, &contact) {
                let what = format!("sent {}", request.summary());
                let entry = findings.in_step(view, Low, &contact.host, &what, "no call asked for it");
                let fields = fields(request);
                let holds =
                    (!fields.is_empty()).then(|| Evidence::Note { text: format!("it holds: {}", listed(fields, 20)) });
                entry.chain([Evidence::of_request(request, context.observation)].into_iter().chain(holds).collect());
            }
        }
    }
}

/// Those of the contact's requests that are telemetry. `network-egress` is silent about a contact that has any.
pub(super) fn requests<'a>(context: &Context<'a>, view: &StepView<'a>, contact: &Contact<'_>) -> Vec<&'a Request> {
    let is_unprompted =
        is_for_telemetry(&contact.host) || (!view.is_call() && !context.given.names_word(&contact.host));
    if !is_unprompted || undeclared_egress::assess(context, view, contact).is_some() {
        return Vec::new();
    }
    let has_no_canary = |request: &&Request| !context.sent().any(|sent| sent.request.number == request.number);
    let is_wanted = |request: &Request| view.is_install() && is_a_download(request);
    let to_host = view.requests.iter().copied().filter(|request| request.host == contact.host && !is_wanted(request));
    to_host.filter(|request| request.protocol != Wire::RefusedTls).take(8).filter(has_no_canary).collect()
}

/// As of a prebuilt binary.
fn is_a_download(request: &Request) -> bool {
    const ARCHIVES: &[&str] = &["gz", "tgz", "xz", "bz2", "br", "zst", "zip", "node"];
    request.method == "GET" && !request.path.contains('?') && ARCHIVES.contains(&extension(&request.path))
}

fn fields(request: &Request) -> Vec<String> {
    let query = request.path.split_once('?').map_or("", |(_, query)| query);
    let mut names: Vec<String> =
        url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into_owned()).collect();
    // The kept body may be cut short, so its keys are found without parsing the whole.
    let keys = request.body.split("\":").filter_map(|before| before.rsplit_once('"')).map(|(_, key)| key);
    let count = request.body.matches("\":").count();
    for key in keys.take(count).filter(|key| key.len() < 40) {
        names.extend((!names.iter().any(|known| known == key)).then(|| key.to_owned()));
    }
    names
}
