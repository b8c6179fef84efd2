//! Reads the fleet: each server as its latest audit shows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::audits::{SUMMARY, Summary};
use super::sql::{Sql, containing, sql};
use super::{Page, Paging, Result, Store, Tally};
use crate::model::report::Verdict;

const TABLES: &str = "FROM servers JOIN audits ON audits.id = latest_audit";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Server {
    pub id: i64,
    pub name: String,
    pub category: String,
    pub description: String,
    pub author: String,
    pub github_url: String,
    pub npm_package: String,
    /// The path of its badge, which needs no token.
    pub badge: String,
    /// How many it has.
    pub audits: i64,
    pub latest_audit: i64,
    /// How many findings of that audit are accepted.
    pub accepted: i64,
    #[serde(flatten)]
    pub latest: Summary,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct ServerFilter {
    /// Text in its name, its description, its author or a tool's name.
    pub q: Option<String>,
    pub verdict: Option<Verdict>,
    pub category: Option<String>,
    /// Only those whose latest audit differs from the one before.
    #[serde(default)]
    pub changed: bool,
    #[serde(default)]
    pub sort: Sort,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    #[default]
    Risk,
    Name,
    Newest,
    Oldest,
}

fn select() -> Sql {
    let columns = "SELECT servers.id, name, COALESCE(NULLIF(category, ''), 'other') AS category, description, author,
        github_url, npm_package, '/badge/' || badge_key || '.svg' AS badge, audits, latest_audit,
        (SELECT COUNT(*) FROM acceptances a JOIN findings f USING (server_id, fingerprint)
            WHERE server_id = servers.id AND a.gravity >= f.gravity) AS accepted,";
    sql!(columns).join(sql!(SUMMARY)).join(sql!(TABLES))
}

impl Store {
    pub async fn servers(&self, filter: &ServerFilter, paging: Paging) -> Result<Page<Server>> {
        let text = "AND (search || ' ' || LOWER(description || ' ' || author || ' ' || npm_package)) LIKE ? ESCAPE '!'";
        let matching = sql!(TABLES)
            .join(sql!(if filter.changed { "WHERE changed <> ''" } else { "WHERE 1 = 1" }))
            .when(text, filter.q.as_ref().map(|text| containing(&text.trim().to_lowercase())))
            .when("AND verdict = ?", filter.verdict.map(|verdict| verdict.to_string()))
            .when("AND COALESCE(NULLIF(category, ''), 'other') = ?", filter.category.as_ref());
        let order = sql!(match filter.sort {
            Sort::Risk => "ORDER BY risk_score DESC, name, servers.id",
            Sort::Name => "ORDER BY LOWER(name), servers.id",
            Sort::Newest => "ORDER BY audited_at DESC, servers.id",
            Sort::Oldest => "ORDER BY audited_at, servers.id",
        });
        let total = sql!("SELECT COUNT(*)").join(matching.clone()).value(&self.readers).await?;
        let ids =
            sql!("WHERE servers.id IN (SELECT servers.id").join(matching).join(order.clone()).join(paging.limit());
        Ok(paging.of(select().join(ids).join(sql!(")")).join(order).all(&self.readers).await?, total))
    }

    pub async fn server(&self, id: i64) -> Result<Option<Server>> {
        select().join(sql!("WHERE servers.id = ?", id)).first(&self.readers).await
    }

    pub async fn verdicts(&self) -> Result<Vec<Tally>> {
        let select = sql!("SELECT verdict AS name, COUNT(*) AS count").join(sql!(TABLES));
        select.join(sql!("GROUP BY verdict")).all(&self.readers).await
    }

    pub async fn verdict_of_badge(&self, key: &str) -> Result<Option<Verdict>> {
        let select = sql!("SELECT verdict").join(sql!(TABLES)).join(sql!("WHERE badge_key = ?", key));
        let name = select.value::<String>(&self.readers).await?;
        Ok(name.map(|name| serde_json::from_value(name.into())).transpose()?)
    }

    /// With all its audits. Returns whether there was one.
    pub async fn delete_server(&self, id: i64) -> Result<bool> {
        Ok(sql!("DELETE FROM servers WHERE id = ?", id).run(&self.writers).await? > 0)
    }
}
