//! OAuth's authorization code flow, through rmcp and the user's browser.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession};
use url::Url;

use super::OAuthClient;
use super::callback::{Callback, query_value};
use crate::client::http::{Endpoint, Options, is_event_stream, is_loopback};
use crate::text::shorten;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const REGISTER: &str = "register a client there, and name it with `--client-id` and `--redirect-uri`";

/// One authorization server, which a later challenge cannot exchange for another.
pub struct Flow {
    manager: AuthorizationManager,
    issuer: Option<String>,
    /// All that has been asked for.
    pub scopes: BTreeSet<String>,
}

impl Flow {
    pub async fn discover(endpoint: &Endpoint, options: &Options, challenge: Option<&str>) -> anyhow::Result<Self> {
        let url = &endpoint.url;
        let mut manager = AuthorizationManager::new(url.as_str()).await?;
        // rmcp's own client keeps a server from steering it to private addresses, so it is replaced only where needed.
        if !options.certificates.is_empty() || is_loopback(url) {
            let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REQUEST_TIMEOUT);
            manager.with_client(http.tls_certs_merge(options.certificates.clone()).build()?)?;
        }
        if let Some(issuer) = &options.oauth.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let found = match with_well_known_metadata(endpoint, challenge).await {
            Some(completed) => manager.resolve_metadata_from_challenge(Some(&completed)).await.ok(),
            None => None,
        };
        let metadata = match found {
            Some(found) => found.metadata,
            None => manager.resolve_metadata_from_challenge(challenge).await?.metadata,
        };
        check_registration(&options.oauth, &metadata)?;
        let issuer = metadata.issuer.clone();
        manager.set_metadata(metadata);
        Ok(Self { manager, issuer, scopes: options.oauth.scopes.iter().cloned().collect() })
    }

    /// Asks for its scopes, or without any for those that the server names. `show` gets the page to visit.
    pub async fn log_in(self, client: &OAuthClient, show: &dyn Fn(&Url)) -> anyhow::Result<Self> {
        let Self { manager, issuer, scopes } = self;
        let callback = Callback::listen(client.redirect_uri.as_deref()).await?;
        let mut request =
            AuthorizationRequest::new(&callback.redirect_uri).with_client_name("mcp-behave").with_scopes(scopes);
        request.client_id.clone_from(&client.id);
        request.client_secret.clone_from(&client.secret);
        request.client_metadata_url.clone_from(&client.metadata_url);
        let session = match AuthorizationSession::new(manager, request).await {
            Ok(session) => session,
            Err((_, error)) if client.id.is_some() => return Err(error.into()),
            Err((_, error)) => bail!("{}; {REGISTER}", shorten(&error.to_string(), 300)),
        };
        let page = Url::parse(session.get_authorization_url())?;
        // The server chose this URL, and other schemes start programs.
        ensure!(["http", "https"].contains(&page.scheme()), "its login page is not an http(s) URL, and was not opened");
        show(&page);
        let returned = callback.wait(&page).await?;
        // The words of another issuer must not be shown.
        let is_issuers = query_value(&returned, "iss").is_none_or(|named| Some(named) == issuer);
        if let Some(error) = query_value(&returned, "error").filter(|_| is_issuers) {
            bail!("the authorization server answered `{}`", shorten(&error, 100));
        }
        session.handle_callback_url(returned.as_str()).await?;
        let scopes = query_value(&page, "scope").unwrap_or_default().split_whitespace().map(String::from).collect();
        Ok(Self { manager: session.auth_manager, issuer, scopes })
    }

    /// Returns whether there is a new token.
    pub async fn refresh(&self) -> bool {
        self.manager.refresh_token().await.is_ok()
    }

    pub async fn token(&self) -> anyhow::Result<String> {
        self.manager.get_access_token().await.context("the login gave no token")
    }
}

/// Completes a challenge that points to no metadata. rmcp would ask the endpoint for another with a GET, and never
/// finish reading the event stream of a server that challenges only later.
async fn with_well_known_metadata(endpoint: &Endpoint, challenge: Option<&str>) -> Option<String> {
    let challenge = challenge.unwrap_or("Bearer");
    if challenge.contains("resource_metadata") {
        return None;
    }
    for own_path in [endpoint.url.path().trim_end_matches('/'), ""] {
        let url = endpoint.url_without_credentials(&format!("/.well-known/oauth-protected-resource{own_path}"));
        let response = endpoint.http.get(url.clone()).timeout(REQUEST_TIMEOUT).send().await;
        if response.is_ok_and(|response| response.status().is_success() && !is_event_stream(&response)) {
            let separator = if challenge.contains('=') { "," } else { "" };
            return Some(format!("{challenge}{separator} resource_metadata=\"{url}\""));
        }
    }
    None
}

fn check_registration(client: &OAuthClient, metadata: &AuthorizationMetadata) -> anyhow::Result<()> {
    let takes_documents =
        metadata.additional_fields.get("client_id_metadata_document_supported").is_some_and(|is| is == true);
    if client.id.is_some()
        || metadata.registration_endpoint.is_some()
        || takes_documents && client.metadata_url.is_some()
    {
        return Ok(());
    }
    let other_way =
        if takes_documents { ", or name a client ID metadata document with `--client-metadata-url`" } else { "" };
    let nor = if client.metadata_url.is_some() { ", and takes no metadata document" } else { "" };
    bail!("its authorization server has no dynamic registration{nor}; {REGISTER}{other_way}")
}
