//! Accepts and reopens findings, for the API and the pages.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::App;
use super::api::{JsonPage, deleted};
use super::input::{self, JsonBody, Params, Query};
use super::problem::{Problem, Result};
use crate::dashboard::store::{Acceptance, Caller, Mark, Paging, Store};

#[derive(Deserialize, JsonSchema)]
pub struct Decision {
    #[serde(default)]
    pub reason: String,
    /// The report in which the finding was read. If it has changed since, the answer is 409.
    pub audit_id: Option<i64>,
}

impl Decision {
    pub async fn accept(&self, store: &Store, caller: &Caller, server: i64, fingerprint: &str) -> Result<Acceptance> {
        caller.must_be_admin()?;
        let reason = input::check_reason(&self.reason).map_err(Problem::invalid)?;
        let seen = match self.audit_id {
            Some(id) => {
                let findings = store.report(id).await?.ok_or(Problem::missing("audit"))?.findings;
                let finding = findings.iter().find(|finding| finding.fingerprint == fingerprint);
                Some(Mark::of(finding.ok_or(Problem::missing("finding in that audit"))?))
            }
            None => None,
        };
        match store.accept(server, fingerprint, seen.as_ref(), &reason, &caller.name).await? {
            Some(acceptance) => Ok(acceptance),
            None if store.open_marks(server).await?.iter().any(|open| open.fingerprint == fingerprint) => {
                Err(Problem::new(StatusCode::CONFLICT, "the finding has changed in a later report"))
            }
            None => Err(Problem::missing("finding among the server's open ones")),
        }
    }
}

pub async fn list(
    State(app): State<App>,
    _: Caller,
    Params(id): Params<i64>,
    Query(paging): Query<Paging>,
) -> JsonPage<Acceptance> {
    app.store.server(id).await?.ok_or(Problem::missing("server"))?;
    Ok(Json(paging.slice(app.store.acceptances(id).await?)))
}

pub async fn accept(
    State(app): State<App>,
    caller: Caller,
    Params((id, fingerprint)): Params<(i64, String)>,
    JsonBody(decision): JsonBody<Decision>,
) -> Result<Json<Acceptance>> {
    decision.accept(&app.store, &caller, id, &fingerprint).await.map(Json)
}

pub async fn reopen(
    State(app): State<App>,
    caller: Caller,
    Params((id, fingerprint)): Params<(i64, String)>,
) -> Result<StatusCode> {
    caller.must_be_admin()?;
    deleted(app.store.reopen(id, &fingerprint).await?, "accepted finding")
}
