//! `mcp-behave doctor`

use anstyle::AnsiColor;

use super::{Status, block_on, output};
use crate::audit::{self, checkup};
use crate::pins::PinFolder;
use crate::sandbox::{Host, SandboxError, automatic_isolations};
use crate::text::escape_control;

pub fn run() -> anyhow::Result<Status> {
    let host = Host::current()?;
    let mut text = String::new();
    let mut is_ready = true;
    let mut check = |name: &str, is_needed: bool, result: Result<String, String>| {
        let (color, mark) = match (&result, is_needed) {
            (Ok(_), _) => (AnsiColor::Green, "ok"),
            (Err(_), true) => (AnsiColor::Red, "fail"),
            (Err(_), false) => (AnsiColor::Yellow, "warn"),
        };
        is_ready &= result.is_ok() || !is_needed;
        let lines: Vec<String> =
            result.unwrap_or_else(|it| it).lines().map(|line| escape_control(line).into_owned()).collect();
        text +=
            &format!("{0}{mark:5}{0:#}{name:9}{1}\n", color.on_default().bold(), lines.join(&format!("\n{:14}", "")));
    };
    match audit::find_strace(&host) {
        Err(error) => check("strace", true, Err(error.to_string())),
        Ok(strace) => {
            check("strace", true, Ok(strace.path().display().to_string()));
            let isolations = automatic_isolations(&host);
            for (number, isolation) in isolations.iter().enumerate() {
                match block_on(checkup::try_sandbox(&host, &strace, *isolation))? {
                    Err(error) => {
                        let has_fallback =
                            number + 1 < isolations.len() && matches!(error, SandboxError::NamespacesRefused(_));
                        check("sandbox", !has_fallback, Err(format!("no {isolation} isolation: {error}")));
                        if has_fallback {
                            continue;
                        }
                    }
                    Ok(answers_everywhere) => {
                        check("sandbox", true, Ok(format!("{isolation} isolation works, with tracing")));
                        let without =
                            "no nftables: still sealed, but connections to uncommon ports are refused".to_owned();
                        check("network", false, answers_everywhere.then(|| "sealed".to_owned()).ok_or(without));
                    }
                }
                break;
            }
        }
    }
    let pins = PinFolder::from_environment();
    let folder = pins.path().display();
    let existing = pins.path().ancestors().find(|folder| folder.exists()).unwrap_or(".".as_ref());
    let writable = rustix::fs::access(existing, rustix::fs::Access::WRITE_OK);
    check(
        "pins",
        false,
        writable.map(|()| folder.to_string()).map_err(|error| format!("cannot write to {folder}: {error}")),
    );
    output::print(&text)?;
    Ok(if is_ready { Status::Passed } else { Status::Unprepared })
}
