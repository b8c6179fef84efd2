//! `mcp-behave push [FILE|-]`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;

use super::{Status, Unprepared, block_on, output};
use crate::model::text::{inert, shorten};
use crate::report::push::{ServerDetails, payload};

const LARGEST_REPORT: u64 = 256 << 20;
const LONGEST_REPLY: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// A report from `mcp-behave --json`, or `-` for stdin
    #[arg(default_value = "-")]
    file: PathBuf,
    /// The dashboard's address
    #[arg(long, value_name = "URL", env = "MCP_BEHAVE_DASHBOARD_URL", hide_env_values = true)]
    dashboard_url: Option<String>,
    /// A token from that dashboard
    #[arg(long, env = "MCP_BEHAVE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    details: ServerDetails,
    /// Print what would be sent, and send nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let name = if args.file == Path::new("-") { "stdin".to_owned() } else { args.file.display().to_string() };
    let report =
        read(&args.file).and_then(|it| payload(it, &args.details).context("it has no `server_cmd` or `findings`"));
    let payload = report.with_context(|| format!("cannot read a report from {name}")).map_err(Unprepared)?;
    if args.dry_run {
        return output::print(&crate::report::json(&payload));
    }
    let required = |value: &Option<String>, names: &str| {
        let value = value.as_deref().map(str::trim).filter(|value| !value.is_empty()).map(String::from);
        value.ok_or_else(|| Unprepared(anyhow!("{names} is required")))
    };
    let url = required(&args.dashboard_url, "`--dashboard-url` or MCP_BEHAVE_DASHBOARD_URL")?;
    let token = required(&args.token, "`--token` or MCP_BEHAVE_TOKEN")?;
    let endpoint = url::Url::parse(&format!("{}/api/audits", url.trim_end_matches('/'))).ok();
    let endpoint = endpoint.filter(|url| ["http", "https"].contains(&url.scheme()));
    let endpoint =
        endpoint.ok_or_else(|| Unprepared(anyhow!("the dashboard's URL must start with http:// or https://")))?;
    let (status, body) = block_on(post(endpoint, &token, &payload))?
        .map_err(reqwest::Error::without_url)
        .context("cannot reach the dashboard")?;
    let body = shorten(body.replace(&token, crate::model::secret_values::REDACTED).trim(), LONGEST_REPLY);
    if !status.is_success() {
        bail!("the dashboard answered HTTP {status}\n{body}");
    }
    output::print(&body.lines().map(|line| format!("{}\n", inert(line))).collect::<String>())
}

fn read(file: &Path) -> anyhow::Result<Value> {
    let text = crate::files::read_text(file, LARGEST_REPORT)?;
    ensure!(!text.trim().is_empty(), "it is empty");
    serde_json::from_str(&text).context("it is not JSON")
}

async fn post(endpoint: url::Url, token: &str, payload: &Value) -> reqwest::Result<(reqwest::StatusCode, String)> {
    let client = reqwest::Client::builder()
        .user_agent(concat!("mcp-behave/", env!("CARGO_PKG_VERSION")))
        // A redirect would turn the POST into a GET, whose success would mean nothing.
        .redirect(reqwest::redirect::Policy::none())
        .timeout(TIMEOUT)
        .build()?;
    let mut response = client.post(endpoint).bearer_auth(token).json(payload).send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < LONGEST_REPLY) {
        body.extend(chunk);
    }
    Ok((response.status(), String::from_utf8_lossy(&body).into_owned()))
}
