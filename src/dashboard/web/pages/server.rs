//! One server: what is open, where it runs, and its history.

use askama::Template;
use axum::extract::State;
use axum::response::Redirect;
use serde::de::IgnoredAny;

use super::audit::TriageForm;
use super::chart::{self, Chart};
use super::frame::Frame;
use super::{PageResult, render};
use crate::dashboard::state::{Deployment, Sighting};
use crate::dashboard::store::{
    Acceptance, AcceptanceStatus, Audit, AuditFilter, FindingFilter, ListedFinding, Page, Paging, Server,
};
use crate::dashboard::web::App;
use crate::dashboard::web::auth::CsrfForm;
use crate::dashboard::web::input::{Params, Query};
use crate::dashboard::web::problem::{Problem, Result};
use crate::model::finding::Severity;

/// How many audits the chart shows, and the comparison offers besides those on the page.
const RECENT: Paging = Paging { page: 1, per_page: 100 };
/// Of the findings and of the sightings.
const FIRST_FEW: Paging = Paging { page: 1, per_page: 25 };

#[derive(Template)]
#[template(path = "dashboard/web/pages/server.html")]
struct ServerPage {
    frame: Frame,
    server: Server,
    history: Page<Audit>,
    recent: Vec<Audit>,
    accepted: Vec<Acceptance>,
    findings: Page<ListedFinding>,
    impact: Vec<String>,
    deployments: Vec<Deployment>,
    sightings: Page<Sighting>,
}

impl ServerPage {
    /// Scores of different methods are no series.
    fn chart(&self) -> Option<Chart<'_>> {
        let alike: Vec<&Audit> =
            self.recent.iter().filter(|it| it.summary.method == self.server.latest.method).collect();
        (alike.len() > 1).then(|| chart::of(&alike))
    }

    /// The two that the comparison offers first.
    fn usual_pair(&self) -> [(&str, &str, i64); 2] {
        let pair = self.server.latest.previous_audit.map(|previous| (previous, self.server.latest_audit));
        let (from, to) = pair.or(self.recent.get(..2).map(|last| (last[1].id, last[0].id))).unwrap_or_default();
        [("from", "Compare", from), ("to", "With", to)]
    }

    fn details(&self) -> [(&str, &str); 6] {
        let server = &self.server;
        [
            ("Description", &server.description),
            ("Version", &server.latest.version),
            ("Category", &server.category),
            ("Author", &server.author),
            ("Repository", &server.github_url),
            ("On npm", &server.npm_package),
        ]
    }

    fn choices(&self) -> Vec<&Audit> {
        let older = self.history.items.iter().filter(|audit| self.recent.iter().all(|recent| recent.id != audit.id));
        self.recent.iter().chain(older).collect()
    }
}

pub async fn show(
    State(app): State<App>,
    frame: Frame,
    Params(id): Params<i64>,
    Query(paging): Query<Paging>,
) -> PageResult {
    let (store, filter) = (&app.store, AuditFilter { server: Some(id), verdict: None });
    let server = store.server(id).await?.ok_or(Problem::missing("server"))?;
    let (history, recent, accepted) =
        tokio::try_join!(store.audits(&filter, paging), store.audits(&filter, RECENT), store.acceptances(id))?;
    let of_server = FindingFilter { server: Some(id), ..FindingFilter::default() };
    let (findings, state, report) =
        tokio::try_join!(store.findings(&of_server, FIRST_FEW), store.state(id), store.report(server.latest_audit))?;
    // One report's summary would play down what the others found.
    let is_whole = findings.items.iter().all(|it| it.audit_id == server.latest_audit || it.severity < Severity::Medium);
    let impact = report.filter(|_| is_whole).map(|report| report.impact).unwrap_or_default();
    let (sightings, deployments) = (FIRST_FEW.slice(state.sightings()), state.deployments);
    render(ServerPage {
        frame,
        server,
        history,
        recent: recent.items,
        accepted,
        findings,
        impact,
        deployments,
        sightings,
    })
}

pub async fn reopen(
    State(app): State<App>,
    Params(id): Params<i64>,
    CsrfForm(session, form): CsrfForm<TriageForm>,
) -> Result<Redirect> {
    session.caller.must_be_admin()?;
    app.store.reopen(id, &form.fingerprint).await?;
    Ok(Redirect::to(&format!("/servers/{id}")))
}

pub async fn delete(
    State(app): State<App>,
    Params(id): Params<i64>,
    CsrfForm(session, _): CsrfForm<IgnoredAny>,
) -> Result<Redirect> {
    session.caller.must_be_admin()?;
    app.store.delete_server(id).await?;
    Ok(Redirect::to("/"))
}
