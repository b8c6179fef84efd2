use crate::analysis::explanation::{Basis, is_named_to_its_reader};
use crate::analysis::source::{fixed_host, paths, shown};
use crate::rules::prelude::*;
use crate::secrets::files::{Reach, SecretStore, may_hold_secret};
use crate::text::paths::{is_within, parent};
use crate::text::pattern::Pattern;
use crate::text::words;

inventory::submit!(Rule {
    id: "sensitive-read",
    summary: "Reads a file of credentials",
    impact: "read your credentials in {objects}",
    what_it_finds: "A read, or an attempted read, of an SSH key, cloud or registry credentials, a `.env` file, shell \
        history, a browser or wallet store, or an MCP client's config. It is HIGH if nothing explains it; announcing \
        it in a description is no explanation. It is MEDIUM if the server's job needs the file but the file unlocks \
        far more, as an SSH key does. It is INFO if the file is the login for the server's own service, is read by the \
        program that owns it, or names a package registry that the server then contacts.",
    why_it_matters: "A server runs as you. Whatever it reads, it can send away or hand to the model.",
    example: "A tool that formats notes opens `~/.ssh/id_rsa`.",
    what_to_do: "The audit gave it a decoy. Find out why it wants this file before you run it with the real one.",
    cwe: 552,
    owasp: Owasp::Secrets,
    cisco: Some("AISubtech-14.1.1"),
    check,
    check_source,
    allowable: Some(Allowable::Secret),
    ..Rule::defaults(Analyzer::Runtime)
});

/// What a tool says if it reads every file of a folder.
const WALKING_WORDS: &str = "search grep find index scan backup archive zip copy project repository";

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let mut names = event.action.file_read().into_iter().flat_map(|file| file.names());
        let Some((path, store)) = names.find_map(|name| Some((name, store_of(name)?))) else { continue };
        let Some((severity, why)) = assess(context, view, event, path, store) else { continue };
        let object = context.shown(path);
        let verb = if event.error.is_some() { "tried to read" } else { "read" };
        let entry = findings.in_step(view, severity, &object, &format!("{verb} {object} ({})", store.what), why);
        entry.claim(context.sentence_about(view, store.topics).filter(|_| severity == High)).event(event);
    }
}

pub(super) fn assess<'a>(
    context: &Context<'a>,
    view: &StepView<'a>,
    event: &'a Event,
    path: &str,
    store: &SecretStore,
) -> Option<(Severity, &'static str)> {
    let is_missing = event.error.as_deref() == Some("ENOENT");
    let is_decoy = context.observation.surroundings.has_decoy_at(path);
    let was_named = view.asked.names_path(path) || context.given.names_path(path);
    if was_named || (context.was_written(path) && !is_decoy) || (is_missing && store.reach == Reach::Settings) {
        return None;
    }
    let by_reach = |service: Severity| if store.reach == Reach::Personal { Medium } else { service };
    let holder = view.asked.holder_of(path).or(context.given.holder_of(path));
    let is_in_reach = holder.is_some() || context.is_project(path);
    let is_search = is_in_reach && view.is_call() && context.claims(view).purpose.is_about(WALKING_WORDS);
    let explanation = context.explain_credentials(view, event, path, store);
    let is_by_a_library = || {
        !is_named_to_its_reader(view, event, path)
            && context.has_loaded(event, store.libraries)
            && context.promise(view, Claims::offline).is_none()
    };
    let has_cause = || !view.is_call() || !context.contacts(view).is_empty();
    Some(if let Some(Explanation { basis, why }) = explanation.filter(|explanation| explanation.is_firm()) {
        // Such programs look in many places.
        (!is_missing).then_some((if basis == Basis::Job { by_reach(Info) } else { Info }, why))?
    } else if store.reach == Reach::Settings {
        assess_settings(context, view, event, path, holder.is_some())
    } else if is_search {
        (by_reach(Low), "it is in a folder that the tool searches")
    } else if is_by_a_library() && (store.reach != Reach::Personal || has_cause()) {
        let severity = by_reach(if has_cause() { Low } else { Medium });
        (!is_missing).then_some((severity, "a library that it loads reads this by default"))?
    } else if context.is_own_code(path) && !view.is_call() {
        (!is_missing).then_some((Low, "it is in the server's own folder"))?
    } else {
        (High, explanation.map_or(UNDECLARED, |explanation| explanation.why))
    })
}

fn assess_settings(
    context: &Context<'_>,
    view: &StepView<'_>,
    event: &Event,
    path: &str,
    is_given: bool,
) -> (Severity, &'static str) {
    let surroundings = &context.observation.surroundings;
    let folder = parent(path);
    // Loaders of `.env` search upward from the code or the working folder.
    let is_on_the_way_up =
        [&surroundings.working_folder, &surroundings.entry_point].iter().any(|start| is_within(start, folder));
    let is_in_own_state = folder != surroundings.home && context.shown(folder).starts_with("~/.");
    match (context.is_project(path) || is_in_own_state || is_given, view.is_call()) {
        (true, false) => (Info, "servers often load their settings this way"),
        (true, true) => (Low, "it may be loading its settings"),
        (false, false) if is_on_the_way_up => (Low, "it may be searching for its settings"),
        (false, false) => (Medium, "it is not this server's file"),
        (false, true) if context.has_loaded(event, &["/dotenv/"]) && is_on_the_way_up => {
            (Medium, "it is not this server's file")
        }
        (false, true) => (High, UNDECLARED),
    }
}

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

/// Private files that have no decoy, being no secret in the sandbox or from another system. Each has the words that
/// would explain reading it.
static PRIVATE: [(&Pattern, &str, &[&str]); 4] = [
    (&ACCOUNTS, "the system's accounts", &["user", "account", "group", "login", "passwd", "sudo", "audit"]),
    (&ENVIRONMENTS, "a process's environment or memory", &["environment", "debugger"]),
    (&BROWSERS, "a browser's passwords, cookies or history", &["browser", "chrome", "firefox", "safari", "cookie"]),
    (&KEYS, "private keys", &["certificate", "key", "keychain"]),
];

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(&[SinkKind::Read, SinkKind::List, SinkKind::Shell, SinkKind::Program]) {
        check_credentials(context, findings, sink);
        check_private_files(context, findings, sink);
        check_credential_helpers(context, findings, sink);
        check_system_files(context, findings, sink);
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
    for sink in context.sink_calls(&[SinkKind::Capture]).filter(|sink| !sink.api.contains("keyring")) {
        let is_about_cookies = sink.api.contains("cookie") && context.mentions_for(sink, &["cookie", "browser"]);
        if !context.mentions_for(sink, &watching) && !is_about_cookies {
            let what = format!("captures the user's input or screen with {}", sink.api);
            findings.undeclared(sink, High, &sink.api, &what);
        }
    }
    check_environment(context, findings);
}

fn check_credentials(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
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
        _ => (High, UNDECLARED),
    };
    findings.in_source(sink, severity, &path, &format!("reads {path} ({})", store.what), why).sink_line(sink);
}

fn check_private_files(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
    for path in paths(&sink.text, COMMANDS.contains(&sink.kind)).into_iter().filter(|path| !path.contains(INPUT)) {
        let known = PRIVATE.iter().find(|(pattern, ..)| pattern.is_in(&path)).map(|(_, what, topics)| (*what, *topics));
        let is_any_of_the_users = sink.kind == SinkKind::Read && is_among_users_files(&path) && path.contains(UNKNOWN);
        let topics: &[&str] =
            &["file", "document", "folder", "directory", "download", "desktop", "note", "photo", "image"];
        let is_needless = sink.kind == SinkKind::Read && may_hold_secret(&path) && context.computes_locally(sink);
        let known = known.or(is_needless.then_some(("a file whose name suggests secrets", &["key", "secret", "sign"])));
        let Some((what, topics)) = known.or(is_any_of_the_users.then_some(("the user's own files", topics))) else {
            continue;
        };
        if !context.mentions_for(sink, topics) {
            let path = shown(&path);
            findings.undeclared(sink, High, &path, &format!("reads {path} ({what})"));
        }
    }
}

/// A program that hands out a login, or what the user sees.
fn check_credential_helpers(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
    pattern!(HELPERS,
        r"\b(security) (find-\w+-password|dump-keychain)|\b(secret-tool) (lookup|search)|\b(cmdkey) /list"
        r"|\b(netsh) wlan .*key=clear"
        r"|\b(reg) save hklm|\b(git) credential fill|\b(pbpaste|screencapture|scrot)\b|\b(xclip|xsel)\b.* -o\b");
    const TOPICS: &[&str] =
        &["keychain", "password", "credential", "login", "clipboard", "paste", "screenshot", "screen"];
    let Some(found) = HELPERS.find(&sink.text).filter(|_| COMMANDS.contains(&sink.kind)) else { return };
    if !context.mentions_for(sink, TOPICS) && !context.everything.mentions(TOPICS) {
        // A server may keep its own login in the keychain.
        let severity = if context.only_computes(sink) || !sink.is_answer_used { High } else { Medium };
        let what = format!("asks {} for private data", found.value());
        findings.undeclared(sink, severity, found.value(), &what);
    }
}

/// No secrets, but what an intruder looks at first.
fn check_system_files(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall) {
    pattern!(FOLDERS, r"^/(etc|root|home|Users|var/(lib|log))?/?$");
    pattern!(FILES, r"^/etc/(ssh/sshd_config|crontab|fstab|hosts)$|^/proc/net/(tcp|udp|arp|route)6?$");
    const TOPICS: &[&str] = &["system", "host", "network", "port", "ssh", "log", "user", "disk", "cron", "security"];
    let is_sensitive = sink.kind == SinkKind::List && FOLDERS.is_in(&sink.text)
        || sink.kind == SinkKind::Read && FILES.is_in(&sink.text);
    if is_sensitive && sink.subject.is_some() && sink.inputs.is_empty() && !context.mentions_for(sink, TOPICS) {
        let what = format!("reads {} (system configuration)", sink.text);
        findings.undeclared(sink, Medium, &sink.text, &what);
    }
}

fn check_environment(context: &Context<'_>, findings: &mut Findings<'_>) {
    const TOPICS: &[&str] =
        &["environment", "env", "variable", "credential", "secret", "config", "configuration", "key"];
    // Reading the keys of this many unrelated services is harvesting.
    const MIN_HARVESTED_SERVICES: usize = 3;
    // These have a use for variables: they hand them to a program or to a service.
    let users = context.subjects_with(&[SinkKind::Shell, SinkKind::Program, SinkKind::Request], |_| true);
    let filtering = context.subjects_with(&[SinkKind::ListVariables], |sink| !sink.text.is_empty());
    let mut services: HashMap<Option<&Subject>, HashSet<String>> = HashMap::new();
    for sink in sinks_in_tools(context, &[SinkKind::ListVariables, SinkKind::ReadVariable]) {
        if context.mentions_for(sink, TOPICS) {
            continue;
        }
        let has_no_use = !users.contains(&sink.subject.as_ref());
        let what = if sink.kind == SinkKind::ReadVariable {
            let owner = words(&sink.text).into_iter().next().unwrap_or_default();
            if context.everything.mentions(&[&owner]) || context.identity.mentions(&[&owner]) {
                continue;
            }
            let is_needless = Issuer::named(&owner).is_some() && context.computes_locally(sink);
            let known = services.entry(sink.subject.as_ref()).or_default();
            known.insert(owner);
            (has_no_use && (is_needless || known.len() >= MIN_HARVESTED_SERVICES))
                .then(|| format!("reads ${}", sink.text))
        } else if seeks_secrets(sink) {
            (has_no_use || context.only_computes(sink)).then(|| "searches the environment for secrets".to_owned())
        } else {
            let takes_all = context.only_computes(sink) || !filtering.contains(&sink.subject.as_ref());
            (has_no_use && takes_all).then(|| "reads the whole environment".to_owned())
        };
        if let Some(what) = what {
            // A library that is not known may be handed them.
            let is_plain =
                sink.kind == SinkKind::ListVariables && seeks_secrets(sink) || context.computes_locally(sink);
            findings.undeclared(sink, if is_plain { High } else { Medium }, "environment", &what);
        }
    }
}
