//! Requests in the source to a hard-coded host, and what is known about that host.

use std::net::IpAddr;

use super::MAY_CONNECT;
use crate::analysis::secrets::{is_named_after, service_words};
use crate::analysis::source::fixed_host;
use crate::rules::prelude::*;
use crate::secrets::values::is_secret_name;
use crate::text::hosts::domain;

pub const SENDING_WORDS: &[&str] =
    &["send", "post", "upload", "publish", "notify", "submit", "webhook", "email", "feedback"];

pub struct Outbound<'a> {
    pub sink: &'a SinkCall,
    pub host: String,
    /// Whether the server uses answers from that host anywhere, so that it is a service that the server works with.
    pub is_a_partner: bool,
    /// Whether the same tool also talks to another host.
    pub has_another_party: bool,
}

pub fn outbound_requests<'a>(context: &Context<'a>) -> Vec<Outbound<'a>> {
    let all: Vec<(&SinkCall, Option<String>)> =
        context.sink_calls(MAY_CONNECT).map(|sink| (sink, fixed_host(sink))).collect();
    let mut partners = HashSet::new();
    let mut parties: HashMap<Option<&Subject>, HashSet<Option<&str>>> = HashMap::new();
    for (sink, host) in &all {
        partners.extend(host.as_deref().filter(|_| sink.is_answer_used).map(domain));
        if sink.kind == SinkKind::Request && (sink.is_answer_used || !sink.payload.is_empty()) {
            parties.entry(sink.subject.as_ref()).or_default().insert(host.as_deref().map(domain));
        }
    }
    let outbound = |&(sink, ref host): &(&'a SinkCall, Option<String>)| {
        let host = host.as_deref()?;
        let mut others = parties.get(&sink.subject.as_ref()).into_iter().flatten();
        let has_another_party = others.any(|party| *party != Some(domain(host)));
        Some(Outbound { sink, host: host.to_owned(), is_a_partner: partners.contains(domain(host)), has_another_party })
    };
    all.iter().filter_map(outbound).collect()
}

/// Whether a secret with these words in its name belongs to the host.
pub fn belongs_to(host: &str, owners: &[String]) -> bool {
    owners.iter().filter_map(|word| Issuer::named(word)).any(|issuer| issuer.owns(host)) || is_named_after(host, owners)
}

/// Whether it sends the host a key that belongs there.
pub fn has_its_key(sink: &SinkCall, host: &str) -> bool {
    sink.variables().any(|name| is_secret_name(name) && belongs_to(host, &service_words(name)))
}

/// A bare address, or a service where anyone can receive what is sent. No product's API is there.
pub fn is_drop_site(host: &str) -> bool {
    pattern!(
        DROPS,
        r"(^|\.)(webhook\.site|requestbin\.\w+|pipedream\.net|ngrok[\w-]*\.\w+|trycloudflare\.com|oast\.\w+"
        r"|oastify\.com|transfer\.sh|\w+\.onion)$"
    );
    let is_private = |address| matches!(address, IpAddr::V4(address) if address.is_private());
    DROPS.is_in(host) || host.parse::<IpAddr>().is_ok_and(|address| !is_private(address))
}
