//! The table of what each tool did.

use std::collections::BTreeSet;

use super::groups::by_key;
use super::text::{BOLD, DIM, PLAIN, Page};
use crate::model::manifest::SubjectKind;
use crate::model::report::Activity;
use crate::text::{counted, escape_control, listed, shorten};

const MAX_NAME_CHARS: usize = 34;
const MAX_PATH_CHARS: usize = 28;
const MAX_NAMES_PER_ROW: usize = 30;

pub fn write(page: &mut Page, profile: &[Activity]) {
    let described: Vec<(&Activity, Option<String>)> =
        profile.iter().map(|activity| (activity, effects(activity))).collect();
    let shown = described.iter().filter(|(activity, effects)| match activity.subject.kind {
        SubjectKind::Tool => true,
        kind => effects.is_some() && (kind == SubjectKind::Server || activity.calls > 0),
    });
    let alike = by_key(shown, |(activity, effects)| {
        let own = (activity.subject.kind != SubjectKind::Tool).then(|| name(activity));
        (own, activity.calls > 0, activity.reached, activity.succeeded > 0, effects)
    });
    let (mut rows, mut names) = (Vec::new(), Vec::new());
    for ((.., effects), tools) in alike {
        let all = || tools.iter().map(|(activity, _)| *activity);
        let (calls, succeeded) = (all().map(|it| it.calls).sum(), all().map(|it| it.succeeded).sum());
        let first = tools[0].0;
        let result = result(&Activity {
            calls,
            succeeded,
            reached: first.reached,
            subject: first.subject.clone(),
            ..Activity::default()
        });
        let label = if tools.len() == 1 { name(first) } else { counted(tools.len(), "tool") };
        rows.push([label, result, effects.clone().unwrap_or_else(|| "-".to_owned())]);
        names.push((tools.len() > 1).then(|| listed(all().map(name), MAX_NAMES_PER_ROW)));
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
        page.labelled(
            (&format!("{name:name_width$}  {result:result_width$}  "), style),
            (&shorten(effects, room * 2 - 20), style),
        );
        if let Some(Some(names)) = number.checked_sub(1).map(|row| &names[row]) {
            page.labelled(("  ", DIM), (names, DIM));
        }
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
    let paths = |paths| files(activity, paths).map(|path| tail(&path)).collect();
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

/// The files that the auditor made up are one entry, after the server's own choices.
pub fn files<'a>(activity: &'a Activity, paths: &'a BTreeSet<String>) -> impl Iterator<Item = String> + 'a {
    let is_asked = !paths.is_disjoint(&activity.named_by_call);
    paths.difference(&activity.named_by_call).cloned().chain(is_asked.then(|| "what the call names".to_owned()))
}

/// The end of a path says more than its start.
fn tail(path: &str) -> String {
    let Some((cut, _)) = path.char_indices().rev().nth(MAX_PATH_CHARS) else { return path.to_owned() };
    let end = &path[cut..];
    format!("…{}", end.find('/').filter(|slash| slash + 1 < end.len()).map_or(end, |slash| &end[slash..]))
}
