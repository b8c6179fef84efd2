//! Middleware for every request: Host and Origin checks, a timeout, error bodies and security headers.

use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::{Host, Url};

use super::problem::{Problem, Result};
use super::{App, pages};
use crate::dashboard::store::StoreError;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    // With `no-referrer`, a browser would send our own forms with `Origin: null`.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Failure {
    /// The cause, in words.
    error: String,
}

pub async fn guard(State(app): State<App>, request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let headers = request.headers();
    let wants_a_page = headers.get(header::ACCEPT).is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html"));
    // A person who follows a page's link to an export must not end on JSON.
    let is_api = uri.path().starts_with("/api/") && (!wants_a_page || headers.contains_key(header::AUTHORIZATION));
    let mut response = match check_addresses(request.headers(), &app.settings.public_urls) {
        Ok(()) => tokio::time::timeout(REQUEST_TIMEOUT, next.run(request))
            .await
            .unwrap_or_else(|_| Problem::from(StoreError::Unavailable("it did not answer".to_owned())).into_response()),
        Err(problem) => problem.into_response(),
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        problem.cause.iter().for_each(|cause| (app.settings.log)(&format!("{method} {}: {cause}", uri.path())));
        tracing::debug!(%method, status = problem.status.as_u16(), "refused a request");
        response = if is_api { in_json(&problem) } else { pages::explain(&problem, &method, &uri) };
        response.headers_mut().extend(problem.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
    }
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn in_json(problem: &Problem) -> Response {
    let challenge = (problem.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
    (problem.status, challenge, Json(Failure { error: problem.message.clone() })).into_response()
}

/// Against DNS rebinding and cross-site requests. Another site can rebind its own name, but not an IP or `localhost`.
fn check_addresses(headers: &HeaderMap, public_urls: &[Url]) -> Result<()> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let authority = text(header::HOST).unwrap_or_default();
    let is_ours = |url: Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || public_urls.iter().any(|url| url.host_str() == Some(name)),
        other => other.is_some(),
    };
    if authority.contains(['@', '/']) || !Url::parse(&format!("http://{authority}")).is_ok_and(is_ours) {
        return Err(Problem::forbidden("the Host is not one of this dashboard's; `--public-url` adds one"));
    }
    let is_own_page = |origin: &str| {
        ["http", "https"].iter().any(|scheme| origin == format!("{scheme}://{authority}"))
            || public_urls.iter().any(|url| url.origin().ascii_serialization() == origin)
    };
    match text(header::ORIGIN).is_none_or(is_own_page) {
        true => Ok(()),
        false => Err(Problem::forbidden("the request's Origin is another site")),
    }
}
