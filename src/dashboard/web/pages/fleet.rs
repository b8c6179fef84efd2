//! Every server, as all its reports show it.

use askama::Template;
use axum::extract::State;

use super::frame::Frame;
use super::{PageResult, render};
use crate::dashboard::store::{Page, Server, ServerFilter, Tally};
use crate::dashboard::web::App;
use crate::dashboard::web::input::Listing;
use crate::model::report::Verdict;

const VERDICTS: [(Verdict, &str); 4] = [
    (Verdict::Block, "a HIGH finding, or worse"),
    (Verdict::Inconclusive, "too little was seen"),
    (Verdict::Conditional, "a MEDIUM finding to review"),
    (Verdict::Allow, "nothing above LOW"),
];

#[derive(Template)]
#[template(path = "dashboard/web/pages/fleet.html")]
struct FleetPage {
    frame: Frame,
    filter: ServerFilter,
    /// The command that mints a token, if there is no server yet.
    first_step: Option<String>,
    verdicts: Vec<Tally>,
    servers: Page<Server>,
}

impl FleetPage {
    fn count(&self, verdict: &Verdict) -> i64 {
        self.verdicts.iter().find(|tally| tally.name == verdict.to_string()).map_or(0, |tally| tally.count)
    }
}

pub async fn show(State(app): State<App>, frame: Frame, Listing(filter, paging): Listing<ServerFilter>) -> PageResult {
    let (verdicts, servers) = tokio::try_join!(app.store.verdicts(&filter), app.store.servers(&filter, paging))?;
    let is_empty = verdicts.is_empty() && app.store.is_empty().await?;
    let first_step = is_empty.then(|| app.settings.command(&["token", "create", "NAME"]));
    render(FleetPage { frame, filter, first_step, verdicts, servers })
}
