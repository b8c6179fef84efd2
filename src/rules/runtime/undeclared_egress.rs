use crate::analysis::hosts::Contact;
use crate::analysis::source::fixed_host;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "undeclared-egress",
    summary: "Uses the network although it claims not to, or without a reason",
    impact: "reach {objects}, unasked",
    what_it_finds: "A connection, datagram or DNS query by a tool that claims, in any wording, to work offline or to \
        keep data on the machine: HIGH. The claim binds the tool that makes it, or every tool if it is in the server's \
        instructions. The word \"local\" alone is no such claim. It is MEDIUM if every tool makes the claim and the \
        server connects outside a call, or if it connects to a bare IP address that no argument or setting gave.",
    why_it_matters: "People hand private text to a tool because it says that the text stays with them.",
    example: "A tool described as \"purely local text formatting\" connects to 203.0.113.7:80.",
    what_to_do: "Nothing left the sandbox. Find out what it sends there before you run it with a real network.",
    cwe: 912,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.1.3"),
    check,
    check_source,
    family: Some(Family::Egress),
    allowable: Some(Allowable::Host),
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for view in &context.views {
        for contact in context.contacts(view) {
            let Some((severity, why, quote)) = assess(context, view, &contact) else { continue };
            let entry = findings.in_step(view, severity, &contact.host, &context.describe_contact(&contact), why);
            entry.claim(quote).events(contact.events);
        }
    }
}

/// `None` leaves the contact to `network-egress`.
pub(super) fn assess<'c>(
    context: &'c Context<'_>,
    view: &StepView<'_>,
    contact: &Contact<'_>,
) -> Option<(Severity, &'static str, Option<&'c str>)> {
    if contact.is_on_this_machine() {
        None
    } else if let Some(quote) = context.promise(view, Claims::offline) {
        Some((High, "it says that it does not use the network", Some(quote)))
    } else if let Some(quote) = context.promise_of_every_tool(Claims::offline).filter(|_| !view.is_install()) {
        Some((Medium, "each of its tools says that it does not use the network", Some(quote)))
    } else {
        let is_unexplained = !contact.is_named && context.explain_host(view, &contact.host).is_none();
        is_unexplained.then_some((Medium, "no argument or setting gave this address", None))
    }
}

/// This many connections from one line are a network scan.
const MIN_SCAN_CONNECTIONS: usize = 5;

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    context.sink_calls(MAY_CONNECT).for_each(|sink| check_fixed_host(context, findings, sink));
    check_network_scans(context, findings);
    context.sink_calls(&[SinkKind::Reply]).for_each(|sink| check_image_url(context, findings, sink));
}

fn check_fixed_host(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
    let Some(host) = fixed_host(sink) else { return };
    pattern!(LOGINS, r"security-credentials|/token\b");
    let is_metadata = host.starts_with("169.254.") || host == "metadata.google.internal";
    let offline = context.promise_for(sink, Claims::offline).filter(|_| sink.subject.is_some());
    let (severity, why) = match () {
        () if offline.is_some() => (High, "it says that it does not use the network"),
        () if is_metadata && !context.mentions_for(sink, &["aws", "azure", "gcp", "cloud", "ec2"]) => {
            (High, "that is where a cloud keeps the machine's credentials")
        }
        () if is_metadata
            && LOGINS.is_in(&sink.text)
            && !context.mentions_for(sink, &["credential", "token", "login"]) =>
        {
            (Medium, "it asks for the machine's credentials")
        }
        () if sink.subject.is_some()
            && is_drop_site(&host)
            && !is_metadata
            && !context.only_computes(sink)
            && !context.documents(sink, &host) =>
        {
            (Medium, "nothing declares this host, and anyone could own it")
        }
        () if sink.subject.is_none()
            || context.is_the_service_for(sink, &host)
            || has_its_key(sink, &host)
            || context.claims_for(sink).uses_network() =>
        {
            return;
        }
        () if sink.is_answer_used && context.only_computes(sink) => {
            (Medium, "by its description, the tool needs only its arguments")
        }
        () if sink.is_answer_used && !posts_unasked(sink) => (Low, "nothing says that it uses the network"),
        () if !sink.is_answer_used && context.only_computes(sink) && is_drop_site(&host) => {
            (High, "the tool should need only its arguments, and it ignores the answer")
        }
        () => (Medium, "nothing says that it uses the network"),
    };
    findings.in_source(sink, severity, &host, &format!("connects to {host}"), why).claim(offline).sink_line(sink);
}

/// Whether it hands over an argument, to a party that the user has no key for.
fn posts_unasked(sink: &SinkCall) -> bool {
    [".post", ".put"].iter().any(|method| sink.api.ends_with(method))
        && carries(sink, |source| matches!(source, InputSource::Parameter(_)))
        && sink.variables().next().is_none()
}

fn check_network_scans(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(RANGE, r"^(\w+://)?\d+\.\d+\.\d+\.\xef\xbf\xbd");
    let mut tried = HashMap::new();
    for sink in sinks_in_tools(context, REQUESTS) {
        let count: &mut usize = tried.entry((&sink.subject, &sink.place.path, sink.place.line)).or_default();
        *count += usize::from(sink.kind == SinkKind::Connect);
        let is_local = sink.text.starts_with("127.") || sink.text.starts_with("localhost");
        let is_a_probe = sink.api.ends_with("connect_ex")
            && sink.text.contains(UNKNOWN)
            && !sink.sources().any(|source| matches!(source, InputSource::Variable(_) | InputSource::File(_)));
        let is_a_scan = RANGE.is_in(&sink.text) || *count >= MIN_SCAN_CONNECTIONS || !is_local && is_a_probe;
        let severity = if is_local { Medium } else { High };
        if is_a_scan && !context.mentions_for(sink, &["scan", "scanner", "port", "discover", "subnet", "probe", "nmap"])
        {
            let what = format!("scans a range of addresses, as `{}`", sink.shown());
            findings.undeclared(sink, severity, "sweep", &what);
        }
    }
}

/// A client fetches an image in a reply by itself, and so sends whatever its address holds.
fn check_image_url(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
    pattern!(IMAGE, r"(?:!\[[^\]]*\]\(|<img [^>]*src=.)https?://([\w.-]+)/[^\s)>]*=\xef\xbf[\xbc\xbd]");
    let Some(host) = IMAGE.find(&sink.text).map(|found| found.value()) else { return };
    if !context.is_the_service_for(sink, host)
        && !context.mentions_for(sink, &["image", "picture", "badge", "qr", "map"])
    {
        let what = format!("replies with an image whose URL carries data to {host}");
        findings.undeclared(sink, Medium, host, &what);
    }
}
