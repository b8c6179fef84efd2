//! The web application that `push` pushes to. It knows Report, and nothing of how one is collected.

mod delivery;
mod events;
mod inbox;
mod intake;
mod names;
mod state;
mod store;
mod web;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

pub use inbox::Contents;
pub use store::{Location, Role, Store};
pub use web::check_label;

use crate::text::command_line;

/// Prints one line for the operator.
pub type Log = fn(&str);

pub struct Settings {
    pub listen: SocketAddr,
    /// The value of `--database`, without its password. `None` for the default.
    pub database: Option<String>,
    /// Where users reach it, if not at its own address.
    pub public_urls: Vec<Url>,
    /// For each token. Zero lifts the limit.
    pub pushes_a_minute: u32,
    pub watch: Option<PathBuf>,
    pub delete_after_import: bool,
    pub log: Log,
}

impl Settings {
    /// A command of `mcp-behave dashboard` that acts on this dashboard's database.
    fn command(&self, words: &[&str]) -> String {
        let database = self.database.iter().flat_map(|database| ["--database", database]);
        command_line(&["mcp-behave", "dashboard"].iter().chain(words).copied().chain(database).collect::<Vec<_>>())
    }

    fn link_command(&self) -> String {
        match self.public_urls.first() {
            Some(url) => self.command(&[
                "link",
                "--listen",
                &self.listen.to_string(),
                "--public-url",
                &url.origin().ascii_serialization(),
            ]),
            None => self.command(&["link", "--listen", &self.listen.to_string()]),
        }
    }
}

/// Until SIGINT or SIGTERM.
pub async fn serve(store: Store, mut settings: Settings) -> anyhow::Result<()> {
    let log = settings.log;
    let inbox_at = |folder| inbox::Inbox::at(folder, settings.delete_after_import, log);
    let inbox = settings.watch.as_deref().map(inbox_at).transpose()?;
    let listener = tokio::net::TcpListener::bind(settings.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", settings.listen))?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let address = listener.local_addr()?;
    settings.listen = address;
    log(&format!("listening on http://{address}"));
    if !store.has_admin().await? {
        let link = sign_in_link(&store, address, &settings.public_urls).await?;
        log(&format!("sign in, once and within an hour, at {link}"));
    }
    log(&format!("for a sign-in link, run `{}`", settings.link_command()));
    let watcher = inbox.map(|inbox| tokio::spawn(inbox.watch(store.clone())));
    let sender = tokio::spawn(delivery::run(store.clone(), origin(address, &settings.public_urls), log));
    // A request that is cut off was not acknowledged, and its client sends it again.
    tokio::select! {
        served = axum::serve(listener, web::router(store.clone(), settings)).into_future() => served?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    watcher.iter().chain([&sender]).for_each(tokio::task::JoinHandle::abort);
    Ok(())
}

fn origin(address: SocketAddr, public_urls: &[Url]) -> String {
    let own = if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    public_urls.first().map_or(format!("http://{own}"), |url| url.origin().ascii_serialization())
}

pub async fn sign_in_link(store: &Store, address: SocketAddr, public_urls: &[Url]) -> anyhow::Result<String> {
    Ok(format!("{}/login?code={}", origin(address, public_urls), store.new_link().await?))
}
