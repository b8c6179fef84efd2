//! Reads what the latest audits found and saw, across servers, and keeps the triage.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Sql, containing, sql};
use super::{Page, Paging, Result, Store, in_seconds};
use crate::dashboard::intake::mention;
use crate::model::behavior::Kind;
use crate::model::finding::{Finding, Severity};

const IS_ACCEPTED: &str =
    "acceptances a ON a.server_id = f.server_id AND a.fingerprint = f.fingerprint AND a.gravity >= f.gravity";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListedFinding {
    pub server_id: i64,
    pub server: String,
    pub audit_id: i64,
    pub fingerprint: String,
    pub rule: String,
    pub severity: Severity,
    pub subject: String,
    pub object: String,
    pub message: String,
    /// Null unless it is accepted.
    pub accepted_because: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct FindingFilter {
    /// Text in its message.
    pub q: Option<String>,
    pub rule: Option<String>,
    /// This one or a worse one.
    pub severity: Option<Severity>,
    /// A host that it names.
    pub host: Option<String>,
    /// A program that it names.
    pub program: Option<String>,
    /// A server's id.
    pub server: Option<i64>,
    pub accepted: Option<bool>,
}

/// One server's use of a host or a program, whether or not that is a finding.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub server_id: i64,
    pub server: String,
    pub audit_id: i64,
    pub name: String,
    /// The first few tools, or "the server".
    pub used_by: String,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct UseFilter {
    #[serde(default)]
    pub kind: UseKind,
    /// The whole name.
    pub name: Option<String>,
    /// A part of the name.
    pub q: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UseKind {
    #[default]
    Hosts,
    Programs,
}

impl UseKind {
    pub fn kind(self) -> Kind {
        if self == Self::Hosts { Kind::Hosts } else { Kind::Programs }
    }
}

#[derive(Deserialize)]
pub struct Tally {
    pub name: String,
    pub count: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    pub fingerprint: String,
    pub rule: String,
    /// As it was when it was accepted.
    pub message: String,
    pub reason: String,
    pub accepted_by: String,
    pub accepted_at: String,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    gravity: i64,
}

impl Acceptance {
    /// It lapses if the finding gets worse than it was when it was accepted.
    pub fn covers(&self, finding: &Finding) -> bool {
        self.gravity >= gravity(finding.severity)
    }
}

/// A severity's rank in the column `gravity`. It is stored, so it must not depend on the enum's order.
pub(super) fn gravity(severity: Severity) -> i64 {
    match severity {
        Severity::Info => 10,
        Severity::Low => 20,
        Severity::Medium => 30,
        Severity::High => 40,
        Severity::Critical => 50,
    }
}

impl UseFilter {
    fn conditions(&self) -> Sql {
        let plain = |text: &String| text.trim().to_lowercase();
        sql!("WHERE kind = ?", self.kind.kind().to_string())
            .when("AND uses.name = ?", self.name.as_ref().map(plain))
            .when("AND uses.name LIKE ? ESCAPE '!'", self.q.as_ref().map(|text| containing(&plain(text))))
    }
}

impl Store {
    /// The worst first.
    pub async fn findings(&self, filter: &FindingFilter, paging: Paging) -> Result<Page<ListedFinding>> {
        let naming = |kind, name: &Option<String>| name.as_ref().map(|name| containing(&mention(kind, name.trim())));
        let matching = sql!(match filter.accepted {
            None => "WHERE 1 = 1",
            Some(true) => "WHERE reason IS NOT NULL",
            Some(false) => "WHERE reason IS NULL",
        })
        .when("AND f.rule = ?", filter.rule.as_ref())
        .when("AND f.gravity >= ?", filter.severity.map(gravity))
        .when("AND f.server_id = ?", filter.server)
        .when("AND mentions LIKE ? ESCAPE '!'", naming(Kind::Hosts, &filter.host))
        .when("AND mentions LIKE ? ESCAPE '!'", naming(Kind::Programs, &filter.program))
        .when("AND LOWER(f.message) LIKE LOWER(?) ESCAPE '!'", filter.q.as_ref().map(|text| containing(text.trim())));
        let tables = sql!("FROM findings f LEFT JOIN").join(sql!(IS_ACCEPTED));
        let total = sql!("SELECT COUNT(*)").join(tables.clone()).join(matching.clone()).value(&self.readers).await?;
        let columns =
            "SELECT f.server_id, name AS server, latest_audit AS audit_id, f.fingerprint, f.rule, severity, subject,
            object, f.message, reason AS accepted_because";
        let select = sql!(columns).join(tables).join(sql!("JOIN servers ON servers.id = f.server_id")).join(matching);
        let select = select.join(sql!("ORDER BY f.gravity DESC, f.server_id, position")).join(paging.limit());
        Ok(paging.of(select.all(&self.readers).await?, total))
    }

    pub async fn rules(&self) -> Result<Vec<Tally>> {
        let select = "SELECT rule AS name, COUNT(*) AS count FROM findings GROUP BY rule ORDER BY rule LIMIT 500";
        sql!(select).all(&self.readers).await
    }

    pub async fn uses(&self, filter: &UseFilter, paging: Paging) -> Result<Page<Usage>> {
        let total = sql!("SELECT COUNT(*) FROM uses").join(filter.conditions()).value(&self.readers).await?;
        let select = "SELECT server_id, servers.name AS server, latest_audit AS audit_id, uses.name, used_by
            FROM uses JOIN servers ON servers.id = server_id";
        let select = sql!(select).join(filter.conditions()).join(sql!("ORDER BY uses.name, server_id"));
        Ok(paging.of(select.join(paging.limit()).all(&self.readers).await?, total))
    }

    /// Each host or program, with the number of servers that use it.
    pub async fn most_used(&self, filter: &UseFilter, paging: Paging) -> Result<Page<Tally>> {
        let total =
            sql!("SELECT COUNT(DISTINCT name) FROM uses").join(filter.conditions()).value(&self.readers).await?;
        let select = sql!("SELECT name, COUNT(*) AS count FROM uses").join(filter.conditions());
        let select = select.join(sql!("GROUP BY name ORDER BY count DESC, name")).join(paging.limit());
        Ok(paging.of(select.all(&self.readers).await?, total))
    }

    pub async fn acceptances(&self, server_id: i64) -> Result<Vec<Acceptance>> {
        sql!("SELECT * FROM acceptances WHERE server_id = ? ORDER BY accepted_at", server_id).all(&self.readers).await
    }

    /// `None` unless the server's latest audit has the finding.
    pub async fn accept(
        &self,
        server_id: i64,
        fingerprint: &str,
        reason: &str,
        by: &str,
    ) -> Result<Option<Acceptance>> {
        let upsert =
            "INSERT INTO acceptances SELECT server_id, fingerprint, MAX(gravity), MIN(rule), MIN(message), ?, ?, ?
            FROM findings
            WHERE server_id = ? AND fingerprint = ? GROUP BY server_id, fingerprint
            ON CONFLICT (server_id, fingerprint) DO UPDATE SET gravity = excluded.gravity, reason = excluded.reason,
                accepted_by = excluded.accepted_by, accepted_at = excluded.accepted_at
            RETURNING *";
        sql!(upsert, reason, by, in_seconds(0), server_id, fingerprint).first(&self.writers).await
    }

    /// Returns whether it was accepted.
    pub async fn reopen(&self, server_id: i64, fingerprint: &str) -> Result<bool> {
        let delete = sql!("DELETE FROM acceptances WHERE server_id = ? AND fingerprint = ?", server_id, fingerprint);
        Ok(delete.run(&self.writers).await? > 0)
    }
}
