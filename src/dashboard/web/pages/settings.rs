//! Mints and revokes tokens.

use askama::Template;
use axum::extract::State;
use axum::response::Redirect;
use serde::de::IgnoredAny;

use super::frame::Frame;
use super::{PageResult, render};
use crate::dashboard::store::{MintedToken, Token};
use crate::dashboard::web::App;
use crate::dashboard::web::api::NewToken;
use crate::dashboard::web::auth::CsrfForm;
use crate::dashboard::web::input::Params;
use crate::dashboard::web::problem::Result;

#[derive(Template)]
#[template(path = "dashboard/web/pages/settings.html")]
struct SettingsPage {
    frame: Frame,
    tokens: Vec<Token>,
    minted: Option<MintedToken>,
    pushes_a_minute: u32,
}

pub async fn show(State(app): State<App>, frame: Frame) -> PageResult {
    frame.session.caller.must_be_admin()?;
    page(&app, frame, None).await
}

pub async fn mint(State(app): State<App>, frame: Frame, CsrfForm(session, new): CsrfForm<NewToken>) -> PageResult {
    let minted = new.mint(&app.store, &session.caller).await?;
    page(&app, frame, Some(minted)).await
}

async fn page(app: &App, frame: Frame, minted: Option<MintedToken>) -> PageResult {
    let tokens = app.store.tokens().await?;
    render(SettingsPage { frame, tokens, minted, pushes_a_minute: app.settings.pushes_a_minute })
}

pub async fn revoke(
    State(app): State<App>,
    Params(id): Params<i64>,
    CsrfForm(session, _): CsrfForm<IgnoredAny>,
) -> Result<Redirect> {
    session.caller.must_be_admin()?;
    app.store.revoke_token(id).await?;
    Ok(Redirect::to("/settings"))
}
