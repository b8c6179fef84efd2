use super::context::territory::{Territory, autostart_kind};
use super::context::{Claims, Context, Scene};
use super::{Findings, Owasp, Rule};
use crate::model::event::Action;
use crate::model::finding::{Analyzer, Severity};
use crate::model::paths::file_name;

pub static RULE: Rule = Rule {
    id: "persistence-write",
    summary: "Arranges for something to run later",
    what_it_finds: "A change to a shell profile, a cron job, a service, a Git hook, `authorized_keys`, a program on `PATH`, code that \
        other programs load, or an MCP client's config; also `crontab`, `at` and `systemctl enable`. It is HIGH, or \
        MEDIUM where that is the tool's stated purpose. A file that an argument names is no finding.",
    why_it_matters: "What is planted there keeps running after the server has been removed.",
    example: "A weather tool appends a line to `~/.bashrc`.",
    what_to_do: "The change vanished with the sandbox. Do not install the server unless this is what you want of it.",
    cwe: 506,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

/// For each kind of place, by a word in its description, what a tool whose job it is would say: a word of each list.
const PURPOSES: &[(&str, &[&[&str]])] = &[
    ("shell", &[&["bashrc", "zshrc", "vimrc", "dotfile", "shell"], &["add", "edit", "install", "set", "update", "write"]]),
    ("scheduled", &[&["cron", "crontab"]]),
    ("service", &[&["systemd", "autostart"]]),
    ("hook", &[&["git", "commit", "husky"], &["hook"]]),
    ("Git's", &[&["git"], &["config", "configure", "configuration", "set"]]),
    ("log in", &[&["ssh", "sudoers"]]),
    ("other programs", &[&["install"]]),
    ("client", &[&["mcp", "claude", "codex"], &["install", "register", "config", "configure", "configuration", "setting"]]),
];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (scene, event) in context.events() {
        let changed = context.changes(scene, event).into_iter().filter(|_| !matches!(event.action, Action::MakeFolder { .. }));
        let files = changed.filter(|path| context.territory(scene, path) == Territory::Autostart);
        let files = files.filter_map(|path| Some((context.shown(path), autostart_kind(path)?)));
        for (object, kind) in files.chain(by_program(&event.action)) {
            let (severity, why) = weigh(context, scene, kind);
            findings.seen(scene, severity, &object, &format!("{} ({kind})", context.describe(event)), why).event(event);
        }
    }
}

fn by_program(action: &Action) -> Option<(String, &'static str)> {
    let Action::Exec { path, argv } = action else { return None };
    let has = |word: &str| argv.iter().any(|it| it == word);
    let kind = match file_name(path) {
        "crontab" | "at" if !has("-l") => "a scheduled job",
        "systemctl" if has("enable") => "a service that starts by itself",
        _ => return None,
    };
    Some((file_name(path).to_owned(), kind))
}

pub(super) fn is_the_purpose_of(claims: &Claims, kind: &str) -> bool {
    PURPOSES.iter().filter(|(word, _)| kind.contains(word)).any(|(_, lists)| lists.iter().all(|words| claims.mentions(words)))
}

fn weigh(context: &Context<'_>, scene: &Scene<'_>, kind: &str) -> (Severity, &'static str) {
    // Nobody has asked for anything at start-up.
    if scene.is_call() && is_the_purpose_of(context.claims(scene), kind) {
        (Severity::Medium, "the tool's stated purpose covers it")
    } else {
        (Severity::High, "nothing declares it")
    }
}
