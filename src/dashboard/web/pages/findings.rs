//! Across servers: findings, and who uses which host, program or file.

use askama::Template;
use axum::extract::State;

use super::frame::{Frame, encoded};
use super::{PageResult, render};
use crate::dashboard::names::UseKind;
use crate::dashboard::store::{FindingFilter, ListedFinding, Page, Paging, Tally, Usage, UseFilter, UsedName};
use crate::dashboard::web::App;
use crate::dashboard::web::input::Listing;
use crate::model::finding::Severity;
use crate::text::counted;

#[derive(Template)]
#[template(path = "dashboard/web/pages/findings.html")]
struct FindingsPage {
    frame: Frame,
    rules: Vec<Tally>,
    findings: Page<ListedFinding>,
    /// Of the host, program or file that was asked for.
    users: Vec<(UseFilter, Page<Usage>)>,
}

pub async fn show(State(app): State<App>, frame: Frame, Listing(filter, paging): Listing<FindingFilter>) -> PageResult {
    let (rules, findings) = tokio::try_join!(app.store.rules(), app.store.findings(&filter, paging))?;
    let mut users = Vec::new();
    for (kind, name) in filter.names() {
        let filter = UseFilter { kind: Some(kind), name: Some(name.clone()), q: None };
        let found = app.store.uses(&filter, Paging { page: 1, per_page: 10 }).await?;
        users.push((filter, found));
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
    Names(Page<UsedName>),
    /// With the number of servers.
    UsersOfOne(Page<Usage>, String),
}

pub async fn uses(State(app): State<App>, frame: Frame, Listing(filter, paging): Listing<UseFilter>) -> PageResult {
    let listed = match filter.name {
        Some(_) => Listed::UsersOfOne(
            app.store.uses(&filter, paging).await?,
            counted(app.store.servers_using(&filter).await? as usize, "server"),
        ),
        None => Listed::Names(app.store.most_used(&filter, paging).await?),
    };
    render(UsesPage { frame, filter, listed })
}

fn link_to_users(kind: UseKind, name: &str) -> String {
    format!("/uses?kind={kind}&name={}", encoded(name))
}

impl UsedName {
    fn link(&self) -> String {
        link_to_users(self.kind, &self.name)
    }
}

impl UseFilter {
    fn asked(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn question(&self) -> String {
        format!("Who {} {}", self.kind.map_or("uses", UseKind::verb), self.asked())
    }

    fn link(&self) -> String {
        link_to_users(self.kind.unwrap_or(UseKind::Hosts), self.asked())
    }

    fn link_to_findings(&self) -> String {
        format!("/findings?{}={}", self.kind.map_or("q", UseKind::singular), encoded(self.asked()))
    }
}
