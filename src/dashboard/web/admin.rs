//! Manages tokens and webhooks, for the API and the pages.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::App;
use super::api::{JsonPage, deleted};
use super::input::{self, JsonBody, Params, Query};
use super::problem::{Problem, Result};
use crate::dashboard::store::{AddedWebhook, Caller, MintedToken, Paging, Role, Store, Token, Webhook};

const MAX_URL_BYTES: usize = 2000;
const MAX_WEBHOOKS: usize = 50;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewToken {
    #[serde(default)]
    name: String,
    #[serde(default)]
    role: Role,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewWebhook {
    #[serde(default)]
    url: String,
}

impl NewToken {
    pub async fn mint(&self, store: &Store, caller: &Caller) -> Result<MintedToken> {
        caller.must_be_admin()?;
        Ok(store.mint_token(&input::check_label(&self.name).map_err(Problem::invalid)?, self.role).await?)
    }
}

impl NewWebhook {
    pub async fn add(&self, store: &Store, caller: &Caller) -> Result<AddedWebhook> {
        caller.must_be_admin()?;
        let is_usable = |url: &Url| ["http", "https"].contains(&url.scheme()) && url.as_str().len() <= MAX_URL_BYTES;
        let url = Url::parse(self.url.trim()).ok().filter(is_usable);
        let url = url.ok_or(Problem::invalid(format!(
            "a webhook needs an http or https URL of at most {MAX_URL_BYTES} bytes"
        )))?;
        if store.webhooks().await?.len() >= MAX_WEBHOOKS {
            return Err(Problem::invalid(format!("there may be at most {MAX_WEBHOOKS} webhooks")));
        }
        Ok(store.add_webhook(&url).await?)
    }
}

pub async fn tokens(State(app): State<App>, caller: Caller, Query(paging): Query<Paging>) -> JsonPage<Token> {
    caller.must_be_admin()?;
    Ok(Json(paging.slice(app.store.tokens().await?)))
}

pub async fn mint(
    State(app): State<App>,
    caller: Caller,
    JsonBody(new): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<MintedToken>)> {
    Ok((StatusCode::CREATED, Json(new.mint(&app.store, &caller).await?)))
}

pub async fn revoke(State(app): State<App>, caller: Caller, Params(id): Params<i64>) -> Result<StatusCode> {
    caller.must_be_admin()?;
    deleted(app.store.revoke_token(id).await?, "token")
}

pub async fn webhooks(State(app): State<App>, caller: Caller, Query(paging): Query<Paging>) -> JsonPage<Webhook> {
    caller.must_be_admin()?;
    Ok(Json(paging.slice(app.store.webhooks().await?)))
}

pub async fn add_webhook(
    State(app): State<App>,
    caller: Caller,
    JsonBody(new): JsonBody<NewWebhook>,
) -> Result<(StatusCode, Json<AddedWebhook>)> {
    Ok((StatusCode::CREATED, Json(new.add(&app.store, &caller).await?)))
}

pub async fn delete_webhook(State(app): State<App>, caller: Caller, Params(id): Params<i64>) -> Result<StatusCode> {
    caller.must_be_admin()?;
    deleted(app.store.delete_webhook(id).await?, "webhook")
}
