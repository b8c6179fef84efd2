//! `mcp-behave dashboard`

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use url::Url;

use super::{Status, output, print_error};
use crate::dashboard::{self, Contents, Location, Role, Settings, Store};
use crate::report::columns;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// sqlite:PATH or postgres://… [default: SQLite, in the data folder]
    #[arg(long, value_name = "URL", env = "MCP_BEHAVE_DATABASE_URL", hide_env_values = true, global = true)]
    database: Option<String>,
    #[command(flatten)]
    address: Address,
    /// Import the *.json and *.jsonl files that appear in this folder
    #[arg(long, value_name = "DIR")]
    watch: Option<PathBuf>,
    /// Delete an imported file, and do not move it to `imported/`
    #[arg(long, requires = "watch")]
    delete_after_import: bool,
    /// How many pushes a minute each token may make; 0 lifts the limit
    #[arg(long, value_name = "N", env = "MCP_BEHAVE_RATE_LIMIT", default_value_t = 20)]
    rate_limit: u32,
}

#[derive(clap::Args)]
struct Address {
    /// An address and a port, or only a port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = socket_address)]
    listen: SocketAddr,
    /// Where users reach it, if by a name or through a proxy. It can be repeated
    #[arg(long, value_name = "URL", env = "MCP_BEHAVE_PUBLIC_URL", value_delimiter = ',', value_parser = base_url)]
    public_url: Vec<Url>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Mint, list or revoke tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Print a link that signs an admin in, once and within an hour
    Link(Address),
    /// Store the reports of these files, or of stdin for `-`
    Import {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
}

#[derive(clap::Subcommand)]
enum TokenCommand {
    /// Print a new token. It is shown only this once
    Create {
        /// Who or what will use it
        #[arg(value_parser = dashboard::check_label)]
        name: String,
        /// What it may do
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        role: Role,
    },
    /// List the tokens
    List,
    /// Revoke the token with this id or name
    Revoke { token: String },
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let only_port =
        text.trim_start_matches(':').parse::<u16>().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    only_port.ok().or_else(resolved).ok_or("it must be a port, or an address and a port, as in 127.0.0.1:8787")
}

fn base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.path() == "/");
    url.ok_or("it must be a URL with no path, as in https://audits.example.test")
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let location = Location::named(args.database.as_deref())?;
    if args.command.is_some() && matches!(&location, Location::Sqlite(path) if !path.exists()) {
        output::info(&format!("making a new database, {location}; `--database` names another"));
    }
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
        let store = Store::open(&location).await?;
        let status = match &args.command {
            Some(Command::Token(command)) => token(command, &store).await,
            Some(Command::Import { files }) => import(files, &store).await,
            Some(Command::Link(Address { listen, public_url })) => {
                output::print(&(dashboard::sign_in_link(&store, *listen, public_url).await? + "\n"))
            }
            None => serve(args, &store, &location).await,
        };
        store.close().await;
        status
    })
}

async fn serve(args: Args, store: &Store, location: &Location) -> anyhow::Result<Status> {
    let Args { address: Address { listen, public_url }, watch, delete_after_import, rate_limit, .. } = args;
    if !listen.ip().is_loopback() && public_url.iter().all(|url| url.scheme() != "https") {
        output::warn(
            "tokens cross the network as plain text; put a TLS proxy in front, and name it with `--public-url`",
        );
    }
    output::info(&format!("the database is {location}"));
    let (log, database) = (output::info, location.as_flag());
    let settings = Settings {
        listen,
        database,
        public_urls: public_url,
        pushes_a_minute: rate_limit,
        watch,
        delete_after_import,
        log,
    };
    dashboard::serve(store.clone(), settings).await.map(|()| Status::Passed)
}

async fn token(command: &TokenCommand, store: &Store) -> anyhow::Result<Status> {
    match command {
        TokenCommand::Create { name, role } => output::print(&(store.mint_token(name, *role).await?.token + "\n")),
        TokenCommand::List => {
            let rows = store.tokens().await?.into_iter().map(|token| {
                let last_used = token.last_used_at.unwrap_or("never".into());
                vec![token.id.to_string(), token.name, token.role.to_string(), token.created_at, last_used]
            });
            output::print(&columns(&["id", "name", "role", "minted", "last used"], rows.collect()))
        }
        TokenCommand::Revoke { token } => {
            let mut named = store.tokens().await?;
            named.retain(|stored| stored.name == *token || stored.id.to_string() == *token);
            ensure!(named.len() < 2, "several tokens go by `{token}`; give an id from `token list`");
            let found = named.first().with_context(|| format!("no token has the id or the name `{token}`"))?;
            store.revoke_token(found.id).await?;
            output::info(&format!("revoked {}", found.name));
            Ok(Status::Passed)
        }
    }
}

async fn import(files: &[PathBuf], store: &Store) -> anyhow::Result<Status> {
    let mut status = Status::Passed;
    for file in files {
        let contents = Contents::of(file);
        output::info(&format!("{}: imported {}", file.display(), contents.store(store, file).await?));
        for problem in &contents.problems {
            status = print_error(&anyhow!("cannot import from {}: {problem}", file.display()));
        }
    }
    Ok(status)
}
