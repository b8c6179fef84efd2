//! The table of what each tool did.

use std::collections::BTreeSet;

use super::text::{BOLD, PLAIN, Page};
use crate::model::manifest::SubjectKind;
use crate::model::report::Activity;
use crate::model::text::{inert, listed, shorten};

const LONGEST_NAME: usize = 34;
const LONGEST_ITEM: usize = 48;
/// In a longer table, tools that succeeded and did nothing share one row.
const MOST_ROWS: usize = 40;

pub fn write(page: &mut Page, profile: &[Activity]) {
    let is_long = profile.len() > MOST_ROWS;
    let (mut rows, mut quiet) = (Vec::new(), Vec::new());
    for activity in profile {
        let (kind, deeds) = (activity.subject.kind, deeds(activity, page.width));
        match deeds {
            None if kind == SubjectKind::Tool && is_long => quiet.push(name(activity)),
            None if kind != SubjectKind::Tool => {}
            _ => rows.push([name(activity), result(activity), deeds.unwrap_or_else(|| "-".to_owned())]),
        }
    }
    if !quiet.is_empty() {
        rows.push([format!("{} others", quiet.len()), "ok".to_owned(), format!("- ({})", listed(&quiet, 3))]);
    }
    if rows.is_empty() {
        return;
    }
    rows.insert(0, ["during", "result", "what it did"].map(String::from));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let (name_width, result_width) = (width(0).max(8), width(1));
    page.blank_line();
    for (number, [name, result, deeds]) in rows.iter().enumerate() {
        let style = if number == 0 { BOLD } else { PLAIN };
        page.labelled((&format!("{name:name_width$}  {result:result_width$}  "), style), (deeds, style));
    }
}

fn name(activity: &Activity) -> String {
    let name = match activity.subject.kind {
        SubjectKind::Server => format!("({})", activity.phase),
        SubjectKind::Tool => activity.subject.name.clone(),
        _ => activity.subject.to_string(),
    };
    shorten(&inert(&name), LONGEST_NAME)
}

fn result(activity: &Activity) -> String {
    match activity {
        Activity { subject, .. } if subject.kind == SubjectKind::Server => "",
        Activity { calls: 0, .. } => "not called",
        Activity { succeeded: 0, reached: false, .. } => "not reached",
        Activity { succeeded: 0, .. } => "error",
        _ => "ok",
    }
    .to_owned()
}

fn deeds(activity: &Activity, width: usize) -> Option<String> {
    let part = |verb: &str, items: &BTreeSet<String>| {
        (!items.is_empty()).then(|| format!("{verb} {}", listed(items.iter().map(|item| tail(item)), 2)))
    };
    let parts = [
        part("read", &activity.reads),
        part("changed", &activity.writes),
        part("ran", &activity.programs),
        part("reached", &activity.hosts),
        part("listened on", &activity.listeners),
        part("asked the client for", &activity.client_requests),
    ];
    let failure = activity.failure.as_ref().filter(|_| !activity.reached);
    let failure =
        failure.map(|text| shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), width.max(80) - 20));
    let parts: Vec<String> = parts.into_iter().flatten().chain(failure).collect();
    (!parts.is_empty() || (activity.subject.kind != SubjectKind::Server && activity.succeeded == 0))
        .then(|| parts.join("; "))
}

/// The end of a path says more than its start.
fn tail(item: &str) -> String {
    let Some((cut, _)) = item.char_indices().rev().nth(LONGEST_ITEM) else { return item.to_owned() };
    let end = &item[cut..];
    format!("…{}", end.find('/').map_or(end, |slash| &end[slash..]))
}
