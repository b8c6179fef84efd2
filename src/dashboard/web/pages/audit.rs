//! One audit, in the views of the HTML report, with triage; and the difference between two.

use std::collections::HashMap;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::frame::{Frame, encoded};
use super::{PageResult, render};
use crate::dashboard::store::{Acceptance, Audit, Mark, Server};
use crate::dashboard::web::App;
use crate::dashboard::web::api::{AuditPair, Comparison};
use crate::dashboard::web::auth::CsrfForm;
use crate::dashboard::web::input::{Params, Query};
use crate::dashboard::web::problem::{Problem, Result};
use crate::dashboard::web::triage::Decision;
use crate::model::finding::Finding;
use crate::report::html::{AuditView, ChangesView};

#[derive(Template)]
#[template(path = "dashboard/web/pages/audit.html")]
struct AuditPage<'a> {
    frame: &'a Frame,
    audit: &'a Audit,
    server: &'a Server,
    refusal: Option<&'a Refusal>,
    view: AuditView<'a>,
}

/// An acceptance that was not made.
struct Refusal {
    why: String,
    fingerprint: String,
    reason: String,
    is_open: bool,
}

#[derive(Template)]
#[template(path = "dashboard/web/pages/triage.html")]
struct Triage<'a> {
    frame: &'a Frame,
    audit: &'a Audit,
    finding: &'a Finding,
    acceptance: Option<&'a Acceptance>,
    is_accepted: bool,
    now: Now,
    /// What was typed before.
    reason: &'a str,
}

/// How a finding of this report stands among the server's open ones.
enum Now {
    Same,
    /// With the report that has it.
    Changed(i64),
    Cleared,
}

pub async fn show(State(app): State<App>, frame: Frame, Params(id): Params<i64>) -> PageResult {
    page(&app, &frame, id, None).await
}

async fn page(app: &App, frame: &Frame, id: i64, refusal: Option<&Refusal>) -> PageResult {
    let store = &app.store;
    let (audit, report) = &store.audit(id).await?.zip(store.report(id).await?).ok_or(Problem::missing("audit"))?;
    let server = &store.server(audit.server_id).await?.ok_or(Problem::missing("server"))?;
    let (accepted, open) = tokio::try_join!(store.acceptances(server.id), store.open_marks(server.id))?;
    let accepted: HashMap<_, _> = accepted.iter().map(|acceptance| (&acceptance.fingerprint, acceptance)).collect();
    let open: HashMap<_, _> = open.iter().map(|open| (&open.fingerprint, open)).collect();
    let foot = |finding: &Finding| {
        let (mark, acceptance) = (Mark::of(finding), accepted.get(&finding.fingerprint).copied());
        let now = match open.get(&finding.fingerprint) {
            Some(open) if mark.covers(&open.mark) => Now::Same,
            Some(open) => Now::Changed(open.audit_id),
            None => Now::Cleared,
        };
        let is_accepted = acceptance.is_some_and(|acceptance| acceptance.mark.covers(&mark));
        let acceptance = acceptance.filter(|_| is_accepted || matches!(now, Now::Same));
        let reason = refusal.filter(|it| it.fingerprint == finding.fingerprint).map_or("", |refusal| &refusal.reason);
        Triage { frame, audit, finding, acceptance, is_accepted, now, reason }.to_string()
    };
    render(AuditPage { frame, audit, server, refusal, view: AuditView { report, grouping: None, foot: &foot } })
}

#[derive(Deserialize)]
pub struct TriageForm {
    pub fingerprint: String,
    #[serde(default)]
    reason: String,
}

/// A refusal shows the finding as it is now, with the reason still typed in.
pub async fn accept(
    State(app): State<App>,
    frame: Frame,
    Params(id): Params<i64>,
    CsrfForm(session, TriageForm { fingerprint, reason }): CsrfForm<TriageForm>,
) -> Result<Response> {
    let server = app.store.audit(id).await?.ok_or(Problem::missing("audit"))?.server_id;
    let decision = Decision { reason, audit_id: Some(id) };
    let problem = match decision.accept(&app.store, &session.caller, server, &fingerprint).await {
        Ok(_) => return Ok(back_to(id, &fingerprint).into_response()),
        Err(problem) if problem.status == StatusCode::FORBIDDEN || problem.status.is_server_error() => {
            return Err(problem);
        }
        Err(problem) => problem,
    };
    let open = app.store.open_marks(server).await?.into_iter().find(|open| open.fingerprint == fingerprint);
    let refusal = Refusal { why: problem.message, fingerprint, reason: decision.reason, is_open: open.is_some() };
    let page = page(&app, &frame, open.map_or(id, |open| open.audit_id), Some(&refusal)).await?;
    Ok((problem.status, page).into_response())
}

pub async fn reopen(
    State(app): State<App>,
    Params(id): Params<i64>,
    CsrfForm(session, form): CsrfForm<TriageForm>,
) -> Result<Redirect> {
    session.caller.must_be_admin()?;
    let audit = app.store.audit(id).await?.ok_or(Problem::missing("audit"))?;
    app.store.reopen(audit.server_id, &form.fingerprint).await?;
    Ok(back_to(id, &form.fingerprint))
}

fn back_to(audit: i64, fingerprint: &str) -> Redirect {
    Redirect::to(&format!("/audits/{audit}#about-{}", encoded(fingerprint)))
}

#[derive(Template)]
#[template(path = "dashboard/web/pages/diff.html")]
struct DiffPage<'a> {
    frame: Frame,
    comparison: &'a Comparison,
    view: ChangesView<'a>,
}

impl DiffPage<'_> {
    fn sides(&self) -> [(&str, &Audit); 2] {
        [("From", &self.comparison.from), ("To", &self.comparison.to)]
    }
}

pub async fn diff(State(app): State<App>, frame: Frame, Query(pair): Query<AuditPair>) -> PageResult {
    let comparison = &pair.compare(&app.store).await?;
    let link_start = format!("/audits/{}#about-", comparison.to.id);
    render(DiffPage { frame, comparison, view: ChangesView { changes: &comparison.changes, link_start } })
}
