//! `mcp-behave doctor`

use anstyle::AnsiColor;

use super::{Status, block_on, output};
use crate::audit::{self, checkup};
use crate::pins::PinFolder;
use crate::sandbox::{Host, SandboxError, automatic_isolations, check_landlock};
use crate::trace::Probes;

#[derive(Clone, Copy, PartialEq)]
enum Grade {
    Ok,
    Warn,
    Fail,
}

/// Its grade, what was checked, and what was found.
type Check = (Grade, &'static str, String);

pub fn run() -> anyhow::Result<Status> {
    let mut checks = check_sandbox(&Host::current()?)?;
    checks.extend(check_landlock().err().map(|error| (Grade::Warn, "guard", error.to_string())));
    checks.push(match Probes::load(true) {
        Ok(_) => (Grade::Ok, "ebpf", "the probes load, for `watch` and `--tracer ebpf`".to_owned()),
        Err(error) => (Grade::Warn, "ebpf", format!("no `watch` and no `--tracer ebpf`: {error}")),
    });
    checks.push(check_pins());
    output::print(&checks.iter().map(render).collect::<String>())?;
    Ok(if checks.iter().any(|(grade, ..)| *grade == Grade::Fail) { Status::Unprepared } else { Status::Passed })
}

/// Tries each isolation in the order that an audit would.
fn check_sandbox(host: &Host) -> anyhow::Result<Vec<Check>> {
    let strace = match audit::find_strace(host) {
        Ok(strace) => strace,
        Err(error) => return Ok(vec![(Grade::Fail, "strace", error.to_string())]),
    };
    let mut checks = vec![(Grade::Ok, "strace", strace.path().display().to_string())];
    let isolations = automatic_isolations(host);
    for (index, isolation) in isolations.iter().enumerate() {
        match block_on(checkup::try_sandbox(host, &strace, *isolation))? {
            Err(error @ SandboxError::NamespacesRefused(_)) if index + 1 < isolations.len() => {
                checks.push((Grade::Warn, "sandbox", format!("no {isolation} isolation: {error}")));
                continue;
            }
            Err(error) => checks.push((Grade::Fail, "sandbox", format!("no {isolation} isolation: {error}"))),
            Ok(has_nftables) => {
                checks.push((Grade::Ok, "sandbox", format!("{isolation} isolation works, with tracing")));
                let limited = "no nftables: still sealed, but connections to uncommon ports are refused";
                let (grade, network) = if has_nftables { (Grade::Ok, "sealed") } else { (Grade::Warn, limited) };
                checks.push((grade, "network", network.to_owned()));
            }
        }
        break;
    }
    Ok(checks)
}

fn check_pins() -> Check {
    let pins = PinFolder::from_environment();
    let existing = pins.path().ancestors().find(|folder| folder.exists()).unwrap_or(".".as_ref());
    match rustix::fs::access(existing, rustix::fs::Access::WRITE_OK) {
        Ok(()) => (Grade::Ok, "pins", pins.path().display().to_string()),
        Err(error) => (Grade::Warn, "pins", format!("cannot write to {}: {error}", pins.path().display())),
    }
}

fn render((grade, name, text): &Check) -> String {
    let (color, label) = match grade {
        Grade::Ok => (AnsiColor::Green, "ok"),
        Grade::Warn => (AnsiColor::Yellow, "warn"),
        Grade::Fail => (AnsiColor::Red, "fail"),
    };
    let (style, text) = (color.on_default().bold(), output::escape_lines(text, &format!("\n{:14}", "")));
    format!("{style}{label:5}{style:#}{name:9}{text}\n")
}
