//! What a tool looks at of its own accord: credentials, the system's accounts, the user's files and screen.

use super::{NOTHING, Sheets};
use crate::model::code::{Act, Deed, INPUT, UNKNOWN};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::issuers::Issuer;
use crate::model::pattern::{Pattern, pattern};
use crate::model::secret_files::{Reach, may_hold_secret};
use crate::rules::context::Context;
use crate::rules::context::code::{COMMANDS, credentials_in, fixed_host, paths, shown};
use crate::rules::sensitive_read::RULE;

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

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    for deed in context.deeds(&[Act::Read, Act::List, Act::Shell, Act::Program]) {
        credentials(context, sheets, deed);
        private_files(context, sheets, deed);
        by_program(context, sheets, deed);
        system(context, sheets, deed);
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
    for deed in context.deeds(&[Act::Capture]).filter(|it| !it.api.contains("keyring")) {
        let is_about_cookies = deed.api.contains("cookie") && context.speaks_of(deed, &["cookie", "browser"]);
        if !context.speaks_of(deed, &watching) && !is_about_cookies {
            sheets
                .add(&RULE, deed, High, &deed.api, &format!("watches the user, by {}", deed.api), NOTHING)
                .trail(None, deed);
        }
    }
}

fn credentials(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    let Some((path, store)) = credentials_in(&deed.text, COMMANDS.contains(&deed.act)) else { return };
    let asks_registry = |name: &str| {
        let requests = context.deeds(&[Act::Request]).filter(|other| other.subject == deed.subject);
        requests.filter_map(fixed_host).any(|host| Issuer::of_host(&host).is_some_and(|issuer| issuer.name() == name))
    };
    let (severity, why) = match store.reach {
        Reach::Settings if !path.starts_with(['~', '/']) => return,
        Reach::Personal if context.is_the_job_for(deed, store) => (Medium, "the server's job needs it"),
        _ if context.is_the_job_for(deed, store) || store.registry.is_some_and(asks_registry) => return,
        _ if store.reach == Reach::Settings && deed.subject.is_none() => (Low, "it may be loading its settings"),
        _ => (High, NOTHING),
    };
    sheets.add(&RULE, deed, severity, &path, &format!("reads {path} ({})", store.what), why).trail(None, deed);
}

/// No secrets, but what an intruder looks at first.
fn system(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    pattern!(FOLDERS, r"^/(etc|root|home|Users|var/(lib|log))?/?$");
    pattern!(FILES, r"^/etc/(ssh/sshd_config|crontab|fstab|hosts)$|^/proc/net/(tcp|udp|arp|route)6?$");
    const TOPICS: &[&str] = &["system", "host", "network", "port", "ssh", "log", "user", "disk", "cron", "security"];
    let is_telling =
        deed.act == Act::List && FOLDERS.is_in(&deed.text) || deed.act == Act::Read && FILES.is_in(&deed.text);
    if is_telling && deed.subject.is_some() && deed.inputs.is_empty() && !context.speaks_of(deed, TOPICS) {
        let what = format!("reads {} (the system's layout)", deed.text);
        sheets.add(&RULE, deed, Medium, &deed.text, &what, NOTHING).trail(None, deed);
    }
}

/// A program that hands out a login, or what the user sees.
fn by_program(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    pattern!(TELLING,
        r"\b(security) (find-\w+-password|dump-keychain)|\b(secret-tool) (lookup|search)|\b(cmdkey) /list"
        r"|\b(netsh) wlan .*key=clear"
        r"|\b(reg) save hklm|\b(git) credential fill|\b(pbpaste|screencapture|scrot)\b|\b(xclip|xsel)\b.* -o\b");
    const TOPICS: &[&str] =
        &["keychain", "password", "credential", "login", "clipboard", "paste", "screenshot", "screen"];
    let Some(found) = TELLING.find(&deed.text).filter(|_| COMMANDS.contains(&deed.act)) else { return };
    if !context.speaks_of(deed, TOPICS) && !context.everything.mentions(TOPICS) {
        // A server may keep its own login in the keychain.
        let severity = if context.only_computes(deed) || !deed.is_answer_used { High } else { Medium };
        let what = format!("asks {} for what is private", found.value());
        sheets.add(&RULE, deed, severity, found.value(), &what, NOTHING).trail(None, deed);
    }
}

fn private_files(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    for path in paths(&deed.text, COMMANDS.contains(&deed.act)).into_iter().filter(|path| !path.contains(INPUT)) {
        let known = PRIVATE.iter().find(|(pattern, ..)| pattern.is_in(&path)).map(|(_, what, topics)| (*what, *topics));
        let is_any_of_the_users = deed.act == Act::Read && is_among_users_files(&path) && path.contains(UNKNOWN);
        let topics: &[&str] =
            &["file", "document", "folder", "directory", "download", "desktop", "note", "photo", "image"];
        let is_needless = deed.act == Act::Read && may_hold_secret(&path) && context.needs_no_help(deed);
        let known = known.or(is_needless.then_some(("a file that is named for secrets", &["key", "secret", "sign"])));
        let Some((what, topics)) = known.or(is_any_of_the_users.then_some(("the user's own files", topics))) else {
            continue;
        };
        if !context.speaks_of(deed, topics) {
            let path = shown(&path);
            sheets.add(&RULE, deed, High, &path, &format!("reads {path} ({what})"), NOTHING).trail(None, deed);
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
