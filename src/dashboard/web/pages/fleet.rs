//! Every server, as its latest audit shows it.

use askama::Template;
use axum::extract::State;

use super::frame::Frame;
use super::{Shown, shown};
use crate::dashboard::store::{Page, Paging, Server, ServerFilter, Tally};
use crate::dashboard::web::App;
use crate::dashboard::web::input::Asked;
use crate::model::report::Verdict;

const VERDICTS: [(Verdict, &str); 4] = [
    (Verdict::Block, "a HIGH finding, or worse"),
    (Verdict::Inconclusive, "too little was seen"),
    (Verdict::Conditional, "gives the model great power"),
    (Verdict::Allow, "nothing above LOW"),
];

#[derive(Template)]
#[template(path = "dashboard/web/pages/fleet.html")]
struct FleetPage {
    frame: Frame,
    filter: ServerFilter,
    verdicts: Vec<Tally>,
    servers: Page<Server>,
}

impl FleetPage {
    fn count(&self, verdict: &Verdict) -> i64 {
        self.verdicts.iter().find(|it| it.name == verdict.to_string()).map_or(0, |it| it.count)
    }
}

pub async fn show(
    State(app): State<App>,
    frame: Frame,
    Asked(filter): Asked<ServerFilter>,
    Asked(paging): Asked<Paging>,
) -> Shown {
    let (verdicts, servers) = tokio::try_join!(app.store.verdicts(), app.store.servers(&filter, paging))?;
    shown(FleetPage { frame, filter, verdicts, servers })
}
