//! Records requests and their bodies as they arrive, in bounded memory.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{MAX_RECENT_REQUESTS, Network, State, replies};
use crate::model::event::{Micros, now};
use crate::model::traffic::{Request, Wire};

const MAX_REQUESTS: usize = 100_000;
const MAX_BODY_BYTES: usize = 1 << 20;
/// Past this much in all, only the start of each body is kept.
const MAX_KEPT_BYTES: usize = 24 << 20;
const MIN_BODY_BYTES: usize = 512;

/// A request as it arrived, before it is attributed to a process.
pub struct CapturedRequest {
    pub request: Request,
    pub body: Vec<u8>,
    /// When its connection was accepted.
    pub connected_at: Micros,
    pub is_first_of_connection: bool,
}

#[derive(Default)]
pub struct Traffic {
    pub captured: Vec<CapturedRequest>,
    /// How many were not recorded, because of a limit.
    pub dropped: u64,
}

impl Network {
    /// Notes a request at once, so that one which never ends is not lost. `None` past the limit.
    pub(super) fn record(&self, peer: &Peer, protocol: Wire, fill: impl FnOnce(&mut Request)) -> Option<Recorder> {
        let mut state = self.state();
        let number = self.shared.requests.fetch_add(1, Ordering::Relaxed);
        if number >= MAX_REQUESTS {
            state.traffic.dropped += 1;
            return None;
        }
        let mut request = Request {
            number,
            at: now(),
            step: 0,
            actor: None,
            protocol,
            host: peer.host.clone(),
            address: peer.address,
            method: String::new(),
            path: String::new(),
            headers: Vec::new(),
            body: String::new(),
            body_bytes: 0,
            recipients: Vec::new(),
            statement: None,
        };
        fill(&mut request);
        state.kept_bytes += request.path.len()
            + request.headers.iter().map(|(name, value)| name.len() + value.len() + 48).sum::<usize>();
        if state.kept_bytes > 2 * MAX_KEPT_BYTES {
            state.traffic.dropped += 1;
            return None;
        }
        if protocol != Wire::Dns {
            state.may_fetch_code = Some(state.may_fetch_code == Some(true) || replies::could_be_code(&request));
            let has_room = state.recent.len() < MAX_RECENT_REQUESTS;
            state.recent.extend(has_room.then(|| request.clone()));
        }
        let is_first_of_connection = peer.requests.fetch_add(1, Ordering::Relaxed) == 0;
        let captured =
            CapturedRequest { request, body: Vec::new(), connected_at: peer.connected_at, is_first_of_connection };
        state.traffic.captured.push(captured);
        Some(Recorder { network: self.clone(), number })
    }
}

/// The host that the server believes it is connected to.
#[derive(Clone)]
pub struct Peer {
    pub host: String,
    pub address: Option<SocketAddr>,
    connected_at: Micros,
    requests: Arc<AtomicUsize>,
}

impl Peer {
    pub fn new(host: String, address: Option<SocketAddr>) -> Self {
        Self { host, address, connected_at: now(), requests: Arc::default() }
    }
}

/// Appends to the body of a request that is still arriving.
pub struct Recorder {
    network: Network,
    pub number: usize,
}

impl Recorder {
    pub fn add_to_body(&self, bytes: &[u8]) {
        let State { traffic, kept_bytes, .. } = &mut *self.network.state();
        let Ok(index) = traffic.captured.binary_search_by_key(&self.number, |captured| captured.request.number) else {
            return;
        };
        let captured = &mut traffic.captured[index];
        let limit = if *kept_bytes < MAX_KEPT_BYTES { MAX_BODY_BYTES } else { MIN_BODY_BYTES };
        let kept = &bytes[..bytes.len().min(limit.saturating_sub(captured.body.len()))];
        captured.body.extend(kept);
        captured.request.body_bytes += bytes.len() as u64;
        *kept_bytes += kept.len();
    }
}
