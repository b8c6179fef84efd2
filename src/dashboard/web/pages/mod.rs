//! The pages. They have no script, and load nothing from elsewhere.

mod audit;
mod chart;
mod findings;
mod fleet;
mod frame;
mod server;
mod settings;
mod sign_in;

use askama::Template;
use axum::Router;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};

use super::App;
use super::problem::{Problem, Result};
use crate::report::html::STYLE;

pub fn routes() -> Router<App> {
    let asset =
        |kind, content: String| ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")], content);
    Router::new()
        .route("/", get(fleet::show))
        .route("/servers/{id}", get(server::show))
        .route("/servers/{id}/delete", post(server::delete))
        .route("/servers/{id}/reopen", post(server::reopen))
        .route("/audits/{id}", get(audit::show))
        .route("/audits/{id}/accept", get(audit::show).post(audit::accept))
        .route("/audits/{id}/reopen", post(audit::reopen))
        .route("/diff", get(audit::diff))
        .route("/findings", get(findings::show))
        .route("/uses", get(findings::uses))
        .route("/settings", get(settings::show).post(settings::mint))
        .route("/settings/tokens/{id}/revoke", get(settings::ask_to_revoke).post(settings::revoke))
        .route("/settings/webhooks", get(async || Redirect::to("/settings")).post(settings::add_webhook))
        .route("/settings/webhooks/{id}/remove", get(settings::ask_to_remove).post(settings::remove_webhook))
        .route("/login", get(sign_in::show).post(sign_in::with_token))
        .route("/logout", post(sign_in::out))
        .route("/style.css", get(async move || asset("text/css", [STYLE, include_str!("style.css")].concat())))
        .route("/icon.svg", get(async move || asset("image/svg+xml", include_str!("icon.svg").to_owned())))
}

type PageResult = Result<Html<String>>;

fn render(page: impl std::fmt::Display) -> PageResult {
    Ok(Html(page.to_string()))
}

#[derive(Template)]
#[template(path = "dashboard/web/pages/problem.html")]
struct ProblemPage<'a> {
    problem: &'a Problem,
}

/// An error page, or a redirect to the sign-in page.
pub fn explain(problem: &Problem, method: &Method, uri: &Uri) -> Response {
    if problem.status != StatusCode::UNAUTHORIZED {
        return (problem.status, Html(ProblemPage { problem }.to_string())).into_response();
    }
    let back = uri.path_and_query().map(|path| path.as_str()).filter(|path| method == Method::GET && *path != "/");
    Redirect::to(&back.map_or("/login".to_owned(), |path| format!("/login?next={}", frame::encoded(path))))
        .into_response()
}
