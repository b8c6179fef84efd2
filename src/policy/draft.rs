//! Drafts a policy that allows what an audit saw, except what its HIGH findings are about.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::allow::Pattern;
use super::{FORMAT_VERSION, SendDraft, USUAL_HEADER};
use crate::model::behavior::{ARGUMENT, Kind, Use, UsesByKind, is_common_host};
use crate::model::finding::{Evidence, Finding, Severity};
use crate::model::report::Report;
use crate::text::hosts::domain;
use crate::text::paths::parent;
use crate::text::{counted, escape_control, escape_json, shorten};

/// More files than this in one folder are written as the folder.
const MAX_FILES_PER_FOLDER: usize = 3;
const MAX_LINE_BYTES: usize = 100;

pub struct ServerDraft {
    /// `None` in a file that is for this server alone.
    pub name: Option<String>,
    pub report: Report,
    pub uses: Vec<Use>,
    pub sends: Vec<SendDraft>,
}

pub fn draft(servers: &[ServerDraft]) -> String {
    let mut text =
        "# What was seen to be needed. Read it before you commit it: all else is a policy-violation.\n".to_owned();
    text += "# {argument} is what a call names, {given} what the command line names, {server} its own folder.\n";
    text += &format!("format_version = {FORMAT_VERSION}\n");
    let mut names = BTreeSet::new();
    for server in servers.iter().filter(|server| names.insert(&server.name)) {
        let namesakes: Vec<&ServerDraft> = servers.iter().filter(|other| other.name == server.name).collect();
        text += &section(&namesakes);
    }
    text
}

/// Two clients may each have a server of one name, and a policy has one entry for both.
fn section(namesakes: &[&ServerDraft]) -> String {
    let ServerDraft { name, report, .. } = namesakes[0];
    let uses: Vec<&Use> = namesakes.iter().flat_map(|server| &server.uses).collect();
    let sends: BTreeMap<&String, &SendDraft> =
        namesakes.iter().flat_map(|it| &it.sends).map(|send| (&send.secret, send)).collect();
    let findings = namesakes.iter().flat_map(|server| &server.report.findings);
    let severe: Vec<&Finding> = findings.filter(|finding| finding.severity >= Severity::High).collect();
    let (withheld, wanted): (Vec<&Use>, Vec<&Use>) =
        uses.iter().copied().partition(|used| severe.iter().any(|finding| is_about(finding, used)));
    let is_safe = |kind, text: &str| {
        Pattern::new(kind, text).is_ok_and(|pattern| !withheld.iter().any(|used| pattern.covers(used)))
    };

    let (mut whole, mut tools) = (UsesByKind::new(), BTreeMap::<&str, UsesByKind>::new());
    for used in wanted {
        // No user has the auditor's own files.
        let placeholder = used.aliases.iter().filter(|alias| *alias == ARGUMENT);
        let Some(name) = placeholder.chain([&used.general, &used.name]).find(|name| is_safe(used.kind, name)) else {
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

    let scope = name.as_ref().map(|name| format!("servers.{}.", key(name))).unwrap_or_default();
    let mut text = format!("\n{}[{scope}allow]\n{}", heading(report, &severe), lines(&whole));
    tools.retain(|_, conduct| !conduct.is_empty());
    let one_line = |(tool, conduct): (&&str, &UsesByKind)| {
        format!("{} = {{ {} }}\n", key(tool), lines(conduct).trim_end().replace('\n', ", "))
    };
    let (short, long): (Vec<_>, Vec<_>) = tools.iter().partition(|tool| one_line(*tool).len() <= MAX_LINE_BYTES);
    if !short.is_empty() {
        text += &format!("\n[{scope}tools]\n{}", short.into_iter().map(one_line).collect::<String>());
    }
    for (tool, conduct) in long {
        let _ = write!(text, "\n[{scope}tools.{}]\n{}", key(tool), lines(conduct));
    }
    if !sends.is_empty() {
        text += "\n# Where each secret may go. Under the guard the server holds a decoy, unless it is given `as_is`.\n";
        text += &format!("[{scope}send]\n");
        text.extend(sends.into_values().map(send_line));
    }
    text
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { name.to_owned() } else { quoted(name) }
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
    let rest = if tools.reached < tools.total { "; the others may need more" } else { "" };
    let reached = format!("{} of {}", tools.reached, counted(tools.total, "tool"));
    let mut text = comment(&format!("{}: {reached} reached{rest}.", shorten(&report.target.name, 120)));
    if !severe.is_empty() {
        text += "# What these findings are about is not allowed, so the server still fails:\n";
        let lines: BTreeSet<String> =
            severe.iter().map(|it| format!("  {} {}: {}", it.severity, it.rule, it.object)).collect();
        text.extend(lines.iter().map(|line| comment(line)));
    }
    text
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
