//! The dashboard's database. It holds all state, so that several instances can share one.

mod acceptances;
mod access;
mod audits;
mod findings;
mod history;
mod ingest;
mod paging;
mod servers;
mod sql;
mod states;
mod uses;
mod webhooks;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyPool, AssertSqlSafe, Executor, SqlSafeStr};

pub use acceptances::{Acceptance, AcceptanceStatus, Mark};
pub use access::{Caller, MintedToken, Role, SESSION_SECONDS, Token};
pub use audits::{Audit, AuditFilter};
pub use findings::{FindingFilter, ListedFinding, Tally};
pub use ingest::Receipt;
pub use paging::{Page, Paging};
pub use servers::{Server, ServerFilter};
pub use uses::{Usage, UseFilter, UsedName};
pub use webhooks::{AddedWebhook, Delivery, SECRET_PREFIX, Webhook};

/// A released one never changes: its checksum is in every database.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
const TIMEOUT: Duration = Duration::from_secs(5);
/// With `FULL`, a commit is on the disk before it returns.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; PRAGMA wal_autocheckpoint = 8000";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database cannot be used: {0}")]
    Unavailable(String),
    #[error("a stored record cannot be read: {0}")]
    Corrupt(String),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    /// For SQLite it has one connection: writers then queue in order, and do not poll for its lock.
    writers: AnyPool,
    /// Random, and the same for every instance on this database.
    pub name: String,
}

pub enum Location {
    Sqlite(PathBuf),
    Postgres(url::Url),
}

impl Location {
    pub fn named(name: Option<&str>) -> anyhow::Result<Self> {
        let Some(name) = name else {
            let folder = dirs::data_dir().context("there is no home folder for the database; use `--database`")?;
            return Ok(Self::Sqlite(folder.join("mcp-behave/dashboard.db")));
        };
        match name.split_once(':') {
            Some(("sqlite", path)) => {
                let path = path.strip_prefix("//").unwrap_or(path);
                let path = path.strip_suffix("?mode=rwc").unwrap_or(path);
                ensure!(!["", ":memory:"].contains(&path), "`--database sqlite:` needs the path of a file");
                Ok(Self::Sqlite(std::path::absolute(path)?))
            }
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self::Postgres(name.parse().context("the URL of `--database` is not valid")?))
            }
            _ => bail!("`--database` must be sqlite:PATH or postgres://…"),
        }
    }
}

impl Location {
    /// As `--database` takes it, with a word in place of any password. `None` for the default.
    pub fn as_flag(&self) -> Option<String> {
        match self {
            Self::Sqlite(path) if matches!(Self::named(None), Ok(Self::Sqlite(usual)) if usual == *path) => None,
            Self::Sqlite(path) => Some(format!("sqlite:{}", path.display())),
            Self::Postgres(url) => {
                let mut shown = url.clone();
                let _ = shown.set_password(url.password().map(|_| "PASSWORD"));
                let hidden = |pair: &str| match pair.split_once('=') {
                    Some((name, _)) if name.to_lowercase().contains("pass") => format!("{name}=PASSWORD"),
                    _ => pair.to_owned(),
                };
                shown.set_query(
                    url.query().map(|query| query.split('&').map(hidden).collect::<Vec<_>>().join("&")).as_deref(),
                );
                Some(shown.into())
            }
        }
    }
}

/// Without its password.
impl std::fmt::Display for Location {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(path) => write!(formatter, "{}", path.display()),
            Self::Postgres(url) => write!(formatter, "postgres://{}{}", url.host_str().unwrap_or_default(), url.path()),
        }
    }
}

impl Store {
    pub async fn open(location: &Location) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let opened = match location {
            Location::Sqlite(path) => Self::open_sqlite(path).await,
            Location::Postgres(url) => Self::open_postgres(url).await,
        };
        // sqlx repeats each cause in its own message.
        opened.map_err(|error| anyhow::anyhow!("cannot open the database {location}: {error}"))
    }

    async fn open_sqlite(path: &Path) -> anyhow::Result<Self> {
        let folder = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // sqlx has no lock for SQLite's migrations, and a token may be made while the dashboard starts.
        let lock = File::open(folder)?;
        let _ = lock.lock();
        File::options().create(true).append(true).mode(0o600).open(path)?;
        let url = format!("sqlite:{}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
        let pool = |connections| {
            AnyPoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
                .after_connect(|connection, _| Box::pin(async { connection.execute(SQLITE_SETTINGS).await.map(drop) }))
                .connect(&url)
        };
        // A pool retries in silence, which would hide why the file cannot be used.
        <sqlx::AnyConnection as sqlx::Connection>::connect(&url).await?.execute(SQLITE_SETTINGS).await?;
        let store = Self { writers: pool(1).await?, readers: pool(4).await?, name: String::new() };
        store.migrate("INTEGER PRIMARY KEY AUTOINCREMENT", "BLOB").await
    }

    async fn open_postgres(url: &url::Url) -> anyhow::Result<Self> {
        let first = <sqlx::AnyConnection as sqlx::Connection>::connect(url.as_str());
        tokio::time::timeout(TIMEOUT * 4, first).await.context("it does not answer")??;
        let pool = || AnyPoolOptions::new().max_connections(8).acquire_timeout(TIMEOUT).connect(url.as_str());
        let store = Self { writers: pool().await?, readers: pool().await?, name: String::new() };
        store.migrate("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "BYTEA").await
    }

    async fn migrate(mut self, id_type: &str, bytes_type: &str) -> anyhow::Result<Self> {
        let migration = |(version, text): (i64, &&str)| {
            let text = AssertSqlSafe(text.replace("{ID}", id_type).replace("{BYTES}", bytes_type)).into_sql_str();
            Migration::new(version, "mcp-behave".into(), MigrationType::Simple, text, false)
        };
        match Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect()).run(&self.writers).await {
            Ok(()) => {}
            Err(MigrateError::VersionMissing(format)) => {
                bail!("it has format {format}, which needs a newer mcp-behave")
            }
            Err(error) => return Err(error.into()),
        }
        let name = "INSERT INTO installation VALUES (1, ?) ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING name";
        self.name = sql::sql!(name, &new_secret()[..8]).value(&self.writers).await?.unwrap_or_default();
        self.rebuild_missing_states().await?;
        Ok(self)
    }

    /// Leaves a SQLite database as one file.
    pub async fn close(&self) {
        let closing = async {
            self.readers.close().await;
            self.writers.close().await;
        };
        let _ = tokio::time::timeout(TIMEOUT, closing).await;
    }
}

/// The time this many seconds from now, as it is stored.
fn in_seconds(seconds: i64) -> String {
    stored_time(Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap_or_default())
}

fn stored_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// 160 bits that cannot be guessed.
fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 20]>())
}
