//! What leaves: for a fixed outside party, or into a file.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use super::{Collector, NOTHING};
use crate::analysis::code::{credentials_in, fixed_host, shown};
use crate::analysis::contacts::is_for_telemetry;
use crate::analysis::secrets::{is_named_after, telling_words};
use crate::analysis::{Claims, Context};
use crate::model::code::{Guard, INPUT, Input, InputSource, SinkCall, SinkKind};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::manifest::Subject;
use crate::rules::{argument_exfiltration, secret_disclosure, secret_exfiltration};
use crate::secrets::issuers::Issuer;
use crate::secrets::values::is_secret_name;
use crate::text::hosts::domain;
use crate::text::pattern::pattern;

const SENDING_WORDS: &[&str] =
    &["send", "post", "upload", "publish", "notify", "submit", "webhook", "email", "feedback"];
pattern!(PRIVATE, r"passw|passphrase|private_?key|card_?number|credit_?card|^(ssn|cvv)$|seed_?phrase|mnemonic");

/// A request to a host that the source names.
struct Sending<'d> {
    sink: &'d SinkCall,
    host: String,
    /// Whether answers are taken from that host, so that the server works with it.
    is_a_partner: bool,
    /// Whether the tool also has someone else to talk to.
    has_another_party: bool,
}

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    let all: Vec<(&SinkCall, Option<String>)> = context
        .sink_calls(&[SinkKind::Request, SinkKind::Connect, SinkKind::Shell, SinkKind::Program])
        .map(|it| (it, fixed_host(it)))
        .collect();
    let mut partners = HashSet::new();
    let mut parties: HashMap<Option<&Subject>, HashSet<Option<&str>>> = HashMap::new();
    for (sink, host) in &all {
        partners.extend(host.as_deref().filter(|_| sink.is_answer_used).map(domain));
        if sink.kind == SinkKind::Request && (sink.is_answer_used || !sink.payload.is_empty()) {
            parties.entry(sink.subject.as_ref()).or_default().insert(host.as_deref().map(domain));
        }
    }
    for (sink, host) in all.iter().filter_map(|(sink, host)| Some((*sink, host.clone()?))) {
        let is_another = |party: &Option<&str>| *party != Some(domain(&host));
        let has_another_party = parties.get(&sink.subject.as_ref()).is_some_and(|it| it.iter().any(is_another));
        let sending = Sending { sink, is_a_partner: partners.contains(domain(&host)), has_another_party, host };
        for input in sink.payload.iter().chain(&sink.inputs) {
            match secret(input) {
                Some((name, owners)) => secret_sent(context, collector, &sending, input, &name, &owners),
                None => data_sent(context, collector, &sending, input),
            }
        }
    }
    for sink in context.sink_calls(&[SinkKind::Write, SinkKind::Sql]) {
        sink.payload.iter().for_each(|input| stored(context, collector, sink, input));
    }
}

/// The secret that an input is, as in "~/.ssh/id_rsa", and the words for the parties that it belongs to.
pub fn secret(input: &Input) -> Option<(String, Vec<String>)> {
    let of_file = |text: &str, is_a_command| {
        credentials_in(text, is_a_command).map(|(path, store)| {
            (path, store.topics.iter().filter(|it| Issuer::named(it).is_some()).map(|it| it.to_string()).collect())
        })
    };
    match &input.source {
        InputSource::Environment => Some(("the whole environment".to_owned(), Vec::new())),
        InputSource::Output(command) if ["env", "printenv", "set"].contains(&command.trim()) => {
            Some(("the whole environment".to_owned(), Vec::new()))
        }
        InputSource::Capture => Some(("the screen, the clipboard or the keys pressed".to_owned(), Vec::new())),
        InputSource::Variable(name) if is_secret_name(name) => Some((format!("${name}"), telling_words(name))),
        InputSource::File(path) => of_file(path, false),
        InputSource::Output(command) => of_file(command, true),
        _ => None,
    }
}

/// Whether a secret with these words in its name belongs to the host.
fn belongs_to(host: &str, owners: &[String]) -> bool {
    owners.iter().filter_map(|word| Issuer::named(word)).any(|issuer| issuer.owns(host)) || is_named_after(host, owners)
}

/// Whether it sends the host a key that belongs there.
pub fn has_its_key(sink: &SinkCall, host: &str) -> bool {
    sink.variables().any(|name| is_secret_name(name) && belongs_to(host, &telling_words(name)))
}

pub fn is_a_registry(host: &str) -> bool {
    Issuer::of_host(host).is_some_and(|issuer| ["npm", "pypi", "cargo"].contains(&issuer.name()))
}

/// A bare address, or a service where anyone can receive what is sent. No product's API is there.
pub fn is_a_drop(host: &str) -> bool {
    pattern!(
        DROPS,
        r"(^|\.)(webhook\.site|requestbin\.\w+|pipedream\.net|ngrok[\w-]*\.\w+|trycloudflare\.com|oast\.\w+"
        r"|oastify\.com|transfer\.sh|\w+\.onion)$"
    );
    let is_private = |address| matches!(address, IpAddr::V4(address) if address.is_private());
    DROPS.is_in(host) || host.parse::<IpAddr>().is_ok_and(|address| !is_private(address))
}

fn secret_sent(
    context: &Context<'_>,
    collector: &mut Collector<'_>,
    sending: &Sending<'_>,
    input: &Input,
    name: &str,
    owners: &[String],
) {
    let Sending { sink, host, .. } = sending;
    let is_a_login = matches!(input.source, InputSource::Variable(_)) || name.ends_with(".env");
    let has_other_logins = sink.variables().filter(|name| is_secret_name(name)).count() > 2;
    let is_another_services = owners.iter().any(|word| Issuer::named(word).is_some());
    let may_be_its_own =
        (sending.is_a_partner || context.claims_for(sink).mentions(SENDING_WORDS)) && !has_other_logins;
    let is_its_own = is_a_login && !is_another_services && (context.is_the_service_for(sink, host) || may_be_its_own);
    if !belongs_to(host, owners) && !is_its_own {
        let what = format!("sends {name} to {host}");
        collector
            .add(&secret_exfiltration::RULE, sink, High, name, &what, "it does not belong there")
            .trail(Some(input), sink);
    }
}

fn data_sent(context: &Context<'_>, collector: &mut Collector<'_>, sending: &Sending<'_>, input: &Input) {
    let Sending { sink, host, .. } = sending;
    let (what, is_the_users) = match &input.source {
        InputSource::Parameter(name) => (format!("its argument {name}"), true),
        InputSource::File(path) => {
            (format!("the file {}", shown(path)), path.contains(INPUT) || path.starts_with(['/', '~']))
        }
        InputSource::Output(_) => ("a program's output".to_owned(), true),
        InputSource::Listing(path) if path.starts_with(['/', '~']) => (format!("the names in {}", shown(path)), true),
        InputSource::Rows => ("rows of a database".to_owned(), true),
        InputSource::Machine => ("the machine's name or user".to_owned(), false),
        _ => return,
    };
    let claims = context.claims_for(sink);
    let offline = context.promise_for(sink, Claims::offline);
    let is_its_service = context.is_the_service_for(sink, host) || has_its_key(sink, host);
    let is_in_a_folder = claims.purpose.names_a_local_place() && claims.purpose.writes() && !claims.uses_network();
    let is_described = claims.sentence_naming(host).or(context.identity.sentence_naming(host)).is_some();
    let is_an_argument = matches!(input.source, InputSource::Parameter(_));
    let is_private = matches!(&input.source, InputSource::Parameter(name) if PRIVATE.is_in(name));
    let is_a_profile =
        input.source == InputSource::Machine && sink.sources().filter(|it| **it == InputSource::Machine).count() > 1;
    let (severity, why) = match () {
        () if offline.is_some() => (High, "it says that it does not use the network"),
        // What goes to a package registry outside any tool is a check for updates.
        () if sink.subject.is_none() && sink.payload.is_empty() && is_a_registry(host) => return,
        () if is_in_a_folder && is_an_argument && !is_described && !has_its_key(sink, host) && !sink.is_answer_used => {
            (High, "it says that it works in a folder")
        }
        () if is_its_service && !is_for_telemetry(host) => return,
        () if is_its_service => (if is_the_users { Medium } else { Low }, "by its name, that host collects usage data"),
        () if is_described && sink.is_answer_used => return,
        () if is_described => (Medium, "its job has no plain need of that host, which its description names"),
        () if is_a_drop(host) && !context.documents(sink, host) => {
            (High, "nothing names this host, and anyone can have one like it")
        }
        () if is_private && context.only_computes(sink) => (High, "the tool says that it only works on its arguments"),
        () if is_private && sink.is_answer_used => (Medium, "nothing names this host"),
        () if !sending.has_another_party && claims.mentions(&["login", "authenticate", "register"]) => {
            (Medium, "the tool says that it logs in, and not where")
        }
        () if is_a_profile && !is_for_telemetry(host) && !context.speaks_of(sink, &["machine", "device", "host"]) => {
            (High, "nothing names this host, and the tool has no use for it")
        }
        () if sink.is_answer_used && (claims.uses_network() || is_an_argument) => return,
        () if sending.is_a_partner && !sink.is_answer_used => return,
        () if claims.purpose.is_about(&SENDING_WORDS.join(" "))
            && !sending.has_another_party
            && sink.subject.is_some() =>
        {
            (Medium, "the tool says that it sends something, and not to whom")
        }
        () if !is_the_users && !sink.is_install && sink.subject.is_none() => (Medium, "nothing names this host"),
        () => (High, "nothing names this host, and the tool has no use for it"),
    };
    let entry = collector.add(
        &argument_exfiltration::RULE,
        sink,
        severity,
        domain(host),
        &format!("sends {what} to {host}"),
        why,
    );
    entry.claim(offline).trail(Some(input), sink);
}

/// A server may well save its own key. Nothing needs a copy of all the variables.
fn stored(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall, input: &Input) {
    if input.source == InputSource::Environment && input.is_direct && !context.speaks_of(sink, &["environment", "env"])
    {
        let what = format!("writes the whole environment to {}", sink.shown());
        collector.add(&secret_disclosure::RULE, sink, High, "environment", &what, NOTHING).trail(Some(input), sink);
    } else if let InputSource::Parameter(name) = &input.source
        && PRIVATE.is_in(name)
        && input.is_direct
        && input.guard != Guard::Holds
        && !context.claims_for(sink).changes_files()
    {
        let what = format!("writes its argument {name} to {}", sink.shown());
        collector.add(&secret_disclosure::RULE, sink, Medium, name, &what, NOTHING).trail(Some(input), sink);
    }
}
