//! The routes.

mod admin;
mod api;
mod auth;
mod badge;
mod export;
mod guard;
mod input;
mod openapi;
mod pages;
mod problem;
mod triage;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::Semaphore;

pub use input::check_label;

use super::Settings;
use super::store::Store;
use problem::Problem;

/// A push takes some times its size in memory while it is read.
const MAX_CONCURRENT_PUSHES: usize = 32;

pub struct AppState {
    store: Store,
    settings: Settings,
    pushes: Semaphore,
}

type App = Arc<AppState>;

pub fn router(store: Store, settings: Settings) -> Router {
    let app = Arc::new(AppState { store, settings, pushes: Semaphore::new(MAX_CONCURRENT_PUSHES) });
    api::routes()
        .merge(pages::routes())
        .route("/badge/{key}", get(badge::show))
        .fallback(async || Problem::missing("page"))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "it takes another method"))
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard::guard))
        .with_state(app)
}
