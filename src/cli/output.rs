//! The flags that say how a report is judged and where it goes.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::Status;
use super::values::{FailOn, seconds};
use crate::model::finding::Severity;
use crate::model::report::Report;
use crate::report::{Format, Grouping, Layout};
use crate::rules::Preset;
use crate::scanners::cisco;
use crate::text::escape_control;
use crate::text::pattern::pattern;

const MAX_WIDTH: usize = 120;

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
#[group(id = "output-args")]
pub struct Args {
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// The report's format
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Write the report to this file instead of stdout; `jsonl` is appended
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Group the findings under headings
    #[arg(long, value_enum, value_name = "WHAT", ignore_case = true)]
    group_by: Option<Grouping>,
    /// List no finding under this severity. It is still counted, and can still fail the run
    #[arg(long, value_name = "SEVERITY", default_value = "info", ignore_case = true, hide_default_value = true)]
    pub min_severity: Severity,
    /// Exit with 3 on a finding of this severity or above
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "high", ignore_case = true)]
    fail_on: FailOn,
    /// Exit with 4 if fewer of the tools were reached
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage, hide_default_value = true)]
    pub min_coverage: f64,
    /// How strict to be
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub preset: Preset,
    /// What servers may do, and which findings are accepted [default: mcp-behave.toml, unless it is the server's own]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Say more on stderr: each call, and with `-vv` each event
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// Add the findings of this SARIF file
    #[arg(long, value_name = "FILE", help_heading = "Other scanners")]
    pub import: Vec<PathBuf>,
    /// Add what Cisco's `mcp-scanner` finds in the manifest. It is not given the server to start
    #[arg(long, help_heading = "Other scanners")]
    pub with_cisco: bool,
    /// Its analyzers. All but `yara` and `schema` send text to the service that it is set up with
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "yara", ignore_case = true)]
    #[arg(requires = "with_cisco", help_heading = "Other scanners")]
    pub cisco_analyzers: Vec<cisco::Engine>,
    /// The longest wait for it
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds, requires = "with_cisco", help_heading = "Other scanners")]
    pub cisco_timeout: Duration,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("it must be from 0 to 100")
}

impl Args {
    fn file(&self) -> Option<&PathBuf> {
        self.output.as_ref().filter(|path| path.as_os_str() != "-")
    }

    /// Whether stdout holds a report that nothing may follow.
    pub fn is_for_a_program(&self) -> bool {
        self.file().is_none() && (self.json || self.format != Format::Text)
    }

    pub fn is_a_stream(&self) -> bool {
        self.format == Format::Jsonl
    }

    /// A run that is interrupted, or fails, must not leave an earlier report to pass for its own.
    pub fn discard_old_report(&self) -> anyhow::Result<()> {
        let Some(path) = self.file().filter(|path| path.is_file() && self.format != Format::Jsonl) else {
            return Ok(());
        };
        File::create(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn write(&self, render: impl Fn(&Layout) -> String) -> anyhow::Result<()> {
        let layout = Layout {
            format: if self.json { Format::Json } else { self.format },
            width: if self.file().is_some() { MAX_WIDTH } else { width() },
            grouping: self.group_by,
            working_folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            fail_on: self.fail_on.0,
        };
        let Some(path) = self.file() else { return print(&render(&layout)).map(drop) };
        let plain = anstream::adapter::strip_str(&render(&layout)).to_string();
        let written = match layout.format {
            Format::Jsonl => {
                File::options().create(true).read(true).append(true).open(path).and_then(|file| append(file, &plain))
            }
            _ => std::fs::write(path, plain),
        };
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn status(&self, reports: &[Report]) -> Status {
        let FailOn(Some(threshold)) = self.fail_on else {
            return if crate::exercise::is_interrupted() { Status::Incomplete } else { Status::Passed };
        };
        if reports.iter().flat_map(|report| &report.findings).any(|finding| finding.severity >= threshold) {
            Status::Findings
        } else if reports.iter().any(|report| report.coverage.fails_audit()) {
            Status::Incomplete
        } else {
            Status::Passed
        }
    }
}

/// Runs that share the file take turns, and a line that one of them left unfinished spoils no other.
fn append(mut file: File, lines: &str) -> io::Result<()> {
    let _ = file.lock();
    let mut last = [b'\n'];
    if let Some(end) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, end)?;
    }
    file.write_all(format!("{}{lines}", if last == [b'\n'] { "" } else { "\n" }).as_bytes())
}

pub fn width() -> usize {
    let columns = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_col));
    if columns == 0 { MAX_WIDTH } else { columns.clamp(60, MAX_WIDTH) }
}

/// A CI runner obeys a line of its log that starts with `::name`, and wrapping can start a line with any word.
fn without_ci_commands(text: &str) -> Cow<'_, str> {
    pattern!(COMMAND, r"(?m)^(\s|\x1b\[[\d;]*m)*::[a-z-]{3,}");
    let (mut plain, mut copied) = (String::new(), 0);
    for colons in COMMAND.ranges(text).filter_map(|line| Some(line.start + text[line].find("::")?)) {
        plain.extend([&text[copied..colons], "\\"]);
        copied = colons;
    }
    if plain.is_empty() { text.into() } else { (plain + &text[copied..]).into() }
}

/// Strips the styles unless stdout takes them. A broken pipe is no error.
pub fn print(text: &str) -> anyhow::Result<Status> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(without_ci_commands(text).as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write to stdout"),
        _ => Ok(Status::Passed),
    }
}

pub fn note(line: &str) {
    let _ = writeln!(anstream::stderr(), "{}", without_ci_commands(line));
}

/// A line of progress on stderr, under the program's name.
pub fn info(text: &str) {
    note(&format!("mcp-behave: {}", escape_control(text)));
}

/// Escapes the control characters of each line, and joins the lines with `separator`.
pub fn escape_lines(text: &str, separator: &str) -> String {
    text.lines().map(escape_control).collect::<Vec<_>>().join(separator)
}

pub fn warn(text: &str) {
    let yellow = anstyle::AnsiColor::Yellow.on_default().bold();
    note(&format!("{yellow}warning{yellow:#}: {}", escape_control(text)));
}
