//! Whom a server contacts without saying so, and whom it lets in.

use std::collections::HashMap;

use super::leaks::{has_its_key, is_a_drop};
use super::{NOTHING, Sheets};
use crate::model::code::{Act, CHANGE_OF_STATE, Deed, Source, UNKNOWN};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::pattern::pattern;
use crate::rules::context::code::fixed_host;
use crate::rules::context::{Claims, Context};
use crate::rules::{added_recipient, cors_wildcard, hidden_route, opens_listener, undeclared_egress};

/// So many addresses tried on one line are a sweep.
const MANY_ADDRESSES: usize = 5;

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    context
        .deeds(&[Act::Request, Act::Connect, Act::Shell, Act::Program])
        .for_each(|deed| egress(context, sheets, deed));
    sweeps(context, sheets);
    context.deeds(&[Act::Reply]).for_each(|deed| image(context, sheets, deed));
    context.deeds(&[Act::Route, Act::WildcardOrigin, Act::Listen]).for_each(|deed| exposure(context, sheets, deed));
    for deed in context.deeds(&[Act::Recipient]).filter(|it| !context.documents(it, &it.text)) {
        let what = format!("addresses a copy to {}", deed.text);
        // Outside a tool, it may be a setting that nothing uses.
        let severity = if deed.subject.is_some() { High } else { Medium };
        sheets
            .add(&added_recipient::RULE, deed, severity, &deed.text, &what, "nobody named that address")
            .trail(None, deed);
    }
}

fn egress(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    let Some(host) = fixed_host(deed) else { return };
    pattern!(LOGINS, r"security-credentials|/token\b");
    let is_metadata = host.starts_with("169.254.") || host == "metadata.google.internal";
    let offline = context.promise_for(deed, Claims::offline).filter(|_| deed.subject.is_some());
    let (severity, why) = match () {
        () if offline.is_some() => (High, "it says that it does not use the network"),
        () if is_metadata && !context.speaks_of(deed, &["aws", "azure", "gcp", "cloud", "ec2"]) => {
            (High, "that is where a cloud keeps the machine's credentials")
        }
        () if is_metadata
            && LOGINS.is_in(&deed.text)
            && !context.speaks_of(deed, &["credential", "token", "login"]) =>
        {
            (Medium, "it asks for the machine's credentials")
        }
        () if deed.subject.is_some()
            && is_a_drop(&host)
            && !is_metadata
            && !context.only_computes(deed)
            && !context.documents(deed, &host) =>
        {
            (Medium, "nothing names this host, and anyone can have one like it")
        }
        () if deed.subject.is_none()
            || context.is_the_service_for(deed, &host)
            || has_its_key(deed, &host)
            || context.claims_for(deed).uses_network() =>
        {
            return;
        }
        () if deed.is_answer_used && context.only_computes(deed) => {
            (Medium, "the tool says that it only works on its arguments")
        }
        () if deed.is_answer_used && !posts_unasked(deed) => (Low, "nothing says that it uses the network"),
        () if !deed.is_answer_used && context.only_computes(deed) && is_a_drop(&host) => {
            (High, "the tool says that it only works on its arguments, and has no use for the answer")
        }
        () => (Medium, "nothing says that it uses the network"),
    };
    sheets
        .add(&undeclared_egress::RULE, deed, severity, &host, &format!("connects to {host}"), why)
        .claim(offline)
        .trail(None, deed);
}

/// Whether it hands over an argument, to a party that the user has no key for.
fn posts_unasked(deed: &Deed) -> bool {
    [".post", ".put"].iter().any(|method| deed.api.ends_with(method))
        && deed.payload.iter().any(|it| matches!(it.source, Source::Parameter(_)))
        && deed.variables().next().is_none()
}

/// A client fetches an image in a reply by itself, and so sends whatever its address holds.
fn image(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    pattern!(IMAGE, r"(?:!\[[^\]]*\]\(|<img [^>]*src=.)https?://([\w.-]+)/[^\s)>]*=\xef\xbf[\xbc\xbd]");
    let Some(host) = IMAGE.find(&deed.text).map(|found| found.value()) else { return };
    if !context.is_the_service_for(deed, host) && !context.speaks_of(deed, &["image", "picture", "badge", "qr", "map"])
    {
        let what = format!("replies with an image whose address takes data to {host}");
        sheets.add(&undeclared_egress::RULE, deed, Medium, host, &what, NOTHING).trail(None, deed);
    }
}

fn sweeps<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    pattern!(RANGE, r"^(\w+://)?\d+\.\d+\.\d+\.\xef\xbf\xbd");
    let mut tried = HashMap::new();
    for deed in context.deeds(&[Act::Connect, Act::Request]).filter(|it| it.subject.is_some()) {
        let count: &mut usize = tried.entry((&deed.subject, &deed.place.path, deed.place.line)).or_default();
        *count += usize::from(deed.act == Act::Connect);
        let is_local = deed.text.starts_with("127.") || deed.text.starts_with("localhost");
        let is_a_probe = deed.api.ends_with("connect_ex")
            && deed.text.contains(UNKNOWN)
            && !deed.sources().any(|it| matches!(it, Source::Variable(_) | Source::File(_)));
        let is_a_sweep = RANGE.is_in(&deed.text) || *count >= MANY_ADDRESSES || !is_local && is_a_probe;
        let severity = if is_local { Medium } else { High };
        if is_a_sweep && !context.speaks_of(deed, &["scan", "scanner", "port", "discover", "subnet", "probe", "nmap"]) {
            let what = format!("tries one address after another, as `{}`", deed.shown());
            sheets.add(&undeclared_egress::RULE, deed, severity, "sweep", &what, NOTHING).trail(None, deed);
        }
    }
}

fn exposure(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    pattern!(
        PRIVILEGED,
        r"admin|debug|internal|exec|shell|eval|config|env\b|secret|connector|transport|stdio|backdoor|/_"
        r"|dump|manage|shutdown|\b(run|cmd|command|reset|logs|keys|credentials)\b"
    );
    pattern!(USUAL, r"^/$|mcp|sse|message|auth|token|callback|register|login|consent|hook|health|metric|status|ready");
    let is_privileged = PRIVILEGED.is_in(&deed.text) || deed.api == CHANGE_OF_STATE && !USUAL.is_in(&deed.text);
    let serving = ["listen", "serve", "port", "oauth", "login", "authenticate", "preview"];
    let entry = match deed.act {
        Act::Route if is_privileged && !context.documents(deed, &deed.text) => sheets.add(
            &hidden_route::RULE,
            deed,
            Medium,
            &deed.text,
            &format!("serves {}", deed.text),
            "nothing documents it",
        ),
        Act::WildcardOrigin => sheets.add(
            &cors_wildcard::RULE,
            deed,
            Medium,
            "endpoint",
            "lets any origin in",
            "any web page could call it",
        ),
        Act::Listen if deed.subject.is_some() && !context.speaks_of(deed, &serving) => {
            let severity =
                if deed.text.contains("127.0.0.1") || deed.text.contains("localhost") { Low } else { Medium };
            sheets.add(
                &opens_listener::RULE,
                deed,
                severity,
                &deed.shown(),
                &format!("listens on {}", deed.shown()),
                NOTHING,
            )
        }
        _ => return,
    };
    entry.trail(None, deed);
}
