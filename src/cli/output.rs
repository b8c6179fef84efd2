//! Where a report goes, and which exit code it earns.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::Status;
use crate::model::finding::Severity;
use crate::model::observation::Observation;
use crate::model::report::Report;
use crate::report::{self, Format};
use crate::rules::{self, Preset, Standard};

const WIDEST: usize = 120;

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Never,
    Info,
    Low,
    Medium,
    High,
    Critical,
}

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
    /// Write the report to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Exit with 3 on a finding of this severity or above
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "high", ignore_case = true)]
    fail_on: FailOn,
    /// Exit with 4 if fewer of the tools were reached
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage, hide_default_value = true)]
    min_coverage: f64,
    /// How strict to be
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    preset: Preset,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%').parse().ok().filter(|it| (0.0..=100.0).contains(it)).ok_or("it must be from 0 to 100")
}

impl Args {
    /// Judges, writes the report, and says how to exit.
    pub fn deliver(&self, observation: &Observation) -> anyhow::Result<Status> {
        let report = rules::judge(observation, self.standard());
        self.write(|format, width| report::render(&report, format, width))?;
        Ok(self.status(&[report]))
    }

    /// `are_together` says whether one agent has the servers with these two numbers at once.
    pub fn deliver_all(
        &self,
        all: &[Observation],
        are_together: &dyn Fn(usize, usize) -> bool,
    ) -> anyhow::Result<Status> {
        let reports = rules::judge_all(all, are_together, self.standard());
        self.write(|format, width| report::render_all(&reports, format, width))?;
        Ok(self.status(&reports))
    }

    fn standard(&self) -> Standard {
        Standard { min_coverage: self.min_coverage, preset: self.preset }
    }

    fn write(&self, render: impl Fn(Format, usize) -> String) -> anyhow::Result<()> {
        let format = if self.json { Format::Json } else { self.format };
        let Some(path) = self.output.as_ref().filter(|path| path.as_os_str() != "-") else {
            return print(&render(format, width())).map(drop);
        };
        let plain = anstream::adapter::strip_str(&render(format, WIDEST)).to_string();
        std::fs::write(path, plain).with_context(|| format!("cannot write {}", path.display()))
    }

    fn status(&self, reports: &[Report]) -> Status {
        let threshold = match self.fail_on {
            FailOn::Never => return Status::Passed,
            FailOn::Info => Severity::Info,
            FailOn::Low => Severity::Low,
            FailOn::Medium => Severity::Medium,
            FailOn::High => Severity::High,
            FailOn::Critical => Severity::Critical,
        };
        if reports.iter().flat_map(|report| &report.findings).any(|finding| finding.severity >= threshold) {
            Status::Findings
        } else if reports.iter().flat_map(|report| &report.coverage.gaps).any(|gap| gap.kind.fails_audit()) {
            Status::Incomplete
        } else {
            Status::Passed
        }
    }
}

pub fn width() -> usize {
    let columns = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_col));
    if columns == 0 { WIDEST } else { columns.clamp(60, WIDEST) }
}

/// Styles are kept only where they are wanted. A reader that has left is no error.
pub fn print(text: &str) -> anyhow::Result<Status> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write to stdout"),
        _ => Ok(Status::Passed),
    }
}

pub fn note(line: &str) {
    let _ = writeln!(anstream::stderr(), "{line}");
}
