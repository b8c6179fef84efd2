//! The flags for a server that speaks HTTP.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use reqwest::Certificate;
use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use crate::client::http::{OAuthClient, Options, is_loopback};
use crate::model::endpoint::Transport;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "HTTP")]
#[group(id = "http-args")]
pub struct Args {
    /// How to talk to the server [default: detected]
    #[arg(long, value_enum, ignore_case = true)]
    pub transport: Option<Transport>,
    /// The path or URL at which a launched server listens [default: detected]
    #[arg(long)]
    url: Option<String>,
    /// Send this header to the server's endpoint
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    pub header: Vec<String>,
    /// Also trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Vec<PathBuf>,
    /// If a remote server asks for it, log in through the browser
    #[arg(long)]
    pub login: bool,
    /// Log in as this registered client. Its secret, if it has one, is read from MCP_BEHAVE_CLIENT_SECRET
    #[arg(long, value_name = "ID", requires = "login")]
    client_id: Option<String>,
    /// That secret, where other users' seeing the command line does not matter
    #[arg(long, value_name = "SECRET", requires = "client_id")]
    client_secret: Option<String>,
    /// Log in as the client that this client ID metadata document describes
    #[arg(long, value_name = "URL", requires = "login", conflicts_with = "client_id")]
    client_metadata_url: Option<String>,
    /// The client's registered redirect URI, on loopback [default: http://127.0.0.1:PORT/callback, on any free port]
    #[arg(long, value_name = "URL", requires = "login")]
    redirect_uri: Option<String>,
    /// Log in only at this authorization server, whichever the server names
    #[arg(long, value_name = "URL", requires = "login")]
    issuer: Option<String>,
    /// The scopes to ask for at first [default: those that the server names]
    #[arg(long, value_name = "SCOPES", requires = "login")]
    scope: Vec<String>,
}

impl Args {
    /// `None` if the words are a command.
    pub fn remote_url(&self, words: &[String]) -> anyhow::Result<Option<Url>> {
        let Some((scheme, _)) = words[0].split_once("://") else { return Ok(None) };
        ensure!(
            ["http", "https"].contains(&&*scheme.to_lowercase()),
            "a server's URL must start with http:// or https://"
        );
        ensure!(words.len() == 1, "nothing may follow a server's URL; flags go before it");
        ensure!(self.transport != Some(Transport::Stdio), "`--transport stdio` needs a command, and not a URL");
        Url::parse(&words[0]).map(Some).context("the server's URL is not valid")
    }

    pub fn launched_url(&self) -> anyhow::Result<Option<Url>> {
        let parse = |text: &str| Url::parse("http://localhost")?.join(text);
        let url = self.url.as_deref().map(parse).transpose().context("`--url` is neither a path nor a URL")?;
        ensure!(url.as_ref().is_none_or(|url| url.scheme() == "http"), "`--url` must be a path or an http:// URL");
        Ok(url)
    }

    pub fn options(&self) -> anyhow::Result<Options> {
        let mut options = Options { oauth: self.oauth_client()?, ..Options::default() };
        for header in &self.header {
            // The value may be a secret, so no message quotes it.
            let (name, value) = header.split_once(':').context("`--header` must have the form `Name: value`")?;
            let name = HeaderName::try_from(name.trim()).context("`--header` has an invalid name")?;
            let value = HeaderValue::try_from(value.trim())
                .with_context(|| format!("the header {name} has an invalid value"))?;
            options.headers.append(name, value);
        }
        for file in &self.ca_cert {
            let unreadable = || format!("cannot read certificates from {}", file.display());
            let found = Certificate::from_pem_bundle(&std::fs::read(file).with_context(unreadable)?)
                .with_context(unreadable)?;
            ensure!(!found.is_empty(), "{}: it has none in PEM form", unreadable());
            options.certificates.extend(found);
        }
        Ok(options)
    }

    fn oauth_client(&self) -> anyhow::Result<OAuthClient> {
        let fits = |text: &Option<String>, is_right: fn(Url) -> bool| {
            text.as_ref().is_none_or(|text| Url::parse(text).is_ok_and(is_right))
        };
        ensure!(
            fits(&self.client_metadata_url, |url| url.scheme() == "https" && url.path() != "/"),
            "`--client-metadata-url` must be an https:// URL with a path"
        );
        let is_local = |url: Url| url.scheme() == "http" && is_loopback(&url) && url.host_str() != Some("0.0.0.0");
        ensure!(
            fits(&self.redirect_uri, is_local),
            "`--redirect-uri` must be an http:// URL on loopback, such as http://localhost:3000/callback"
        );
        ensure!(fits(&self.issuer, |url| url.has_host()), "`--issuer` must be a URL");
        ensure!(self.client_id.as_ref().is_none_or(|id| !id.trim().is_empty()), "`--client-id` is empty");
        let secret = self.client_secret.clone().or_else(|| std::env::var("MCP_BEHAVE_CLIENT_SECRET").ok());
        let scopes = self.scope.iter().flat_map(|scopes| scopes.split([' ', ','])).filter(|scope| !scope.is_empty());
        Ok(OAuthClient {
            id: self.client_id.clone(),
            secret: secret
                .map(|secret| secret.trim().to_owned())
                .filter(|secret| !secret.is_empty() && self.client_id.is_some()),
            metadata_url: self.client_metadata_url.clone(),
            redirect_uri: self.redirect_uri.clone(),
            issuer: self.issuer.clone(),
            scopes: scopes.map(String::from).collect(),
        })
    }
}

/// If this fails, the user still has the URL on the terminal.
pub fn open_in_browser(page: &Url) {
    let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or_else(|| "xdg-open".into()));
    browser.arg(page.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::spawn(move || browser.status());
}
