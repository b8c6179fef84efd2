//! Where each provider takes a question, and where it puts the answer.

use std::time::Duration;

use anyhow::{Context, ensure};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

const MAX_TOKENS: u32 = 1_000;
const IN_A_PATH_SEGMENT: &AsciiSet = &CONTROLS.add(b'/').add(b':');

#[derive(Clone, Copy, PartialEq)]
enum Api {
    OpenAi,
    Azure,
    Anthropic,
    Bedrock,
}

pub struct Provider {
    pub model: String,
    api: Api,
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
        let (api, model) = match model.split_once('/') {
            Some(("azure", name)) => (Api::Azure, name),
            Some(("anthropic", name)) => (Api::Anthropic, name),
            Some(("bedrock", name)) => (Api::Bedrock, name),
            Some(("openai" | "ollama", name)) => (Api::OpenAi, name),
            _ => (if model.starts_with("claude") { Api::Anthropic } else { Api::OpenAi }, model),
        };
        let url = url::Url::parse(base).context("the model's base URL is not valid")?;
        ensure!(["http", "https"].contains(&url.scheme()), "the model's base URL must start with http:// or https://");
        // The key must not follow a redirect.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(timeout).build()?;
        Ok(Self { model: model.to_owned(), api, base: base.trim_end_matches('/').to_owned(), key, version, client })
    }

    pub(super) fn request(&self, instructions: &str, question: &str) -> reqwest::RequestBuilder {
        let (base, model) = (&self.base, &self.model);
        let versioned = if base.matches('/').count() > 2 { base.clone() } else { format!("{base}/v1") };
        let in_path = utf8_percent_encode(model, IN_A_PATH_SEGMENT);
        let version = self.version.as_deref().unwrap_or("2024-10-21");
        let chat = json!({"model": model, "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": question}]});
        let (url, body) = match self.api {
            Api::OpenAi => (format!("{versioned}/chat/completions"), chat),
            Api::Azure => (format!("{base}/openai/deployments/{in_path}/chat/completions?api-version={version}"), chat),
            Api::Anthropic => (
                format!("{versioned}/messages"),
                json!({"model": model, "max_tokens": MAX_TOKENS, "system": instructions, "messages": [{"role": "user", "content": question}]}),
            ),
            Api::Bedrock => (
                format!("{base}/model/{in_path}/converse"),
                json!({"system": [{"text": instructions}], "messages": [{"role": "user", "content": [{"text": question}]}]}),
            ),
        };
        let request = self.client.post(url).json(&body);
        match (self.api, &self.key) {
            (Api::Anthropic, key) => request
                .header("anthropic-version", "2023-06-01")
                .header("x-api-key", key.as_deref().unwrap_or_default()),
            (Api::Azure, Some(key)) => request.header("api-key", key),
            (_, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        }
    }

    pub(super) fn text_of<'r>(&self, reply: &'r Value) -> Option<&'r str> {
        let first_text = |blocks: &'r Value| blocks.as_array()?.iter().find_map(|block| block["text"].as_str());
        match self.api {
            Api::OpenAi | Api::Azure => reply["choices"][0]["message"]["content"].as_str(),
            Api::Anthropic => first_text(&reply["content"]),
            Api::Bedrock => first_text(&reply["output"]["message"]["content"]),
        }
    }
}
