//! Reads a request's path, query and body, within limits. Each refusal names its cause.

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::App;
use super::problem::{Problem, Result};
use crate::dashboard::store::Paging;

const MAX_FORM_BYTES: usize = 64 << 10;
/// A refused body is drained up to this size: a client that is cut off while it sends may never read the error.
const MAX_DISCARDED_BYTES: usize = 1 << 30;
const MAX_LABEL_CHARS: usize = 100;
const MAX_REASON_CHARS: usize = 2000;

/// The variable parts of the path.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        let path = Path::from_request_parts(request, app).await;
        path.map(|Path(value)| Self(value)).map_err(|_| Problem::missing("page"))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self> {
        fields(request.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

/// The query of a list: its filter, and which page.
pub struct Listing<T>(pub T, pub Paging);

impl<T: DeserializeOwned> FromRequestParts<App> for Listing<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self> {
        let query = request.uri.query().unwrap_or_default().as_bytes();
        Ok(Self(fields(query)?, fields(query)?))
    }
}

/// A small body of JSON.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &App) -> Result<Self> {
        let parsed = serde_json::from_slice(&small_body(request.into_body()).await?);
        parsed.map(Self).map_err(|error| Problem::invalid(format!("the body is not valid: {error}")))
    }
}

/// A field that was left empty counts as absent. Severities and verdicts may be in any letter case.
pub fn fields<T: DeserializeOwned>(encoded: &[u8]) -> Result<T> {
    let given = form_urlencoded::parse(encoded).filter(|(_, value)| !value.trim().is_empty());
    let given = given.map(|(name, value)| match &*name {
        "severity" | "verdict" => (name, value.to_uppercase().into()),
        _ => (name, value),
    });
    let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(encoded.as_bytes())))
        .map_err(|error| Problem::invalid(error.to_string()))
}

pub async fn small_body(content: Body) -> Result<Vec<u8>> {
    body(content, MAX_FORM_BYTES).await
}

pub async fn body(mut content: Body, max_bytes: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(frame) = content.frame().await {
        let frame = frame.map_err(|_| Problem::invalid("the body was cut short"))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if bytes.len() > max_bytes {
            drop(bytes);
            discard(content).await;
            let (mebibytes, kibibytes) = (max_bytes >> 20, max_bytes >> 10);
            let limit = if mebibytes > 0 { format!("{mebibytes} MiB") } else { format!("{kibibytes} KiB") };
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is too large: the limit is {limit}"),
            ));
        }
    }
    Ok(bytes)
}

pub async fn discard(content: Body) {
    let mut content = http_body_util::Limited::new(content, MAX_DISCARDED_BYTES);
    while let Some(Ok(_)) = content.frame().await {}
}

pub fn check_label(name: &str) -> std::result::Result<String, String> {
    within("a token's name", name, MAX_LABEL_CHARS)
}

pub fn check_reason(reason: &str) -> std::result::Result<String, String> {
    within("the reason", reason, MAX_REASON_CHARS)
}

fn within(what: &str, text: &str, max_chars: usize) -> std::result::Result<String, String> {
    let fits = (1..=max_chars).contains(&text.trim().chars().count());
    fits.then(|| text.trim().to_owned()).ok_or(format!("{what} must have from 1 to {max_chars} characters"))
}
