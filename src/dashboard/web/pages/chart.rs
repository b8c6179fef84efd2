//! The risk score of a server's audits, as an SVG. Its widths are percentages, so that its text keeps its size.

use askama::Template;

use crate::dashboard::store::Audit;

/// A point of risk is one pixel high.
const BOTTOM: i64 = 112;

#[derive(Template)]
#[template(path = "dashboard/web/pages/chart.html")]
pub struct Chart<'a> {
    /// The oldest first.
    points: Vec<Point<'a>>,
}

struct Point<'a> {
    percent: usize,
    y: i64,
    audit: &'a Audit,
}

/// Audits are evenly spaced, so that several on one day can be told apart.
pub fn of<'a>(newest_first: &[&'a Audit]) -> Chart<'a> {
    let gaps = newest_first.len().saturating_sub(1).max(1);
    let point = |(number, audit): (usize, &'a Audit)| Point {
        percent: number * 100 / gaps,
        y: BOTTOM - audit.summary.risk_score,
        audit,
    };
    Chart { points: newest_first.iter().copied().rev().enumerate().map(point).collect() }
}
