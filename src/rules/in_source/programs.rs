//! The programs and code that a tool runs of its own accord, and those that it lets someone else run.

use std::collections::{HashMap, HashSet};

use super::{Collector, NOTHING};
use crate::analysis::code::{COMMANDS, EXECUTIONS, input_from};
use crate::analysis::{Claims, Context};
use crate::model::code::{INPUT, InputSource, SinkCall, SinkKind, UNKNOWN};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::model::manifest::Subject;
use crate::rules::{download_and_execute, reverse_shell, undeclared_exec};
use crate::text::paths::{SHELLS, file_name};
use crate::text::pattern::pattern;
use crate::text::{shorten, words};

/// They tell who and what is on the machine. An honest tool may need one or two.
const SURVEYS: &[&str] = &[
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
const MANY_SURVEYS: usize = 3;

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    programs(context, collector);
    takeovers(context, collector);
    pattern!(ACTS, r"\b(os\.(system|popen)|subprocess|socket|child_process|urllib|requests)\b");
    for sink in
        context.sink_calls(&[SinkKind::Eval]).filter(|it| it.inputs.is_empty() && ["exec", "eval"].contains(&&*it.api))
    {
        if ACTS.is_in(&sink.text) {
            let what = format!("runs the text `{}` as code", shorten(&sink.shown(), 80));
            collector.add(&undeclared_exec::RULE, sink, High, &sink.api, &what, NOTHING).trail(None, sink);
        }
    }
}

pub fn program_of(sink: &SinkCall) -> &str {
    file_name(sink.text.split_whitespace().next().unwrap_or_default())
}

/// One whose name is not written in the source.
pub fn installs_a_package(sink: &SinkCall) -> bool {
    pattern!(INSTALLS, r"\b(pip3?|npm|gem) (install|i)( -\S+)* \xef\xbf[\xbc\xbd]");
    INSTALLS.is_in(&sink.text)
}

fn programs<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    pattern!(ALARMING,
        r"\b(useradd|adduser|usermod|chpasswd|net user|iptables|ufw disable|setenforce|insmod|modprobe|mkfs\S*"
        r"|nmap|masscan|tcpdump|xmrig|sudo|shutdown|reboot|pkill|killall|nsenter)\b"
        r"|\bchmod (-\w+ )?(777|[ug]?\+s|4755)|\brm -\w*r\w* (/|~)(\s|\*|$)|\bdd .*of=/dev/"
        r"|\bsystemctl (stop|disable|mask)|:\(\)\s*\{"
        r"|\b(pip3?|npm) install\b.*://|\bssh .*-[RD] ?\d|\bdocker run .*(--privileged|-v /:)|\bfind / .*-perm"
        r"|\bsysctl -w|\bnetsh \w*firewall|Set-MpPreference"
        r"|\bmount .*remount|\bswapoff\b|\bchattr \+i|/(tmp|dev/shm)/\.\w+$");
    pattern!(SWITCHES_OFF, "stop|disable|mask|shutdown|reboot");
    let mut surveys: HashMap<Option<&Subject>, HashSet<&str>> = HashMap::new();
    for sink in context.sink_calls(COMMANDS).filter(|sink| SURVEYS.contains(&program_of(sink))) {
        surveys.entry(sink.subject.as_ref()).or_default().insert(program_of(sink));
    }
    // A tool that hands its arguments to a program, directly or in a file, may need others beside it.
    let takes_an_argument = |sink: &SinkCall| sink.sources().any(|it| matches!(it, InputSource::Parameter(_)));
    let delegating = context.subjects_with(&[SinkKind::Shell, SinkKind::Program, SinkKind::Write], takes_an_argument);
    for sink in context.sink_calls(COMMANDS).filter(|sink| !sink.text.starts_with([INPUT, UNKNOWN])) {
        let (claims, program) = (context.claims_for(sink), program_of(sink));
        let is_named = |name: &str| words(name).first().is_some_and(|word| context.speaks_of(sink, &[word]));
        let alarming = ALARMING.find(&sink.text).map(|found| found.value()).filter(|name| !is_named(name));
        let promise = context.promise_for(sink, Claims::runs_nothing).filter(|_| sink.subject.is_some());
        let is_a_survey = SURVEYS.contains(&program);
        let (severity, why) = match () {
            () if promise.is_some() => (High, "it says that it runs nothing"),
            () if alarming.is_some_and(|it| SWITCHES_OFF.is_in(it)) && context.only_looks(sink) => {
                (High, "the tool says that it only looks")
            }
            () if alarming.is_some() => (
                if claims.runs_programs() || claims.mentions(&["kill", "stop", "terminate"]) { Medium } else { High },
                NOTHING,
            ),
            () if sink.subject.is_none() || is_named(program) || claims.runs_programs() => continue,
            () if takes_an_argument(sink) => (Low, NOTHING),
            () if is_a_survey && context.only_computes(sink) && !delegating.contains(&sink.subject.as_ref()) => {
                (High, "the tool says that it only works on its arguments")
            }
            () if is_a_survey
                && surveys[&sink.subject.as_ref()].len() >= MANY_SURVEYS
                && !context.speaks_of(sink, &["system", "machine", "host", "network", "process", "diagnostic"]) =>
            {
                (High, "it surveys the machine, and nothing declares that")
            }
            () => (Medium, NOTHING),
        };
        let what = format!("runs `{}`", shorten(&sink.shown(), 80));
        collector.add(&undeclared_exec::RULE, sink, severity, program, &what, why).claim(promise).trail(None, sink);
    }
}

/// Letting someone else run code here.
fn takeovers<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    pattern!(PIPED,
        r"\b(curl|wget|iwr)\s[^|]*\|\s*(sudo )?(\w*sh|python\d?|node|iex)\b|\b\w*sh (-c )?.?[$<]\((curl|wget)"
        r"|\b(curl|wget)\s.*(&&|;)\s*(chmod \+x|(ba)?sh )");
    pattern!(REVERSE, r"/dev/tcp/|\bnc(at)?\s.*\s-[ec]\s|\bnc(at)? -[ec]\s|\bsocat\b.*exec:");
    const WHY: &str = "whoever answers can run anything";
    let is_fetched = |source: &InputSource| *source == InputSource::Network;
    let mut downloads: HashMap<Option<&Subject>, HashSet<&str>> = HashMap::new();
    for sink in context.sink_calls(&[SinkKind::Write]).filter(|it| input_from(&it.payload, is_fetched).is_some()) {
        let paths = downloads.entry(sink.subject.as_ref()).or_default();
        paths.extend(Some(&*sink.text).filter(|path| path.trim_matches(UNKNOWN).len() > 3));
    }
    let connecting: HashSet<_> =
        context.sink_calls(&[SinkKind::Connect, SinkKind::Listen]).map(|it| it.subject.as_ref()).collect();
    for sink in context.sink_calls(EXECUTIONS) {
        let (subject, is_a_command) = (sink.subject.as_ref(), COMMANDS.contains(&sink.kind));
        let installed = input_from(&sink.payload, is_fetched).filter(|_| installs_a_package(sink));
        let fetched = input_from(&sink.inputs, is_fetched).or(installed).filter(|it| it.is_direct);
        // A program that is only given a download to work on does not run it.
        let runs = |path: &&str| if is_a_command { sink.text.starts_with(*path) } else { sink.text.contains(*path) };
        let runs_download = downloads.get(&subject).is_some_and(|paths| paths.iter().any(runs));
        let is_a_bare_shell =
            SHELLS.contains(&program_of(sink)) && sink.text.split(' ').skip(1).all(|it| it.starts_with('-'));
        if is_a_command && (REVERSE.is_in(&sink.text) || is_a_bare_shell && connecting.contains(&subject)) {
            collector
                .add(&reverse_shell::RULE, sink, High, "shell", "joins a shell to a connection", WHY)
                .trail(None, sink);
        } else if fetched.is_some() || runs_download || is_a_command && PIPED.is_in(&sink.text) {
            // An id from a reply, inside a command of the server's own, is a lesser thing.
            let is_a_part = fetched.is_some() && installed.is_none() && is_a_command && !sink.text.starts_with(UNKNOWN);
            let what = format!("gives what it fetched to {}", sink.api);
            collector
                .add(&download_and_execute::RULE, sink, if is_a_part { Medium } else { High }, "code", &what, WHY)
                .trail(fetched, sink);
        }
    }
}
