//! Puts a question to a provider in its own way, and tries again where that can help.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::reply::text_of;
use super::routes::{Api, Route, routes};
use crate::secrets::redact::Redactor;
use crate::secrets::values::redact_url;
use crate::text::shorten;

/// Only Anthropic's API needs a limit, and thinking counts toward it. The others default to the model's own.
const MAX_ANSWER_TOKENS: u32 = 16_000;
/// For a model that refuses so high a limit.
const MAX_SHORT_ANSWER_TOKENS: u32 = 4_096;
const MAX_ATTEMPTS: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 4 << 20;

pub struct Settings<'a> {
    pub model: &'a str,
    pub base_url: &'a str,
    /// `None` goes by the model's prefix and the base URL.
    pub api: Option<Api>,
    pub key: Option<String>,
    pub azure_version: Option<String>,
    pub max_tokens: Option<u32>,
    pub timeout: Duration,
}

pub struct Provider {
    routes: Vec<Route>,
    /// The route that has answered.
    known_route: Cell<Option<usize>>,
    key: Option<String>,
    max_tokens: Option<u32>,
    client: reqwest::Client,
}

struct Question<'a> {
    instructions: &'a str,
    text: &'a str,
}

impl Provider {
    pub fn new(settings: Settings<'_>) -> anyhow::Result<Self> {
        let Settings { model, base_url, api, key, azure_version, max_tokens, timeout } = settings;
        let base = url::Url::parse(base_url).context("the model's base URL is not valid")?;
        ensure!(["http", "https"].contains(&base.scheme()), "the model's base URL must start with http:// or https://");
        // The key must not follow a redirect.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(timeout).build()?;
        let routes = routes(model, &base, api, azure_version.as_deref());
        Ok(Self { routes, known_route: Cell::default(), key, max_tokens, client })
    }

    /// The name by which the provider knows the model.
    pub(super) fn model(&self) -> &str {
        &self.routes[self.known_route.get().unwrap_or(0)].model
    }

    /// Returns the model's whole answer, or why there is none.
    pub(super) async fn ask(&self, instructions: &str, text: &str) -> Result<String, String> {
        let (question, known) = (Question { instructions, text }, self.known_route.get());
        let mut refusals = Vec::new();
        for (at, route) in self.routes.iter().enumerate().filter(|(at, _)| known.is_none_or(|known| known == *at)) {
            let (mut status, mut reply) = self.send(route, &question, self.max_tokens).await?;
            let may_be_too_high = route.api == Api::Anthropic && self.max_tokens.is_none();
            if may_be_too_high && status == StatusCode::BAD_REQUEST && reply.to_string().contains("max_tokens") {
                (status, reply) = self.send(route, &question, Some(MAX_SHORT_ANSWER_TOKENS)).await?;
            }
            if status.is_success() {
                self.known_route.set(Some(at));
                return text_of(route.api, &reply);
            }
            refusals.push((status, self.describe_refusal(status, &reply)));
            // These are how a provider says that it lacks the path or the model.
            if ![400, 404, 405].contains(&status.as_u16()) {
                break;
            }
        }
        let most_telling = refusals.into_iter().min_by_key(|(status, _)| [404, 405].contains(&status.as_u16()));
        Err(most_telling.map(|(_, refusal)| refusal).unwrap_or_default())
    }

    fn describe_refusal(&self, status: StatusCode, reply: &Value) -> String {
        if [401, 403].contains(&status.as_u16()) {
            // Its own words may quote a part of the key.
            return format!("it answered HTTP {status}; check MCP_SCANNER_LLM_API_KEY");
        }
        let said = [&reply["error"]["message"], &reply["error"], &reply["message"]].into_iter().find_map(Value::as_str);
        let clean = |said: &str| redact_url(&Redactor::new(self.key.as_deref()).text(&shorten(said, 2000)));
        let said = said.map(|said| format!(": {}", shorten(&clean(said), 200))).unwrap_or_default();
        let advice = if status == StatusCode::NOT_FOUND { "; check `--llm-base-url` and `--llm-model`" } else { "" };
        format!("it answered HTTP {status}{said}{advice}")
    }

    /// Asks again while the provider is busy.
    async fn send(
        &self,
        route: &Route,
        question: &Question<'_>,
        max_tokens: Option<u32>,
    ) -> Result<(StatusCode, Value), String> {
        let failed = |error: reqwest::Error| match error.is_timeout() {
            true => "it gave no answer in time; `--llm-timeout` allows more".to_owned(),
            false => "it could not be reached".to_owned(),
        };
        let mut attempt = 1;
        let mut response = loop {
            let response = self.request(route, question, max_tokens).send().await.map_err(failed)?;
            let status = response.status();
            tracing::debug!(attempt, status = status.as_u16(), api = ?route.api, "the model answered");
            if attempt == MAX_ATTEMPTS || status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
                break response;
            }
            let asked_for = response.headers().get("retry-after").and_then(|header| header.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(asked_for.unwrap_or(attempt.into())).min(MAX_PAUSE)).await;
            attempt += 1;
        };
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend(chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(format!("its answer is over {} MiB", MAX_REPLY_BYTES >> 20));
            }
        }
        Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn request(&self, route: &Route, question: &Question<'_>, max_tokens: Option<u32>) -> reqwest::RequestBuilder {
        let (Question { instructions, text }, Route { api, url, model }) = (question, route);
        let user = json!({"role": "user", "content": text});
        let mut body = match api {
            Api::OpenAi | Api::Azure => {
                json!({"model": model, "messages": [{"role": "system", "content": instructions}, user]})
            }
            Api::Anthropic => {
                json!({"model": model, "max_tokens": MAX_ANSWER_TOKENS, "system": instructions, "messages": [user]})
            }
            Api::Bedrock => {
                json!({"system": [{"text": instructions}], "messages": [{"role": "user", "content": [{"text": text}]}]})
            }
        };
        match (api, max_tokens) {
            (_, None) => {}
            // Reasoning models refuse the older `max_tokens`.
            (Api::OpenAi | Api::Azure, Some(tokens)) => body["max_completion_tokens"] = tokens.into(),
            (Api::Anthropic, Some(tokens)) => body["max_tokens"] = tokens.into(),
            (Api::Bedrock, Some(tokens)) => body["inferenceConfig"] = json!({"maxTokens": tokens}),
        }
        let request = self.client.post(url.clone()).json(&body);
        match (api, &self.key) {
            (Api::Anthropic, key) => request
                .header("anthropic-version", "2023-06-01")
                .header("x-api-key", key.as_deref().unwrap_or_default()),
            (Api::Azure, Some(key)) => request.header("api-key", key),
            (_, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        }
    }
}
