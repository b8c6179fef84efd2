//! The two HTTP transports, written over a plain link so that messages stay as the server sent them.

mod anonymous;
mod legacy;
mod login;
mod mirrored;
mod probe;
pub mod sse;
mod streamable;

use std::sync::Arc;
use std::time::Duration;

pub use anonymous::Visit;
pub use login::{Login, OAuthClient};
pub use probe::ProbeRequest;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, redirect};
use serde_json::{Value, json};
use url::Url;

use super::framing::messages;
use super::{Client, Failure, Handshake, Host, Link};
use crate::model::endpoint::Transport;
use crate::text::shorten;

/// The JSON-RPC error code that carries an HTTP failure through rmcp.
pub(super) const HTTP_FAILURE: i32 = -31_000;
/// Where a server that is known only by its port may have its endpoint.
pub const USUAL_PATHS: &[&str] =
    &["/mcp", "/sse", "/", "/api/mcp", "/v1/mcp", "/mcp/sse", "/mcp/v1", "/message", "/stream"];
const METHOD_NOT_FOUND: i32 = -32_601;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Options {
    pub headers: HeaderMap,
    /// Trusted besides the system's.
    pub certificates: Vec<reqwest::Certificate>,
    /// Every connection goes to this unix socket, whatever the URL says.
    pub unix_socket: Option<String>,
    pub oauth: OAuthClient,
}

#[derive(Clone)]
pub struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
    /// With `--login`. Its token replaces any other `Authorization`.
    pub login: Option<Arc<Login>>,
    http: reqwest::Client,
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}

impl Endpoint {
    pub fn new(url: Url, options: &Options) -> Result<Self, Failure> {
        let origin = url.origin();
        // Neither credentials nor requests may follow a redirect to an origin that the user did not name.
        let redirects = redirect::Policy::custom(move |attempt| {
            let is_safe = attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
            if is_safe && [307, 308].contains(&attempt.status().as_u16()) { attempt.follow() } else { attempt.stop() }
        });
        let mut http = reqwest::Client::builder()
            .redirect(redirects)
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent("mcp-client/1.0");
        // Reading the system's certificates takes longer than a local audit's first call.
        http = match url.scheme() {
            "http" if is_loopback(&url) => http.tls_certs_only([]),
            _ => http.tls_certs_merge(options.certificates.clone()),
        };
        http = if is_loopback(&url) { http.no_proxy() } else { http };
        http = options.unix_socket.iter().fold(http, |http, socket| http.unix_socket(socket.clone()));
        let http = http.build().map_err(|error| Failure::from(unreachable(error)))?;
        Ok(Self { url, headers: options.headers.clone(), login: None, http })
    }

    pub fn at(&self, url: Url) -> Self {
        Self { url, ..self.clone() }
    }

    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        let mut headers = self.headers.clone();
        if let Some(bearer) = self.bearer() {
            headers.insert(AUTHORIZATION, bearer);
        }
        self.http.request(method, url.clone()).headers(headers)
    }

    fn bearer(&self) -> Option<HeaderValue> {
        self.login.as_ref()?.bearer()
    }

    pub fn sends_headers(&self) -> bool {
        !self.headers.is_empty() || self.bearer().is_some()
    }

    pub fn open(&self, transport: Transport) -> Link {
        let open = if transport == Transport::Sse { legacy::open } else { streamable::open };
        Link { login: self.login.clone(), ..open(self.clone()) }
    }

    /// Finds the transport and the handshake that the endpoint speaks.
    pub async fn connect(&self, only: Option<Transport>, host: Arc<dyn Host>) -> Result<(Client, Transport), Failure> {
        let mut attempts = vec![
            (Transport::StreamableHttp, Handshake::Initialize),
            (Transport::Sse, Handshake::Initialize),
            (Transport::StreamableHttp, Handshake::Discover),
            (Transport::StreamableHttp, Handshake::InitializeOldest),
        ];
        attempts.retain(|(transport, _)| only.is_none_or(|only| only == *transport));
        attempts.sort_by_key(|(transport, _)| !(*transport == Transport::Sse && self.url.path().ends_with("/sse")));
        let mut first_failure: Option<Failure> = None;
        for (transport, handshake) in attempts {
            // Another handshake is of no use where there is nothing to post to.
            if handshake != Handshake::Initialize
                && matches!(first_failure, Some(Failure::Http { status: Some(404 | 405), .. }))
            {
                continue;
            }
            tracing::debug!(?transport, ?handshake, "trying an HTTP transport");
            match Client::connect(self.open(transport), handshake, host.clone()).await {
                Ok(client) => return Ok((client, transport)),
                Err(failure) if failure.rules_out_the_endpoint() => return Err(failure),
                Err(failure) => drop(first_failure.get_or_insert(failure)),
            }
        }
        Err(first_failure.unwrap_or(Failure::Closed))
    }
}

/// Why a request got no JSON-RPC answer.
#[derive(Clone, Debug, Default)]
struct HttpError {
    status: Option<u16>,
    message: String,
    challenge: Option<String>,
    /// The stateless revision gives this JSON-RPC error the status 404.
    is_unknown_method: bool,
}

impl HttpError {
    fn with(response: &Response, message: impl Into<String>) -> Self {
        Self { status: Some(response.status().as_u16()), message: message.into(), ..Self::default() }
    }

    fn as_reply_to(&self, request: &Value) -> Value {
        let data = json!({"status": self.status, "challenge": self.challenge});
        let code = if self.is_unknown_method { METHOD_NOT_FOUND } else { HTTP_FAILURE };
        json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": self.message, "data": data}})
    }
}

impl From<HttpError> for Failure {
    fn from(HttpError { status, message, challenge, .. }: HttpError) -> Self {
        Self::Http { status, message, challenge }
    }
}

fn unreachable(error: reqwest::Error) -> HttpError {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
    HttpError { message: cause.map(ToString::to_string).unwrap_or_default(), ..HttpError::default() }
}

fn header(response: &Response, name: impl reqwest::header::AsHeaderName) -> Option<String> {
    response.headers().get(name)?.to_str().ok().map(String::from)
}

/// A server may offer each scheme in a header of its own.
fn challenge(response: &Response) -> Option<String> {
    let offered = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    offered.min_by_key(|value| !value.to_lowercase().contains("bearer")).map(String::from)
}

fn with_headers(
    request: RequestBuilder,
    all: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> RequestBuilder {
    all.into_iter().fold(request, |request, (name, value)| request.header(name.as_ref(), value.as_ref()))
}

fn is_event_stream(response: &Response) -> bool {
    header(response, CONTENT_TYPE).is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

fn is_request(message: &Value) -> bool {
    message.get("id").is_some() && message.get("method").is_some()
}

/// Up to a little past `limit` bytes.
async fn body(response: &mut Response, limit: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend(chunk);
    }
    bytes
}

async fn send(request: RequestBuilder) -> Result<Response, HttpError> {
    let mut response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    if let Some(location) = header(&response, LOCATION).and_then(|target| response.url().join(&target).ok()) {
        let location = format!("{}{}", location.origin().ascii_serialization(), location.path());
        return Err(HttpError::with(&response, format!("it redirects to {location}, which was not followed")));
    }
    let text = String::from_utf8_lossy(&body(&mut response, MAX_ERROR_BODY_BYTES).await).into_owned();
    let error = messages(&text).first().map(|reply| reply["error"].clone()).unwrap_or_default();
    let detail = error["message"].as_str().map(|message| format!(": {}", shorten(message, 200)));
    let http_error = HttpError::with(&response, format!("HTTP {status}{}", detail.unwrap_or_default()));
    let is_unknown_method = status == 404 && error["code"] == METHOD_NOT_FOUND;
    Err(HttpError { challenge: challenge(&response), is_unknown_method, ..http_error })
}
