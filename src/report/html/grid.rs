//! What each tool says, against what it did.

use std::collections::BTreeSet;

use crate::model::manifest::SubjectKind;
use crate::model::report::{Activity, Report};
use crate::text::{listed, shorten};

pub struct Row<'a> {
    pub name: String,
    pub description: &'a str,
    pub result: String,
    /// Network, changed files, programs, read files and secrets.
    pub cells: [Cell; 5],
}

pub struct Cell {
    /// For the style sheet.
    pub class: &'static str,
    pub says: &'static str,
    pub did: String,
}

pub fn rows(report: &Report) -> Vec<Row<'_>> {
    let rows = report.profile.iter().map(|activity| (activity.subject.kind == SubjectKind::Tool, row(activity)));
    let has_acted = |row: &Row<'_>| row.cells.iter().any(|cell| !cell.did.is_empty());
    rows.filter_map(|(is_tool, row)| (is_tool || has_acted(&row)).then_some(row)).collect()
}

fn row(activity: &Activity) -> Row<'_> {
    let says = activity.says;
    let plain = |did| Cell { class: "", says: "", ..cell(None, did) };
    let [reads, writes] =
        [&activity.reads, &activity.writes].map(|paths| crate::report::activity::files(activity, paths).collect());
    Row {
        name: crate::report::activity::name(activity),
        description: &activity.description,
        result: crate::report::activity::result(activity),
        cells: [
            cell(says.uses_network, &activity.hosts),
            cell(says.changes_files, &writes),
            cell(says.runs_programs, &activity.programs),
            plain(&reads),
            plain(&activity.secrets),
        ],
    }
}

fn cell(says: Option<bool>, did: &BTreeSet<String>) -> Cell {
    let (class, says) = match (says, did.is_empty()) {
        (Some(false), false) => ("contradicts", "says no, but"),
        (Some(false), true) => ("", "says no"),
        (Some(true), false) => ("agrees", "says so"),
        (None, false) => ("unsaid", "does not say"),
        (Some(true) | None, true) => ("", ""),
    };
    Cell { class, says, did: listed(did.iter().map(|item| shorten(item, 120)), 4) }
}
