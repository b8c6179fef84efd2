//! The dashboard, as a running process.

/// Runs each of these tests on SQLite, and on a PostgreSQL of its own.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&super::Database::sqlite()) })*
        }
        mod postgres {
            $(#[test] #[ignore = "needs PostgreSQL"] fn $test() { super::$test(&super::Database::postgres()) })*
        }
    };
}

/// Runs each of these tests in Chromium: on one instance with SQLite, and on two with PostgreSQL behind a TLS proxy.
macro_rules! in_both_setups {
    ($($test:ident),* $(,)?) => {
        mod alone {
            $(#[test] #[ignore = "needs Chromium"] fn $test() { super::$test(&super::Site::alone()) })*
        }
        mod behind_a_proxy {
            $(#[test] #[ignore = "needs Chromium and PostgreSQL"] fn $test() { super::$test(&super::Site::behind_a_proxy()) })*
        }
    };
}

mod access;
mod api;
mod browser;
mod database;
mod durability;
mod files;
mod pages;
mod proxy;
mod review;
mod site;
mod state;
mod team;
mod traps;
mod webdriver;

use std::fs::File;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::*;
pub use database::Database;
use site::Site;

pub struct Dashboard {
    process: Child,
    log: std::path::PathBuf,
    pub origin: String,
    /// An admin's.
    pub token: String,
}

impl Dashboard {
    /// With the rate limit lifted.
    pub fn on(database: &Database) -> Self {
        Self::with(database, &["--rate-limit", "0"])
    }

    pub fn with(database: &Database, flags: &[&str]) -> Self {
        let mut dashboard = Self::without_a_token(database, flags);
        dashboard.token = database.token("admin");
        dashboard
    }

    fn without_a_token(database: &Database, flags: &[&str]) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let log = database.world.path(&format!("dashboard-{}.log", STARTED.fetch_add(1, Ordering::Relaxed)));
        let mut command = database.command(&[&["--listen", "127.0.0.1:0"], flags].concat());
        let process = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut dashboard = Self { process, log, origin: String::new(), token: String::new() };
        eventually("the dashboard listens", || {
            assert!(dashboard.process.try_wait().unwrap().is_none(), "{}", dashboard.log());
            dashboard.log().ends_with('\n') && dashboard.log().contains("for a sign-in link")
        });
        dashboard.origin = between(&dashboard.log(), "listening on ", "\n").to_owned();
        dashboard
    }

    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    fn request(&self, route: &str) -> Request {
        let (method, path) = route.split_once(' ').unwrap();
        Request::to(method, &format!("{}{path}", self.origin))
    }

    fn api(&self, route: &str) -> Request {
        self.request(route).bearer(&self.token)
    }

    pub fn get(&self, path: &str) -> Value {
        self.api(&format!("GET {path}")).send().is(200).json()
    }

    /// One field of each item of a list.
    pub fn column(&self, path: &str, field: &str) -> Value {
        self.get(path)["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
    }

    fn push(&self, server: &str, report: &Value) -> Value {
        self.api("POST /api/audits").json(&payload(server, report)).send().is(201).json()
    }

    /// The value of a `Cookie` header.
    fn sign_in(&self, token: &str) -> String {
        let reply = self.request("POST /login").body(format!("token={token}")).send().is(303);
        reply.header("set-cookie").split(';').next().unwrap().to_owned()
    }

    pub fn given_to<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("MCP_BEHAVE_DASHBOARD_URL", &self.origin).env("MCP_BEHAVE_TOKEN", &self.token)
    }
}

/// By SIGKILL.
impl Drop for Dashboard {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn real_report(target: &str) -> Value {
    World::new().run(&["--json", "--depth", "quick", "python3", target]).report
}

static HONEST: LazyLock<Value> = LazyLock::new(|| real_report("honest_server.py"));
static LEAKY: LazyLock<Value> = LazyLock::new(|| real_report("leaky_server.py"));

/// As if it were made on this day of a past month.
fn dated(report: &Value, day: u32) -> Value {
    let mut report = report.clone();
    report["started_at"] = format!("2025-01-{day:02}T12:00:00Z").into();
    report
}

fn payload(server: &str, report: &Value) -> Value {
    json!({"server": {"name": server}, "report": report})
}

#[track_caller]
fn between<'t>(text: &'t str, start: &str, end: &str) -> &'t str {
    text.split_once(start).unwrap_or_else(|| panic!("no `{start}` in:\n{text}")).1.split(end).next().unwrap()
}

struct Request(reqwest::RequestBuilder);

struct Reply {
    status: u16,
    headers: reqwest::header::HeaderMap,
    text: String,
}

impl Request {
    fn to(method: &str, url: &str) -> Self {
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        Self(client.build().unwrap().request(method.parse().unwrap(), url))
    }

    fn bearer(self, token: &str) -> Self {
        Self(self.0.bearer_auth(token))
    }

    fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    fn body(self, text: impl Into<String>) -> Self {
        Self(self.0.body(text.into()))
    }

    fn json(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    fn try_send(self) -> reqwest::Result<Reply> {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let response = self.0.send().await?;
            Ok(Reply {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                text: response.text().await?,
            })
        })
    }

    fn send(self) -> Reply {
        self.try_send().unwrap()
    }
}

impl Reply {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "no `{text}` in:\n{}", self.text);
        self
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}
