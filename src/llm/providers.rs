//! Where each provider takes a question, and where it puts the answer.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

const MOST_TOKENS: u32 = 1_000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    OpenAi,
    Azure,
    Anthropic,
    Bedrock,
}

pub struct Provider {
    pub model: String,
    kind: Kind,
    base: String,
    key: Option<String>,
    version: Option<String>,
    client: reqwest::Client,
}

impl Provider {
    /// `model` may begin with `openai/`, `azure/`, `anthropic/` or `bedrock/`.
    pub fn new(
        model: &str,
        base: &str,
        key: Option<String>,
        version: Option<String>,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let (kind, model) = match model.split_once('/') {
            Some(("azure", name)) => (Kind::Azure, name),
            Some(("anthropic", name)) => (Kind::Anthropic, name),
            Some(("bedrock", name)) => (Kind::Bedrock, name),
            Some(("openai" | "ollama", name)) => (Kind::OpenAi, name),
            _ => (if model.starts_with("claude") { Kind::Anthropic } else { Kind::OpenAi }, model),
        };
        let url = url::Url::parse(base).context("the model's base URL is not valid")?;
        ensure!(["http", "https"].contains(&url.scheme()), "the model's base URL must start with http:// or https://");
        // The key must not follow a redirect.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(timeout).build()?;
        Ok(Self { model: model.to_owned(), kind, base: base.trim_end_matches('/').to_owned(), key, version, client })
    }

    pub(super) fn request(&self, instructions: &str, question: &str) -> reqwest::RequestBuilder {
        let (base, model) = (&self.base, &self.model);
        let versioned = if base.matches('/').count() > 2 { base.clone() } else { format!("{base}/v1") };
        let in_path = percent_encoding::utf8_percent_encode(model, percent_encoding::CONTROLS)
            .to_string()
            .replace('/', "%2F")
            .replace(':', "%3A");
        let chat = json!({"model": model, "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": question}]});
        let (url, body) = match self.kind {
            Kind::OpenAi => (format!("{versioned}/chat/completions"), chat),
            Kind::Azure => (
                format!(
                    "{base}/openai/deployments/{in_path}/chat/completions?api-version={}",
                    self.version.as_deref().unwrap_or("2024-10-21")
                ),
                chat,
            ),
            Kind::Anthropic => (
                format!("{versioned}/messages"),
                json!({"model": model, "max_tokens": MOST_TOKENS, "system": instructions, "messages": [{"role": "user", "content": question}]}),
            ),
            Kind::Bedrock => (
                format!("{base}/model/{in_path}/converse"),
                json!({"system": [{"text": instructions}], "messages": [{"role": "user", "content": [{"text": question}]}]}),
            ),
        };
        let request = self.client.post(url).json(&body);
        match (self.kind, &self.key) {
            (Kind::Anthropic, key) => request
                .header("anthropic-version", "2023-06-01")
                .header("x-api-key", key.as_deref().unwrap_or_default()),
            (Kind::Azure, Some(key)) => request.header("api-key", key),
            (_, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        }
    }

    pub(super) fn text_of<'r>(&self, reply: &'r Value) -> Option<&'r str> {
        let first_text = |blocks: &'r Value| blocks.as_array()?.iter().find_map(|block| block["text"].as_str());
        match self.kind {
            Kind::OpenAi | Kind::Azure => reply["choices"][0]["message"]["content"].as_str(),
            Kind::Anthropic => first_text(&reply["content"]),
            Kind::Bedrock => first_text(&reply["output"]["message"]["content"]),
        }
    }
}
