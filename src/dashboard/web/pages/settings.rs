//! Tokens and webhooks. Making one happens once however often its form is sent, and ending one asks first.

use askama::Template;
use axum::extract::State;
use axum::response::Redirect;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::frame::Frame;
use super::{PageResult, render};
use crate::dashboard::store::{AddedWebhook, MintedToken, Token, Webhook};
use crate::dashboard::web::App;
use crate::dashboard::web::admin::{NewToken, NewWebhook};
use crate::dashboard::web::auth::{CsrfForm, Session};
use crate::dashboard::web::input::Params;
use crate::dashboard::web::problem::{Problem, Result};

#[derive(Template)]
#[template(path = "dashboard/web/pages/settings.html")]
struct SettingsPage {
    frame: Frame,
    tokens: Vec<Token>,
    webhooks: Vec<Webhook>,
    outcome: Outcome,
    /// Tells this page's forms from any other's.
    nonce: u128,
    pushes_a_minute: u32,
}

enum Outcome {
    Nothing,
    Minted(MintedToken),
    Added(AddedWebhook),
    SentBefore,
}

#[derive(Template)]
#[template(path = "dashboard/web/pages/confirm.html")]
struct ConfirmPage {
    frame: Frame,
    question: String,
    consequence: &'static str,
    action: &'static str,
}

#[derive(Deserialize)]
pub struct Once<T> {
    #[serde(default)]
    nonce: String,
    #[serde(flatten)]
    form: T,
}

impl<T: std::fmt::Debug> Once<T> {
    /// `None` if it was sent before, as by a reload.
    async fn spend(&self, app: &App, session: &Session) -> Result<Option<&T>> {
        session.caller.must_be_admin()?;
        let identity = format!("{} {} {:?}", session.secret, self.nonce, self.form);
        Ok(app.store.spend_form(&identity).await?.then_some(&self.form))
    }
}

pub async fn show(State(app): State<App>, frame: Frame) -> PageResult {
    frame.session.caller.must_be_admin()?;
    page(&app, frame, Outcome::Nothing).await
}

async fn page(app: &App, frame: Frame, outcome: Outcome) -> PageResult {
    let (tokens, webhooks) = tokio::try_join!(app.store.tokens(), app.store.webhooks())?;
    render(SettingsPage {
        frame,
        tokens,
        webhooks,
        outcome,
        nonce: rand::random(),
        pushes_a_minute: app.settings.pushes_a_minute,
    })
}

pub async fn mint(
    State(app): State<App>,
    frame: Frame,
    CsrfForm(session, form): CsrfForm<Once<NewToken>>,
) -> PageResult {
    let outcome = match form.spend(&app, &session).await? {
        Some(new) => Outcome::Minted(new.mint(&app.store, &session.caller).await?),
        None => Outcome::SentBefore,
    };
    page(&app, frame, outcome).await
}

pub async fn add_webhook(
    State(app): State<App>,
    frame: Frame,
    CsrfForm(session, form): CsrfForm<Once<NewWebhook>>,
) -> PageResult {
    let outcome = match form.spend(&app, &session).await? {
        Some(new) => Outcome::Added(new.add(&app.store, &session.caller).await?),
        None => Outcome::SentBefore,
    };
    page(&app, frame, outcome).await
}

pub async fn ask_to_revoke(State(app): State<App>, frame: Frame, Params(id): Params<i64>) -> PageResult {
    frame.session.caller.must_be_admin()?;
    let token = app.store.tokens().await?.into_iter().find(|token| token.id == id).ok_or(Problem::missing("token"))?;
    let consequence = match frame.session.caller.token_id == Some(id) {
        true => "You are signed in with it, and will be signed out.",
        false => "Whatever uses it can no longer push or sign in.",
    };
    render(ConfirmPage { frame, question: format!("Revoke the token {}?", token.name), consequence, action: "Revoke" })
}

pub async fn ask_to_remove(State(app): State<App>, frame: Frame, Params(id): Params<i64>) -> PageResult {
    frame.session.caller.must_be_admin()?;
    let webhook = app.store.webhooks().await?.into_iter().find(|it| it.id == id).ok_or(Problem::missing("webhook"))?;
    let (question, consequence) =
        (format!("Remove the webhook to {}?", webhook.url), "Events that still wait for it are dropped.");
    render(ConfirmPage { frame, question, consequence, action: "Remove" })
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

pub async fn remove_webhook(
    State(app): State<App>,
    Params(id): Params<i64>,
    CsrfForm(session, _): CsrfForm<IgnoredAny>,
) -> Result<Redirect> {
    session.caller.must_be_admin()?;
    app.store.delete_webhook(id).await?;
    Ok(Redirect::to("/settings"))
}
