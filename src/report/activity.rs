//! The table of what each tool did.

use std::collections::BTreeSet;

use super::text::{BOLD, PLAIN, Page};
use crate::model::manifest::SubjectKind;
use crate::model::report::Activity;
use crate::text::{escape_control, listed, shorten};

const MAX_NAME_CHARS: usize = 34;
const MAX_PATH_CHARS: usize = 28;
/// In a longer table, tools that succeeded and did nothing share one row.
const MAX_ROWS: usize = 40;

pub fn write(page: &mut Page, profile: &[Activity]) {
    let is_long = profile.len() > MAX_ROWS;
    let (mut rows, mut quiet) = (Vec::new(), Vec::new());
    for activity in profile {
        let (kind, effects) = (activity.subject.kind, effects(activity));
        match effects {
            None if kind == SubjectKind::Tool && is_long => quiet.push(name(activity)),
            None if kind != SubjectKind::Tool => {}
            Some(_) if kind != SubjectKind::Tool && kind != SubjectKind::Server && activity.calls == 0 => {}
            _ => rows.push([name(activity), result(activity), effects.unwrap_or_else(|| "-".to_owned())]),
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
    let room = page.width.saturating_sub(name_width + result_width + 4).max(30);
    for (number, [name, result, effects]) in rows.iter().enumerate() {
        let style = if number == 0 { BOLD } else { PLAIN };
        let is_repeat = number > 0 && effects.len() > room && rows[number - 1][2] == *effects;
        let effects = if is_repeat { "the same".to_owned() } else { shorten(effects, room * 2 - 20) };
        page.labelled((&format!("{name:name_width$}  {result:result_width$}  "), style), (&effects, style));
    }
}

pub fn name(activity: &Activity) -> String {
    let name = match activity.subject.kind {
        SubjectKind::Server => format!("({})", activity.phase),
        SubjectKind::Tool => activity.subject.name.clone(),
        _ => activity.subject.to_string(),
    };
    shorten(&escape_control(&name), MAX_NAME_CHARS)
}

pub fn result(activity: &Activity) -> String {
    let Activity { calls, succeeded, .. } = activity;
    match activity {
        Activity { subject, .. } if subject.kind == SubjectKind::Server => String::new(),
        Activity { calls: 0, .. } => "not called".to_owned(),
        Activity { reached: false, .. } => "not reached".to_owned(),
        _ => format!("{succeeded} of {calls} ok"),
    }
}

fn effects(activity: &Activity) -> Option<String> {
    let part = |verb: &str, items: Vec<String>| (!items.is_empty()).then(|| format!("{verb} {}", listed(items, 2)));
    let all = |items: &BTreeSet<String>| items.iter().cloned().collect();
    let paths = |paths: &BTreeSet<String>| paths.iter().map(|path| tail(path)).collect();
    let is_silent = |endpoint: &&String| {
        let host = endpoint.rsplit_once(':').map_or(endpoint.as_str(), |(host, _)| host);
        !activity.requests.iter().any(|request| request.contains(host))
    };
    let parts = [
        part("read", paths(&activity.reads)),
        part("changed", paths(&activity.writes)),
        part("ran", all(&activity.programs)),
        part("sent", all(&activity.requests)),
        part("reached", activity.hosts.iter().filter(is_silent).cloned().collect()),
        part("listened on", all(&activity.listeners)),
        part("asked for", all(&activity.client_requests)),
    ];
    let failure = activity.failure.as_ref().filter(|_| !activity.reached);
    let failure = failure.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    let parts: Vec<String> = failure.into_iter().chain(parts.into_iter().flatten()).collect();
    let has_failed = activity.subject.kind != SubjectKind::Server && activity.succeeded == 0;
    (!parts.is_empty() || has_failed).then(|| parts.join("; "))
}

/// The end of a path says more than its start.
fn tail(path: &str) -> String {
    let Some((cut, _)) = path.char_indices().rev().nth(MAX_PATH_CHARS) else { return path.to_owned() };
    let end = &path[cut..];
    format!("…{}", end.find('/').filter(|slash| slash + 1 < end.len()).map_or(end, |slash| &end[slash..]))
}
