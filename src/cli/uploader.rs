//! Sends payloads to a dashboard, and tries again where that may help.

use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::StatusCode;
use serde_json::Value;

use super::{Unprepared, block_on, output};
use crate::secrets::values::REDACTED;
use crate::text::shorten;

const LONGEST_REPLY: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Several shards may share a token, and its limit. Being told when to come back is then no failure.
const TURNS_FOR_EACH_RETRY: u32 = 3;

#[derive(clap::Args)]
#[group(id = "uploader-args")]
pub struct Args {
    /// The dashboard's address
    #[arg(long, value_name = "URL", env = "MCP_BEHAVE_DASHBOARD_URL", hide_env_values = true)]
    dashboard_url: Option<String>,
    /// A token from that dashboard
    #[arg(long, env = "MCP_BEHAVE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// How often to try again after a 429, a 5xx or a broken connection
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
pub struct Answer {
    status: StatusCode,
    body: String,
    retry_after: Option<Duration>,
}

/// Whether the dashboard refused only this payload, and may take the next.
pub fn is_about_the_payload(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|it: &Answer| [400, 413, 422].contains(&it.status.as_u16()))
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
        let (mut turns, mut backoff, mut last_answer) = (self.retries * TURNS_FOR_EACH_RETRY, FIRST_PAUSE, None);
        loop {
            let (why, asked, cost) = match block_on(self.post(payload))?.map_err(reqwest::Error::without_url) {
                Ok(answer) if answer.status.is_success() => return Ok(answer.body),
                Ok(answer) => {
                    let is_busy = answer.status == StatusCode::TOO_MANY_REQUESTS;
                    let can_wait = answer.retry_after.is_none_or(|it| it <= LONGEST_PAUSE);
                    if turns == 0 || !can_wait || !(is_busy || answer.status.is_server_error()) {
                        return Err(answer.into());
                    }
                    let cost = if is_busy && answer.retry_after.is_some() { 1 } else { TURNS_FOR_EACH_RETRY };
                    let answer = last_answer.insert(answer);
                    (format!("answered HTTP {}", answer.status), answer.retry_after, cost)
                }
                Err(error) if turns == 0 || error.is_builder() => {
                    return last_answer.map_or(Err(error).context("cannot reach the dashboard"), |it| Err(it.into()));
                }
                Err(_) => ("cannot be reached".to_owned(), None, TURNS_FOR_EACH_RETRY),
            };
            let pause = asked.unwrap_or(backoff);
            output::note(&format!("mcp-behave: the dashboard {why}; trying again in {:.1} s", pause.as_secs_f64()));
            std::thread::sleep(pause);
            (turns, backoff) = (turns.saturating_sub(cost), (backoff * 2).min(TIMEOUT));
        }
    }

    async fn post(&self, payload: &Value) -> reqwest::Result<Answer> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("mcp-behave/", env!("CARGO_PKG_VERSION")))
            // A redirect would turn the POST into a GET, whose success would mean nothing.
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT);
        // Loading the system's certificates takes longer than a push.
        let client = if self.endpoint.scheme() == "http" { client.tls_certs_only([]) } else { client }.build()?;
        let mut response = client.post(self.endpoint.clone()).bearer_auth(&self.token).json(payload).send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < LONGEST_REPLY) {
            body.extend(chunk);
        }
        Ok(Answer {
            status: response.status(),
            body: shorten(String::from_utf8_lossy(&body).replace(&self.token, REDACTED).trim(), LONGEST_REPLY),
            retry_after: response
                .headers()
                .get(reqwest::header::RETRY_AFTER)
                .and_then(|it| pause_in(it.to_str().ok()?)),
        })
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn pause_in(header: &str) -> Option<Duration> {
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok();
    let seconds = header.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.or_else(|| Some(until()?.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(pause_in("3"), Some(Duration::from_secs(3)));
        assert_eq!(pause_in("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(pause_in("Tue, 31 Dec 2999 23:59:59 GMT") > Some(LONGEST_PAUSE));
        assert_eq!((pause_in("-1"), pause_in("soon")), (None, None));
    }
}
