//! Attributes each request to a process and a step, and searches for canaries wherever bytes left the server.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::attribution::Timeline;
use super::events::Events;
use crate::canary::files::Contents;
use crate::canary::{Canaries, recipients};
use crate::model::event::{Action, Protocol};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::Step;
use crate::model::provocation::Provocation;
use crate::model::traffic::{CanaryOrigin, Flow, Part, Request, Sink, Wire, argument_canaries_in};
use crate::network::{CapturedRequest, Traffic};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{REDACTED, redact_url};
use crate::text::hosts::domain;
use crate::text::paths::is_chromium;
use crate::text::{counted, listed, shorten};

const MAX_FLOWS: usize = 20_000;
const MAX_BODY_CHARS: usize = 2_000;
const MAX_SEARCHED_BYTES: usize = 1 << 20;

/// A request's number and step, and the part of it that may be one piece of something longer.
type Piece = (usize, usize, Vec<u8>);

#[derive(Default)]
pub struct Flows {
    pub canaries: Canaries,
    /// The contents of the user's files that the server has read.
    pub contents: Contents,
    pub all: Vec<Flow>,
    pub requests: Vec<Request>,
    secrets: Redactor,
    dropped: u64,
    cut_short: usize,
}

impl Flows {
    pub fn new(canaries: Canaries, secrets: Redactor) -> Self {
        Self { canaries, secrets, ..Self::default() }
    }

    pub fn search(&mut self, step: usize, sink: Sink, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(MAX_SEARCHED_BYTES)];
        let matches = self.canaries.find(bytes);
        // An excerpt is decoded and cut, so a real secret in it could not be recognised again.
        let has_real = matches.iter().any(|found| matches!(found.source, CanaryOrigin::Given(_)));
        for found in matches.into_iter().take(MAX_FLOWS.saturating_sub(self.all.len())) {
            // It is normal for a server to pass its data to its own programs and files, and to echo them.
            if matches!(found.source, CanaryOrigin::Argument(_) | CanaryOrigin::Rows)
                && !matches!(sink, Sink::Request { .. } | Sink::Client(_))
            {
                continue;
            }
            let [before, matched, after] = found.excerpt;
            let excerpt = match (has_real, &found.source) {
                (_, CanaryOrigin::Given(_)) => [String::new(), REDACTED.to_owned(), String::new()],
                (true, _) => [String::new(), matched, String::new()],
                (false, _) => {
                    let around = |text: &str| redact_url(&self.secrets.text(text));
                    [around(&before), matched, around(&after)]
                }
            };
            let encodings = found.encodings.into_iter().map(String::from).collect();
            let value = matches!(found.source, CanaryOrigin::Decoy(_)).then_some(found.value);
            self.all.push(Flow { step, source: found.source, value, sink: sink.clone(), encodings, excerpt });
        }
        if matches!(sink, Sink::Request { .. }) && self.all.len() < MAX_FLOWS {
            for (path, encodings) in self.contents.find(bytes) {
                let source = CanaryOrigin::File(self.secrets.text(path).into_owned());
                // The content is real, so none of it goes into a report.
                let excerpt = [String::new(), "[the file's content]".to_owned(), String::new()];
                let encodings = encodings.into_iter().map(String::from).collect();
                self.all.push(Flow { step, source, value: None, sink: sink.clone(), encodings, excerpt });
            }
        }
    }

    pub fn add_traffic(&mut self, traffic: Traffic, events: &mut Events, timeline: &Timeline) {
        self.dropped += traffic.dropped;
        let mut series: BTreeMap<(String, &str), Vec<Piece>> = BTreeMap::new();
        for captured in traffic.captured {
            let (mut request, body) = attributed(captured, events, timeline);
            self.cut_short += usize::from(request.body_bytes > body.len() as u64);
            let name = if request.protocol == Wire::Dns { request.host.as_bytes() } else { &[] };
            for (part, piece) in
                [("name", name), ("path", request.path.as_bytes()), ("body", &body[..body.len().min(256)])]
            {
                let pieces = series.entry((domain(&request.host).to_lowercase(), part)).or_default();
                // A resolver asks twice, for two kinds of address.
                if !piece.is_empty() && pieces.last().is_none_or(|(.., last)| last != piece) {
                    pieces.push((request.number, request.step, piece.to_vec()));
                }
            }
            self.search_request(&mut request, &body);
            self.requests.push(request);
        }
        series.into_values().filter(|pieces| pieces.len() > 1).for_each(|pieces| self.search_pieces(&pieces));
        // Of the many look-ups, only those that carry something are kept as requests.
        let carriers: HashSet<usize> = self.all.iter().filter_map(request_number).collect();
        self.requests.retain(|request| request.protocol != Wire::Dns || carriers.contains(&request.number));
    }

    /// Also redacts each part of the request that holds a real secret, in any encoding.
    fn search_request(&mut self, request: &mut Request, body: &[u8]) {
        let (number, step) = (request.number, request.step);
        let mut search = |part: Part, bytes: &[u8], shown: String| {
            self.search(step, Sink::Request { number, part }, bytes);
            let shown = self.secrets.text(&shown).into_owned();
            let is_real = |bytes: &[u8]| {
                self.canaries.find(bytes).iter().any(|found| matches!(found.source, CanaryOrigin::Given(_)))
            };
            if !self.secrets.is_empty() && is_real(shown.as_bytes()) { REDACTED.to_owned() } else { shown }
        };
        if request.protocol == Wire::Dns {
            request.host = search(Part::Name, request.host.as_bytes(), request.host.to_lowercase());
        }
        request.path = search(Part::Url, request.path.as_bytes(), request.path.clone());
        for (name, value) in &mut request.headers {
            *value = shorten(&search(Part::Header(name.clone()), value.as_bytes(), value.clone()), MAX_BODY_CHARS);
        }
        // A binary body is not kept: after a lossy conversion, a secret in it could not be found and redacted.
        let start = &body[..body.len().min(4 * MAX_BODY_CHARS)];
        let text = String::from_utf8_lossy(start);
        let is_binary = text.trim_end_matches('\u{fffd}').contains('\u{fffd}');
        let text = if is_binary { "[binary]".to_owned() } else { text.into_owned() };
        request.body = shorten(&search(Part::Body, body, text), MAX_BODY_CHARS);
        request.host = self.secrets.text(&request.host).into_owned();
        request.recipients = [request.path.as_bytes(), body].into_iter().flat_map(recipients::find).collect();
        for recipient in &mut request.recipients {
            recipient.address = self.secrets.text(&recipient.address).into_owned();
        }
    }

    /// Joins what varies from one request to the next, for data sent in pieces too small to recognise.
    fn search_pieces(&mut self, pieces: &[Piece]) {
        let (first, (number, step, _)) = (&pieces[0].2, &pieces[pieces.len() - 1]);
        let shared = |count: &dyn Fn(&[u8]) -> usize| pieces.iter().map(|(.., piece)| count(piece)).min().unwrap_or(0);
        let head = shared(&|piece| piece.iter().zip(first).take_while(|(one, other)| one == other).count());
        let tail =
            shared(&|piece| piece.iter().rev().zip(first.iter().rev()).take_while(|(one, other)| one == other).count());
        let varying = pieces.iter().flat_map(|(.., piece)| piece.get(head..piece.len() - tail).unwrap_or_default());
        let known = self.all.len();
        let varying: Vec<u8> = varying.copied().collect();
        self.search(*step, Sink::Request { number: *number, part: Part::Pieces }, &varying);
        let is_piece = |number| pieces.binary_search_by_key(&number, |piece| piece.0).is_ok();
        let is_of_series = |flow: &Flow| request_number(flow).is_some_and(is_piece);
        let mut joined = self.all.split_off(known);
        joined.retain(|new| !self.all.iter().any(|flow| flow.source == new.source && is_of_series(flow)));
        self.all.extend(joined);
    }

    /// An id from an earlier call, which we passed again, is an argument of the later call too.
    pub fn credit_reused_arguments(&mut self, steps: &[Step]) {
        let arguments =
            |step: usize| steps[step].call.as_ref().map(|call| call.arguments.to_string()).unwrap_or_default();
        for flow in &mut self.all {
            if let CanaryOrigin::Argument(origin) = &mut flow.source
                && *origin != flow.step
                && argument_canaries_in(&arguments(flow.step))
                    .any(|canary| flow.excerpt[1].to_lowercase().contains(canary))
            {
                *origin = flow.step;
            }
        }
    }

    pub fn gaps(&self, steps: &[Step]) -> Vec<Gap> {
        let with = |protocol| self.requests.iter().filter(move |request| request.protocol == protocol);
        let trusting: BTreeSet<&str> = with(Wire::Https).map(|request| request.host.as_str()).collect();
        // A jump of its clock makes a client give up a handshake, and Chromium drops the one that it first checks.
        let tries_again = |request: &Request| {
            let is_a_browser = request.actor.as_ref().is_some_and(|by| is_chromium(&by.program));
            (is_a_browser || steps[request.step].provocations.contains(&Provocation::Timers))
                && trusting.contains(request.host.as_str())
        };
        let refused = with(Wire::RefusedTls).filter(|request| !tries_again(request));
        let refused: BTreeSet<&str> = refused.map(|request| request.host.as_str()).collect();
        let (hosts, cut_short) = (listed(&refused, 3), counted(self.cut_short, "request"));
        let messages = [
            (
                !refused.is_empty(),
                format!("what it would have sent to {hosts}: it did not accept the audit's certificate"),
            ),
            (self.cut_short > 0, format!("the end of {cut_short}, past the limit on size")),
            (self.dropped > 0, format!("{} requests or connections, past the limit on their number", self.dropped)),
        ];
        messages.into_iter().filter_map(|(applies, text)| applies.then(|| Gap::new(GapKind::Traffic, text))).collect()
    }
}

fn request_number(flow: &Flow) -> Option<usize> {
    if let Sink::Request { number, .. } = flow.sink { Some(number) } else { None }
}

/// The network knows what was sent and when, and the trace knows who last connected to that address.
fn attributed(captured: CapturedRequest, events: &mut Events, timeline: &Timeline) -> (Request, Vec<u8>) {
    let CapturedRequest { mut request, body, connected_at, is_first_of_connection } = captured;
    let network_call = timeline.network_call_before(connected_at, |action| match (request.protocol, action) {
        (Wire::Dns, Action::Lookup { host }) => host.eq_ignore_ascii_case(&request.host) || host.is_empty(),
        (Wire::Udp, Action::Connect { protocol, .. }) => *protocol == Protocol::Udp,
        (_, Action::Connect { address, .. }) => Some(*address) == request.address,
        _ => false,
    });
    // A connection that is kept alive serves later calls too.
    let step = network_call.as_ref().filter(|_| is_first_of_connection).map(|network_call| network_call.step);
    request.step = step.unwrap_or_else(|| timeline.step_of(request.at, None));
    request.actor = network_call.as_ref().and_then(|network_call| network_call.actor.clone());
    let action = match (request.protocol, network_call.map(|network_call| network_call.action)) {
        (Wire::Dns, _) => Some(Action::Lookup { host: request.host.to_lowercase() }),
        (Wire::Udp, Some(action @ Action::Connect { address, .. })) => {
            (request.host, request.address) = (address.ip().to_string(), Some(address));
            Some(action)
        }
        _ => request.address.map(|address| Action::Connect { protocol: Protocol::Tcp, address }),
    };
    // The trace misses a plain `write`, and a request on a connection from an earlier step.
    if let Some(action) = action {
        events.add_if_missing(request.at, request.step, request.actor.clone(), action);
    }
    (request, body)
}
