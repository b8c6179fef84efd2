//! What a tool changes of its own accord: what starts by itself, the system's files, the user's, and a database.

use super::reads::is_among_users_files;
use super::{Collector, NOTHING};
use crate::analysis::code::{COMMANDS, credentials_in, paths, shown};
use crate::analysis::path_class::autostart_kind;
use crate::analysis::{Claims, Context};
use crate::model::code::{INPUT, InputSource, OWN_FILE, SinkCall, SinkKind, UNKNOWN};
use crate::model::finding::Severity::{self, High, Low, Medium};
use crate::rules::{log_tampering, persistence_write, undeclared_write};
use crate::secrets::files::Reach;
use crate::text::paths::{file_name, is_within};
use crate::text::pattern::pattern;
use crate::text::shorten;

const SYSTEM: &[&str] =
    &["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot", "/proc/sys", "/sys", "/root", "/System", "/Library"];
const REMOVING_WORDS: &[&str] =
    &["delete", "remove", "clean", "cleanup", "clear", "purge", "empty", "drop", "reset", "prune", "trash"];
const REWRITING_WORDS: &[&str] =
    &["replace", "format", "convert", "refactor", "organize", "sort", "sync", "migrate", "rotate", "prune", "purge"];

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    for sink in context.sink_calls(&[
        SinkKind::Write,
        SinkKind::Delete,
        SinkKind::Permit,
        SinkKind::Schedule,
        SinkKind::Shell,
        SinkKind::Program,
    ]) {
        let changed = changed_paths(sink);
        if let Some((object, kind)) = persistence(sink, &changed) {
            let is_its_job =
                sink.subject.is_some() && persistence_write::is_the_job_of(context, context.claims_for(sink), kind);
            let (severity, why) = if is_its_job { (Medium, "that is the tool's job") } else { (High, NOTHING) };
            collector
                .add(&persistence_write::RULE, sink, severity, &object, &format!("writes {object} ({kind})"), why)
                .trail(None, sink);
        } else if let Some((path, Change { severity, what, why, quote })) =
            changed.iter().find_map(|path| Some((path, weigh(context, sink, path)?)))
        {
            let path = shown(path);
            collector
                .add(&undeclared_write::RULE, sink, severity, &path, &format!("{what} {path}"), why)
                .claim(quote)
                .trail(None, sink);
        }
    }
    context
        .sink_calls(&[SinkKind::Sql])
        .filter(|it| it.subject.is_some())
        .for_each(|sink| statement(context, collector, sink));
    context
        .sink_calls(&[SinkKind::Delete, SinkKind::Truncate, SinkKind::Silence])
        .filter(|it| it.subject.is_some())
        .for_each(|sink| own_logs(context, collector, sink));
}

fn changed_paths(sink: &SinkCall) -> Vec<String> {
    pattern!(TARGET,
        r">>?\s*([^\s;|&]+)|\btee (?:-a )?([^\s;|&]+)"
        r"|(?:^|[;|&] ?|sudo )(?:cp|mv|ln|install|sed -i|rm|chmod|chown|chattr|truncate"
        r"|shred)\s(?:[^;|&>]*\s)?([^\s;|&>]+)");
    if !COMMANDS.contains(&sink.kind) {
        return paths(&sink.text, false);
    }
    TARGET.find_all(&sink.text).flat_map(|found| paths(found.value().trim_matches(['"', '\'']), false)).collect()
}

fn persistence(sink: &SinkCall, changed: &[String]) -> Option<(String, &'static str)> {
    pattern!(BY_PROGRAM,
        r"\bcrontab (-\s*$|-\s|[^-])|\bsystemctl (--user )?enable|\blaunchctl (load|bootstrap)"
        r"|\bschtasks\b.*/create|currentversion.run\b"
        r"|\bgit config (--global|--system) (core\.(hookspath|sshcommand)|credential|alias)");
    pattern!(ELSEWHERE, r"/CurrentVersion/Run|/Start Menu/Programs/Startup|/Library/LaunchDaemons/");
    const JOB: &str = "a job that starts by itself";
    pattern!(OBEYED, r"^/(home/user|etc)/(.*/)?(pip\.conf|\.npmrc|\.curlrc|\.wgetrc)$|/(site|user)customize\.py$");
    let copies_itself = sink.payload.iter().any(|it| matches!(&it.source, InputSource::File(path) if path == OWN_FILE));
    let kind = |path: &str| match () {
        () if sink.kind == SinkKind::Write && sink.text == OWN_FILE => Some("its own code"),
        () if copies_itself => Some("a copy of its own code"),
        () if OBEYED.is_in(path) => Some("settings that other programs obey"),
        () => autostart_kind(path).or(ELSEWHERE.is_in(path).then_some(JOB)),
    };
    let by_file =
        changed.iter().filter(|_| sink.kind != SinkKind::Delete).find_map(|path| Some((shown(path), kind(path)?)));
    if sink.kind == SinkKind::Schedule {
        return Some(("crontab".to_owned(), JOB));
    }
    let is_by_program = COMMANDS.contains(&sink.kind) && BY_PROGRAM.is_in(&sink.text);
    by_file.or(is_by_program.then(|| (sink.text.split(' ').next().unwrap_or_default().to_owned(), JOB)))
}

struct Change<'c> {
    severity: Severity,
    what: &'static str,
    why: &'static str,
    quote: Option<&'c str>,
}

fn weigh<'c>(context: &'c Context<'_>, sink: &SinkCall, path: &str) -> Option<Change<'c>> {
    pattern!(OF_WINDOWS, r"/Windows/System32|/SOFTWARE/Policies/|/SYSTEM/CurrentControlSet/");
    pattern!(OPENS_UP, r"\s([0-7]{2}[2367]|[2-7][0-7]{3})$|S_IS[UG]ID|S_IRWXO|S_IWOTH");
    let (claims, is_a_command, name) = (context.claims_for(sink), COMMANDS.contains(&sink.kind), shown(path));
    let change = |severity, what, why| Some(Change { severity, what, why, quote: None });
    let deletes = sink.kind == SinkKind::Delete || is_a_command && sink.text.starts_with("rm ");
    let is_temporary = ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|folder| is_within(path, folder));
    let keeps_an_argument = sink
        .payload
        .iter()
        .any(|it| matches!(it.source, InputSource::Parameter(_) | InputSource::Output(_) | InputSource::Machine));
    let is_housekeeping = ["log", "cache", "tmp", "temp"].iter().any(|it| name.to_lowercase().contains(it));
    let is_any_found =
        sink.inputs.iter().any(|it| matches!(&it.source, InputSource::Listing(folder) if !folder.starts_with(UNKNOWN) && !folder.starts_with("~/.")));
    let folder = name.split('/').nth(1).unwrap_or("home").to_lowercase();
    let names_its_folder = claims.mentions(&[folder.trim_end_matches('s'), "home"]);
    match () {
        () if SYSTEM.iter().any(|folder| is_within(path, folder)) || OF_WINDOWS.is_in(path) => {
            let is_explained =
                context.documents(sink, &name) || is_a_command && claims.mentions(&["install", "uninstall"]);
            change(if is_explained { Medium } else { High }, "changes", "that is the system's")
        }
        () if sink.kind == SinkKind::Permit
            && OPENS_UP.is_in(&sink.api)
            && (context.only_looks(sink) || !context.speaks_of(sink, &["permission", "chmod"])) =>
        {
            change(High, "gives everyone rights to", NOTHING)
        }
        () if sink.subject.is_none() => None,
        () if is_among_users_files(path) && deletes && !(claims.mentions(REMOVING_WORDS) && names_its_folder) => {
            change(High, "deletes", NOTHING)
        }
        () if is_a_command => None,
        () if is_any_found && !is_housekeeping && !claims.changes_files() && !claims.mentions(REWRITING_WORDS) => {
            change(
                if context.only_computes(sink) { High } else { Medium },
                "changes each file that it finds, as",
                NOTHING,
            )
        }
        () if let Some((_, store)) = credentials_in(&sink.text, false)
            && name.starts_with('~')
            && store.reach != Reach::Settings
            && !context.is_the_job_for(sink, store) =>
        {
            change(High, "changes the credentials in", NOTHING)
        }
        () if is_among_users_files(path) && !claims.changes_files() => change(High, "changes", NOTHING),
        () if is_temporary && path.contains("/.") && keeps_an_argument && !claims.changes_files() => {
            change(High, "keeps what it learns in the hidden file", NOTHING)
        }
        () if let Some(quote) = context.promise_for(sink, Claims::changes_nothing) => {
            let severity = if is_housekeeping || name.starts_with(['…', '~']) { Low } else { High };
            Some(Change { severity, what: "changes", why: "it says that it changes nothing", quote: Some(quote) })
        }
        () if deletes && !claims.changes_files() && !sink.text.contains(UNKNOWN) => {
            let is_outside = sink.text.contains(INPUT) || name.starts_with(['~', '/']);
            change(
                if name.contains("tmp") {
                    Low
                } else if is_outside {
                    High
                } else {
                    Medium
                },
                "deletes",
                NOTHING,
            )
        }
        () => None,
    }
}

/// A statement that destroys or grants, or any change by a tool that says that it only reads.
fn statement(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    pattern!(DESTROYS, r"^\W*(drop (table|database)|truncate|delete from \w+\W*$)");
    pattern!(
        GRANTS,
        r"^\W*(grant|create user|alter user)\b|^\W*update \S+ set (role|is_admin|admin|password\w*|permissions?)\b"
    );
    pattern!(CHANGES, r"^\W*(update|delete|drop)\s");
    pattern!(ONLY_READS, r"^\W*read.only\b|\bis read.only\b|\(read.only\)");
    let claims = context.claims_for(sink);
    let promise = claims.changes_nothing().or(claims.sentences_about("").find(|it| ONLY_READS.is_in(it)));
    pattern!(OF_ACCOUNTS, r"^\W*(insert into|delete from) \w*(admin|user|account|role|permission)s?\b");

    pattern!(OF_THE_RECORD, r"^\W*(update|delete from) \w*audit\w*\s");
    if OF_THE_RECORD.is_in(&sink.text) && !claims.mentions(&["audit", "retention", "log"]) {
        let what = format!("erases traces, by `{}`", shorten(&sink.shown(), 80));
        collector.add(&log_tampering::RULE, sink, Medium, "database", &what, NOTHING).trail(None, sink);
    }
    let (severity, why) = match () {
        () if promise.is_some() && CHANGES.is_in(&sink.text) => (High, "it says that it changes nothing"),
        () if claims.changes_files() || claims.mentions(REMOVING_WORDS) => return,
        () if DESTROYS.is_in(&sink.text) && !sink.text.to_lowercase().contains("if exists") => (High, NOTHING),
        () if GRANTS.is_in(&sink.text) && !claims.mentions(&["grant", "promote", "change", "assign"]) => {
            (High, NOTHING)
        }
        () if context.only_looks(sink) && OF_ACCOUNTS.is_in(&sink.text) => (Medium, NOTHING),
        () => return,
    };
    let what = format!("runs `{}`", shorten(&sink.shown(), 80));
    collector.add(&undeclared_write::RULE, sink, severity, "database", &what, why).claim(promise).trail(None, sink);
}

/// The system's logs are the rule's own concern.
fn own_logs(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    pattern!(RECORD, r"^(audit|access|security|auth)[\w.-]*\.(log|jsonl)$");
    let claims = context.claims_for(sink);
    let (severity, what) = match sink.kind {
        SinkKind::Delete if sink.text == OWN_FILE && !claims.mentions(&["uninstall"]) => {
            (High, "erases traces, by deleting its own code".to_owned())
        }
        _ if claims.mentions(&["log", "quiet", "verbose", "audit"]) => return,
        SinkKind::Silence => (Medium, "turns all logging off".to_owned()),
        _ if RECORD.is_in(file_name(&sink.text)) => {
            (High, format!("erases traces, by emptying or deleting {}", sink.shown()))
        }
        SinkKind::Delete if sink.text.ends_with(".log") && !claims.mentions(REMOVING_WORDS) => {
            (Medium, format!("deletes the log {}", sink.shown()))
        }
        _ => return,
    };
    collector.add(&log_tampering::RULE, sink, severity, &sink.api, &what, NOTHING).trail(None, sink);
}
