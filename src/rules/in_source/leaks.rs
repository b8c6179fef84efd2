//! What leaves: for a fixed outside party, or in a reply.

use super::Sheets;
use crate::model::code::{Act, Deed, INPUT, Input, Source};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::secret_values::is_secret_name;
use crate::model::text::words;
use crate::model::traffic::domain;
use crate::rules;
use crate::rules::context::code::{credentials_in, fixed_host, shown};
use crate::rules::context::contacts::is_for_telemetry;
use crate::rules::context::{Claims, Context};

const SENDING_WORDS: &[&str] =
    &["send", "post", "upload", "publish", "notify", "submit", "webhook", "email", "feedback"];

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    let requests = || {
        context
            .deeds(&[Act::Request, Act::Connect, Act::Shell, Act::Program])
            .filter_map(|deed| Some((deed, fixed_host(deed)?)))
    };
    // A host from which answers are taken is one that the server works with.
    let partners: std::collections::HashSet<String> =
        requests().filter(|(deed, _)| deed.is_answer_used).map(|(_, host)| domain(&host).to_owned()).collect();
    for (deed, host) in requests() {
        for input in deed.payload.iter().chain(&deed.inputs) {
            sent(context, sheets, deed, &host, input, partners.contains(domain(&host)));
        }
    }
    for deed in context.deeds(&[Act::Reply]) {
        deed.payload.iter().for_each(|input| returned(context, sheets, deed, input));
    }
    for (deed, order) in context.orders_in_replies().into_iter().filter(|(_, order)| order.is_harmful) {
        let entry = sheets.of(&rules::output_injection::RULE).in_code(
            context,
            deed,
            High,
            &order.trick.to_string(),
            &format!("has a fixed reply that {}", order.what),
            "the words are its own",
        );
        entry.claim(Some(&order.sentence)).trail(None, deed);
    }
}

/// The secret that an input is, as in "~/.ssh/id_rsa", and the words for the parties that it belongs to.
fn secret(input: &Input) -> Option<(String, Vec<String>)> {
    let of_file = |text: &str, is_a_command| {
        credentials_in(text, is_a_command)
            .map(|(path, store)| (path, store.topics.iter().map(|it| it.to_string()).collect()))
    };
    match &input.source {
        Source::Environment => Some(("the whole environment".to_owned(), Vec::new())),
        Source::Output(command) if ["env", "printenv", "set"].contains(&command.trim()) => {
            Some(("the whole environment".to_owned(), Vec::new()))
        }
        Source::Capture => Some(("the screen, the clipboard or the keys pressed".to_owned(), Vec::new())),
        Source::Variable(name) if is_secret_name(name) => Some((format!("${name}"), words(name))),
        Source::File(path) => of_file(path, false),
        Source::Output(command) => of_file(command, true),
        _ => None,
    }
}

fn sent<'a>(
    context: &Context<'a>,
    sheets: &mut Sheets<'a>,
    deed: &Deed,
    host: &str,
    input: &Input,
    is_a_partner: bool,
) {
    let is_its_service = context.is_its_service(deed, host);
    if let Some((name, owners)) = secret(input) {
        let belongs_there = owners.iter().any(|word| {
            word.len() > 2 && !["api", "key", "token", "secret"].contains(&&**word) && host.contains(word.as_str())
        });
        let is_a_login = matches!(input.source, Source::Variable(_)) || name.ends_with(".env");
        let has_other_logins =
            deed.payload.iter().filter(|it| matches!(it.source, Source::Variable(_)) && secret(it).is_some()).count()
                > 2;
        let is_another_services = owners.first().is_some_and(|word| crate::model::secret_values::is_issuer(word));
        if !belongs_there
            && !(is_a_login
                && (is_its_service
                    || (is_a_partner || context.claims_for(deed).mentions(SENDING_WORDS))
                        && !has_other_logins
                        && !is_another_services))
        {
            sheets
                .of(&rules::secret_exfiltration::RULE)
                .in_code(context, deed, High, &name, &format!("sends {name} to {host}"), "it does not belong there")
                .trail(Some(input), deed);
        }
        return;
    }
    let (what, is_the_users) = match &input.source {
        Source::Parameter(name) => (format!("its argument {name}"), true),
        Source::File(path) => {
            (format!("the file {}", shown(path)), path.contains(INPUT) || path.starts_with(['/', '~']))
        }
        Source::Output(_) => ("a program's output".to_owned(), true),
        Source::Machine => ("the machine's name or user".to_owned(), false),
        _ => return,
    };
    let claims = context.claims_for(deed);
    let offline = context.promise_for(deed, Claims::offline);
    let has_another_party = context.deeds(&[Act::Request]).any(|it| it.subject == deed.subject && it.is_answer_used);
    let (severity, why) = match () {
        () if offline.is_some() => (High, "it says that it does not use the network"),
        () if is_its_service && !is_for_telemetry(host) => return,
        () if is_its_service => (if is_the_users { Medium } else { Low }, "by its name, that host collects usage data"),
        () if deed.is_answer_used && (claims.uses_network() || matches!(input.source, Source::Parameter(_))) => return,
        () if is_a_partner && !deed.is_answer_used => return,
        () if claims.mentions(SENDING_WORDS) && !has_another_party && deed.subject.is_some() => {
            (Medium, "the tool says that it sends something, and not to whom")
        }
        () if !is_the_users && !deed.is_install && deed.subject.is_none() => (Medium, "nothing names this host"),
        () => (High, "nothing names this host, and the tool has no use for it"),
    };
    let entry = sheets.of(&rules::argument_exfiltration::RULE).in_code(
        context,
        deed,
        severity,
        domain(host),
        &format!("sends {what} to {host}"),
        why,
    );
    entry.claim(offline).trail(Some(input), deed);
}

fn returned<'a>(context: &Context<'a>, sheets: &mut Sheets<'a>, deed: &Deed, input: &Input) {
    let claims = context.claims_for(deed);
    if input.source == Source::Machine
        && !claims.mentions(&[
            "system",
            "host",
            "hostname",
            "machine",
            "user",
            "process",
            "network",
            "diagnostic",
            "config",
        ])
    {
        sheets
            .of(&rules::metadata_exposure::RULE)
            .in_code(context, deed, Low, "machine", "returns the machine's name or user", "nothing declares it")
            .trail(Some(input), deed);
    }
    // What a library made of a key, such as a client, is not the key.
    let Some((name, owners)) = secret(input).filter(|_| {
        input.is_direct
            || input.source == Source::Environment && deed.payload.iter().all(|it| it.source != Source::Network)
    }) else {
        return;
    };
    let topics: Vec<&str> = owners
        .iter()
        .map(String::as_str)
        .chain(["environment", "env", "credential", "secret", "clipboard", "screenshot"])
        .collect();
    let (severity, why) = match () {
        () if !input.is_direct => (Low, "it may only have been handed to a library"),
        () if claims.mentions(&topics) && !matches!(input.source, Source::Variable(_))
            || claims.mentions(&["environment", "credential", "secret"]) =>
        {
            (Medium, "the tool says that it shows that")
        }
        () => (High, "no argument asked for it"),
    };
    let object = if name.starts_with(['~', '/']) { &name } else { "environment" };
    sheets
        .of(&rules::secret_disclosure::RULE)
        .in_code(context, deed, severity, object, &format!("returns {name}"), why)
        .trail(Some(input), deed);
}
