//! Why a request was not served. The guard renders it as JSON or as a page.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::dashboard::intake::InvalidPush;
use crate::dashboard::store::StoreError;

#[derive(Clone)]
pub struct Problem {
    pub status: StatusCode,
    pub message: String,
    /// In seconds.
    pub retry_after: Option<i64>,
    /// For the log alone.
    pub cause: Option<String>,
}

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), retry_after: None, cause: None }
    }

    pub fn missing(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let (status, message, retry_after) = match error {
            StoreError::Unavailable(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, "the database is not available; try again", Some(2))
            }
            StoreError::Corrupt(_) => (StatusCode::INTERNAL_SERVER_ERROR, "a stored record cannot be read", None),
        };
        Self { retry_after, cause: Some(error.to_string()), ..Self::new(status, message) }
    }
}

impl From<InvalidPush> for Problem {
    fn from(refusal: InvalidPush) -> Self {
        let is_malformed = matches!(refusal, InvalidPush::NotJson(_));
        let status = if is_malformed { StatusCode::BAD_REQUEST } else { StatusCode::UNPROCESSABLE_ENTITY };
        Self::new(status, format!("nothing was stored: {refusal}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
