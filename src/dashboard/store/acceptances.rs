//! The triage of findings. An acceptance is for exactly what was shown, and lapses when that changes or gets worse.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::gravity;
use super::sql::sql;
use super::{Result, Store, in_seconds};
use crate::dashboard::intake::shown;
use crate::model::finding::Finding;

/// Of an acceptance `a` and the open finding `f` with its fingerprint.
pub(super) const IS_IN_FORCE: &str = "a.gravity >= f.gravity AND a.shown = f.shown";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    pub fingerprint: String,
    pub rule: String,
    /// As it was when it was accepted.
    pub message: String,
    pub reason: String,
    pub accepted_by: String,
    pub accepted_at: String,
    pub status: AcceptanceStatus,
    #[serde(flatten, skip_serializing)]
    #[schemars(skip)]
    pub mark: Mark,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AcceptanceStatus {
    InForce,
    /// The finding has changed, or got worse.
    Lapsed,
    /// The finding is no longer open.
    Unused,
}

/// One wording of a finding, at one severity.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Mark {
    shown: String,
    gravity: i64,
}

#[derive(Deserialize)]
pub struct OpenMark {
    pub fingerprint: String,
    pub audit_id: i64,
    #[serde(flatten)]
    pub mark: Mark,
}

impl Mark {
    pub fn of(finding: &Finding) -> Self {
        Self { shown: shown(finding), gravity: gravity(finding.severity) }
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.shown == other.shown && self.gravity >= other.gravity
    }
}

impl Store {
    pub async fn acceptances(&self, server_id: i64) -> Result<Vec<Acceptance>> {
        let select = sql!("SELECT a.*, CASE WHEN f.fingerprint IS NULL THEN 'unused' WHEN").join(sql!(IS_IN_FORCE));
        let rest = "THEN 'in-force' ELSE 'lapsed' END AS status
            FROM acceptances a LEFT JOIN findings f ON a.server_id = f.server_id AND a.fingerprint = f.fingerprint
            WHERE a.server_id = ? ORDER BY accepted_at";
        select.join(sql!(rest, server_id)).all(&self.readers).await
    }

    pub async fn open_marks(&self, server_id: i64) -> Result<Vec<OpenMark>> {
        sql!("SELECT fingerprint, audit_id, shown, gravity FROM findings WHERE server_id = ?", server_id)
            .all(&self.readers)
            .await
    }

    /// `None` unless the finding is open and, if the reviewer's view of it is given, is no other and no worse than that.
    pub async fn accept(
        &self,
        server_id: i64,
        fingerprint: &str,
        seen: Option<&Mark>,
        reason: &str,
        by: &str,
    ) -> Result<Option<Acceptance>> {
        let insert = "INSERT INTO acceptances SELECT server_id, fingerprint, gravity, rule, message, ?, ?, ?, shown
            FROM findings WHERE server_id = ? AND fingerprint = ?";
        let update =
            "ON CONFLICT (server_id, fingerprint) DO UPDATE SET gravity = excluded.gravity, shown = excluded.shown,
                message = excluded.message, reason = excluded.reason, accepted_by = excluded.accepted_by,
                accepted_at = excluded.accepted_at
            RETURNING *, 'in-force' AS status";
        let insert = sql!(insert, reason, by, in_seconds(0), server_id, fingerprint)
            .when("AND shown = ?", seen.map(|mark| &mark.shown))
            .when("AND gravity <= ?", seen.map(|mark| mark.gravity));
        insert.join(sql!(update)).first(&self.writers).await
    }

    /// Returns whether it had an acceptance.
    pub async fn reopen(&self, server_id: i64, fingerprint: &str) -> Result<bool> {
        let delete = sql!("DELETE FROM acceptances WHERE server_id = ? AND fingerprint = ?", server_id, fingerprint);
        Ok(delete.run(&self.writers).await? > 0)
    }
}
