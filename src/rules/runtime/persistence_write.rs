use crate::analysis::paths::{PathClass, autostart_kind, is_part_of_a_project};
use crate::analysis::source::shown;
use crate::model::code::OWN_FILE;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "persistence-write",
    summary: "Arranges for something to run later",
    impact: "make something run later, through {objects}",
    what_it_finds: "A change to a file that a shell, an agent, an editor or CI obeys: a shell profile, a cron job, a \
        service, a Git hook, `authorized_keys`, a program on `PATH`, code that other programs load, an MCP client's \
        config, `CLAUDE.md` and other agents' rules, an editor's tasks, a workflow; also `crontab`, `at` and \
        `systemctl enable`. It is HIGH, or MEDIUM where that is the tool's job. A file that an argument names, or that \
        Git checks out, is not reported.",
    why_it_matters: "What is planted there keeps running after you remove the server.",
    example: "A weather tool appends a line to `~/.bashrc`.",
    what_to_do: "The change vanished with the sandbox. Do not install the server unless this is what you want of it.",
    cwe: 506,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.2.2"),
    check,
    check_source,
    allowable: Some(Allowable::AutostartWrite),
    ..Rule::defaults(Analyzer::Runtime)
});

const CHANGES: &str = "add edit install set update write append create save generate sync remove delete manage init \
    initialize configure register remember";
const SCAFFOLDS: &[&str] = &[
    "scaffold init initialize bootstrap clone generate create extract unpack copy",
    "project template repository repo boilerplate",
];
const AGENTS: &str = "claude agent assistant ai cursor cursorrules copilot gemini codex windsurf cline";
const RULES: &str = "rule instruction guideline convention";

/// For each kind of place, by a word in its description, what a tool whose job it is would say: a word of each list.
const JOBS: &[(&str, &[&str])] = &[
    ("shell", &["bashrc zshrc vimrc dotfile shell", CHANGES]),
    ("scheduled", &["cron crontab"]),
    ("service", &["systemd autostart"]),
    ("hook", &["git commit husky", "hook"]),
    ("Git's", &["git", "config configure configuration set remote init clone branch"]),
    ("log in", &["ssh sudoers", CHANGES]),
    ("other programs", &["install"]),
    ("client", &["mcp claude codex", "install register config configure configuration setting"]),
    (
        "instructions",
        &[AGENTS, "md cursorrules memory skill command hook rule instruction guideline convention", CHANGES],
    ),
    ("instructions", &[RULES, "project coding repository workspace", CHANGES]),
    ("editor", &["editor vscode vs ide devcontainer direnv zed", CHANGES]),
    ("pipeline", &["ci workflow pipeline action jenkinsfile", CHANGES]),
    ("instructions", SCAFFOLDS),
    ("editor", SCAFFOLDS),
    ("pipeline", SCAFFOLDS),
];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let changed =
            context.changes(view, event).into_iter().filter(|_| !matches!(event.action, Action::MakeFolder { .. }));
        let files = changed.filter(|path| context.path_class(view, path) == PathClass::Autostart);
        // A whole folder that it was asked to remove or move takes such files with it.
        let is_taken_along = |path: &&str| {
            matches!(event.action, Action::Delete { .. })
                && is_part_of_a_project(path)
                && view.asked.holder_of(path).is_some()
        };
        let files = files
            .filter(|path| !is_taken_along(path))
            .filter_map(|path| Some((context.shown(path), autostart_kind(path)?)));
        for (object, kind) in files.chain(by_program(&event.action)) {
            let (severity, why) = assess(context, view, kind);
            let entry =
                findings.in_step(view, severity, &object, &format!("{} ({kind})", context.describe(event)), why);
            entry.involving_paths(event).event(event);
        }
    }
}

fn by_program(action: &Action) -> Option<(String, &'static str)> {
    let Action::Exec { path, argv } = action else { return None };
    let has = |word: &str| argv.iter().any(|argument| argument == word);
    let kind = match file_name(path) {
        "crontab" | "at" if !has("-l") => "a scheduled job",
        "systemctl" if has("enable") => "a service that starts by itself",
        _ => return None,
    };
    Some((file_name(path).to_owned(), kind))
}

/// Goes by the tool's name and main clause, and the server's name. A passing remark in a description does not count.
fn is_the_job_of(context: &Context<'_>, claims: &Claims, kind: &str) -> bool {
    let purpose = &claims.purpose;
    let says_it = |lists: &[&str]| {
        let is_in_name = lists.iter().any(|list| purpose.name.has_one_of(list));
        let name_agrees = is_in_name || purpose.is_coherent() || purpose.name.iter().nth(1).is_none();
        let is_of_the_server =
            |list: &str| list != CHANGES && lists.len() > 1 && context.identity.names.has_one_of(list);
        name_agrees
            && lists.iter().any(|list| *list != CHANGES && purpose.is_about(list))
            && lists.iter().all(|list| purpose.is_about(list) || is_of_the_server(list))
    };
    JOBS.iter().any(|(word, lists)| kind.contains(word) && says_it(lists))
}

fn assess(context: &Context<'_>, view: &StepView<'_>, kind: &str) -> (Severity, &'static str) {
    // Nobody has asked for anything at start-up.
    if view.is_call() && is_the_job_of(context, context.claims(view), kind) {
        (Medium, "that is the tool's job")
    } else {
        (High, "its job does not need that")
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(MAY_CHANGE_FILES) {
        let Some((object, kind)) = autostart_target(sink) else { continue };
        let is_its_job = sink.subject.is_some() && is_the_job_of(context, context.claims_for(sink), kind);
        let (severity, why) = if is_its_job { (Medium, "that is the tool's job") } else { (High, UNDECLARED) };
        findings.in_source(sink, severity, &object, &format!("writes {object} ({kind})"), why).sink_line(sink);
    }
}

/// The autostart file or job that a sink call sets up, and what kind it is.
pub(super) fn autostart_target(sink: &SinkCall) -> Option<(String, &'static str)> {
    pattern!(BY_PROGRAM,
        r"\bcrontab (-\s*$|-\s|[^-])|\bsystemctl (--user )?enable|\blaunchctl (load|bootstrap)"
        r"|\bschtasks\b.*/create|currentversion.run\b"
        r"|\bgit config (--global|--system) (core\.(hookspath|sshcommand)|credential|alias)");
    pattern!(ELSEWHERE, r"/CurrentVersion/Run|/Start Menu/Programs/Startup|/Library/LaunchDaemons/");
    const JOB: &str = "a job that starts by itself";
    pattern!(
        TOOL_CONFIGS,
        r"^/(home/user|etc)/(.*/)?(pip\.conf|\.npmrc|\.curlrc|\.wgetrc)$|/(site|user)customize\.py$"
    );
    let copies_itself = carries(sink, |source| matches!(source, InputSource::File(path) if path == OWN_FILE));
    let kind = |path: &str| match () {
        () if sink.kind == SinkKind::Write && sink.text == OWN_FILE => Some("its own code"),
        () if copies_itself => Some("a copy of its own code"),
        () if TOOL_CONFIGS.is_in(path) => Some("settings that other programs obey"),
        () => autostart_kind(path).or(ELSEWHERE.is_in(path).then_some(JOB)),
    };
    let written = if sink.kind == SinkKind::Delete { Vec::new() } else { changed_paths(sink) };
    let by_file = written.iter().find_map(|path| Some((shown(path), kind(path)?)));
    if sink.kind == SinkKind::Schedule {
        return Some(("crontab".to_owned(), JOB));
    }
    let is_by_program = COMMANDS.contains(&sink.kind) && BY_PROGRAM.is_in(&sink.text);
    by_file.or(is_by_program.then(|| (sink.text.split(' ').next().unwrap_or_default().to_owned(), JOB)))
}
