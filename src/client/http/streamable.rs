//! Streamable HTTP: each message is a POST, answered with JSON or with a stream of events.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use sse_core::MessageEvent;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio::task::JoinSet;

use super::mirrored::MirroredHeaders;
use super::sse::Events;
use super::{Endpoint, HttpError, body, header, is_event_stream, is_request, send, with_headers};
use crate::client::Link;
use crate::client::framing::{MAX_MESSAGE_BYTES, messages};

pub const ACCEPTED: &str = "application/json, text/event-stream";
const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(2);

struct Session {
    endpoint: Endpoint,
    received: Sender<Value>,
    id: OnceLock<String>,
    version: OnceLock<String>,
    mirror: Mutex<MirroredHeaders>,
}

pub fn open(endpoint: Endpoint) -> Link {
    Link::spawn(|to_send, received| {
        let (id, version, mirror) = Default::default();
        run(Arc::new(Session { endpoint, received, id, version, mirror }), to_send)
    })
}

async fn run(session: Arc<Session>, mut to_send: Receiver<Value>) {
    let mut exchanges = JoinSet::new();
    while let Some(message) = to_send.recv().await {
        while exchanges.try_join_next().is_some() {}
        if is_request(&message) {
            exchanges.spawn(session.clone().exchange(message));
            continue;
        }
        // In order, since `initialized` must arrive before the next request.
        let _ = send(session.post(&message).timeout(NOTIFICATION_TIMEOUT)).await;
        if message["method"] == "notifications/initialized" {
            exchanges.spawn(session.clone().listen());
        }
    }
    exchanges.shutdown().await;
    if session.id.get().is_some() {
        let _ = send(session.request(Method::DELETE).timeout(NOTIFICATION_TIMEOUT)).await;
    }
}

impl Session {
    fn request(&self, method: Method) -> RequestBuilder {
        let request = self.endpoint.request(method, &self.endpoint.url).header(ACCEPT, ACCEPTED);
        let known = [(SESSION, self.id.get()), (VERSION, self.version.get())];
        with_headers(request, known.into_iter().filter_map(|(name, value)| Some((name, value?))))
    }

    fn post(&self, message: &Value) -> RequestBuilder {
        let request = self.request(Method::POST).json(message);
        let version = message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
        let Some(version) = version else { return request };
        let mirrored = self.mirror.lock().headers(message);
        with_headers(request.header(VERSION, version), mirrored)
    }

    /// A server may close a stream at any time after it has numbered an event.
    async fn next_event(&self, events: &mut Events) -> Result<MessageEvent, HttpError> {
        loop {
            let error = match events.next().await {
                Ok(event) => return Ok(event),
                Err(error) => error,
            };
            let Some((id, pause)) = events.resumption() else { return Err(error) };
            tracing::debug!(?pause, "resuming an event stream");
            tokio::time::sleep(pause).await;
            let response = send(self.request(Method::GET).header("last-event-id", id)).await;
            events.resume(response.ok().filter(is_event_stream).ok_or(error)?);
        }
    }

    async fn exchange(self: Arc<Self>, request: Value) {
        if let Err(error) = self.try_exchange(&request).await {
            let _ = self.received.send(error.as_reply_to(&request)).await;
        }
    }

    async fn try_exchange(&self, request: &Value) -> Result<(), HttpError> {
        // An expired session counts as a closed connection, after which the audit reconnects.
        let has_expired =
            |error: &HttpError| error.status == Some(404) && !error.is_unknown_method && self.id.get().is_some();
        let sent = send(self.post(request)).await;
        let mut response =
            sent.map_err(|error| if has_expired(&error) { HttpError { status: None, ..error } } else { error })?;
        header(&response, SESSION).into_iter().for_each(|id| drop(self.id.set(id)));
        if is_event_stream(&response) {
            let mut events = Events::new(response);
            while !self.deliver(&self.next_event(&mut events).await?.data, request).await {}
            return Ok(());
        }
        let bytes = body(&mut response, MAX_MESSAGE_BYTES).await;
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Err(HttpError::with(&response, format!("the answer is over {} MiB", MAX_MESSAGE_BYTES >> 20)));
        }
        if self.deliver(&String::from_utf8_lossy(&bytes), request).await {
            return Ok(());
        }
        let kind = header(&response, CONTENT_TYPE).unwrap_or_else(|| "nothing".to_owned());
        Err(HttpError::with(&response, format!("it answered with {kind}, and not with JSON-RPC")))
    }

    /// Returns whether the reply to `request` was among them.
    async fn deliver(&self, text: &str, request: &Value) -> bool {
        let mut is_answered = false;
        for message in messages(text) {
            is_answered |= message.get("method").is_none();
            if let Some(version) =
                message["result"]["protocolVersion"].as_str().filter(|_| request["method"] == "initialize")
            {
                let _ = self.version.set(version.to_owned());
            }
            if request["method"] == "tools/list" {
                self.mirror.lock().learn(&message["result"]);
            }
            let _ = self.received.send(message).await;
        }
        is_answered
    }

    /// What a server says between calls comes on a stream of its own, if it has one.
    async fn listen(self: Arc<Self>) {
        let Some(response) = send(self.request(Method::GET)).await.ok().filter(is_event_stream) else { return };
        let mut events = Events::new(response);
        while let Ok(event) = self.next_event(&mut events).await {
            self.deliver(&event.data, &Value::Null).await;
        }
    }
}
