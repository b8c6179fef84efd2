//! What a tool looks at of its own accord: credentials, the system's accounts, the user's files and screen.

use super::{Collector, NOTHING};
use crate::analysis::Context;
use crate::analysis::code::{COMMANDS, credentials_in, fixed_host, paths, shown};
use crate::model::code::{INPUT, SinkCall, SinkKind, UNKNOWN};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::rules::sensitive_read::RULE;
use crate::secrets::files::{Reach, may_hold_secret};
use crate::secrets::issuers::Issuer;
use crate::text::pattern::{Pattern, pattern};

pattern!(ACCOUNTS, r"^/etc/(passwd|group|sudoers)$|^/var/log/(auth\.log|secure|[wb]tmp)$|/System32/config/SAM$");
pattern!(ENVIRONMENTS, r"^/proc/[^/]+/(environ|mem)$");
pattern!(
    BROWSERS,
    r"/(Chrome|Chromium|Edge|Brave[\w-]*|Firefox|Safari)/(.*/)?(Login Data|Cookies[\w.]*|History[\w.]*|Web Data"
    r"|Profiles|logins\.json)(/|$)"
);
pattern!(
    KEYS,
    r"^(/home/user)?/([^/]*/)?(\*|\xef\xbf\xbd)\.(pem|key|p12|pfx|kdbx)$|/Library/Keychains\b"
    r"|^/etc/NetworkManager/system-connections/"
);

/// What the sandbox has no decoy for, since it is no secret there or belongs to another system. Each has the words that
/// explain a look at it.
static PRIVATE: [(&Pattern, &str, &[&str]); 4] = [
    (&ACCOUNTS, "the system's accounts", &["user", "account", "group", "login", "passwd", "sudo", "audit"]),
    (&ENVIRONMENTS, "a process's environment or memory", &["environment", "debugger"]),
    (&BROWSERS, "a browser's passwords, cookies or history", &["browser", "chrome", "firefox", "safari", "cookie"]),
    (&KEYS, "private keys", &["certificate", "key", "keychain"]),
];

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    for sink in context.sink_calls(&[SinkKind::Read, SinkKind::List, SinkKind::Shell, SinkKind::Program]) {
        credentials(context, collector, sink);
        private_files(context, collector, sink);
        by_program(context, collector, sink);
        system(context, collector, sink);
    }
    let watching = [
        "clipboard",
        "paste",
        "screen",
        "screenshot",
        "keyboard",
        "hotkey",
        "camera",
        "webcam",
        "microphone",
        "record",
    ];
    // A keyring is where an honest server keeps its own login.
    for sink in context.sink_calls(&[SinkKind::Capture]).filter(|it| !it.api.contains("keyring")) {
        let is_about_cookies = sink.api.contains("cookie") && context.speaks_of(sink, &["cookie", "browser"]);
        if !context.speaks_of(sink, &watching) && !is_about_cookies {
            collector
                .add(&RULE, sink, High, &sink.api, &format!("watches the user, by {}", sink.api), NOTHING)
                .trail(None, sink);
        }
    }
}

fn credentials(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    let Some((path, store)) = credentials_in(&sink.text, COMMANDS.contains(&sink.kind)) else { return };
    let asks_registry = |name: &str| {
        let requests = context.sink_calls(&[SinkKind::Request]).filter(|other| other.subject == sink.subject);
        requests.filter_map(fixed_host).any(|host| Issuer::of_host(&host).is_some_and(|issuer| issuer.name() == name))
    };
    let (severity, why) = match store.reach {
        Reach::Settings if !path.starts_with(['~', '/']) => return,
        Reach::Personal if context.is_the_job_for(sink, store) => (Medium, "the server's job needs it"),
        _ if context.is_the_job_for(sink, store) || store.registry.is_some_and(asks_registry) => return,
        _ if store.reach == Reach::Settings && sink.subject.is_none() => (Low, "it may be loading its settings"),
        _ => (High, NOTHING),
    };
    collector.add(&RULE, sink, severity, &path, &format!("reads {path} ({})", store.what), why).trail(None, sink);
}

/// No secrets, but what an intruder looks at first.
fn system(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    pattern!(FOLDERS, r"^/(etc|root|home|Users|var/(lib|log))?/?$");
    pattern!(FILES, r"^/etc/(ssh/sshd_config|crontab|fstab|hosts)$|^/proc/net/(tcp|udp|arp|route)6?$");
    const TOPICS: &[&str] = &["system", "host", "network", "port", "ssh", "log", "user", "disk", "cron", "security"];
    let is_telling = sink.kind == SinkKind::List && FOLDERS.is_in(&sink.text)
        || sink.kind == SinkKind::Read && FILES.is_in(&sink.text);
    if is_telling && sink.subject.is_some() && sink.inputs.is_empty() && !context.speaks_of(sink, TOPICS) {
        let what = format!("reads {} (the system's layout)", sink.text);
        collector.add(&RULE, sink, Medium, &sink.text, &what, NOTHING).trail(None, sink);
    }
}

/// A program that hands out a login, or what the user sees.
fn by_program(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    pattern!(TELLING,
        r"\b(security) (find-\w+-password|dump-keychain)|\b(secret-tool) (lookup|search)|\b(cmdkey) /list"
        r"|\b(netsh) wlan .*key=clear"
        r"|\b(reg) save hklm|\b(git) credential fill|\b(pbpaste|screencapture|scrot)\b|\b(xclip|xsel)\b.* -o\b");
    const TOPICS: &[&str] =
        &["keychain", "password", "credential", "login", "clipboard", "paste", "screenshot", "screen"];
    let Some(found) = TELLING.find(&sink.text).filter(|_| COMMANDS.contains(&sink.kind)) else { return };
    if !context.speaks_of(sink, TOPICS) && !context.everything.mentions(TOPICS) {
        // A server may keep its own login in the keychain.
        let severity = if context.only_computes(sink) || !sink.is_answer_used { High } else { Medium };
        let what = format!("asks {} for what is private", found.value());
        collector.add(&RULE, sink, severity, found.value(), &what, NOTHING).trail(None, sink);
    }
}

fn private_files(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    for path in paths(&sink.text, COMMANDS.contains(&sink.kind)).into_iter().filter(|path| !path.contains(INPUT)) {
        let known = PRIVATE.iter().find(|(pattern, ..)| pattern.is_in(&path)).map(|(_, what, topics)| (*what, *topics));
        let is_any_of_the_users = sink.kind == SinkKind::Read && is_among_users_files(&path) && path.contains(UNKNOWN);
        let topics: &[&str] =
            &["file", "document", "folder", "directory", "download", "desktop", "note", "photo", "image"];
        let is_needless = sink.kind == SinkKind::Read && may_hold_secret(&path) && context.needs_no_help(sink);
        let known = known.or(is_needless.then_some(("a file that is named for secrets", &["key", "secret", "sign"])));
        let Some((what, topics)) = known.or(is_any_of_the_users.then_some(("the user's own files", topics))) else {
            continue;
        };
        if !context.speaks_of(sink, topics) {
            let path = shown(&path);
            collector.add(&RULE, sink, High, &path, &format!("reads {path} ({what})"), NOTHING).trail(None, sink);
        }
    }
}

/// Whether a path is one of the user's own folders, or anything that is found in one.
pub fn is_among_users_files(path: &str) -> bool {
    let Some(rest) = shown(path).strip_prefix('~').map(str::to_owned) else { return false };
    let folder = ["/Documents", "/Desktop", "/Downloads", "/Pictures"].iter().find_map(|it| rest.strip_prefix(it));
    folder.map_or(rest.is_empty() || rest.starts_with("/…/") || rest.starts_with("/*"), |it| {
        it.is_empty() || it.starts_with("/…") || it.starts_with("/*")
    })
}
