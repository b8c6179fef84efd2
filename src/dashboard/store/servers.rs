//! Reads the fleet: each server as all its reports show it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::acceptances::IS_IN_FORCE;
use super::audits::{OF_THE_RUN, Summary};
use super::sql::{Sql, containing, sql};
use super::{Page, Paging, Result, Store, Tally, UseFilter};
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
    /// Its latest run, or if it was never run, its latest other report.
    pub latest_audit: i64,
    /// How many open findings are accepted.
    pub accepted: i64,
    /// How many open findings are a guard's denials.
    pub denials: i64,
    /// As in "guarded on 2 of 3 machines". Empty if no report says where it runs.
    pub in_use: String,
    /// Its verdict, score and counts are of all its reports, and the rest is of `latest_audit`.
    #[serde(flatten)]
    pub latest: Summary,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct ServerFilter {
    /// Text in its name, its description, its author or a tool's name; or a host, program or file that it used.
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
        denials, in_use, known_verdict AS verdict, known_risk AS risk_score, open_critical AS critical, open_high AS high,
        open_medium AS medium, open_low AS low, open_info AS info, known_unlisted AS unlisted, known_ignored AS ignored,
        (SELECT COUNT(*) FROM acceptances a JOIN findings f USING (server_id, fingerprint) WHERE server_id = servers.id AND";
    sql!(columns).join(sql!(IS_IN_FORCE)).join(sql!(") AS accepted,")).join(sql!(OF_THE_RUN)).join(sql!(TABLES))
}

impl ServerFilter {
    fn matching(&self) -> Sql {
        let mut matching = sql!(TABLES)
            .join(sql!(if self.changed { "WHERE changed <> ''" } else { "WHERE 1 = 1" }))
            .when("AND known_verdict = ?", self.verdict.map(|verdict| verdict.to_string()))
            .when("AND COALESCE(NULLIF(category, ''), 'other') = ?", self.category.as_ref());
        if let Some(text) = &self.q {
            let in_words =
                "AND ((search || ' ' || LOWER(description || ' ' || author || ' ' || npm_package)) LIKE ? ESCAPE '!'
                OR servers.id IN (SELECT server_id FROM uses";
            let used = UseFilter { name: Some(text.clone()), ..UseFilter::default() }.conditions();
            matching =
                matching.join(sql!(in_words, containing(&text.trim().to_lowercase()))).join(used).join(sql!("))"));
        }
        matching
    }
}

impl Store {
    pub async fn servers(&self, filter: &ServerFilter, paging: Paging) -> Result<Page<Server>> {
        let matching = filter.matching();
        let order = sql!(match filter.sort {
            Sort::Risk => "ORDER BY known_risk DESC, name, servers.id",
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

    /// Among the servers that the rest of the filter leaves.
    pub async fn verdicts(&self, filter: &ServerFilter) -> Result<Vec<Tally>> {
        let matching = ServerFilter { verdict: None, ..filter.clone() }.matching();
        let select = sql!("SELECT known_verdict AS name, COUNT(*) AS count").join(matching);
        select.join(sql!("GROUP BY known_verdict")).all(&self.readers).await
    }

    pub async fn is_empty(&self) -> Result<bool> {
        Ok(sql!("SELECT id FROM servers LIMIT 1").value::<i64>(&self.readers).await?.is_none())
    }

    pub async fn verdict_of_badge(&self, key: &str) -> Result<Option<Verdict>> {
        let select = sql!("SELECT known_verdict FROM servers WHERE badge_key = ?", key);
        let name = select.value::<String>(&self.readers).await?;
        Ok(name.map(|name| serde_json::from_value(name.into())).transpose()?)
    }

    /// With all its audits. Returns whether there was one.
    pub async fn delete_server(&self, id: i64) -> Result<bool> {
        Ok(sql!("DELETE FROM servers WHERE id = ?", id).run(&self.writers).await? > 0)
    }
}
