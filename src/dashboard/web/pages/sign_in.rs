//! Signing in, by a one-time link or by a token, and signing out.

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::dashboard::store::SESSION_SECONDS;
use crate::dashboard::web::App;
use crate::dashboard::web::auth::{CsrfForm, cookie_name};
use crate::dashboard::web::input::{self, Query};
use crate::dashboard::web::problem::Result;

#[derive(Deserialize)]
pub struct SignIn {
    code: Option<String>,
    token: Option<String>,
    /// The page that was asked for.
    next: Option<String>,
}

#[derive(Template)]
#[template(path = "dashboard/web/pages/sign_in.html")]
struct SignInPage<'a> {
    next: &'a str,
    refusal: Option<&'a str>,
    /// `None` where strangers can see the page, since it names the database.
    link_command: Option<String>,
}

impl SignIn {
    /// Only ever a page of this dashboard.
    fn next(&self) -> &str {
        let is_plain = |path: &&str| path.bytes().all(|b| b.is_ascii_graphic() && b != b'\\');
        let next = self.next.as_deref().filter(is_plain);
        next.filter(|path| path.starts_with('/') && !path.starts_with("//")).unwrap_or("/")
    }

    fn form(&self, app: &App, refusal: Option<&str>) -> Response {
        let is_private = app.settings.listen.ip().is_loopback() && app.settings.public_urls.is_empty();
        let link_command = (is_private || app.settings.database.is_none()).then(|| app.settings.link_command());
        let status = if refusal.is_some() { StatusCode::FORBIDDEN } else { StatusCode::OK };
        (status, Html(SignInPage { next: self.next(), refusal, link_command }.to_string())).into_response()
    }

    async fn succeed(&self, app: &App, token_id: Option<i64>) -> Result<Response> {
        Ok(with_cookie(app, &app.store.begin_session(token_id).await?, SESSION_SECONDS, self.next()))
    }
}

pub async fn show(State(app): State<App>, method: Method, Query(attempt): Query<SignIn>) -> Result<Response> {
    // A link checker's HEAD does not spend the link.
    match attempt.code.as_ref().filter(|_| method == Method::GET) {
        None => Ok(attempt.form(&app, None)),
        Some(code) if app.store.redeem_link(code).await? => attempt.succeed(&app, None).await,
        Some(_) => Ok(attempt.form(&app, Some("That link was used already, or has expired."))),
    }
}

pub async fn with_token(State(app): State<App>, body: Body) -> Result<Response> {
    let attempt: SignIn = input::fields(&input::small_body(body).await?)?;
    match app.store.caller_by_token(attempt.token.as_deref().unwrap_or_default().trim()).await? {
        Some(holder) => attempt.succeed(&app, holder.token_id).await,
        None => Ok(attempt.form(&app, Some("That token is not known, or was revoked."))),
    }
}

pub async fn out(State(app): State<App>, CsrfForm(session, _): CsrfForm<IgnoredAny>) -> Result<Response> {
    app.store.end_session(&session.secret).await?;
    Ok(with_cookie(&app, "", 0, "/login"))
}

fn with_cookie(app: &App, secret: &str, seconds: i64, next: &str) -> Response {
    let is_behind_tls = app.settings.public_urls.first().is_some_and(|url| url.scheme() == "https");
    let secure = if is_behind_tls { "; Secure" } else { "" };
    let cookie = format!("{}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", cookie_name(app));
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
