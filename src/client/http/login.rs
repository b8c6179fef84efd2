//! `--login`: OAuth through rmcp and the user's browser. The token lasts for one audit, and is never stored.

use std::time::Duration;

use anyhow::{Context, ensure};
use rmcp::transport::auth::{AuthorizationManager, AuthorizationRequest, OAuthState};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use url::Url;

use super::{Endpoint, Options, is_loopback};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(300);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CALLBACK: &str = "/callback";

/// `show` gets the page that the user must visit. Returns an access token.
pub async fn log_in(
    endpoint: &Endpoint,
    options: &Options,
    challenge: Option<String>,
    show: &dyn Fn(&Url),
) -> anyhow::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let here = format!("http://{}", listener.local_addr()?);
    let mut manager = AuthorizationManager::new(endpoint.url.as_str()).await?;
    // rmcp's own client keeps a server from steering it to private addresses, so it is replaced only where needed.
    if !options.certificates.is_empty() || is_loopback(&endpoint.url) {
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REQUEST_TIMEOUT);
        manager.with_client(http.tls_certs_merge(options.certificates.clone()).build()?)?;
    }
    let mut state = OAuthState::Unauthorized(manager);
    let request = AuthorizationRequest::new(format!("{here}{CALLBACK}")).with_client_name("mcp-behave");
    state.start_authorization(challenge.into_iter().fold(request, AuthorizationRequest::with_challenge)).await?;
    let page = Url::parse(&state.get_authorization_url().await?)?;
    // The server chose this URL, and other schemes start programs.
    ensure!(["http", "https"].contains(&page.scheme()), "its login page is not an http(s) URL, and was not opened");
    show(&page);
    let path = tokio::time::timeout(LOGIN_TIMEOUT, callback(&listener))
        .await
        .context("nobody logged in within 5 minutes")??;
    state.handle_callback_url(&format!("{here}{path}")).await?;
    Ok(state.into_authorization_manager().context("the login did not finish")?.get_access_token().await?)
}

async fn callback(listener: &TcpListener) -> std::io::Result<String> {
    loop {
        let (mut browser, _) = listener.accept().await?;
        let mut line = String::new();
        let mut reader = BufReader::new((&mut browser).take(16 << 10));
        // Browsers open spare connections, and say nothing on them.
        let _ = tokio::time::timeout(Duration::from_secs(1), reader.read_line(&mut line)).await;
        if let Some(path) = line.split(' ').nth(1).filter(|path| path.starts_with(CALLBACK)) {
            let _ = browser
                .write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nYou can close this page.\n")
                .await;
            return Ok(path.to_owned());
        }
    }
}
