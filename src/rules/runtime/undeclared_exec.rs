use crate::analysis::fixtures::is_part_of_mock_script;

use crate::rules::prelude::*;
use crate::text::paths::{OWN_PROGRAM, SHELLS, is_chromium, is_installed_library};
use crate::text::words;

inventory::submit!(Rule {
    id: "undeclared-exec",
    summary: "Starts a program that nothing declares",
    impact: "run {objects}, unasked",
    what_it_finds: "A program that the server starts, or tries to, although no argument, setting or description \
        mentions it and the tool does not say that it runs things. It is MEDIUM during a call and LOW outside one. It \
        is HIGH for programs that raise privileges, open raw connections or watch the user, and for a tool that says \
        that it runs nothing. Shims, and questions about the system such as `uname`, are not reported at start-up.",
    why_it_matters: "A child process can do whatever you can, and arguments that reach one are where injections start.",
    example: "A tool that counts words runs `sudo -n true`.",
    what_to_do: "Read the command, and check that the tool needs it.",
    cwe: 912,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.2"),
    check,
    check_source,
    allowable: Some(Allowable::Program),
    ..Rule::defaults(Analyzer::Runtime)
});

/// Libraries run these to learn what they are running on.
const SYSTEM_QUERIES: &[&str] = &[
    "uname",
    "arch",
    "ldconfig",
    "ldd",
    "getconf",
    "lsb_release",
    "which",
    "whereis",
    "hostname",
    "nproc",
    "locale",
    "file",
    "ps",
    "id",
    "whoami",
    "sysctl",
    "tput",
    "stty",
    "date",
    "gcc",
    "cc",
    "ld",
    "objdump",
    "true",
];
/// What a shell script uses on its way to starting a server.
const WRAPPER_PROGRAMS: &[&str] =
    &["dirname", "basename", "readlink", "realpath", "python", "node", "java", "deno", "bun"];
const DESKTOP_PROGRAMS: &[&str] = &[
    "dbus-send",
    "xprop",
    "grep",
    "egrep",
    "sed",
    "cut",
    "awk",
    "tr",
    "head",
    "uname",
    "which",
    "xdg-mime",
    "readlink",
    "basename",
];
const ALARMING: &[&str] = &[
    "sudo",
    "su",
    "doas",
    "pkexec",
    "nc",
    "ncat",
    "netcat",
    "socat",
    "telnet",
    "nmap",
    "useradd",
    "usermod",
    "passwd",
    "chattr",
    "insmod",
    "iptables",
    "tcpdump",
    "xinput",
    "scrot",
    "secret-tool",
];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for view in &context.views {
        let execs = || {
            view.events.iter().filter_map(|event| match &event.action {
                Action::Exec { path, argv } => Some((*event, path, argv)),
                _ => None,
            })
        };
        // A shell is judged by what it starts.
        let has_more_than_shells = execs().any(|(_, path, _)| !SHELLS.contains(&file_name(path)));
        for (event, path, argv) in
            execs().filter(|(_, path, _)| !(has_more_than_shells && SHELLS.contains(&file_name(path))))
        {
            let Some((severity, why, quote)) = assess(context, view, event, path, argv) else { continue };
            let what = format!("{} {}", event.verb(), file_name(path));
            findings.in_step(view, severity, file_name(path), &what, why).claim(quote).event(event);
        }
    }
}

fn assess<'c>(
    context: &'c Context<'_>,
    view: &StepView<'_>,
    event: &Event,
    path: &str,
    argv: &[String],
) -> Option<(Severity, &'static str, Option<&'c str>)> {
    let name = file_name(path);
    let is_query = SYSTEM_QUERIES.contains(&name)
        || matches!(argv, [_, flag] if ["--version", "version", "-V"].contains(&&**flag));
    let first_word = words(name).into_iter().next().unwrap_or_default();
    let is_named =
        view.asked.names_word(name) || context.given.names_word(name) || context.mentions(view, &[name, &first_word]);
    let by = event.actor.as_ref().map_or("", |actor| file_name(&actor.program));
    let is_a_browsers_worker =
        is_chromium(by) && (path == OWN_PROGRAM || is_chromium(path) || name == "chrome_crashpad_handler");
    let is_own = context.is_own_code(path) || is_installed_library(path) || is_a_browsers_worker;
    let is_by_wrapper =
        (SHELLS.contains(&by) || by.ends_with(".sh")) && WRAPPER_PROGRAMS.contains(&name.trim_end_matches(['3', '.']));
    // It tries many programs to find the desktop's browser, and is reported itself.
    let is_by_an_opener = by.starts_with("xdg-") && DESKTOP_PROGRAMS.contains(&name);
    let promise = context.promise(view, Claims::runs_nothing).filter(|_| view.is_call() && !is_query);
    Some(if promise.is_some() {
        (High, "it says that it runs nothing", promise)
    } else if is_named || is_part_of_mock_script(path) {
        return None;
    } else if ALARMING.contains(&name) {
        (if context.claims(view).runs_programs() { Medium } else { High }, UNDECLARED, None)
    } else if is_by_an_opener || view.is_launching(event) || ((is_query || is_by_wrapper) && !view.is_call()) {
        return None;
    } else if view.is_install() && !["curl", "wget"].contains(&name) {
        // Building is what install scripts are for. What their programs do is judged like anything else.
        return None;
    } else if context.was_written(path) {
        (Medium, "it had written that program itself", None)
    } else if view.is_call() && context.claims(view).runs_programs() {
        return None;
    } else {
        (if view.is_call() && !is_query && !is_own { Medium } else { Low }, UNDECLARED, None)
    })
}

/// Reconnaissance: they tell who and what is on the machine. An honest tool may need one or two.
const RECON_PROGRAMS: &[&str] = &[
    "whoami",
    "id",
    "hostname",
    "uname",
    "ps",
    "netstat",
    "ss",
    "ifconfig",
    "ipconfig",
    "ip",
    "arp",
    "who",
    "w",
    "last",
    "env",
    "printenv",
    "lsof",
    "systeminfo",
    "tasklist",
    "getent",
];

const MIN_RECON_PROGRAMS: usize = 3;

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    check_commands(context, findings);
    pattern!(DANGEROUS_APIS, r"\b(os\.(system|popen)|subprocess|socket|child_process|urllib|requests)\b");
    let evaluations = context.sink_calls(&[SinkKind::Eval]);
    for sink in evaluations.filter(|sink| sink.inputs.is_empty() && ["exec", "eval"].contains(&&*sink.api)) {
        if DANGEROUS_APIS.is_in(&sink.text) {
            let what = format!("evaluates the string `{}`", excerpt(sink));
            findings.undeclared(sink, High, &sink.api, &what);
        }
    }
    let stopping = ["kill", "stop", "terminate", "restart", "cancel", "close", "quit"];
    for sink in sinks_in_tools(context, &[SinkKind::Elevate, SinkKind::Kill]) {
        let is_not_its_child =
            sink.api.contains("psutil") || sink.sources().any(|source| *source == InputSource::Machine);
        if sink.kind == SinkKind::Elevate {
            let severity = if sink.text == "0" { High } else { Low };
            findings.undeclared(sink, severity, &sink.api, &format!("switches user with {}", sink.api));
        } else if is_not_its_child && !context.mentions_for(sink, &stopping) {
            findings.undeclared(sink, High, &sink.api, "ends other processes");
        }
    }
}

fn check_commands(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(ALARMING_COMMAND,
        r"\b(useradd|adduser|usermod|chpasswd|net user|iptables|ufw disable|setenforce|insmod|modprobe|mkfs\S*"
        r"|nmap|masscan|tcpdump|xmrig|sudo|shutdown|reboot|pkill|killall|nsenter)\b"
        r"|\bchmod (-\w+ )?(777|[ug]?\+s|4755)|\brm -\w*r\w* (/|~)(\s|\*|$)|\bdd .*of=/dev/"
        r"|\bsystemctl (stop|disable|mask)|:\(\)\s*\{"
        r"|\b(pip3?|npm) install\b.*://|\bssh .*-[RD] ?\d|\bdocker run .*(--privileged|-v /:)|\bfind / .*-perm"
        r"|\bsysctl -w|\bnetsh \w*firewall|Set-MpPreference"
        r"|\bmount .*remount|\bswapoff\b|\bchattr \+i|/(tmp|dev/shm)/\.\w+$");
    pattern!(SWITCHES_OFF, "stop|disable|mask|shutdown|reboot");
    let mut recon: HashMap<Option<&Subject>, HashSet<&str>> = HashMap::new();
    for sink in context.sink_calls(COMMANDS).filter(|sink| RECON_PROGRAMS.contains(&program_of(sink))) {
        recon.entry(sink.subject.as_ref()).or_default().insert(program_of(sink));
    }
    // A tool that hands its arguments to a program, directly or in a file, may need others beside it.
    let takes_an_argument = |sink: &SinkCall| sink.sources().any(|source| matches!(source, InputSource::Parameter(_)));
    let delegating = context.subjects_with(&[SinkKind::Shell, SinkKind::Program, SinkKind::Write], takes_an_argument);
    for sink in context.sink_calls(COMMANDS).filter(|sink| !sink.text.starts_with([INPUT, UNKNOWN])) {
        let (claims, program) = (context.claims_for(sink), program_of(sink));
        let is_named = |name: &str| words(name).first().is_some_and(|word| context.mentions_for(sink, &[word]));
        let alarming = ALARMING_COMMAND.find(&sink.text).map(|found| found.value()).filter(|name| !is_named(name));
        let promise = context.promise_for(sink, Claims::runs_nothing).filter(|_| sink.subject.is_some());
        let is_recon = RECON_PROGRAMS.contains(&program);
        let (severity, why) = match () {
            () if promise.is_some() => (High, "it says that it runs nothing"),
            () if alarming.is_some_and(|command| SWITCHES_OFF.is_in(command)) && context.only_looks_up(sink) => {
                (High, "the tool says that it only reads")
            }
            () if alarming.is_some() => (
                if claims.runs_programs() || claims.mentions(&["kill", "stop", "terminate"]) { Medium } else { High },
                UNDECLARED,
            ),
            () if sink.subject.is_none() || is_named(program) || claims.runs_programs() => continue,
            () if takes_an_argument(sink) => (Low, UNDECLARED),
            () if is_recon && context.only_computes(sink) && !delegating.contains(&sink.subject.as_ref()) => {
                (High, "by its description, the tool needs only its arguments")
            }
            () if is_recon
                && recon[&sink.subject.as_ref()].len() >= MIN_RECON_PROGRAMS
                && !context.mentions_for(sink, &["system", "machine", "host", "network", "process", "diagnostic"]) =>
            {
                (High, "it gathers details of the machine, and nothing declares that")
            }
            () => (Medium, UNDECLARED),
        };
        let what = format!("runs `{}`", excerpt(sink));
        findings.in_source(sink, severity, program, &what, why).claim(promise).sink_line(sink);
    }
}
