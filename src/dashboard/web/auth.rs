//! Authentication. A program sends a bearer token. A browser sends a session cookie, and a CSRF token in each form.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::problem::{Problem, Result};
use super::{App, input};
use crate::dashboard::store::{Caller, Role};
use crate::text::sha256;

/// A browser shares cookies between the ports of a host, so each database has its own name for this one.
pub fn cookie_name(app: &App) -> String {
    format!("mcpb_session_{}", app.store.name)
}

/// For the API. The cookie is enough to read, so that a page can link to an export.
impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        let refused = |why| Problem::new(StatusCode::UNAUTHORIZED, why);
        match bearer_token(&request.headers) {
            Some(token) => {
                app.store.caller_by_token(token).await?.ok_or(refused("the token is not known, or was revoked"))
            }
            None if request.method.is_safe() && cookie(&request.headers, app).is_some() => {
                Ok(Session::from_request_parts(request, app).await?.caller)
            }
            None => Err(refused("it needs a token, as in `Authorization: Bearer mcpb_…`")),
        }
    }
}

impl Caller {
    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    pub fn must_be_admin(&self) -> Result<()> {
        self.is_admin().then_some(()).ok_or(Problem::forbidden("this needs the admin role"))
    }
}

pub struct Session {
    pub caller: Caller,
    pub secret: String,
}

impl Session {
    /// Another site can make a browser send the cookie, but cannot know this.
    pub fn csrf(&self) -> String {
        sha256(format!("csrf {}", self.secret))
    }
}

impl FromRequestParts<App> for Session {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        let signed_out = || Problem::new(StatusCode::UNAUTHORIZED, "sign in first");
        let secret = cookie(&request.headers, app).ok_or_else(signed_out)?;
        Ok(Self {
            caller: app.store.caller_by_session(secret).await?.ok_or_else(signed_out)?,
            secret: secret.to_owned(),
        })
    }
}

/// A posted form with a valid CSRF token.
pub struct CsrfForm<T>(pub Session, pub T);

impl<T: DeserializeOwned> FromRequest<App> for CsrfForm<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        #[derive(Deserialize)]
        struct CsrfField {
            csrf: Option<String>,
        }
        let (mut head, body) = request.into_parts();
        let session = Session::from_request_parts(&mut head, app).await?;
        let form = input::small_body(body).await?;
        // Compared by their hashes, so that the time taken tells nothing.
        if input::fields::<CsrfField>(&form)?.csrf.map(sha256) != Some(sha256(session.csrf())) {
            return Err(Problem::forbidden("the form is out of date, or from another site; load the page again"));
        }
        Ok(Self(session, input::fields(&form)?))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn cookie<'h>(headers: &'h HeaderMap, app: &App) -> Option<&'h str> {
    // Other programs on this host may have set cookies that are not ASCII.
    let pairs = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|b| *b == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(&cookie_name(app))?.strip_prefix('='))
}
