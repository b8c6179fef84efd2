//! Sends payloads to a dashboard, and tries again where that may help.

use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use serde_json::Value;

use super::{Unprepared, block_on, output};
use crate::secrets::values::REDACTED;
use crate::text::shorten;

const MAX_REPLY_BYTES: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(300);
/// What a retry takes from the budget. One after a 429 with `Retry-After` takes only 1: shards may share a token's rate
/// limit, and being told when to come back is then no failure.
const RETRY_COST: u32 = 3;

#[derive(clap::Args)]
#[group(id = "uploader-args")]
pub struct Args {
    /// The dashboard's address
    #[arg(long, value_name = "URL", env = "MCP_BEHAVE_DASHBOARD_URL", hide_env_values = true)]
    dashboard_url: Option<String>,
    /// A token from that dashboard
    #[arg(long, env = "MCP_BEHAVE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// How often to try again after a 5xx, a 429 or a broken connection. A 429 with `Retry-After` gets 3 times as many
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(..=100))]
    retries: u32,
}

pub struct Uploader {
    pub endpoint: url::Url,
    token: String,
    retries: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("the dashboard answered HTTP {status}\n{body}")]
pub struct Response {
    status: StatusCode,
    body: String,
    retry_after: Option<Duration>,
}

/// Whether the dashboard refused only this payload, and may take the next.
pub fn is_payload_rejected(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|response: &Response| [400, 413, 422].contains(&response.status.as_u16()))
}

impl Args {
    pub fn uploader(&self) -> Result<Uploader, Unprepared> {
        let required = |value: &Option<String>, names: &str| {
            let value = value.as_deref().map(str::trim).filter(|value| !value.is_empty()).map(String::from);
            value.ok_or_else(|| Unprepared(anyhow!("{names} is required")))
        };
        let url = required(&self.dashboard_url, "`--dashboard-url` or MCP_BEHAVE_DASHBOARD_URL")?;
        let token = required(&self.token, "`--token` or MCP_BEHAVE_TOKEN")?;
        let endpoint = url::Url::parse(&format!("{}/api/audits", url.trim_end_matches('/'))).ok();
        let endpoint = endpoint.filter(|url| ["http", "https"].contains(&url.scheme()));
        let endpoint =
            endpoint.ok_or_else(|| Unprepared(anyhow!("the dashboard's URL must start with http:// or https://")))?;
        Ok(Uploader { endpoint, token, retries: self.retries })
    }
}

impl Uploader {
    /// Returns the dashboard's reply. To send an audit twice is safe, since it is stored once.
    pub fn send(&self, payload: &Value) -> anyhow::Result<String> {
        let (mut budget, mut backoff, mut last_response) = (self.retries * RETRY_COST, FIRST_PAUSE, None);
        loop {
            let (why, asked, cost) = match block_on(self.post(payload))?.map_err(reqwest::Error::without_url) {
                Ok(response) if response.status.is_success() => return Ok(response.body),
                Ok(response) => {
                    let is_busy = response.status == StatusCode::TOO_MANY_REQUESTS;
                    let can_wait = response.retry_after.is_none_or(|pause| pause <= MAX_PAUSE);
                    if budget == 0 || !can_wait || !(is_busy || response.status.is_server_error()) {
                        return Err(response.into());
                    }
                    let cost = if is_busy && response.retry_after.is_some() { 1 } else { RETRY_COST };
                    let response = last_response.insert(response);
                    (format!("answered HTTP {}", response.status), response.retry_after, cost)
                }
                Err(error) if budget == 0 || error.is_builder() => {
                    return last_response
                        .map_or(Err(error).context("cannot reach the dashboard"), |response| Err(response.into()));
                }
                Err(_) => ("cannot be reached".to_owned(), None, RETRY_COST),
            };
            let pause = asked.unwrap_or(backoff);
            output::info(&format!("the dashboard {why}; trying again in {:.1} s", pause.as_secs_f64()));
            std::thread::sleep(pause);
            (budget, backoff) = (budget.saturating_sub(cost), (backoff * 2).min(TIMEOUT));
        }
    }

    async fn post(&self, payload: &Value) -> reqwest::Result<Response> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("mcp-behave/", env!("CARGO_PKG_VERSION")))
            // A redirect would turn the POST into a GET, whose success would mean nothing.
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT);
        // Loading the system's certificates takes longer than a push.
        let client = if self.endpoint.scheme() == "http" { client.tls_certs_only([]) } else { client }.build()?;
        let mut response = client.post(self.endpoint.clone()).bearer_auth(&self.token).json(payload).send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < MAX_REPLY_BYTES) {
            body.extend(chunk);
        }
        let body = shorten(String::from_utf8_lossy(&body).replace(&self.token, REDACTED).trim(), MAX_REPLY_BYTES);
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|header| parse_retry_after(header.to_str().ok()?));
        tracing::debug!(status = response.status().as_u16(), ?retry_after, "the dashboard answered");
        Ok(Response { status: response.status(), body, retry_after })
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn parse_retry_after(header: &str) -> Option<Duration> {
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok();
    let seconds = header.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| Some(until()?.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(parse_retry_after("3"), Some(Duration::from_secs(3)));
        assert_eq!(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(parse_retry_after("Tue, 31 Dec 2999 23:59:59 GMT") > Some(MAX_PAUSE));
        assert_eq!((parse_retry_after("-1"), parse_retry_after("soon")), (None, None));
    }
}
