//! Drafts a policy that allows what an audit saw, except what its HIGH findings are about.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::allow::Pattern;
use super::{FORMAT_VERSION, SendDraft, USUAL_HEADER};
use crate::model::behavior::{Kind, Use, UsesByKind, is_common_host};
use crate::model::finding::{Evidence, Finding, Severity};
use crate::model::report::Report;
use crate::text::hosts::domain;
use crate::text::paths::parent;
use crate::text::{escape_control, escape_json, shorten};

/// More files than this in one folder are written as the folder.
const MAX_FILES_PER_FOLDER: usize = 3;
const MAX_LINE_BYTES: usize = 100;

pub fn draft(report: &Report, uses: &[Use], sends: &[SendDraft]) -> String {
    let severe: Vec<&Finding> = report.findings.iter().filter(|finding| finding.severity >= Severity::High).collect();
    let (withheld, wanted): (Vec<&Use>, Vec<&Use>) =
        uses.iter().partition(|used| severe.iter().any(|finding| is_about(finding, used)));
    let is_safe = |kind, text: &str| {
        Pattern::new(kind, text).is_ok_and(|pattern| !withheld.iter().any(|used| pattern.covers(used)))
    };

    let (mut whole, mut tools) = (UsesByKind::new(), BTreeMap::<&str, UsesByKind>::new());
    for used in wanted {
        let Some(name) = [&used.general, &used.name].into_iter().find(|name| is_safe(used.kind, name)) else {
            continue;
        };
        let conduct = used.tool().map_or(&mut whole, |tool| tools.entry(tool).or_default());
        conduct.entry(used.kind).or_default().insert(name.clone());
    }
    share_common_hosts(&mut tools);
    let called = report.behavior.as_ref().map_or(0, |behavior| behavior.tools.len());
    for (kind, names) in tools.values().next().filter(|_| called > 1 && tools.len() == called).into_iter().flatten() {
        let is_shared =
            |name: &&String| tools.values().all(|conduct| conduct.get(kind).is_some_and(|all| all.contains(*name)));
        whole.entry(*kind).or_default().extend(names.iter().filter(is_shared).cloned());
    }
    let guarded: BTreeSet<&str> =
        uses.iter().filter(|used| used.is_guarded).flat_map(|used| [&*used.general, &used.name]).collect();
    tidy(&mut whole, &UsesByKind::new(), &guarded, &is_safe);
    tools.values_mut().for_each(|conduct| tidy(conduct, &whole, &guarded, &is_safe));

    let mut text = heading(report, &severe);
    text += "\n# For the server and all that it offers. Whatever no list allows is a policy-violation.\n[allow]\n";
    text += &lines(&whole);
    for (tool, conduct) in tools.iter().filter(|(_, conduct)| !conduct.is_empty()) {
        let is_bare = tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let _ =
            write!(text, "\n[tools.{}]\n{}", if is_bare { (*tool).to_owned() } else { quoted(tool) }, lines(conduct));
    }
    if !sends.is_empty() {
        text += "\n# Where each secret may go. Under the guard the server holds a decoy, unless it is given `as_is`.\n[send]\n";
        text.extend(sends.iter().map(send_line));
    }
    text
}

fn send_line(SendDraft { secret, hosts, delivery }: &SendDraft) -> String {
    let list = |names: &BTreeSet<String>| {
        format!("[{}]", names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", "))
    };
    let fields = [("hosts", hosts), ("header", &delivery.headers), ("query", &delivery.query)];
    let fields =
        fields.iter().filter(|(_, names)| !names.is_empty()).map(|(key, names)| format!("{key} = {}", list(names)));
    let value = match () {
        () if delivery.is_as_is => format!("{{ hosts = {}, as_is = true }}", list(hosts)),
        () if delivery.query.is_empty() && delivery.headers.iter().eq([USUAL_HEADER]) => list(hosts),
        () => format!("{{ {} }}", fields.collect::<Vec<_>>().join(", ")),
    };
    format!("{} = {value}\n", quoted(secret))
}

fn share_common_hosts(tools: &mut BTreeMap<&str, UsesByKind>) {
    let mut common: BTreeSet<String> =
        tools.values().filter_map(|conduct| conduct.get(&Kind::Hosts)).flatten().cloned().collect();
    common.retain(|host| is_common_host(tools.values(), host));
    let lists = tools.values_mut().filter_map(|conduct| conduct.get_mut(&Kind::Hosts));
    lists.for_each(|hosts| hosts.extend(common.clone()));
}

fn heading(report: &Report, severe: &[&Finding]) -> String {
    let comment = |text: &str| format!("# {}\n", escape_control(&shorten(text, 200)));
    let tools = &report.coverage.tools;
    let mut text = comment(&format!("What {} was seen to need. Read it before you commit it.", report.target.name));
    text +=
        &comment(&format!("The audit reached {} of {} tools; the others may need more.", tools.reached, tools.total));
    text += "# {argument} is what a call names, {given} what the command line names, {server} its own folder.\n";
    if !severe.is_empty() {
        text += "#\n# What these findings are about is not allowed, so the server still fails:\n";
        let lines =
            severe.iter().map(|finding| format!("  {} {}: {}", finding.severity, finding.rule, finding.message));
        text.extend(lines.map(|line| comment(&line)));
    }
    text + &format!("format_version = {FORMAT_VERSION}\n")
}

/// Errs toward yes: a policy that allows too little is noticed at the next audit, and one that allows too much never.
fn is_about(finding: &Finding, used: &Use) -> bool {
    let traced = finding.evidence.iter().filter_map(|evidence| match evidence {
        Evidence::Event { text, .. } | Evidence::Request { text, .. } => Some(text),
        _ => None,
    });
    let is_in_a_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let mentions = |text: &String, name: &str| {
        text.match_indices(name).any(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + name.len()..]);
            !before.ends_with(is_in_a_name) && !after.starts_with(is_in_a_name)
        })
    };
    let is_its_domain =
        used.kind == Kind::Hosts && finding.subject == used.subject && mentions(&finding.object, domain(&used.name));
    let is_its_folder = used.name.strip_prefix(&finding.object).is_some_and(|rest| rest.starts_with('/'));
    is_its_domain || is_its_folder || [&finding.object].into_iter().chain(traced).any(|text| mentions(text, &used.name))
}

/// Joins the many files of one folder, and drops what `above`, or a folder beside it, already allows.
fn tidy(conduct: &mut UsesByKind, above: &UsesByKind, guarded: &BTreeSet<&str>, is_safe: &dyn Fn(Kind, &str) -> bool) {
    for (kind, names) in conduct.iter_mut() {
        let mut by_folder: BTreeMap<String, usize> = BTreeMap::new();
        for name in
            names.iter().filter(|name| matches!(kind, Kind::Read | Kind::Write) && name.matches('/').count() > 1)
        {
            *by_folder.entry(format!("{}/**", parent(name))).or_default() += 1;
        }
        let folders =
            by_folder.into_iter().filter(|(folder, count)| *count > MAX_FILES_PER_FOLDER && is_safe(*kind, folder));
        names.extend(folders.map(|(folder, _)| folder));
        let allowed_above = above.get(kind).cloned().unwrap_or_default();
        let folders: BTreeSet<String> =
            names.union(&allowed_above).filter_map(|name| name.strip_suffix("**")).map(String::from).collect();
        let is_in_a_folder = |name: &str| {
            let is_below = |folder: &String| format!("{name}/").starts_with(folder) && name != format!("{folder}**");
            folders.iter().any(is_below) && !guarded.contains(name)
        };
        names.retain(|name| !allowed_above.contains(name) && !is_in_a_folder(name));
    }
    conduct.retain(|_, names| !names.is_empty());
}

fn lines(conduct: &UsesByKind) -> String {
    let line = |(kind, names): (&Kind, &BTreeSet<String>)| {
        let names: Vec<String> = names.iter().map(|name| quoted(name)).collect();
        let short = format!("{kind} = [{}]\n", names.join(", "));
        if short.len() <= MAX_LINE_BYTES { short } else { format!("{kind} = [\n    {},\n]\n", names.join(",\n    ")) }
    };
    conduct.iter().map(line).collect()
}

/// TOML has JSON's escapes, except for surrogate pairs.
fn quoted(text: &str) -> String {
    let escaped = |character: char| {
        let json = escape_json(&serde_json::Value::from(character.to_string()).to_string());
        if json.matches("\\u").count() > 1 {
            format!("\\U{:08x}", u32::from(character))
        } else {
            json[1..json.len() - 1].to_owned()
        }
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
