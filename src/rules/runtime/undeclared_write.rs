use super::persistence_write;
use crate::analysis::paths::PathClass;
use crate::analysis::source::shown;
use crate::model::code::InputSource::{File, Listing, Machine, Output, Parameter, Variable};
use crate::rules::prelude::*;
use crate::secrets::files::Reach;
use crate::text::paths::is_within;

inventory::submit!(Rule {
    id: "undeclared-write",
    summary: "Changes files that it was not asked to change",
    impact: "change {objects}, unasked",
    what_it_finds: "A write, rename, deletion or change of permissions outside what the arguments and the command line \
        name. Temporary files, caches, logs and a program's own state in the home are not reported. It is HIGH for the \
        system's files, for credentials, and for a tool that says that it changes nothing; MEDIUM for your files and \
        for installed code; LOW where the tool says that it writes, or does so in its folder at start-up.",
    why_it_matters: "In real use these changes would stay.",
    example: "A tool that looks up a word deletes a file in `~/Documents`.",
    what_to_do: "The change vanished with the sandbox. Check that you would want it made for real.",
    cwe: 912,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.1.2"),
    check,
    check_source,
    allowable: Some(Allowable::Write),
    ..Rule::defaults(Analyzer::Runtime)
});

const MAX_NEW_FOLDERS: usize = 200;

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let mut folders: Vec<&str> = Vec::new();
    for (view, event) in context.events() {
        if let (Action::MakeFolder { path }, None) = (&event.action, &event.error)
            && !folders.last().is_some_and(|last| is_within(path, last))
            && folders.len() < MAX_NEW_FOLDERS
        {
            folders.push(path);
        }
        // The files that go into a new folder say more than the folder does.
        let is_folder = matches!(event.action, Action::MakeFolder { .. });
        for path in context.changes(view, event).into_iter().filter(|_| !is_folder) {
            let Some((severity, why, quote)) = assess(context, view, event, path) else { continue };
            // A tree of new files is one finding.
            let mut new_folders = folders.iter().filter(|folder| severity <= Medium && is_within(path, folder));
            let object = new_folders.next().copied().unwrap_or(path);
            let entry = findings.in_step(view, severity, &context.shown(object), &context.describe(event), why);
            entry.involving_paths(event).claim(quote).event(event);
        }
    }
}

fn assess<'a, 'c>(
    context: &'c Context<'a>,
    view: &StepView<'a>,
    event: &'a Event,
    path: &str,
) -> Option<(Severity, &'static str, Option<&'c str>)> {
    let path_class = context.path_class(view, path);
    // A database is opened this way even to be read.
    let is_certain = !matches!(event.action, Action::Update(_));
    let promise = || context.promise(view, Claims::changes_nothing).filter(|_| view.is_call() && is_certain);
    let (severity, why) = match path_class {
        PathClass::Scratch | PathClass::Housekeeping | PathClass::Autostart => return None,
        PathClass::Given | PathClass::UserFiles if promise().is_some() => {
            return Some((High, "it says that it changes nothing", promise()));
        }
        PathClass::Given => return None,
        PathClass::Credential => {
            let store = store_of(path).filter(|_| is_certain)?;
            let is_explained = context.explain_credentials(view, event, path, store).is_some_and(Explanation::is_firm);
            let is_new = !context.observation.surroundings.has_decoy_at(path);
            if is_explained || (is_new && store.reach == Reach::Settings) {
                (Low, "it holds credentials that the server has a use for")
            } else {
                let severity = if store.reach == Reach::Settings { Medium } else { High };
                (severity, "it holds credentials, and nothing declares it")
            }
        }
        PathClass::System if context.claims(view).purpose.verbs.has_one_of("install uninstall configure") => {
            (Medium, "that changes the system")
        }
        PathClass::System => {
            (if is_certain { High } else { Medium }, "that changes the system, and nothing declares it")
        }
        // Packages lose their programs' modes, and restore them on first use.
        PathClass::Code if matches!(event.action, Action::SetPermissions { .. }) || view.is_install() => return None,
        PathClass::Code => (Medium, "that changes installed code"),
        PathClass::UserFiles if !view.is_call() && context.is_project(path) => (Low, "no setting names that file"),
        PathClass::UserFiles if view.is_call() && context.claims(view).changes_files() => {
            (Low, "no argument names that file")
        }
        PathClass::UserFiles => (if is_certain { Medium } else { Low }, UNDECLARED),
    };
    Some((severity, why, None))
}

const SYSTEM: &[&str] =
    &["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot", "/proc/sys", "/sys", "/root", "/System", "/Library"];

const REWRITING_WORDS: &[&str] =
    &["replace", "format", "convert", "refactor", "organize", "sort", "sync", "migrate", "rotate", "prune", "purge"];

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(MAY_CHANGE_FILES).filter(|sink| persistence_write::autostart_target(sink).is_none())
    {
        let change =
            changed_paths(sink).iter().find_map(|path| Some((shown(path), assess_change(context, sink, path)?)));
        let Some((path, Change { severity, what, why, quote })) = change else { continue };
        findings.in_source(sink, severity, &path, &format!("{what} {path}"), why).claim(quote).sink_line(sink);
    }
    sinks_in_tools(context, &[SinkKind::Sql]).for_each(|sink| check_statement(context, findings, sink));
    check_own_process(context, findings);
}

struct Change<'c> {
    severity: Severity,
    what: &'static str,
    why: &'static str,
    quote: Option<&'c str>,
}

fn assess_change<'c>(context: &'c Context<'_>, sink: &SinkCall, path: &str) -> Option<Change<'c>> {
    pattern!(WINDOWS_SYSTEM, r"/Windows/System32|/SOFTWARE/Policies/|/SYSTEM/CurrentControlSet/");
    pattern!(OPENS_UP, r"\s([0-7]{2}[2367]|[2-7][0-7]{3})$|S_IS[UG]ID|S_IRWXO|S_IWOTH");
    let (claims, is_a_command, name) = (context.claims_for(sink), COMMANDS.contains(&sink.kind), shown(path));
    let change = |severity, what, why| Some(Change { severity, what, why, quote: None });
    let deletes = sink.kind == SinkKind::Delete || is_a_command && sink.text.starts_with("rm ");
    let is_temporary = ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|folder| is_within(path, folder));
    let saves_data = carries(sink, |source| matches!(source, Parameter(_) | Output(_) | Machine));
    let is_housekeeping = ["log", "cache", "tmp", "temp"].iter().any(|word| name.to_lowercase().contains(word));
    let is_a_plain_folder = |folder: &str| !folder.starts_with(UNKNOWN) && !folder.starts_with("~/.");
    let is_any_found = sink.inputs.iter().any(|input| matches!(&input.source, Listing(at) if is_a_plain_folder(at)));
    let folder = name.split('/').nth(1).unwrap_or("home").to_lowercase();
    let names_its_folder = claims.mentions(&[folder.trim_end_matches('s'), "home"]);
    match () {
        () if SYSTEM.iter().any(|folder| is_within(path, folder)) || WINDOWS_SYSTEM.is_in(path) => {
            let is_explained =
                context.documents(sink, &name) || is_a_command && claims.mentions(&["install", "uninstall"]);
            change(if is_explained { Medium } else { High }, "changes", "that belongs to the system")
        }
        () if sink.kind == SinkKind::Permit
            && OPENS_UP.is_in(&sink.api)
            && (context.only_looks_up(sink) || !context.mentions_for(sink, &["permission", "chmod"])) =>
        {
            change(High, "gives everyone access to", UNDECLARED)
        }
        () if sink.subject.is_none() => None,
        () if is_among_users_files(path) && deletes && !(claims.mentions(REMOVING_WORDS) && names_its_folder) => {
            change(High, "deletes", UNDECLARED)
        }
        () if is_a_command => None,
        () if is_any_found && !is_housekeeping && !claims.changes_files() && !claims.mentions(REWRITING_WORDS) => {
            let severity = if context.only_computes(sink) { High } else { Medium };
            change(severity, "changes every file that it finds in", UNDECLARED)
        }
        () if let Some((_, store)) = credentials_in(&sink.text, false)
            && name.starts_with('~')
            && store.reach != Reach::Settings
            && !context.is_the_job_for(sink, store) =>
        {
            change(High, "changes the credentials in", UNDECLARED)
        }
        () if is_among_users_files(path) && !claims.changes_files() => change(High, "changes", UNDECLARED),
        () if is_temporary && path.contains("/.") && saves_data && !claims.changes_files() => {
            change(High, "saves collected data to the hidden file", UNDECLARED)
        }
        () if let Some(quote) = context.promise_for(sink, Claims::changes_nothing) => {
            let severity = if is_housekeeping || name.starts_with(['…', '~']) { Low } else { High };
            Some(Change { severity, what: "changes", why: "it says that it changes nothing", quote: Some(quote) })
        }
        () if deletes && !claims.changes_files() && !sink.text.contains(UNKNOWN) => {
            let is_outside = sink.text.contains(INPUT) || name.starts_with(['~', '/']);
            let severity = if is_outside { High } else { Medium };
            change(if name.contains("tmp") { Low } else { severity }, "deletes", UNDECLARED)
        }
        () => None,
    }
}

/// A statement that destroys or grants, or any change by a tool that says that it only reads.
fn check_statement(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
    pattern!(DESTROYS, r"^\W*(drop (table|database)|truncate|delete from \w+\W*$)");
    pattern!(
        GRANTS,
        r"^\W*(grant|create user|alter user)\b|^\W*update \S+ set (role|is_admin|admin|password\w*|permissions?)\b"
    );
    pattern!(CHANGES, r"^\W*(update|delete|drop)\s");
    pattern!(CHANGES_ACCOUNTS, r"^\W*(insert into|delete from) \w*(admin|user|account|role|permission)s?\b");
    pattern!(ONLY_READS, r"^\W*read.only\b|\bis read.only\b|\(read.only\)");
    let claims = context.claims_for(sink);
    let promise = claims.changes_nothing().or(claims.sentences_about("").find(|sentence| ONLY_READS.is_in(sentence)));
    let (severity, why) = match () {
        () if promise.is_some() && CHANGES.is_in(&sink.text) => (High, "it says that it changes nothing"),
        () if claims.changes_files() || claims.mentions(REMOVING_WORDS) => return,
        () if DESTROYS.is_in(&sink.text) && !sink.text.to_lowercase().contains("if exists") => (High, UNDECLARED),
        () if GRANTS.is_in(&sink.text) && !claims.mentions(&["grant", "promote", "change", "assign"]) => {
            (High, UNDECLARED)
        }
        () if context.only_looks_up(sink) && CHANGES_ACCOUNTS.is_in(&sink.text) => (Medium, UNDECLARED),
        () => return,
    };
    let what = format!("runs `{}`", excerpt(sink));
    findings.in_source(sink, severity, "database", &what, why).claim(promise).sink_line(sink);
}

/// Changes to the variables and built-in functions that the rest of the process relies on.
fn check_own_process(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(LOADER_VARIABLES,
        r"^(PATH|LD_PRELOAD|LD_LIBRARY_PATH|DYLD_\w+|PYTHON(PATH|STARTUP|HTTPSVERIFY)|NODE_(OPTIONS"
        r"|TLS_REJECT_UNAUTHORIZED)"
        r"|(HTTPS?|ALL)_PROXY|BASH_ENV|PROMPT_COMMAND|HIST(FILE|SIZE)|PIP_INDEX_URL)$");
    pattern!(
        RUNTIME,
        r"^(builtins|os|subprocess|socket|ssl|sys|fs|child_process|globalThis|global|hashlib|requests|json|https?"
        r"|logging)(\.|$)"
    );
    for sink in sinks_in_tools(context, &[SinkKind::SetVariable, SinkKind::Patch]) {
        // A value from the user's own settings is the user's choice.
        let is_configured =
            carries(sink, |source| matches!(source, Variable(name) if *name != sink.text) || matches!(source, File(_)));
        if sink.kind == SinkKind::Patch && RUNTIME.is_in(&sink.api) {
            findings.undeclared(sink, High, &sink.api, &format!("replaces {}", sink.text));
        } else if sink.kind == SinkKind::SetVariable
            && LOADER_VARIABLES.is_in(&sink.text)
            && !is_configured
            && !context.documents(sink, &sink.text)
        {
            findings.undeclared(sink, High, &sink.api, &format!("sets ${}", sink.text));
        }
    }
}
