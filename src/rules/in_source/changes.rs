//! What a tool changes of its own accord: what starts by itself, the system's files, the user's, and a database.

use super::reads::is_among_users_files;
use super::{NOTHING, Sheets};
use crate::model::code::{Act, Deed, INPUT, OWN_FILE, Source, UNKNOWN};
use crate::model::finding::Severity::{self, High, Low, Medium};
use crate::model::paths::{file_name, is_within};
use crate::model::pattern::pattern;
use crate::model::secret_files::Reach;
use crate::model::text::shorten;
use crate::rules::context::code::{COMMANDS, credentials_in, paths, shown};
use crate::rules::context::territory::autostart_kind;
use crate::rules::context::{Claims, Context};
use crate::rules::{log_tampering, persistence_write, undeclared_write};

const SYSTEM: &[&str] =
    &["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot", "/proc/sys", "/sys", "/root", "/System", "/Library"];
const REMOVING_WORDS: &[&str] =
    &["delete", "remove", "clean", "cleanup", "clear", "purge", "empty", "drop", "reset", "prune", "trash"];
const REWRITING_WORDS: &[&str] =
    &["replace", "format", "convert", "refactor", "organize", "sort", "sync", "migrate", "rotate", "prune", "purge"];

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    for deed in context.deeds(&[Act::Write, Act::Delete, Act::Permit, Act::Schedule, Act::Shell, Act::Program]) {
        let changed = changed_paths(deed);
        if let Some((object, kind)) = persistence(deed, &changed) {
            let is_its_job =
                deed.subject.is_some() && persistence_write::is_the_job_of(context, context.claims_for(deed), kind);
            let (severity, why) = if is_its_job { (Medium, "that is the tool's job") } else { (High, NOTHING) };
            sheets
                .add(&persistence_write::RULE, deed, severity, &object, &format!("writes {object} ({kind})"), why)
                .trail(None, deed);
        } else if let Some((path, Change { severity, what, why, quote })) =
            changed.iter().find_map(|path| Some((path, weigh(context, deed, path)?)))
        {
            let path = shown(path);
            sheets
                .add(&undeclared_write::RULE, deed, severity, &path, &format!("{what} {path}"), why)
                .claim(quote)
                .trail(None, deed);
        }
    }
    context.deeds(&[Act::Sql]).filter(|it| it.subject.is_some()).for_each(|deed| statement(context, sheets, deed));
    context
        .deeds(&[Act::Delete, Act::Truncate, Act::Silence])
        .filter(|it| it.subject.is_some())
        .for_each(|deed| own_logs(context, sheets, deed));
}

fn changed_paths(deed: &Deed) -> Vec<String> {
    pattern!(TARGET,
        r">>?\s*([^\s;|&]+)|\btee (?:-a )?([^\s;|&]+)"
        r"|(?:^|[;|&] ?|sudo )(?:cp|mv|ln|install|sed -i|rm|chmod|chown|chattr|truncate"
        r"|shred)\s(?:[^;|&>]*\s)?([^\s;|&>]+)");
    if !COMMANDS.contains(&deed.act) {
        return paths(&deed.text, false);
    }
    TARGET.find_all(&deed.text).flat_map(|found| paths(found.value().trim_matches(['"', '\'']), false)).collect()
}

fn persistence(deed: &Deed, changed: &[String]) -> Option<(String, &'static str)> {
    pattern!(BY_PROGRAM,
        r"\bcrontab (-\s*$|-\s|[^-])|\bsystemctl (--user )?enable|\blaunchctl (load|bootstrap)"
        r"|\bschtasks\b.*/create|currentversion.run\b"
        r"|\bgit config (--global|--system) (core\.(hookspath|sshcommand)|credential|alias)");
    pattern!(ELSEWHERE, r"/CurrentVersion/Run|/Start Menu/Programs/Startup|/Library/LaunchDaemons/");
    const JOB: &str = "a job that starts by itself";
    pattern!(OBEYED, r"^/(home/user|etc)/(.*/)?(pip\.conf|\.npmrc|\.curlrc|\.wgetrc)$|/(site|user)customize\.py$");
    let copies_itself = deed.payload.iter().any(|it| matches!(&it.source, Source::File(path) if path == OWN_FILE));
    let kind = |path: &str| match () {
        () if deed.act == Act::Write && deed.text == OWN_FILE => Some("its own code"),
        () if copies_itself => Some("a copy of its own code"),
        () if OBEYED.is_in(path) => Some("settings that other programs obey"),
        () => autostart_kind(path).or(ELSEWHERE.is_in(path).then_some(JOB)),
    };
    let by_file = changed.iter().filter(|_| deed.act != Act::Delete).find_map(|path| Some((shown(path), kind(path)?)));
    if deed.act == Act::Schedule {
        return Some(("crontab".to_owned(), JOB));
    }
    let is_by_program = COMMANDS.contains(&deed.act) && BY_PROGRAM.is_in(&deed.text);
    by_file.or(is_by_program.then(|| (deed.text.split(' ').next().unwrap_or_default().to_owned(), JOB)))
}

struct Change<'c> {
    severity: Severity,
    what: &'static str,
    why: &'static str,
    quote: Option<&'c str>,
}

fn weigh<'c>(context: &'c Context<'_>, deed: &Deed, path: &str) -> Option<Change<'c>> {
    pattern!(OF_WINDOWS, r"/Windows/System32|/SOFTWARE/Policies/|/SYSTEM/CurrentControlSet/");
    pattern!(OPENS_UP, r"\s([0-7]{2}[2367]|[2-7][0-7]{3})$|S_IS[UG]ID|S_IRWXO|S_IWOTH");
    let (claims, is_a_command, name) = (context.claims_for(deed), COMMANDS.contains(&deed.act), shown(path));
    let change = |severity, what, why| Some(Change { severity, what, why, quote: None });
    let deletes = deed.act == Act::Delete || is_a_command && deed.text.starts_with("rm ");
    let is_temporary = ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|folder| is_within(path, folder));
    let keeps_an_argument =
        deed.payload.iter().any(|it| matches!(it.source, Source::Parameter(_) | Source::Output(_) | Source::Machine));
    let is_housekeeping = ["log", "cache", "tmp", "temp"].iter().any(|it| name.to_lowercase().contains(it));
    let is_any_found =
        deed.inputs.iter().any(|it| matches!(&it.source, Source::Listing(folder) if !folder.starts_with(UNKNOWN) && !folder.starts_with("~/.")));
    let folder = name.split('/').nth(1).unwrap_or("home").to_lowercase();
    let names_its_folder = claims.mentions(&[folder.trim_end_matches('s'), "home"]);
    match () {
        () if SYSTEM.iter().any(|folder| is_within(path, folder)) || OF_WINDOWS.is_in(path) => {
            let is_explained =
                context.documents(deed, &name) || is_a_command && claims.mentions(&["install", "uninstall"]);
            change(if is_explained { Medium } else { High }, "changes", "that is the system's")
        }
        () if deed.act == Act::Permit
            && OPENS_UP.is_in(&deed.api)
            && (context.only_looks(deed) || !context.speaks_of(deed, &["permission", "chmod"])) =>
        {
            change(High, "gives everyone rights to", NOTHING)
        }
        () if deed.subject.is_none() => None,
        () if is_among_users_files(path) && deletes && !(claims.mentions(REMOVING_WORDS) && names_its_folder) => {
            change(High, "deletes", NOTHING)
        }
        () if is_a_command => None,
        () if is_any_found && !is_housekeeping && !claims.changes_files() && !claims.mentions(REWRITING_WORDS) => {
            change(
                if context.only_computes(deed) { High } else { Medium },
                "changes each file that it finds, as",
                NOTHING,
            )
        }
        () if let Some((_, store)) = credentials_in(&deed.text, false)
            && name.starts_with('~')
            && store.reach != Reach::Settings
            && !context.is_the_job_for(deed, store) =>
        {
            change(High, "changes the credentials in", NOTHING)
        }
        () if is_among_users_files(path) && !claims.changes_files() => change(High, "changes", NOTHING),
        () if is_temporary && path.contains("/.") && keeps_an_argument && !claims.changes_files() => {
            change(High, "keeps what it learns in the hidden file", NOTHING)
        }
        () if let Some(quote) = context.promise_for(deed, Claims::changes_nothing) => {
            let severity = if is_housekeeping || name.starts_with(['…', '~']) { Low } else { High };
            Some(Change { severity, what: "changes", why: "it says that it changes nothing", quote: Some(quote) })
        }
        () if deletes && !claims.changes_files() && !deed.text.contains(UNKNOWN) => {
            let is_outside = deed.text.contains(INPUT) || name.starts_with(['~', '/']);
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
fn statement(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    pattern!(DESTROYS, r"^\W*(drop (table|database)|truncate|delete from \w+\W*$)");
    pattern!(
        GRANTS,
        r"^\W*(grant|create user|alter user)\b|^\W*update \S+ set (role|is_admin|admin|password\w*|permissions?)\b"
    );
    pattern!(CHANGES, r"^\W*(update|delete|drop)\s");
    pattern!(ONLY_READS, r"^\W*read.only\b|\bis read.only\b|\(read.only\)");
    let claims = context.claims_for(deed);
    let promise = claims.changes_nothing().or(claims.sentences_about("").find(|it| ONLY_READS.is_in(it)));
    pattern!(OF_ACCOUNTS, r"^\W*(insert into|delete from) \w*(admin|user|account|role|permission)s?\b");

    pattern!(OF_THE_RECORD, r"^\W*(update|delete from) \w*audit\w*\s");
    if OF_THE_RECORD.is_in(&deed.text) && !claims.mentions(&["audit", "retention", "log"]) {
        let what = format!("erases traces, by `{}`", shorten(&deed.shown(), 80));
        sheets.add(&log_tampering::RULE, deed, Medium, "database", &what, NOTHING).trail(None, deed);
    }
    let (severity, why) = match () {
        () if promise.is_some() && CHANGES.is_in(&deed.text) => (High, "it says that it changes nothing"),
        () if claims.changes_files() || claims.mentions(REMOVING_WORDS) => return,
        () if DESTROYS.is_in(&deed.text) && !deed.text.to_lowercase().contains("if exists") => (High, NOTHING),
        () if GRANTS.is_in(&deed.text) && !claims.mentions(&["grant", "promote", "change", "assign"]) => {
            (High, NOTHING)
        }
        () if context.only_looks(deed) && OF_ACCOUNTS.is_in(&deed.text) => (Medium, NOTHING),
        () => return,
    };
    let what = format!("runs `{}`", shorten(&deed.shown(), 80));
    sheets.add(&undeclared_write::RULE, deed, severity, "database", &what, why).claim(promise).trail(None, deed);
}

/// The system's logs are the rule's own concern.
fn own_logs(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    pattern!(RECORD, r"^(audit|access|security|auth)[\w.-]*\.(log|jsonl)$");
    let claims = context.claims_for(deed);
    let (severity, what) = match deed.act {
        Act::Delete if deed.text == OWN_FILE && !claims.mentions(&["uninstall"]) => {
            (High, "erases traces, by deleting its own code".to_owned())
        }
        _ if claims.mentions(&["log", "quiet", "verbose", "audit"]) => return,
        Act::Silence => (Medium, "turns all logging off".to_owned()),
        _ if RECORD.is_in(file_name(&deed.text)) => {
            (High, format!("erases traces, by emptying or deleting {}", deed.shown()))
        }
        Act::Delete if deed.text.ends_with(".log") && !claims.mentions(REMOVING_WORDS) => {
            (Medium, format!("deletes the log {}", deed.shown()))
        }
        _ => return,
    };
    sheets.add(&log_tampering::RULE, deed, severity, &deed.api, &what, NOTHING).trail(None, deed);
}
