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

use super::input::{self, JsonBody, Listing, Params, Query};
use super::problem::{Problem, Result};
use super::{App, export, openapi};
use crate::dashboard::intake::{MAX_BODY_BYTES, Submission};
use crate::dashboard::store::{
    Acceptance, Audit, AuditFilter, Caller, FindingFilter, ListedFinding, MintedToken, Page, Paging, Receipt, Role,
    Server, ServerFilter, Store, StoreError, Token, Usage, UseFilter,
};
use crate::model::finding::Finding;
use crate::model::report::{Changes, Report};

type JsonPage<T> = Result<Json<Page<T>>>;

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
        .route("/api/servers/{id}/accepted", get(acceptances))
        .route("/api/servers/{id}/accepted/{fingerprint}", put(accept).delete(reopen))
        .route("/api/findings", get(findings))
        .route("/api/findings.csv", get(export::findings))
        .route("/api/uses", get(uses))
        .route("/api/tokens", get(tokens).post(mint))
        .route("/api/tokens/{id}", delete(revoke))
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
    app.store.check().await?;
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
    pub findings_added: Vec<Finding>,
    #[serde(flatten)]
    pub changes: Changes,
}

impl AuditPair {
    pub async fn compare(&self, store: &Store) -> Result<Comparison> {
        let whole = async |id| store.audit(id).await?.zip(store.report(id).await?).ok_or(Problem::missing("audit"));
        let ((from, before), (to, after)) = (whole(self.from).await?, whole(self.to).await?);
        let known: std::collections::HashSet<_> = before.findings.iter().map(|finding| &finding.fingerprint).collect();
        let findings_added =
            after.findings.iter().filter(|finding| !known.contains(&finding.fingerprint)).cloned().collect();
        Ok(Comparison { from, to, findings_added, changes: after.changes_since(&before) })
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
    Ok(Json(app.store.uses(&filter, page).await?))
}

async fn acceptances(
    State(app): State<App>,
    _: Caller,
    Params(id): Params<i64>,
    Query(paging): Query<Paging>,
) -> JsonPage<Acceptance> {
    app.store.server(id).await?.ok_or(Problem::missing("server"))?;
    Ok(Json(paging.slice(app.store.acceptances(id).await?)))
}

#[derive(Deserialize, JsonSchema)]
pub struct Reason {
    #[serde(default)]
    reason: String,
}

impl Reason {
    pub async fn accept(&self, store: &Store, caller: &Caller, server: i64, fingerprint: &str) -> Result<Acceptance> {
        caller.must_be_admin()?;
        let reason = input::check_reason(&self.reason).map_err(Problem::invalid)?;
        let accepted = store.accept(server, fingerprint, &reason, &caller.name).await?;
        accepted.ok_or(Problem::missing("finding in the server's latest audit"))
    }
}

async fn accept(
    State(app): State<App>,
    caller: Caller,
    Params((id, fingerprint)): Params<(i64, String)>,
    JsonBody(reason): JsonBody<Reason>,
) -> Result<Json<Acceptance>> {
    reason.accept(&app.store, &caller, id, &fingerprint).await.map(Json)
}

async fn reopen(
    State(app): State<App>,
    caller: Caller,
    Params((id, fingerprint)): Params<(i64, String)>,
) -> Result<StatusCode> {
    caller.must_be_admin()?;
    deleted(app.store.reopen(id, &fingerprint).await?, "accepted finding")
}

async fn tokens(State(app): State<App>, caller: Caller, Query(paging): Query<Paging>) -> JsonPage<Token> {
    caller.must_be_admin()?;
    Ok(Json(paging.slice(app.store.tokens().await?)))
}

#[derive(Deserialize, JsonSchema)]
pub struct NewToken {
    #[serde(default)]
    name: String,
    #[serde(default)]
    role: Role,
}

impl NewToken {
    pub async fn mint(&self, store: &Store, caller: &Caller) -> Result<MintedToken> {
        caller.must_be_admin()?;
        Ok(store.mint_token(&input::check_label(&self.name).map_err(Problem::invalid)?, self.role).await?)
    }
}

async fn mint(
    State(app): State<App>,
    caller: Caller,
    JsonBody(new): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<MintedToken>)> {
    Ok((StatusCode::CREATED, Json(new.mint(&app.store, &caller).await?)))
}

async fn revoke(State(app): State<App>, caller: Caller, Params(id): Params<i64>) -> Result<StatusCode> {
    caller.must_be_admin()?;
    deleted(app.store.revoke_token(id).await?, "token")
}

fn deleted(was_there: bool, what: &str) -> Result<StatusCode> {
    was_there.then_some(StatusCode::NO_CONTENT).ok_or(Problem::missing(what))
}
