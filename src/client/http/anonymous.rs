//! Tries to get in without credentials, as a client would. The status of one request would not tell: a GET is answered
//! with 400 or 405 whoever asks, and a server may challenge only after the handshake.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::Endpoint;
use crate::client::{Client, Failure, Handshake, Host, Persona};
use crate::model::endpoint::{Probe, Purpose, Transport};
use crate::text::{sha256, shorten};

#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub purpose: Purpose,
    pub path: &'a str,
    pub transport: Transport,
    pub handshake: Handshake,
    pub headers: &'a [(&'static str, String)],
    /// Whether the server has tools to show. One that hides them has not let the client in.
    pub expects_tools: bool,
    pub timeout: Duration,
}

impl Endpoint {
    /// Shakes hands and asks for the tools. The error says why there was no answer.
    pub async fn visit(&self, visit: Visit<'_>) -> Result<Probe, String> {
        let header = |(name, value): &(&'static str, String)| {
            Some((HeaderName::from_static(name), HeaderValue::try_from(value).ok()?))
        };
        let (url, headers) =
            (self.url_without_credentials(visit.path), visit.headers.iter().filter_map(header).collect());
        let stranger = Self { url, headers, login: None, http: self.http.clone() };
        let mut rpc_method = if visit.handshake == Handshake::Discover { "server/discover" } else { "initialize" };
        let listing = async {
            let client = Client::shake_hands(stranger.open(visit.transport), visit.handshake, Arc::new(Silent)).await?;
            rpc_method = "tools/list";
            let listing = client.request(rpc_method, json!({})).await;
            client.close().await;
            listing
        };
        let timed_out = |_| format!("it gave no answer within {} s", visit.timeout.as_secs_f64());
        let (status, error) = match tokio::time::timeout(visit.timeout, listing).await.map_err(timed_out)? {
            Ok(page) if visit.expects_tools && page["tools"][0].is_null() && page["nextCursor"].is_null() => {
                (200, Some("it lists no tools".to_owned()))
            }
            Ok(_) => (200, None),
            Err(Failure::Refused { .. }) if rpc_method == "tools/list" && !visit.expects_tools => (200, None),
            Err(Failure::Http { status: Some(status), message, .. }) => (status, Some(message)),
            Err(failure @ (Failure::Refused { .. } | Failure::Malformed(_))) => (200, Some(failure.to_string())),
            Err(failure) => return Err(failure.to_string()),
        };
        Ok(Probe {
            purpose: visit.purpose,
            method: if visit.transport == Transport::Sse { "GET" } else { "POST" }.to_owned(),
            path: visit.path.to_owned(),
            status,
            content_type: String::new(),
            allowed_origin: None,
            bytes: 0,
            digest: sha256(error.as_deref().unwrap_or_default())[..16].to_owned(),
            holds_secret: false,
            rpc_method: Some(rpc_method.to_owned()),
            error: error.map(|error| shorten(&error, 300)),
        })
    }
}

/// Keeps nothing, and answers nothing.
struct Silent;

impl Host for Silent {
    fn persona(&self) -> Persona {
        Persona::Generic
    }

    fn record(&self, _: &Value) {}

    fn answer(&self, _: &str, _: &Value) -> Option<Value> {
        None
    }
}
