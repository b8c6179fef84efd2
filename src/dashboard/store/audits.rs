//! Reads audits and their reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Sql, sql};
use super::{Page, Paging, Result, Store, StoreError};
use crate::diff::scope::Method;
use crate::model::finding::Severity;
use crate::model::report::{Report, Verdict};
use crate::text::counted;

/// The columns of a [`Summary`] that a server takes from its latest audit.
pub(super) const OF_THE_RUN: &str =
    "audited_at, method, version, tools, tools_reached, NULLIF(previous_audit, 0) AS previous_audit, changed";

/// What a list says of one audit.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub audited_at: String,
    pub method: Method,
    /// The server's own.
    pub version: String,
    pub verdict: Verdict,
    pub risk_score: i64,
    pub tools: i64,
    pub tools_reached: i64,
    pub critical: i64,
    pub high: i64,
    pub medium: i64,
    pub low: i64,
    pub info: i64,
    /// Findings that count, and that no report lists.
    pub unlisted: i64,
    /// Findings that a policy ignores.
    pub ignored: i64,
    pub previous_audit: Option<i64>,
    /// Since the previous report of its method, in a few words. Empty if nothing did.
    pub changed: String,
}

impl Summary {
    /// As in "3 of 4 tools", or what was done in place of calling them.
    pub fn coverage(&self) -> String {
        match self.method {
            Method::Audit | Method::Watch => {
                format!("{} of {}", self.tools_reached, counted(self.tools as usize, "tool"))
            }
            Method::Guard => "only denials".to_owned(),
            _ => "not run".to_owned(),
        }
    }

    /// Leaves out the severities with no findings.
    pub fn counts(&self) -> Vec<(Severity, i64)> {
        let counts = [self.critical, self.high, self.medium, self.low, self.info];
        Severity::WORST_FIRST.into_iter().zip(counts).filter(|(_, count)| *count > 0).collect()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    pub id: i64,
    pub server_id: i64,
    pub server: String,
    pub received_at: String,
    /// A token's name, or a file's.
    pub pushed_by: String,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct AuditFilter {
    /// A server's id.
    pub server: Option<i64>,
    pub verdict: Option<Verdict>,
}

pub(super) fn unzip(gzipped: &[u8]) -> Result<String> {
    std::io::read_to_string(flate2::read::GzDecoder::new(gzipped))
        .map_err(|error| StoreError::Corrupt(error.to_string()))
}

fn select() -> Sql {
    sql!(
        "SELECT audits.id, server_id, name AS server, received_at, pushed_by,
        verdict, risk_score, critical, high, medium, low, info, unlisted, ignored,"
    )
    .join(sql!(OF_THE_RUN))
    .join(sql!("FROM audits JOIN servers ON servers.id = server_id"))
}

impl Store {
    /// The newest first.
    pub async fn audits(&self, filter: &AuditFilter, paging: Paging) -> Result<Page<Audit>> {
        let matching = sql!("FROM audits WHERE 1 = 1")
            .when("AND server_id = ?", filter.server)
            .when("AND verdict = ?", filter.verdict.map(|verdict| verdict.to_string()));
        let total = sql!("SELECT COUNT(*)").join(matching.clone()).value(&self.readers).await?;
        let order = || sql!("ORDER BY audited_at DESC, audits.id DESC");
        let ids = sql!("WHERE audits.id IN (SELECT id").join(matching).join(order()).join(paging.limit());
        Ok(paging.of(select().join(ids).join(sql!(")")).join(order()).all(&self.readers).await?, total))
    }

    pub async fn audit(&self, id: i64) -> Result<Option<Audit>> {
        select().join(sql!("WHERE audits.id = ?", id)).first(&self.readers).await
    }

    /// As JSON, with whatever a later release added to it.
    pub async fn report_text(&self, id: i64) -> Result<Option<String>> {
        let select = sql!("SELECT gzipped_json FROM reports WHERE audit_id = ?", id);
        select.value::<Vec<u8>>(&self.readers).await?.map(|gzipped| unzip(&gzipped)).transpose()
    }

    pub async fn report(&self, id: i64) -> Result<Option<Report>> {
        Ok(self.report_text(id).await?.map(|text| serde_json::from_str(&text)).transpose()?)
    }
}
