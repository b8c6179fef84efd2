//! Keeps each server's state, and the rows that are searched in its place.

use std::collections::HashMap;

use serde::Deserialize;
use sqlx::AnyConnection;

use super::audits::unzip;
use super::findings::gravity;
use super::history::{series_of, set_previous};
use super::sql::{insert_all, parameters, sql};
use super::{Result, Store};
use crate::dashboard::intake::{Index, IndexedFinding};
use crate::dashboard::state::{KnownUse, OpenFinding, Standing, State};
use crate::diff::outline::Outline;
use crate::diff::scope::Method;
use crate::model::finding::Severity;

pub async fn load(db: &mut AnyConnection, server_id: i64) -> Result<State> {
    let json = sql!("SELECT json FROM states WHERE server_id = ?", server_id).value::<String>(db).await?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
}

pub async fn save(db: &mut AnyConnection, server_id: i64, name: &str, state: &State, new_audits: usize) -> Result<()> {
    let Some((lead, verdict)) = state.lead().zip(state.verdict()) else { return Ok(()) };
    let upsert = "INSERT INTO states VALUES (?, ?) ON CONFLICT (server_id) DO UPDATE SET json = excluded.json";
    sql!(upsert, server_id, serde_json::to_string(state)?).run(&mut *db).await?;

    let open = state.findings();
    let is_denial = |open: &&OpenFinding<'_>| open.report.scope.method == Method::Guard;
    let [critical, high, medium, low, info] =
        Severity::WORST_FIRST.map(|severity| open.iter().filter(|open| open.finding.severity == severity).count());
    let update = sql!(
        "UPDATE servers SET audits = audits + ?, latest_audit = ?, search = ?, known_verdict = ?, known_risk = ?,
            open_critical = ?, open_high = ?, open_medium = ?, open_low = ?, open_info = ?, known_unlisted = ?,
            known_ignored = ?, denials = ?, in_use = ? WHERE id = ?",
        new_audits,
        lead.audit,
        state.search(),
        verdict.to_string(),
        i64::from(state.risk_score()),
        critical,
        high,
        medium,
        low,
        info,
        state.unlisted(),
        state.ignored(),
        open.iter().filter(is_denial).count(),
        state.in_use(),
        server_id,
    );
    update.run(&mut *db).await?;

    sql!("DELETE FROM findings WHERE server_id = ?", server_id).run(&mut *db).await?;
    let rows = open.iter().enumerate().map(|(position, OpenFinding { report, finding })| {
        let IndexedFinding { fingerprint, shown, rule, severity, subject, object, message, mentions, .. } = finding;
        let words = format!("{name} {rule} {subject} {message} {fingerprint}").to_lowercase();
        let (method, gravity, severity) = (report.scope.method.to_string(), gravity(*severity), severity.to_string());
        parameters![
            server_id,
            position,
            report.audit,
            method,
            fingerprint,
            shown,
            rule,
            severity,
            gravity,
            subject,
            object,
            message,
            mentions,
            words
        ]
    });
    insert_all(db, "INSERT INTO findings", &rows.collect::<Vec<_>>()).await?;

    sql!("DELETE FROM uses WHERE server_id = ?", server_id).run(&mut *db).await?;
    let row = |KnownUse { audit, kind, name, keys, used_by }| {
        parameters![server_id, audit, kind.to_string(), name, keys, used_by]
    };
    insert_all(db, "INSERT INTO uses", &state.uses().into_iter().map(row).collect::<Vec<_>>()).await
}

#[derive(Deserialize)]
struct Named {
    id: i64,
    name: String,
}

#[derive(Deserialize)]
struct Stored {
    id: i64,
    audited_at: String,
    received_at: String,
}

impl Store {
    pub async fn state(&self, server_id: i64) -> Result<State> {
        load(&mut *self.readers.acquire().await?, server_id).await
    }

    /// After an upgrade. Each server is a transaction, so another instance may do the same, and either may be killed.
    pub(super) async fn rebuild_missing_states(&self) -> Result<()> {
        let missing = sql!("SELECT id, name FROM servers WHERE id NOT IN (SELECT server_id FROM states)");
        for Named { id, name } in missing.all(&self.readers).await? {
            let mut transaction = self.writers.begin().await?;
            sql!("UPDATE servers SET name = name WHERE id = ?", id).run(&mut *transaction).await?;
            if load(&mut transaction, id).await?.lead().is_none() {
                rebuild(&mut transaction, id, &name).await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }
}

async fn rebuild(db: &mut AnyConnection, server_id: i64, name: &str) -> Result<()> {
    let (mut state, mut last_of_series) = (State::default(), HashMap::<String, (i64, Outline)>::new());
    let accepted = sql!("SELECT 0 AS id, fingerprint AS name FROM acceptances WHERE server_id = ?", server_id);
    let accepted: Vec<Named> = accepted.all(&mut *db).await?;
    let all =
        sql!("SELECT id, audited_at, received_at FROM audits WHERE server_id = ? ORDER BY audited_at, id", server_id);
    for Stored { id, audited_at, received_at } in all.all(&mut *db).await? {
        let gzipped =
            sql!("SELECT gzipped_json FROM reports WHERE audit_id = ?", id).value::<Vec<u8>>(&mut *db).await?;
        let index = Index::of(name, &serde_json::from_str(&unzip(&gzipped.unwrap_or_default())?)?);
        state.add(Standing::of(id, &audited_at, &index), &index);

        // An acceptance was for the finding as the last report before it had it.
        for finding in index.findings.iter().filter(|it| accepted.iter().any(|known| known.name == it.fingerprint)) {
            let update =
                "UPDATE acceptances SET shown = ? WHERE server_id = ? AND fingerprint = ? AND accepted_at >= ?";
            sql!(update, &finding.shown, server_id, &finding.fingerprint, &received_at).run(&mut *db).await?;
        }
        let Index { outline, counts, .. } = index;
        let (series, method) = (series_of(&outline), outline.scope.method.to_string());
        let update = "UPDATE audits SET method = ?, series = ?, unlisted = ?, ignored = ? WHERE id = ?";
        sql!(update, method, &series, counts.hidden, counts.ignored, id).run(&mut *db).await?;
        sql!("UPDATE reports SET outline = ? WHERE audit_id = ?", serde_json::to_string(&outline)?, id)
            .run(&mut *db)
            .await?;
        let before = last_of_series.get(&series).map(|(previous, before)| (*previous, outline.changes_since(before)));
        let (previous, changed) = before.unwrap_or_default();
        set_previous(db, id, previous, changed).await?;
        last_of_series.insert(series, (id, outline));
    }
    save(db, server_id, name, &state, 0).await
}
