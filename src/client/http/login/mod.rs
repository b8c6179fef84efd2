//! `--login`: answers a server's challenges, whenever they come. A token lasts for one audit, and is never stored.

mod callback;
mod flow;

use anyhow::{Context, anyhow, ensure};
use parking_lot::{Mutex, MutexGuard};
use reqwest::header::HeaderValue;
use rmcp::transport::auth::WWWAuthenticateParams;
use serde_json::Value;
use url::Url;

use self::flow::Flow;
use super::{Endpoint, Options};
use crate::client::Failure;
use crate::secrets::redact::Redactor;

/// Logins, step-ups and refreshes together.
const MAX_TOKENS: usize = 8;

/// Who logs in. With neither an id nor a metadata document, a client is registered dynamically.
#[derive(Clone, Default)]
pub struct OAuthClient {
    pub id: Option<String>,
    pub secret: Option<String>,
    pub metadata_url: Option<String>,
    /// On loopback. `None` takes any free port.
    pub redirect_uri: Option<String>,
    /// The only authorization server that may be used.
    pub issuer: Option<String>,
    pub scopes: Vec<String>,
}

pub struct Login {
    endpoint: Endpoint,
    options: Options,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` before the first login, and after one has failed.
    flow: Option<Flow>,
    has_begun: bool,
    tokens: Vec<String>,
    bearer: Option<HeaderValue>,
    redactor: Redactor,
}

impl Login {
    pub fn new(endpoint: Endpoint, options: Options) -> Self {
        let redactor = Redactor::new(options.oauth.secret.as_deref());
        Self { endpoint, options, state: Mutex::new(State { redactor, ..State::default() }) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn bearer(&self) -> Option<HeaderValue> {
        self.state().bearer.clone()
    }

    /// A token may come in the middle of an audit, whose own list of secrets is fixed by then.
    pub(in crate::client) fn redact(&self, message: &mut Value) {
        self.state().redactor.json(message);
    }

    /// Returns whether there is a new token to try again with. `show` gets each page that the user must visit.
    pub async fn answer(&self, failure: &Failure, show: &dyn Fn(&Url)) -> anyhow::Result<bool> {
        let Failure::Http { status: Some(status @ (401 | 403)), challenge, .. } = failure else { return Ok(false) };
        let answered = self.renew(*status, challenge.as_deref(), show).await;
        answered.map_err(|error| anyhow!("{}", self.state().redactor.text(&format!("{error:#}"))))
    }

    async fn renew(&self, status: u16, challenge: Option<&str>, show: &dyn Fn(&Url)) -> anyhow::Result<bool> {
        let (flow, has_begun, tokens) = {
            let mut state = self.state();
            (state.flow.take(), std::mem::replace(&mut state.has_begun, true), state.tokens.len())
        };
        let client = &self.options.oauth;
        let (flow, is_renewed) = match flow {
            None if has_begun => return Ok(false),
            None => (Flow::discover(&self.endpoint, &self.options, challenge).await?.log_in(client, show).await?, true),
            Some(mut flow) => {
                ensure!(tokens < MAX_TOKENS, "the server still asks for another token after {MAX_TOKENS}");
                let needed =
                    challenge.and_then(|challenge| WWWAuthenticateParams::parse(challenge, &self.endpoint.url).scope);
                let asked_before = flow.scopes.len();
                // A step-up asks for the old scopes too, or the new token would lose them.
                flow.scopes.extend(needed.unwrap_or_default().split_whitespace().map(String::from));
                if flow.scopes.len() > asked_before {
                    (flow.log_in(client, show).await?, true)
                } else {
                    let is_renewed = status == 401 && flow.refresh().await;
                    (flow, is_renewed)
                }
            }
        };
        if is_renewed {
            self.keep(flow.token().await?)?;
        }
        self.state().flow = Some(flow);
        Ok(is_renewed)
    }

    fn keep(&self, token: String) -> anyhow::Result<()> {
        let mut bearer =
            HeaderValue::try_from(format!("Bearer {token}")).context("its token does not fit in a header")?;
        bearer.set_sensitive(true);
        let mut state = self.state();
        state.tokens.push(token);
        state.redactor = Redactor::new(state.tokens.iter().chain(&self.options.oauth.secret).map(String::as_str));
        state.bearer = Some(bearer);
        Ok(())
    }
}
