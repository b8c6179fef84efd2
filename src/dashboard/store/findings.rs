//! Reads the open findings, across servers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::acceptances::IS_IN_FORCE;
use super::sql::{containing, sql};
use super::{Page, Paging, Result, Store};
use crate::dashboard::names::UseKind;
use crate::diff::scope::Method;
use crate::model::finding::Severity;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListedFinding {
    pub server_id: i64,
    pub server: String,
    /// The last report that lists it.
    pub audit_id: i64,
    pub method: Method,
    pub fingerprint: String,
    pub rule: String,
    pub severity: Severity,
    pub subject: String,
    pub object: String,
    pub message: String,
    /// Null unless it is accepted.
    pub accepted_because: Option<String>,
    /// The reason of an acceptance that has lapsed, since the finding changed or got worse.
    pub lapsed_reason: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct FindingFilter {
    /// Words of its message, its rule or its server's name.
    pub q: Option<String>,
    pub rule: Option<String>,
    /// This one or a worse one.
    pub severity: Option<Severity>,
    /// A host that it names: a name, a URL or a parent domain.
    pub host: Option<String>,
    /// A program that it names.
    pub program: Option<String>,
    /// A file that it names: a name, a path or a folder.
    pub file: Option<String>,
    /// A server's id.
    pub server: Option<i64>,
    pub accepted: Option<bool>,
}

#[derive(Deserialize)]
pub struct Tally {
    pub name: String,
    pub count: i64,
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

impl FindingFilter {
    pub fn names(&self) -> impl Iterator<Item = (UseKind, &String)> {
        UseKind::ALL
            .into_iter()
            .zip([&self.host, &self.program, &self.file])
            .filter_map(|(kind, name)| Some((kind, name.as_ref()?)))
    }
}

impl Store {
    /// The worst first.
    pub async fn findings(&self, filter: &FindingFilter, paging: Paging) -> Result<Page<ListedFinding>> {
        let is_accepted = || sql!("COALESCE(").join(sql!(IS_IN_FORCE)).join(sql!(", FALSE)"));
        let matching = match filter.accepted {
            None => sql!("WHERE 1 = 1"),
            Some(is_wanted) => sql!(if is_wanted { "WHERE" } else { "WHERE NOT" }).join(is_accepted()),
        };
        let mut matching = matching
            .when("AND f.rule = ?", filter.rule.as_ref().map(|rule| rule.trim()))
            .when("AND f.gravity >= ?", filter.severity.map(gravity))
            .when("AND f.server_id = ?", filter.server);
        for (kind, name) in filter.names() {
            matching = matching.holding_any("mentions", &kind.fragments(name));
        }
        for word in filter.q.iter().flat_map(|text| text.split_whitespace()).take(20) {
            matching = matching.when("AND words LIKE ? ESCAPE '!'", Some(containing(&word.to_lowercase())));
        }
        let tables = sql!(
            "FROM findings f LEFT JOIN acceptances a ON a.server_id = f.server_id AND a.fingerprint = f.fingerprint"
        );
        let total = sql!("SELECT COUNT(*)").join(tables.clone()).join(matching.clone()).value(&self.readers).await?;
        let columns = sql!("SELECT f.server_id, name AS server, audit_id, method, f.fingerprint, f.rule, severity, subject, object, f.message, CASE WHEN")
            .join(is_accepted())
            .join(sql!("THEN reason END AS accepted_because, CASE WHEN NOT"))
            .join(is_accepted())
            .join(sql!("THEN reason END AS lapsed_reason"));
        let select = columns.join(tables).join(sql!("JOIN servers ON servers.id = f.server_id")).join(matching);
        let select = select.join(sql!("ORDER BY f.gravity DESC, f.server_id, position")).join(paging.limit());
        Ok(paging.of(select.all(&self.readers).await?, total))
    }

    pub async fn rules(&self) -> Result<Vec<Tally>> {
        let select = "SELECT rule AS name, COUNT(*) AS count FROM findings GROUP BY rule ORDER BY rule LIMIT 500";
        sql!(select).all(&self.readers).await
    }
}
