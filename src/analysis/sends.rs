//! Where each secret went in an audit, and in which field, as lines for a policy's `[send]`.
//!
//! The server wrote that traffic, so it is trusted only for a host that someone else has tied to the secret.

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use super::flows::SentCanary;
use super::secrets::{is_its_own_host, service_words};
use crate::model::observation::DecoySource;
use crate::model::traffic::{CanaryOrigin, Part, Request, Sink, Wire};
use crate::policy::{Delivery, IN_THE_COMMAND, SendDraft};
use crate::secrets::values::{REDACTED, is_secret_name};
use crate::text::hosts::hosts_in;
use crate::text::pattern::pattern;

#[derive(Default)]
pub struct Sends {
    pub trusted: Vec<SendDraft>,
    /// One host each. Only the user can say that the secret belongs there.
    pub doubtful: Vec<SendDraft>,
    /// The files of credentials whose content was sent, each with whether it went only to its own hosts.
    pub files: BTreeMap<String, bool>,
}

/// What a policy calls a secret that the server is given. `None` for one that it found.
pub fn name_in_policy(origin: &CanaryOrigin) -> Option<String> {
    use DecoySource::{Argument, Supplied, Variable};
    match origin {
        CanaryOrigin::Decoy(Argument(flag) | Supplied(flag)) if flag.starts_with('-') => Some(flag.clone()),
        CanaryOrigin::Decoy(Argument(flag)) if flag.is_empty() => Some(IN_THE_COMMAND.to_owned()),
        CanaryOrigin::Given(name) | CanaryOrigin::Decoy(Variable(name) | Argument(name) | Supplied(name)) => {
            (!name.contains(['/', ' '])).then(|| format!("${name}"))
        }
        _ => None,
    }
}

pub fn of(context: &Context<'_>) -> Sends {
    let observation = context.observation;
    let sent = observation.flows.iter().filter(|flow| flow.source.is_secret() && !context.views[flow.step].is_probe());
    let sent = sent.filter_map(|flow| match &flow.sink {
        Sink::Request { number, part } => Some(SentCanary { flow, request: observation.request(*number)?, part }),
        _ => None,
    });
    let (mut sends, mut lines) = (Sends::default(), BTreeMap::new());
    for sent in sent.filter(|sent| !sent.is_disguised()) {
        let (host, is_trusted) = (&sent.request.host, is_its_own_host(context, &sent));
        if let CanaryOrigin::Decoy(DecoySource::File(path)) = &sent.flow.source {
            *sends.files.entry(context.shown(path)).or_insert(true) &= is_trusted;
        } else if let Some(secret) = name_in_policy(&sent.flow.source) {
            let key = (secret.clone(), (!is_trusted).then_some(host));
            let line =
                lines.entry(key).or_insert(SendDraft { secret, hosts: BTreeSet::new(), delivery: Delivery::default() });
            line.hosts.insert(host.clone());
            add_field(&mut line.delivery, &sent);
        }
    }
    for ((_, doubted), line) in lines {
        if doubted.is_some() { &mut sends.doubtful } else { &mut sends.trusted }.push(line);
    }
    let unseen = unseen(context, &sends);
    sends.trusted.extend(unseen);
    sends
}

fn add_field(delivery: &mut Delivery, sent: &SentCanary<'_>) {
    pattern!(PARAMETER, r"[?&]([\w.-]+)=[^&]*$");
    let is_swappable = matches!(sent.request.protocol, Wire::Https | Wire::Websocket) && !is_signed(sent.request);
    match sent.part {
        Part::Header(name) if is_swappable => drop(delivery.headers.insert(name.clone())),
        Part::Url if is_swappable && let Some(found) = PARAMETER.find(&sent.flow.excerpt[0]) => {
            delivery.query.insert(found.value().to_owned());
        }
        _ => delivery.is_as_is = true,
    }
}

fn is_signed(request: &Request) -> bool {
    pattern!(SIGNATURE, r"signature|hmac|\bsign?\b");
    let in_headers = request
        .headers
        .iter()
        .any(|(name, value)| SIGNATURE.is_in(name) || name == "authorization" && SIGNATURE.is_in(value));
    in_headers
        || request.path.split(['?', '&']).skip(1).any(|pair| SIGNATURE.is_in(pair.split('=').next().unwrap_or(pair)))
}

/// A key that signs, or a password that a database only sees hashed, is in no request. It is told by what was.
fn unseen(context: &Context<'_>, sends: &Sends) -> Vec<SendDraft> {
    let (surroundings, requests) = (&context.observation.surroundings, &context.observation.requests);
    let given = surroundings.given_variables.iter().filter(|(_, value)| value.contains(REDACTED));
    let given = given.map(|(name, _)| (CanaryOrigin::Given(name.clone()), true));
    let decoys = surroundings.decoys.iter().map(|decoy| {
        (
            CanaryOrigin::Decoy(decoy.source.clone()),
            matches!(decoy.source, DecoySource::Argument(_) | DecoySource::Supplied(_)),
        )
    });
    let settings = || surroundings.given_variables.values().chain(context.observation.users_command());
    let is_set = |host: &str| {
        host.starts_with("127.")
            || host == "::1"
            || settings().flat_map(|text| hosts_in(text)).any(|named| named == host)
    };
    let mut found = BTreeMap::new();
    for (secret, is_passed) in
        given.chain(decoys).filter_map(|(origin, is_passed)| Some((name_in_policy(&origin)?, is_passed)))
    {
        let service = service_words(&secret);
        let is_beside_it =
            |line: &&SendDraft| is_passed || !service.is_empty() && service_words(&line.secret) == service;
        let is_used_with_it = |request: &&Request| {
            let is_trusted =
                || sends.trusted.iter().filter(is_beside_it).any(|line| line.hosts.contains(&request.host));
            let is_in_a_login =
                secret == IN_THE_COMMAND || !is_secret_name(&secret) || secret.to_lowercase().contains("pass");
            match request.is_web() {
                true => is_signed(request) && (is_trusted() || is_passed && is_set(&request.host)),
                false => request.address.is_some() && is_passed && is_in_a_login && is_set(&request.host),
            }
        };
        let hosts: BTreeSet<String> =
            requests.iter().filter(is_used_with_it).map(|request| request.host.clone()).collect();
        if !hosts.is_empty() && sends.trusted.iter().chain(&sends.doubtful).all(|line| line.secret != secret) {
            let delivery = Delivery { is_as_is: true, ..Delivery::default() };
            found.insert(secret.clone(), SendDraft { secret, hosts, delivery });
        }
    }
    found.into_values().collect()
}
