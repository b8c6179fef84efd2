//! One audit, in the views of the HTML report, with triage; and the difference between two.

use askama::Template;
use axum::extract::State;
use axum::response::Redirect;
use serde::Deserialize;

use super::frame::{Frame, encoded};
use super::{PageResult, render};
use crate::dashboard::store::{Acceptance, Audit, Server};
use crate::dashboard::web::App;
use crate::dashboard::web::api::{AuditPair, Comparison, Reason};
use crate::dashboard::web::auth::CsrfForm;
use crate::dashboard::web::input::{Params, Query};
use crate::dashboard::web::problem::{Problem, Result};
use crate::model::finding::Finding;
use crate::report::html::{AuditView, ChangesView};

#[derive(Template)]
#[template(path = "dashboard/web/pages/audit.html")]
struct AuditPage<'a> {
    frame: &'a Frame,
    audit: &'a Audit,
    server: &'a Server,
    view: AuditView<'a>,
}

#[derive(Template)]
#[template(path = "dashboard/web/pages/triage.html")]
struct Triage<'a> {
    frame: &'a Frame,
    audit: &'a Audit,
    finding: &'a Finding,
    acceptance: Option<&'a Acceptance>,
    can_change: bool,
}

impl Triage<'_> {
    fn is_accepted(&self) -> bool {
        self.acceptance.is_some_and(|acceptance| acceptance.covers(self.finding))
    }
}

pub async fn show(State(app): State<App>, frame: Frame, Params(id): Params<i64>) -> PageResult {
    let (store, frame) = (&app.store, &frame);
    let (audit, report) = &store.audit(id).await?.zip(store.report(id).await?).ok_or(Problem::missing("audit"))?;
    let server = &store.server(audit.server_id).await?.ok_or(Problem::missing("server"))?;
    let accepted = store.acceptances(server.id).await?;
    let can_change = frame.is_admin() && server.latest_audit == id;
    let foot = |finding: &Finding| {
        let acceptance = accepted.iter().find(|acceptance| acceptance.fingerprint == finding.fingerprint);
        Triage { frame, audit, finding, acceptance, can_change }.to_string()
    };
    render(AuditPage { frame, audit, server, view: AuditView { report, grouping: None, foot: &foot } })
}

#[derive(Deserialize)]
pub struct Decision {
    fingerprint: String,
    #[serde(flatten)]
    reason: Reason,
}

pub async fn accept(
    State(app): State<App>,
    Params(id): Params<i64>,
    CsrfForm(session, decision): CsrfForm<Decision>,
) -> Result<Redirect> {
    let audit = app.store.audit(id).await?.ok_or(Problem::missing("audit"))?;
    let server = app.store.server(audit.server_id).await?.ok_or(Problem::missing("server"))?;
    if server.latest_audit != id {
        // The finding may be worse there than the page showed.
        return Err(Problem::invalid("the server has a later audit by now; accept the finding there"));
    }
    decision.reason.accept(&app.store, &session.caller, server.id, &decision.fingerprint).await?;
    Ok(back_to(id, &decision))
}

pub async fn reopen(
    State(app): State<App>,
    Params(id): Params<i64>,
    CsrfForm(session, decision): CsrfForm<Decision>,
) -> Result<Redirect> {
    session.caller.must_be_admin()?;
    let audit = app.store.audit(id).await?.ok_or(Problem::missing("audit"))?;
    app.store.reopen(audit.server_id, &decision.fingerprint).await?;
    Ok(back_to(id, &decision))
}

fn back_to(audit: i64, decision: &Decision) -> Redirect {
    Redirect::to(&format!("/audits/{audit}#about-{}", encoded(&decision.fingerprint)))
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
    render(DiffPage { frame, comparison, view: ChangesView { changes: &comparison.changes } })
}
