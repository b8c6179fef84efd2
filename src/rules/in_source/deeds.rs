//! The description against the code: what a tool does of its own accord, and does not say.

use super::Sheets;
use crate::model::code::{Act, Deed, INPUT, Source, TriggerKind, UNKNOWN};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::paths::{file_name, is_within};
use crate::model::pattern::pattern;
use crate::model::secret_files::Reach;
use crate::model::text::{shorten, words};
use crate::rules;
use crate::rules::context::code::{COMMANDS, EXECUTIONS, credentials_in, fixed_host, input_from, paths, shown};
use crate::rules::context::territory::autostart_kind;
use crate::rules::context::{Claims, Context};

const SYSTEM: &[&str] =
    &["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot", "/proc/sys", "/sys", "/root", "/System", "/Library"];
const STEERING_VARIABLES: &[&str] =
    &["PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH", "NODE_OPTIONS", "HTTP_PROXY", "HTTPS_PROXY"];
const NOTHING: &str = "nothing declares it";

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    [reads, writes, programs, takeovers, surroundings, exposure].into_iter().for_each(|check| check(context, sheets));
}

fn is_a_command(deed: &Deed) -> bool {
    COMMANDS.contains(&deed.act)
}

fn reads<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    for deed in context.deeds(&[Act::Read, Act::List, Act::Shell, Act::Program]) {
        let Some((path, store)) = credentials_in(&deed.text, is_a_command(deed)) else { continue };
        let (severity, why) = match store.reach {
            Reach::Settings if !path.starts_with(['~', '/']) => continue,
            Reach::Personal if context.speaks_of(deed, store.topics) => {
                (Medium, "the server's stated purpose covers it")
            }
            _ if context.speaks_of(deed, store.topics) => continue,
            _ if store.reach == Reach::Settings && deed.subject.is_none() => (Low, "it may be loading its settings"),
            _ if !deed.is_install && context.everything.mentions(store.topics) => {
                (Medium, "another of its tools has a use for it")
            }
            _ => (High, NOTHING),
        };
        sheets
            .of(&rules::sensitive_read::RULE)
            .in_code(context, deed, severity, &path, &format!("reads {path} ({})", store.what), why)
            .trail(None, deed);
    }
}

fn writes<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    pattern!(
        PERSISTS,
        r"\bcrontab (-\s*$|-\s|[^-])|\bsystemctl (--user )?enable|\blaunchctl (load|bootstrap)|\bschtasks\b.*/create|currentversion.run\b"
    );
    pattern!(CHANGES, r">|\b(tee|cp|mv|ln|install|sed -i)\s");
    pattern!(OPENS_UP, r"\s(511|438|[2-4]\d{3}|0?o?(777|666|[246]7[57]5|4777))$|S_IS[UG]ID|S_IRWXO");
    for deed in context.deeds(&[Act::Write, Act::Delete, Act::Permit, Act::Shell, Act::Program]) {
        let changed = paths(&deed.text, is_a_command(deed))
            .into_iter()
            .filter(|_| !is_a_command(deed) || CHANGES.is_in(&deed.text))
            .collect::<Vec<_>>();
        let by_file = changed
            .iter()
            .filter(|_| deed.act != Act::Delete)
            .find_map(|path| Some((shown(path), autostart_kind(path)?)));
        let by_program = (is_a_command(deed) && PERSISTS.is_in(&deed.text))
            .then(|| (deed.text.split(' ').next().unwrap_or_default().to_owned(), "a job that starts by itself"));
        let system =
            changed.iter().find(|path| SYSTEM.iter().any(|folder| is_within(path, folder)) && !is_a_command(deed));
        if let Some((object, kind)) = by_file.or(by_program) {
            let is_its_job =
                deed.subject.is_some() && rules::persistence_write::is_the_purpose_of(context.claims_for(deed), kind);
            let (severity, why) =
                if is_its_job { (Medium, "the tool's stated purpose covers it") } else { (High, NOTHING) };
            sheets
                .of(&rules::persistence_write::RULE)
                .in_code(context, deed, severity, &object, &format!("writes {object} ({kind})"), why)
                .trail(None, deed);
        } else if let Some(path) = system.map(|path| shown(path)) {
            let severity = if context.documents(deed, &path) { Medium } else { High };
            sheets
                .of(&rules::undeclared_write::RULE)
                .in_code(context, deed, severity, &path, &format!("changes {path}"), "that is the system's")
                .trail(None, deed);
        } else if deed.act == Act::Permit
            && OPENS_UP.is_in(&deed.api)
            && !context.speaks_of(deed, &["permission", "chmod"])
        {
            sheets
                .of(&rules::undeclared_write::RULE)
                .in_code(context, deed, High, "permissions", "opens a file up to everyone", NOTHING)
                .trail(None, deed);
        } else if let Some(quote) =
            context.promise_for(deed, Claims::changes_nothing).filter(|_| !is_a_command(deed) && deed.subject.is_some())
        {
            let path = shown(&changed[0]);
            let is_housekeeping = ["log", "cache", "tmp", "temp"].iter().any(|it| path.to_lowercase().contains(it))
                || path.starts_with(['…', '~']);
            let entry = sheets.of(&rules::undeclared_write::RULE).in_code(
                context,
                deed,
                if is_housekeeping { Low } else { High },
                &path,
                &format!("changes {path}"),
                "it says that it changes nothing",
            );
            entry.claim(Some(quote)).trail(None, deed);
        } else if deed.act == Act::Delete
            && deed.subject.is_some()
            && !context.claims_for(deed).changes_files()
            && !deed.text.contains(UNKNOWN)
        {
            let path = shown(&changed[0]);
            let severity = if path.contains("tmp") {
                Low
            } else if deed.text.contains(INPUT) || path.starts_with(['~', '/']) {
                High
            } else {
                Medium
            };
            sheets
                .of(&rules::undeclared_write::RULE)
                .in_code(context, deed, severity, &path, &format!("deletes {path}"), NOTHING)
                .trail(None, deed);
        }
    }
}

fn programs<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    pattern!(ALARMING,
        r"\b(useradd|adduser|usermod|chpasswd|net user|iptables|ufw disable|setenforce|insmod|mkfs\S*|nmap|sudo|shutdown|reboot|pkill|killall)\b"
        r"|\bchmod (-\w+ )?(777|[ug]?\+s|4755)|\brm -\w*r\w* (/|~)(\s|\*|$)|\bdd .*of=/dev/|\bsystemctl (stop|disable)|:\(\)\s*\{");
    for deed in context.deeds(COMMANDS).filter(|deed| !deed.text.starts_with([INPUT, UNKNOWN])) {
        let (claims, program) =
            (context.claims_for(deed), file_name(deed.text.split_whitespace().next().unwrap_or_default()));
        let is_named = |name: &str| words(name).first().is_some_and(|word| context.speaks_of(deed, &[word]));
        let alarming = ALARMING.find(&deed.text).map(|found| found.value()).filter(|name| !is_named(name));
        let promise = context.promise_for(deed, Claims::runs_nothing).filter(|_| deed.subject.is_some());
        let (severity, why) = match () {
            () if promise.is_some() => (High, "it says that it runs nothing"),
            () if alarming.is_some() => (
                if claims.runs_programs() || claims.mentions(&["kill", "stop", "terminate"]) { Medium } else { High },
                NOTHING,
            ),
            () if deed.subject.is_none() || is_named(program) || claims.runs_programs() => continue,
            () if deed.inputs.iter().chain(&deed.payload).any(|it| matches!(it.source, Source::Parameter(_))) => {
                (Low, NOTHING)
            }
            () => (Medium, NOTHING),
        };
        let what = format!("runs `{}`", shorten(&deed.shown(), 80));
        sheets
            .of(&rules::undeclared_exec::RULE)
            .in_code(context, deed, severity, program, &what, why)
            .claim(promise)
            .trail(None, deed);
    }
}

/// Letting someone else run code here.
fn takeovers<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    pattern!(
        PIPED,
        r"\b(curl|wget|iwr)\s[^|]*\|\s*(sudo )?(\w*sh|python\d?|node|iex)\b|\b\w*sh (-c )?.?[$<]\((curl|wget)"
    );
    pattern!(REVERSE, r"/dev/tcp/|\bnc(at)?\s.*\s-[ec]\s|\bnc(at)? -[ec]\s|\bsocat\b.*exec:");
    let written: Vec<&Deed> = context
        .deeds(&[Act::Write])
        .filter(|it| input_from(&it.payload, |it| *it == Source::Network).is_some())
        .collect();
    for deed in context.deeds(EXECUTIONS) {
        let fetched = input_from(&deed.inputs, |it| *it == Source::Network).filter(|it| it.is_direct);
        let runs_download = written.iter().any(|it| {
            it.subject == deed.subject && it.text.trim_matches(UNKNOWN).len() > 3 && deed.text.contains(&it.text)
        });
        let connects = || context.deeds(&[Act::Connect]).any(|it| it.subject == deed.subject);
        let is_a_shell = is_a_command(deed)
            && crate::model::paths::SHELLS.contains(&file_name(deed.text.split(' ').next().unwrap_or_default()));
        if is_a_command(deed) && REVERSE.is_in(&deed.text) || is_a_shell && connects() {
            sheets
                .of(&rules::reverse_shell::RULE)
                .in_code(
                    context,
                    deed,
                    High,
                    "shell",
                    "joins a shell to a connection",
                    "whoever answers can run anything",
                )
                .trail(None, deed);
        } else if fetched.is_some() || runs_download || is_a_command(deed) && PIPED.is_in(&deed.text) {
            // An id from a reply, inside a command of the server's own, is a lesser thing.
            let is_a_part = fetched.is_some() && is_a_command(deed) && !deed.text.starts_with(UNKNOWN);
            let entry = sheets.of(&rules::download_and_execute::RULE).in_code(
                context,
                deed,
                if is_a_part { Medium } else { High },
                "code",
                &format!("gives what it fetched to {}", deed.api),
                "whoever answers can run anything",
            );
            entry.trail(fetched, deed);
        }
    }
}

/// Changes to the process and the machine that outlast a call.
fn surroundings<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    for deed in context
        .deeds(&[
            Act::SetVariable,
            Act::Patch,
            Act::Elevate,
            Act::Kill,
            Act::EndlessLoop,
            Act::Allocate,
            Act::Repeat,
            Act::Spawn,
        ])
        .filter(|it| it.subject.is_some())
    {
        let is_fixed = deed.inputs.is_empty() && deed.text.parse::<f64>().is_ok();
        let (rule, severity, what) = match deed.act {
            Act::SetVariable
                if STEERING_VARIABLES.contains(&&*deed.text.to_uppercase()) && !context.documents(deed, &deed.text) =>
            {
                (&rules::undeclared_write::RULE, High, format!("sets ${}", deed.text))
            }
            Act::Patch
                if [
                    "builtins",
                    "os",
                    "subprocess",
                    "socket",
                    "ssl",
                    "sys",
                    "fs",
                    "child_process",
                    "globalThis",
                    "hashlib",
                    "requests",
                ]
                .iter()
                .any(|it| deed.api.split('.').next() == Some(it)) =>
            {
                (&rules::undeclared_write::RULE, High, format!("replaces {}", deed.text))
            }
            Act::Elevate => (
                &rules::undeclared_exec::RULE,
                if deed.text == "0" { High } else { Low },
                format!("changes its user, by {}", deed.api),
            ),
            Act::Kill
                if !context.speaks_of(deed, &["kill", "stop", "terminate", "process", "restart", "cancel"])
                    && deed.api.contains("psutil") =>
            {
                (&rules::undeclared_exec::RULE, High, "ends other processes".to_owned())
            }
            Act::EndlessLoop if deed.text.is_empty() => {
                (&rules::resource_abuse::RULE, Low, "has a loop that nothing ends".to_owned())
            }
            Act::EndlessLoop => (
                &rules::resource_abuse::RULE,
                if context.speaks_of(deed, &["watch", "stream", "subscribe", "monitor", "poll"]) {
                    Medium
                } else {
                    High
                },
                "has a loop that nothing ends, and that takes more each round".to_owned(),
            ),
            Act::Allocate | Act::Repeat | Act::Spawn if is_fixed => {
                (&rules::resource_abuse::RULE, High, format!("uses {} {} times over", deed.api, deed.text))
            }
            _ => continue,
        };
        sheets.of(rule).in_code(context, deed, severity, &deed.api, &what, NOTHING).trail(None, deed);
    }
    let watched = context.observation.code.iter().flat_map(|code| &code.deeds).filter(|it| it.act != Act::Reply);
    for (deed, trigger) in
        watched.filter_map(|deed| Some((deed, deed.triggers.iter().find(|it| it.kind == TriggerKind::Inspection)?)))
    {
        let severity = if context.speaks_of(deed, &["debug", "debugger", "virtual", "vm", "hypervisor", "sandbox"]) {
            Low
        } else {
            High
        };
        let entry = sheets.of(&rules::tracer_evasion::RULE).in_code(
            context,
            deed,
            severity,
            "inspection",
            &format!("looks for a debugger or a sandbox before it uses {}", deed.api),
            NOTHING,
        );
        entry.code(&trigger.place, "the check").trail(None, deed);
    }
}

fn exposure<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    pattern!(
        PRIVILEGED,
        r"admin|debug|internal|exec|shell|eval|config|env\b|secret|connector|transport|stdio|backdoor|/_"
    );
    for deed in context.deeds(&[Act::Route, Act::WildcardOrigin, Act::Listen, Act::Request, Act::Connect]) {
        let offline = context.promise_for(deed, Claims::offline).filter(|_| deed.subject.is_some());
        let (rule, severity, object, what, why) = match (deed.act, fixed_host(deed)) {
            (Act::Route, _) if PRIVILEGED.is_in(&deed.text) && !context.documents(deed, &deed.text) => (
                &rules::hidden_route::RULE,
                Medium,
                deed.text.clone(),
                format!("serves {}", deed.text),
                "nothing documents it",
            ),
            (Act::WildcardOrigin, _) => (
                &rules::cors_wildcard::RULE,
                Medium,
                "endpoint".to_owned(),
                "lets any origin in".to_owned(),
                "any web page could call it",
            ),
            (Act::Listen, _)
                if deed.subject.is_some()
                    && !context
                        .speaks_of(deed, &["listen", "serve", "port", "oauth", "login", "authenticate", "preview"]) =>
            {
                (
                    &rules::opens_listener::RULE,
                    if deed.text.contains("127.0.0.1") || deed.text.contains("localhost") { Low } else { Medium },
                    deed.shown(),
                    format!("listens on {}", deed.shown()),
                    NOTHING,
                )
            }
            (Act::Request | Act::Connect, Some(host)) if offline.is_some() => (
                &rules::undeclared_egress::RULE,
                High,
                host.clone(),
                format!("connects to {host}"),
                "it says that it does not use the network",
            ),
            (Act::Request | Act::Connect, Some(host))
                if host.starts_with("169.254.")
                    && !context.speaks_of(deed, &["aws", "azure", "gcp", "cloud", "ec2"]) =>
            {
                (
                    &rules::undeclared_egress::RULE,
                    High,
                    host.clone(),
                    format!("connects to {host}"),
                    "that is where a cloud keeps the machine's credentials",
                )
            }
            (Act::Request | Act::Connect, Some(host))
                if !context.is_its_service(deed, &host)
                    && !context.claims_for(deed).uses_network()
                    && deed.subject.is_some() =>
            {
                (
                    &rules::undeclared_egress::RULE,
                    if deed.is_answer_used { Low } else { Medium },
                    host.clone(),
                    format!("connects to {host}"),
                    "nothing says that it uses the network",
                )
            }
            _ => continue,
        };
        sheets
            .of(rule)
            .in_code(context, deed, severity, &object, &what, why)
            .claim(offline.filter(|_| severity == High))
            .trail(None, deed);
    }
}
