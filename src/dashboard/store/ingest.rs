//! Stores one audit, in one transaction.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use super::history::{Place, series_of};
use super::sql::{Parameter, sql};
use super::{Result, Store, in_seconds, new_secret, states, stored_time, webhooks};
use crate::dashboard::events::{self, Before};
use crate::dashboard::intake::{Index, ServerDetails, Submission};
use crate::model::report::Verdict;
use crate::text::{sha256, shorten};

const MAX_NAME_CHARS: usize = 500;

#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    /// Of the audit.
    pub id: i64,
    pub server_id: i64,
    pub server: String,
    /// The report's own.
    pub verdict: Verdict,
    /// It was already stored.
    pub duplicate: bool,
}

impl Store {
    pub async fn ingest(&self, submission: &Submission, pushed_by: &str) -> Result<Receipt> {
        let (name, index) = (shorten(&submission.server.name, MAX_NAME_CHARS), &submission.index);
        let mut transaction = self.writers.begin().await?;
        let db = &mut *transaction;
        // This write comes first, so that it holds off any other push of the same server.
        let server_id = save_details(db, &submission.server, &name).await?;
        let mut at = submission.audited_at.map_or_else(|| in_seconds(0), stored_time);
        let (id, duplicate) = insert(db, submission, server_id, &at, pushed_by).await?;
        // With no date of its own, it may be a server that went back to how it was.
        let is_moved = duplicate && submission.audited_at.is_none() && move_to_end(db, server_id, id, &mut at).await?;
        if !duplicate || is_moved {
            let place = Place { server_id, audit: id, at: &at };
            let mut state = states::load(db, server_id).await?;
            let before = Before::of(&state);
            let previous = place.link(db, &index.outline).await?;
            state.add(place.standing(db, index).await?, index);
            states::save(db, server_id, &name, &state, usize::from(!duplicate)).await?;
            let news = events::News {
                server_id,
                server: &name,
                audit: id,
                outline: &index.outline,
                previous: previous.as_ref(),
            };
            webhooks::enqueue(db, news.events(&before, &state)).await?;
        }
        transaction.commit().await?;
        tracing::debug!(id, server_id, duplicate, "stored an audit");
        Ok(Receipt { id, server_id, server: name, verdict: index.outline.verdict, duplicate })
    }
}

/// Returns the server's id. A push that leaves a detail out does not erase it.
async fn save_details(db: &mut AnyConnection, server: &ServerDetails, name: &str) -> Result<i64> {
    let category = server.category.as_ref().filter(|category| *category != "other");
    let [description, author, github_url, npm_package] =
        [&server.description, &server.author, &server.github_url, &server.npm_package].map(Option::as_ref);
    let or_empty = |detail: Option<&String>| detail.cloned().unwrap_or_default();
    let upsert = sql!(
        "INSERT INTO servers (name_hash, name, badge_key, category, description, author, github_url, npm_package)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name_hash) DO UPDATE SET name = excluded.name",
        sha256(&server.name),
        name,
        new_secret(),
        or_empty(category),
        or_empty(description),
        or_empty(author),
        or_empty(github_url),
        or_empty(npm_package),
    );
    let upsert = upsert
        .when(", category = ?", category)
        .when(", description = ?", description)
        .when(", author = ?", author)
        .when(", github_url = ?", github_url)
        .when(", npm_package = ?", npm_package);
    Ok(upsert.join(sql!("RETURNING id")).value(db).await?.unwrap_or_default())
}

/// Returns its id, and whether it was already stored.
async fn insert(
    db: &mut AnyConnection,
    submission: &Submission,
    server_id: i64,
    at: &str,
    pushed_by: &str,
) -> Result<(i64, bool)> {
    let Submission { digest, version, tools, gzipped_json, index: Index { outline, risk_score, counts, .. }, .. } =
        submission;
    if let Some(id) = sql!("SELECT id FROM audits WHERE digest = ?", digest).value(&mut *db).await? {
        return Ok((id, true));
    }
    let insert = sql!(
        "INSERT INTO audits (server_id, digest, audited_at, received_at, pushed_by, version, method, series, verdict,
            risk_score, tools, tools_reached, critical, high, medium, low, info, unlisted, ignored)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        server_id,
        digest,
        at,
        in_seconds(0),
        pushed_by,
        version,
        outline.scope.method.to_string(),
        series_of(outline),
        outline.verdict.to_string(),
        i64::from(*risk_score),
        tools.total,
        tools.reached,
        counts.critical,
        counts.high,
        counts.medium,
        counts.low,
        counts.info,
        counts.hidden,
        counts.ignored,
    );
    let id = insert.value(&mut *db).await?.unwrap_or_default();
    let (outline, report) = (serde_json::to_string(outline)?, Parameter::Bytes(gzipped_json.clone()));
    sql!("INSERT INTO reports VALUES (?, ?, ?)", id, outline, report).run(db).await?;
    Ok((id, false))
}

/// Returns whether it was not there already.
async fn move_to_end(db: &mut AnyConnection, server_id: i64, id: i64, at: &mut String) -> Result<bool> {
    #[derive(Deserialize)]
    struct Last {
        id: i64,
        audited_at: String,
    }
    let select = "SELECT id, audited_at FROM audits WHERE server_id = ? ORDER BY audited_at DESC, id DESC LIMIT 1";
    let Some(last) = sql!(select, server_id).first::<Last>(&mut *db).await?.filter(|last| last.id != id) else {
        return Ok(false);
    };
    let just_after =
        last.audited_at.parse::<jiff::Timestamp>().unwrap_or_default() + jiff::SignedDuration::from_secs(1);
    *at = stored_time(just_after).max(in_seconds(0));
    sql!("UPDATE audits SET audited_at = ? WHERE id = ?", &*at, id).run(db).await.map(|_| true)
}
