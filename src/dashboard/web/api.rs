//! The REST API. `openapi.rs` describes it.

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{delete, get, put};
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded;

use super::input::{self, Listing, Params, Query};
use super::problem::{Problem, Result};
use super::{App, admin, export, openapi, triage};
use crate::dashboard::intake::{MAX_BODY_BYTES, Submission};
use crate::dashboard::names::UseKind;
use crate::dashboard::state::{Deployment, Sighting, State as ServerState};
use crate::dashboard::store::{
    Audit, AuditFilter, Caller, FindingFilter, ListedFinding, Page, Paging, Receipt, Server, ServerFilter, Store,
    StoreError, Usage, UseFilter,
};
use crate::model::changes::Changes;
use crate::model::report::Report;

pub type JsonPage<T> = Result<Json<Page<T>>>;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/health", get(health))
        .route("/api/openapi.json", get(async || Json(&*openapi::DOCUMENT)))
        .route("/api/audits", get(audits).post(push))
        .route("/api/audits/{id}", get(audit))
        .route("/api/diff", get(diff))
        .route("/api/servers", get(servers))
        .route("/api/servers.csv", get(export::servers))
        .route("/api/servers/{id}", get(server).delete(delete_server))
        .route("/api/servers/{id}/accepted", get(triage::list))
        .route("/api/servers/{id}/accepted/{fingerprint}", put(triage::accept).delete(triage::reopen))
        .route("/api/servers/{id}/deployments", get(deployments))
        .route("/api/servers/{id}/sightings", get(sightings))
        .route("/api/findings", get(findings))
        .route("/api/findings.csv", get(export::findings))
        .route("/api/uses", get(uses))
        .route("/api/tokens", get(admin::tokens).post(admin::mint))
        .route("/api/tokens/{id}", delete(admin::revoke))
        .route("/api/webhooks", get(admin::webhooks).post(admin::add_webhook))
        .route("/api/webhooks/{id}", delete(admin::delete_webhook))
        .route_layer(from_fn(refuse_unknown_parameters))
}

/// A misspelt filter would otherwise give every row. Any other refusal comes first.
async fn refuse_unknown_parameters(route: MatchedPath, request: Request, next: Next) -> Result<Response> {
    let query = request.uri().query().filter(|_| request.method() == Method::GET).unwrap_or_default().to_owned();
    let response = next.run(request).await;
    let known = || openapi::query_parameters(route.as_str());
    match form_urlencoded::parse(query.as_bytes()).find(|(name, _)| !known().contains(&&**name)) {
        Some((name, _)) if response.status().is_success() => {
            Err(Problem::invalid(format!("`{name}` is not among this route's parameters: [{}]", known().join(", "))))
        }
        _ => Ok(response),
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Health {
    status: &'static str,
    version: &'static str,
}

async fn health(State(app): State<App>) -> Result<Json<Health>> {
    app.store.is_empty().await?;
    Ok(Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") }))
}

async fn push(State(app): State<App>, caller: Result<Caller>, body: Body) -> Result<(StatusCode, Json<Receipt>)> {
    let caller = match admit(&app, caller).await {
        Ok(caller) => caller,
        Err(problem) => {
            input::discard(body).await;
            return Err(problem);
        }
    };
    let _permit = app.pushes.acquire().await;
    let body = input::body(body, MAX_BODY_BYTES).await?;
    let submission = tokio::task::block_in_place(|| Submission::parse(&body))?;
    let receipt = app.store.ingest(&submission, &caller.name).await?;
    Ok((if receipt.duplicate { StatusCode::OK } else { StatusCode::CREATED }, Json(receipt)))
}

async fn admit(app: &App, caller: Result<Caller>) -> Result<Caller> {
    let (caller, limit) = (caller?, app.settings.pushes_a_minute);
    let Some(token) = caller.token_id.filter(|_| limit > 0) else { return Ok(caller) };
    let Some(wait) = app.store.count_push(token, limit).await? else { return Ok(caller) };
    let message = format!("a token may push {limit} times a minute; try again in {wait} s");
    Err(Problem { retry_after: Some(wait), ..Problem::new(StatusCode::TOO_MANY_REQUESTS, message) })
}

async fn audits(State(app): State<App>, _: Caller, Listing(filter, page): Listing<AuditFilter>) -> JsonPage<Audit> {
    Ok(Json(app.store.audits(&filter, page).await?))
}

#[derive(Serialize, JsonSchema)]
pub struct WholeAudit {
    #[serde(flatten)]
    audit: Audit,
    #[schemars(with = "Report")]
    report: Value,
}

async fn audit(State(app): State<App>, _: Caller, Params(id): Params<i64>) -> Result<Json<WholeAudit>> {
    let (audit, text) =
        app.store.audit(id).await?.zip(app.store.report_text(id).await?).ok_or(Problem::missing("audit"))?;
    Ok(Json(WholeAudit { audit, report: serde_json::from_str(&text).map_err(StoreError::from)? }))
}

/// Two audits' ids.
#[derive(Deserialize, JsonSchema)]
pub struct AuditPair {
    from: i64,
    to: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct Comparison {
    pub from: Audit,
    pub to: Audit,
    #[serde(flatten)]
    pub changes: Changes,
}

impl AuditPair {
    pub async fn compare(&self, store: &Store) -> Result<Comparison> {
        let whole = async |id| store.audit(id).await?.zip(store.report(id).await?).ok_or(Problem::missing("audit"));
        let ((from, before), (to, after)) = (whole(self.from).await?, whole(self.to).await?);
        Ok(Comparison { from, to, changes: after.changes_since(&before) })
    }
}

async fn diff(State(app): State<App>, _: Caller, Query(pair): Query<AuditPair>) -> Result<Json<Comparison>> {
    pair.compare(&app.store).await.map(Json)
}

async fn servers(State(app): State<App>, _: Caller, Listing(filter, page): Listing<ServerFilter>) -> JsonPage<Server> {
    Ok(Json(app.store.servers(&filter, page).await?))
}

async fn server(State(app): State<App>, _: Caller, Params(id): Params<i64>) -> Result<Json<Server>> {
    app.store.server(id).await?.map(Json).ok_or(Problem::missing("server"))
}

async fn delete_server(State(app): State<App>, caller: Caller, Params(id): Params<i64>) -> Result<StatusCode> {
    caller.must_be_admin()?;
    deleted(app.store.delete_server(id).await?, "server")
}

async fn findings(
    State(app): State<App>,
    _: Caller,
    Listing(filter, page): Listing<FindingFilter>,
) -> JsonPage<ListedFinding> {
    Ok(Json(app.store.findings(&filter, page).await?))
}

async fn uses(State(app): State<App>, _: Caller, Listing(filter, page): Listing<UseFilter>) -> JsonPage<Usage> {
    Ok(Json(app.store.uses(&UseFilter { kind: filter.kind.or(Some(UseKind::Hosts)), ..filter }, page).await?))
}

async fn state_of(app: &App, id: i64) -> Result<ServerState> {
    Some(app.store.state(id).await?).filter(|state| state.lead().is_some()).ok_or(Problem::missing("server"))
}

async fn deployments(
    State(app): State<App>,
    _: Caller,
    Params(id): Params<i64>,
    Query(paging): Query<Paging>,
) -> JsonPage<Deployment> {
    Ok(Json(paging.slice(state_of(&app, id).await?.deployments)))
}

async fn sightings(
    State(app): State<App>,
    _: Caller,
    Params(id): Params<i64>,
    Query(paging): Query<Paging>,
) -> JsonPage<Sighting> {
    Ok(Json(paging.slice(state_of(&app, id).await?.sightings())))
}

pub fn deleted(was_there: bool, what: &str) -> Result<StatusCode> {
    was_there.then_some(StatusCode::NO_CONTENT).ok_or(Problem::missing(what))
}
