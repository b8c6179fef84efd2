//! Across servers: findings, and who uses which host or program.

use askama::Template;
use axum::extract::State;

use super::frame::{Frame, encoded};
use super::{PageResult, render};
use crate::dashboard::store::{FindingFilter, ListedFinding, Page, Paging, Tally, Usage, UseFilter, UseKind};
use crate::dashboard::web::App;
use crate::dashboard::web::input::Listing;
use crate::model::finding::Severity;

#[derive(Template)]
#[template(path = "dashboard/web/pages/findings.html")]
struct FindingsPage {
    frame: Frame,
    rules: Vec<Tally>,
    findings: Page<ListedFinding>,
    /// Of the host or the program that was asked for.
    users: Vec<(UseFilter, Page<Usage>)>,
}

pub async fn show(State(app): State<App>, frame: Frame, Listing(filter, paging): Listing<FindingFilter>) -> PageResult {
    let (rules, findings) = tokio::try_join!(app.store.rules(), app.store.findings(&filter, paging))?;
    let mut users = Vec::new();
    for (kind, name) in [(UseKind::Hosts, filter.host), (UseKind::Programs, filter.program)] {
        let filter = UseFilter { kind, name, q: None };
        if filter.name.is_some() {
            let found = app.store.uses(&filter, Paging { page: 1, per_page: 10 }).await?;
            users.push((filter, found));
        }
    }
    render(FindingsPage { frame, rules, findings, users })
}

#[derive(Template)]
#[template(path = "dashboard/web/pages/uses.html")]
struct UsesPage {
    frame: Frame,
    filter: UseFilter,
    listed: Listed,
}

enum Listed {
    Names(Page<Tally>),
    UsersOfOne(Page<Usage>),
}

pub async fn uses(State(app): State<App>, frame: Frame, Listing(filter, paging): Listing<UseFilter>) -> PageResult {
    let listed = match filter.name {
        Some(_) => Listed::UsersOfOne(app.store.uses(&filter, paging).await?),
        None => Listed::Names(app.store.most_used(&filter, paging).await?),
    };
    render(UsesPage { frame, filter, listed })
}

impl UseFilter {
    fn question(&self) -> String {
        format!("Who {} {}", self.kind.kind().verb(), self.name.as_deref().unwrap_or_default())
    }

    fn link_to(&self, name: &str) -> String {
        format!("/uses?kind={}&name={}", self.kind.kind(), encoded(name))
    }

    fn link(&self) -> String {
        self.link_to(self.name.as_deref().unwrap_or_default())
    }

    fn link_to_findings(&self) -> String {
        let field = if self.kind == UseKind::Hosts { "host" } else { "program" };
        format!("/findings?{field}={}", encoded(self.name.as_deref().unwrap_or_default()))
    }
}
