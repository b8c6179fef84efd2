//! Stores one audit, in one transaction.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use super::findings::gravity;
use super::sql::{Parameter, insert_all, parameters, sql};
use super::{Result, Store, in_seconds, new_secret, stored_time};
use crate::dashboard::intake::{IndexedFinding, Outline, Submission};
use crate::model::report::Verdict;
use crate::text::{sha256, shorten};

const MAX_NAME_CHARS: usize = 500;

#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    /// Of the audit.
    pub id: i64,
    pub server_id: i64,
    pub server: String,
    pub verdict: Verdict,
    /// It was already stored.
    pub duplicate: bool,
}

/// An audit in its server's history.
#[derive(Deserialize)]
struct Neighbour {
    id: i64,
    outline: String,
}

impl Store {
    pub async fn ingest(&self, submission: &Submission, pushed_by: &str) -> Result<Receipt> {
        let name = shorten(&submission.server.name, MAX_NAME_CHARS);
        let mut transaction = self.writers.begin().await?;
        // This write comes first, so that it holds off any other push of the same server.
        let upsert = "INSERT INTO servers (name_hash, name, badge_key) VALUES (?, ?, ?)
            ON CONFLICT (name_hash) DO UPDATE SET name = excluded.name RETURNING id";
        let upsert = sql!(upsert, sha256(&submission.server.name), &name, new_secret());
        let server_id = upsert.value(&mut *transaction).await?.unwrap_or_default();
        let known = sql!("SELECT id FROM audits WHERE digest = ?", &submission.digest).value(&mut *transaction).await?;
        let audited_at = submission.audited_at.map_or_else(|| in_seconds(0), stored_time);
        let mut audit = AuditWriter { db: &mut transaction, submission, server_id, audited_at };
        let id = match known {
            None => audit.insert(pushed_by).await?,
            // With no date of its own, it may be a server that went back to how it was.
            Some(id) if submission.audited_at.is_none() => audit.move_to_end(id).await?,
            Some(id) => id,
        };
        transaction.commit().await?;
        tracing::debug!(id, server_id, duplicate = known.is_some(), "stored an audit");
        Ok(Receipt { id, server_id, server: name, verdict: submission.verdict, duplicate: known.is_some() })
    }
}

struct AuditWriter<'a> {
    db: &'a mut AnyConnection,
    submission: &'a Submission,
    server_id: i64,
    audited_at: String,
}

impl AuditWriter<'_> {
    async fn insert(&mut self, pushed_by: &str) -> Result<i64> {
        let Submission { digest, version, verdict, risk_score, tools, counts, outline, gzipped_json, .. } =
            self.submission;
        let insert = sql!(
            "INSERT INTO audits (server_id, digest, audited_at, received_at, pushed_by, version, verdict, risk_score,
                tools, tools_reached, critical, high, medium, low, info)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            self.server_id,
            digest,
            &self.audited_at,
            in_seconds(0),
            pushed_by,
            version,
            verdict.to_string(),
            i64::from(*risk_score),
            tools.total,
            tools.reached,
            counts.critical,
            counts.high,
            counts.medium,
            counts.low,
            counts.info,
        );
        let id = insert.value(&mut *self.db).await?.unwrap_or_default();
        let (outline, report) = (serde_json::to_string(outline)?, Parameter::Bytes(gzipped_json.clone()));
        sql!("INSERT INTO reports VALUES (?, ?, ?)", id, outline, report).run(&mut *self.db).await?;
        sql!("UPDATE servers SET audits = audits + 1 WHERE id = ?", self.server_id).run(&mut *self.db).await?;
        self.link_into_history(id).await
    }

    async fn move_to_end(&mut self, id: i64) -> Result<i64> {
        let latest = "SELECT audited_at FROM audits JOIN servers ON latest_audit = audits.id
            WHERE servers.id = ? AND audits.id <> ?";
        let Some(latest) = sql!(latest, self.server_id, id).value::<String>(&mut *self.db).await? else {
            return Ok(id);
        };
        let just_after = latest.parse::<jiff::Timestamp>().unwrap_or_default() + jiff::SignedDuration::from_secs(1);
        self.audited_at = stored_time(just_after).max(in_seconds(0));
        sql!("UPDATE audits SET audited_at = ? WHERE id = ?", &self.audited_at, id).run(&mut *self.db).await?;
        self.link_into_history(id).await
    }

    /// Audits may arrive in any order, so the new one is linked to both of its neighbours.
    async fn link_into_history(&mut self, id: i64) -> Result<i64> {
        let own = &self.submission.outline;
        if let Some(before) = self.neighbour(id, "< (?, ?) ORDER BY audited_at DESC, id DESC LIMIT 1").await? {
            self.link(id, before.id, own.changes_since(&serde_json::from_str(&before.outline)?)).await?;
        }
        let after = self.neighbour(id, "> (?, ?) ORDER BY audited_at, id LIMIT 1").await?;
        if let Some(after) = &after {
            self.link(after.id, id, serde_json::from_str::<Outline>(&after.outline)?.changes_since(own)).await?;
        }
        let latest =
            sql!("SELECT outline FROM reports JOIN servers ON latest_audit = audit_id WHERE id = ?", self.server_id);
        let json = latest.value::<String>(&mut *self.db).await?;
        let latest = json.map(|json| serde_json::from_str::<Outline>(&json)).transpose()?;
        if latest.is_none_or(|latest| if after.is_none() { !own.yields_to(&latest) } else { latest.yields_to(own) }) {
            self.make_latest(id).await?;
        }
        Ok(id)
    }

    async fn neighbour(&mut self, id: i64, side: &'static str) -> Result<Option<Neighbour>> {
        let select =
            "SELECT id, outline FROM audits JOIN reports ON audit_id = id WHERE server_id = ? AND (audited_at, id)";
        sql!(select, self.server_id).then(side, parameters![&self.audited_at, id]).first(&mut *self.db).await
    }

    async fn link(&mut self, id: i64, previous: i64, changed: String) -> Result<u64> {
        sql!("UPDATE audits SET previous_audit = ?, changed = ? WHERE id = ?", previous, changed, id)
            .run(&mut *self.db)
            .await
    }

    async fn make_latest(&mut self, id: i64) -> Result<()> {
        let (server_id, Submission { server, findings, uses, search, .. }) = (self.server_id, self.submission);
        // A push that leaves a detail out does not erase it.
        let update = sql!("UPDATE servers SET latest_audit = ?, search = ?", id, search)
            .when(", category = ?", server.category.as_ref().filter(|category| *category != "other"))
            .when(", description = ?", server.description.as_ref())
            .when(", author = ?", server.author.as_ref())
            .when(", github_url = ?", server.github_url.as_ref())
            .when(", npm_package = ?", server.npm_package.as_ref());
        update.when("WHERE id = ?", Some(server_id)).run(&mut *self.db).await?;

        sql!("DELETE FROM findings WHERE server_id = ?", server_id).run(&mut *self.db).await?;
        let rows = findings.iter().enumerate().map(|(position, finding)| {
            let IndexedFinding { fingerprint, rule, severity, subject, object, message, mentions } = finding;
            let (severity, gravity) = (severity.to_string(), gravity(*severity));
            parameters![server_id, position, fingerprint, rule, severity, gravity, subject, object, message, mentions]
        });
        insert_all(self.db, "INSERT INTO findings", &rows.collect::<Vec<_>>()).await?;

        sql!("DELETE FROM uses WHERE server_id = ?", server_id).run(&mut *self.db).await?;
        let rows = uses.iter().map(|((kind, name), used_by)| parameters![server_id, kind.to_string(), name, used_by]);
        insert_all(self.db, "INSERT INTO uses", &rows.collect::<Vec<_>>()).await
    }
}
