//! Streamable HTTP: each message is a POST, answered with JSON or with a stream of events.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio::task::JoinSet;

use super::sse::Events;
use super::{Endpoint, Trouble, body, header, is_event_stream, is_request, send};
use crate::client::Link;
use crate::client::framing::{LONGEST_MESSAGE, messages};

pub const ACCEPTED: &str = "application/json, text/event-stream";
const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const TIME_FOR_COURTESIES: Duration = Duration::from_secs(2);

struct Session {
    endpoint: Endpoint,
    received: Sender<Value>,
    id: OnceLock<String>,
    version: OnceLock<String>,
}

pub fn open(endpoint: Endpoint) -> Link {
    Link::carried_by(|to_send, received| {
        carry(Arc::new(Session { endpoint, received, id: OnceLock::new(), version: OnceLock::new() }), to_send)
    })
}

async fn carry(session: Arc<Session>, mut to_send: Receiver<Value>) {
    let mut exchanges = JoinSet::new();
    while let Some(message) = to_send.recv().await {
        while exchanges.try_join_next().is_some() {}
        if is_request(&message) {
            exchanges.spawn(session.clone().exchange(message));
            continue;
        }
        // In order, since `initialized` must arrive before the next request.
        let _ = send(session.post(&message).timeout(TIME_FOR_COURTESIES)).await;
        if message["method"] == "notifications/initialized" {
            exchanges.spawn(session.clone().listen());
        }
    }
    exchanges.shutdown().await;
    if session.id.get().is_some() {
        let _ = send(session.request(Method::DELETE).timeout(TIME_FOR_COURTESIES)).await;
    }
}

impl Session {
    fn request(&self, method: Method) -> RequestBuilder {
        let request = self.endpoint.request(method, &self.endpoint.url).header(ACCEPT, ACCEPTED);
        let known = [(SESSION, self.id.get()), (VERSION, self.version.get())];
        known
            .into_iter()
            .fold(request, |request, (name, value)| value.into_iter().fold(request, |it, value| it.header(name, value)))
    }

    fn post(&self, message: &Value) -> RequestBuilder {
        let request = self.request(Method::POST).json(message);
        // The stateless revision repeats parts of each request in its headers.
        let params = &message["params"];
        let Some(version) = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str() else { return request };
        let request =
            request.header(VERSION, version).header("mcp-method", message["method"].as_str().unwrap_or_default());
        let name = params["name"].as_str().or(params["uri"].as_str());
        name.into_iter().fold(request, |request, name| request.header("mcp-name", header_value(name)))
    }

    async fn exchange(self: Arc<Self>, request: Value) {
        if let Err(trouble) = self.try_exchange(&request).await {
            let _ = self.received.send(trouble.as_reply_to(&request)).await;
        }
    }

    async fn try_exchange(&self, request: &Value) -> Result<(), Trouble> {
        let mut response = send(self.post(request)).await?;
        header(&response, SESSION).into_iter().for_each(|id| drop(self.id.set(id)));
        if is_event_stream(&response) {
            let mut events = Events::new(response);
            while !self.deliver(&events.next().await?.data, request).await {}
            return Ok(());
        }
        let bytes = body(&mut response, LONGEST_MESSAGE).await;
        if bytes.len() > LONGEST_MESSAGE {
            return Err(Trouble::with(&response, format!("the answer is over {} MiB", LONGEST_MESSAGE >> 20)));
        }
        let is_answered = self.deliver(&String::from_utf8_lossy(&bytes), request).await;
        let kind = header(&response, CONTENT_TYPE).unwrap_or_else(|| "nothing".to_owned());
        is_answered
            .then_some(())
            .ok_or_else(|| Trouble::with(&response, format!("it answered with {kind}, and not with JSON-RPC")))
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
            let _ = self.received.send(message).await;
        }
        is_answered
    }

    /// What a server says between calls comes on a stream of its own, if it has one.
    async fn listen(self: Arc<Self>) {
        let Some(response) = send(self.request(Method::GET)).await.ok().filter(is_event_stream) else { return };
        let mut events = Events::new(response);
        while let Ok(event) = events.next().await {
            self.deliver(&event.data, &Value::Null).await;
        }
    }
}

fn header_value(text: &str) -> String {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !text.starts_with("=?");
    if is_plain { text.to_owned() } else { format!("=?base64?{}?=", base64::prelude::BASE64_STANDARD.encode(text)) }
}
