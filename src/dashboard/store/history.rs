//! An audit's place among its server's others. They may arrive in any order.

use serde::Deserialize;
use sqlx::AnyConnection;

use super::Result;
use super::sql::{parameters, sql};
use crate::dashboard::intake::Index;
use crate::dashboard::state::Standing;
use crate::diff::outline::Outline;
use crate::text::shorten;

const BEFORE: &str = "AND (audited_at, id) < (?, ?) ORDER BY audited_at DESC, id DESC LIMIT 1";
const AFTER: &str = "AND (audited_at, id) > (?, ?) ORDER BY audited_at, id LIMIT 1";

pub struct Place<'a> {
    pub server_id: i64,
    pub audit: i64,
    pub at: &'a str,
}

#[derive(Deserialize)]
struct Neighbour {
    id: i64,
    audited_at: String,
    outline: String,
}

pub fn series_of(outline: &Outline) -> String {
    let machine = outline.scope.machine.as_deref().filter(|_| outline.scope.is_of_a_machine());
    format!("{} {}", outline.scope.method, shorten(machine.unwrap_or_default(), 100))
}

pub async fn set_previous(db: &mut AnyConnection, id: i64, previous: i64, changed: String) -> Result<()> {
    sql!("UPDATE audits SET previous_audit = ?, changed = ? WHERE id = ?", previous, changed, id)
        .run(db)
        .await
        .map(drop)
}

impl Place<'_> {
    /// Links it to both of its neighbours in its series. If it is the newest there, returns the one before.
    pub async fn link(&self, db: &mut AnyConnection, own: &Outline) -> Result<Option<Outline>> {
        let series = series_of(own);
        let mut previous = None;
        if let Some(before) = self.neighbour(db, Some(&series), BEFORE).await? {
            let outline = previous.insert(serde_json::from_str(&before.outline)?);
            set_previous(db, self.audit, before.id, own.changes_since(outline)).await?;
        }
        let Some(after) = self.neighbour(db, Some(&series), AFTER).await? else { return Ok(previous) };
        let changed = serde_json::from_str::<Outline>(&after.outline)?.changes_since(own);
        set_previous(db, after.id, self.audit, changed).await.map(|()| None)
    }

    /// What is left of it after the later reports.
    pub async fn standing(&self, db: &mut AnyConnection, index: &Index) -> Result<Standing> {
        let mut standing = Standing::of(self.audit, self.at, index);
        let mut next = self.neighbour(db, None, AFTER).await?;
        while let Some(later) = next.filter(|_| !standing.is_spent()) {
            standing.yield_to(&serde_json::from_str(&later.outline)?);
            next = Place { audit: later.id, at: &later.audited_at, ..*self }.neighbour(db, None, AFTER).await?;
        }
        Ok(standing)
    }

    async fn neighbour(
        &self,
        db: &mut AnyConnection,
        series: Option<&String>,
        side: &'static str,
    ) -> Result<Option<Neighbour>> {
        let select = "SELECT id, audited_at, outline FROM audits JOIN reports ON audit_id = id WHERE server_id = ?";
        let select = sql!(select, self.server_id).when("AND series = ?", series);
        select.then(side, parameters![self.at, self.audit]).first(db).await
    }
}
