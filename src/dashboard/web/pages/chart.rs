//! The risk score of a server's audits, as an SVG.

use askama::Template;

use crate::dashboard::store::Audit;

const LEFT: usize = 40;
const WIDTH: usize = 900;
/// A point of risk is one unit high.
const BOTTOM: i64 = 112;

#[derive(Template)]
#[template(path = "dashboard/web/pages/chart.html")]
pub struct Chart<'a> {
    /// The oldest first, with their places.
    points: Vec<(usize, i64, &'a Audit)>,
}

/// Audits are evenly spaced, so that several on one day can be told apart.
pub fn of(newest_first: &[Audit]) -> Chart<'_> {
    let gaps = newest_first.len().saturating_sub(1).max(1);
    let place = |(number, audit)| (LEFT + number * WIDTH / gaps, height_of(audit), audit);
    Chart { points: newest_first.iter().rev().enumerate().map(place).collect() }
}

fn height_of(audit: &Audit) -> i64 {
    BOTTOM - audit.summary.risk_score
}
