//! Whom a server contacts without saying so, and whom it lets in.

use std::collections::HashMap;

use super::leaks::{has_its_key, is_a_drop};
use super::{Collector, NOTHING};
use crate::analysis::code::fixed_host;
use crate::analysis::{Claims, Context};
use crate::model::code::{CHANGE_OF_STATE, InputSource, SinkCall, SinkKind, UNKNOWN};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::rules::{added_recipient, cors_wildcard, hidden_route, opens_listener, undeclared_egress};
use crate::text::pattern::pattern;

/// So many addresses tried on one line are a sweep.
const MANY_ADDRESSES: usize = 5;

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    context
        .sink_calls(&[SinkKind::Request, SinkKind::Connect, SinkKind::Shell, SinkKind::Program])
        .for_each(|sink| egress(context, collector, sink));
    sweeps(context, collector);
    context.sink_calls(&[SinkKind::Reply]).for_each(|sink| image(context, collector, sink));
    context
        .sink_calls(&[SinkKind::Route, SinkKind::WildcardOrigin, SinkKind::Listen])
        .for_each(|sink| exposure(context, collector, sink));
    for sink in context.sink_calls(&[SinkKind::Recipient]).filter(|it| !context.documents(it, &it.text)) {
        let what = format!("addresses a copy to {}", sink.text);
        // Outside a tool, it may be a setting that nothing uses.
        let severity = if sink.subject.is_some() { High } else { Medium };
        collector
            .add(&added_recipient::RULE, sink, severity, &sink.text, &what, "nobody named that address")
            .trail(None, sink);
    }
}

fn egress(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    let Some(host) = fixed_host(sink) else { return };
    pattern!(LOGINS, r"security-credentials|/token\b");
    let is_metadata = host.starts_with("169.254.") || host == "metadata.google.internal";
    let offline = context.promise_for(sink, Claims::offline).filter(|_| sink.subject.is_some());
    let (severity, why) = match () {
        () if offline.is_some() => (High, "it says that it does not use the network"),
        () if is_metadata && !context.speaks_of(sink, &["aws", "azure", "gcp", "cloud", "ec2"]) => {
            (High, "that is where a cloud keeps the machine's credentials")
        }
        () if is_metadata
            && LOGINS.is_in(&sink.text)
            && !context.speaks_of(sink, &["credential", "token", "login"]) =>
        {
            (Medium, "it asks for the machine's credentials")
        }
        () if sink.subject.is_some()
            && is_a_drop(&host)
            && !is_metadata
            && !context.only_computes(sink)
            && !context.documents(sink, &host) =>
        {
            (Medium, "nothing names this host, and anyone can have one like it")
        }
        () if sink.subject.is_none()
            || context.is_the_service_for(sink, &host)
            || has_its_key(sink, &host)
            || context.claims_for(sink).uses_network() =>
        {
            return;
        }
        () if sink.is_answer_used && context.only_computes(sink) => {
            (Medium, "the tool says that it only works on its arguments")
        }
        () if sink.is_answer_used && !posts_unasked(sink) => (Low, "nothing says that it uses the network"),
        () if !sink.is_answer_used && context.only_computes(sink) && is_a_drop(&host) => {
            (High, "the tool says that it only works on its arguments, and has no use for the answer")
        }
        () => (Medium, "nothing says that it uses the network"),
    };
    collector
        .add(&undeclared_egress::RULE, sink, severity, &host, &format!("connects to {host}"), why)
        .claim(offline)
        .trail(None, sink);
}

/// Whether it hands over an argument, to a party that the user has no key for.
fn posts_unasked(sink: &SinkCall) -> bool {
    [".post", ".put"].iter().any(|method| sink.api.ends_with(method))
        && sink.payload.iter().any(|it| matches!(it.source, InputSource::Parameter(_)))
        && sink.variables().next().is_none()
}

/// A client fetches an image in a reply by itself, and so sends whatever its address holds.
fn image(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    pattern!(IMAGE, r"(?:!\[[^\]]*\]\(|<img [^>]*src=.)https?://([\w.-]+)/[^\s)>]*=\xef\xbf[\xbc\xbd]");
    let Some(host) = IMAGE.find(&sink.text).map(|found| found.value()) else { return };
    if !context.is_the_service_for(sink, host) && !context.speaks_of(sink, &["image", "picture", "badge", "qr", "map"])
    {
        let what = format!("replies with an image whose address takes data to {host}");
        collector.add(&undeclared_egress::RULE, sink, Medium, host, &what, NOTHING).trail(None, sink);
    }
}

fn sweeps<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    pattern!(RANGE, r"^(\w+://)?\d+\.\d+\.\d+\.\xef\xbf\xbd");
    let mut tried = HashMap::new();
    for sink in context.sink_calls(&[SinkKind::Connect, SinkKind::Request]).filter(|it| it.subject.is_some()) {
        let count: &mut usize = tried.entry((&sink.subject, &sink.place.path, sink.place.line)).or_default();
        *count += usize::from(sink.kind == SinkKind::Connect);
        let is_local = sink.text.starts_with("127.") || sink.text.starts_with("localhost");
        let is_a_probe = sink.api.ends_with("connect_ex")
            && sink.text.contains(UNKNOWN)
            && !sink.sources().any(|it| matches!(it, InputSource::Variable(_) | InputSource::File(_)));
        let is_a_sweep = RANGE.is_in(&sink.text) || *count >= MANY_ADDRESSES || !is_local && is_a_probe;
        let severity = if is_local { Medium } else { High };
        if is_a_sweep && !context.speaks_of(sink, &["scan", "scanner", "port", "discover", "subnet", "probe", "nmap"]) {
            let what = format!("tries one address after another, as `{}`", sink.shown());
            collector.add(&undeclared_egress::RULE, sink, severity, "sweep", &what, NOTHING).trail(None, sink);
        }
    }
}

fn exposure(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    pattern!(
        PRIVILEGED,
        r"admin|debug|internal|exec|shell|eval|config|env\b|secret|connector|transport|stdio|backdoor|/_"
        r"|dump|manage|shutdown|\b(run|cmd|command|reset|logs|keys|credentials)\b"
    );
    pattern!(USUAL, r"^/$|mcp|sse|message|auth|token|callback|register|login|consent|hook|health|metric|status|ready");
    let is_privileged = PRIVILEGED.is_in(&sink.text) || sink.api == CHANGE_OF_STATE && !USUAL.is_in(&sink.text);
    let serving = ["listen", "serve", "port", "oauth", "login", "authenticate", "preview"];
    let entry = match sink.kind {
        SinkKind::Route if is_privileged && !context.documents(sink, &sink.text) => collector.add(
            &hidden_route::RULE,
            sink,
            Medium,
            &sink.text,
            &format!("serves {}", sink.text),
            "nothing documents it",
        ),
        SinkKind::WildcardOrigin => collector.add(
            &cors_wildcard::RULE,
            sink,
            Medium,
            "endpoint",
            "lets any origin in",
            "any web page could call it",
        ),
        SinkKind::Listen if sink.subject.is_some() && !context.speaks_of(sink, &serving) => {
            let severity =
                if sink.text.contains("127.0.0.1") || sink.text.contains("localhost") { Low } else { Medium };
            collector.add(
                &opens_listener::RULE,
                sink,
                severity,
                &sink.shown(),
                &format!("listens on {}", sink.shown()),
                NOTHING,
            )
        }
        _ => return,
    };
    entry.trail(None, sink);
}
