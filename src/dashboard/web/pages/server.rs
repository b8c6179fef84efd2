//! One server: its history, and its score over time.

use askama::Template;
use axum::extract::State;
use axum::response::Redirect;
use serde::de::IgnoredAny;

use super::chart::{self, Chart};
use super::frame::Frame;
use super::{PageResult, render};
use crate::dashboard::store::{Acceptance, Audit, AuditFilter, Page, Paging, Server};
use crate::dashboard::web::App;
use crate::dashboard::web::auth::CsrfForm;
use crate::dashboard::web::input::{Params, Query};
use crate::dashboard::web::problem::{Problem, Result};

/// How many audits the chart shows, and the comparison offers besides those on the page.
const RECENT: Paging = Paging { page: 1, per_page: 100 };

#[derive(Template)]
#[template(path = "dashboard/web/pages/server.html")]
struct ServerPage {
    frame: Frame,
    server: Server,
    history: Page<Audit>,
    recent: Vec<Audit>,
    accepted: Vec<Acceptance>,
}

impl ServerPage {
    fn chart(&self) -> Chart<'_> {
        chart::of(&self.recent)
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
    render(ServerPage { frame, server, history, recent: recent.items, accepted })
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
