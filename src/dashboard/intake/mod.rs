//! From what was pushed to what is stored. All of it is hostile text, and nothing here has a side effect.

mod complete;
mod index;
mod python;

use std::io::Write;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use index::{IndexedFinding, IndexedUse, shown};

use crate::diff::outline::Outline;
use crate::model::report::{Counts, Report, SCHEMA_VERSION, ToolCoverage};
use crate::text::{sha256, shorten};

pub const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_DETAIL_CHARS: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum InvalidPush {
    #[error("it is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("its report has schema_version {0}, and this dashboard knows only {SCHEMA_VERSION}")]
    UnknownVersion(String),
    #[error("it is no audit: {0}")]
    Shape(String),
}

/// The body of a push. It needs `report`, or else `findings`.
#[derive(Deserialize, JsonSchema)]
pub struct Payload {
    server: ServerDetails,
    #[serde(default)]
    audit: python::Audit,
    #[serde(default)]
    tools: Vec<Value>,
    findings: Option<Vec<python::Finding>>,
    /// What `mcp-behave --json` prints. Where it is there, it is what counts.
    #[serde(default)]
    report: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerDetails {
    /// Audits with the same name are one server's.
    pub name: String,
    pub category: Option<String>,
    pub description: Option<String>,
    pub author: Option<String>,
    pub github_url: Option<String>,
    pub npm_package: Option<String>,
}

pub struct Submission {
    pub server: ServerDetails,
    /// The same for the same audit of the same server.
    pub digest: String,
    /// The Python tool's reports have no date.
    pub audited_at: Option<Timestamp>,
    pub version: String,
    pub tools: ToolCoverage,
    pub index: Index,
    pub gzipped_json: Vec<u8>,
}

/// All that is derived from a report, and so can be made again from the stored one.
pub struct Index {
    pub outline: Outline,
    pub risk_score: u8,
    pub is_complete: bool,
    pub counts: Counts,
    pub search: String,
    pub findings: Vec<IndexedFinding>,
    pub uses: Vec<IndexedUse>,
    /// The client whose config has it.
    pub client: Option<String>,
    pub is_guarded: bool,
    pub is_disabled: bool,
}

impl Index {
    pub fn of(server: &str, report: &Report) -> Self {
        let (uses, origin) = (index::uses(report), &report.target.origin);
        Self {
            outline: Outline::of(report),
            risk_score: report.risk_score.min(100),
            is_complete: report.coverage.complete,
            counts: Counts { hidden: report.counts.hidden, ..Counts::of(&report.findings, &report.ignored) },
            search: index::search(server, report),
            findings: index::findings(report, &uses),
            uses,
            client: origin.client.as_ref().map(|client| shorten(client, 100)),
            is_guarded: origin.is_guarded,
            is_disabled: origin.is_disabled,
        }
    }
}

impl Submission {
    pub fn parse(body: &[u8]) -> Result<Self, InvalidPush> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        Self::of(serde_json::from_slice(body).map_err(InvalidPush::NotJson)?)
    }

    pub fn of(mut body: Value) -> Result<Self, InvalidPush> {
        for version in [&body["schema_version"], &body["report"]["schema_version"]] {
            if !version.is_null() && *version != SCHEMA_VERSION {
                return Err(InvalidPush::UnknownVersion(shorten(&version.to_string(), 20)));
            }
        }
        if !body.is_object() {
            return Err(InvalidPush::Shape("it must be an object".to_owned()));
        }
        if body["server"].is_null() && body["server_cmd"].is_array() {
            return Err(InvalidPush::Shape(
                "it is a bare report; `mcp-behave push` adds the `server` that it needs".to_owned(),
            ));
        }
        let report = body["report"].take();
        let payload = Payload { report, ..read(&body, "")? };
        if payload.server.name.trim().is_empty() {
            return Err(InvalidPush::Shape("`server.name` is empty".to_owned()));
        }
        let mut json =
            if payload.report["schema_version"].is_null() { python::report(&payload)? } else { payload.report };
        let report = complete::report(&mut json, &payload.server.name)?;
        let text = json.to_string();
        let version =
            report.target.package.as_ref().map(|package| &package.version).or(report.target.server_version.as_ref());
        let started_at = report.started_at.parse::<Timestamp>().ok();
        Ok(Self {
            digest: sha256(serde_json::json!([payload.server.name, sha256(&text)]).to_string()),
            // A date in the future would hide every audit until then.
            audited_at: started_at.map(|at| at.clamp(Timestamp::UNIX_EPOCH, Timestamp::now())),
            version: version.map(|version| shorten(version, 40)).unwrap_or_default(),
            index: Index::of(&payload.server.name, &report),
            tools: report.coverage.tools,
            server: payload.server.shortened(),
            gzipped_json: gzip(&text),
        })
    }
}

impl ServerDetails {
    fn shortened(mut self) -> Self {
        let Self { category, description, author, github_url, npm_package, .. } = &mut self;
        for detail in [category, description, author, github_url, npm_package].into_iter().flatten() {
            *detail = shorten(detail, MAX_DETAIL_CHARS);
        }
        self
    }
}

/// An error names the field, below `prefix`.
fn read<'v, T: Deserialize<'v>>(value: &'v Value, prefix: &str) -> Result<T, InvalidPush> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{prefix}.{}", error.path());
        let place = Some(path.trim_matches('.')).filter(|path| !path.is_empty()).map(|path| format!("`{path}`: "));
        InvalidPush::Shape(shorten(&format!("{}{}", place.unwrap_or_default(), error.inner()), 400))
    })
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}
