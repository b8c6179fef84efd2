//! `mcp-behave batch FILE`

mod ledger;
mod shard;

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::gate::Gate;
use super::progress::Display;
use super::uploader::{self, Uploader};
use super::{Status, fleet, output, print_error};
use crate::configs::{self, Entry};
use crate::model::observation::Observation;
use crate::model::report::Report;
use crate::report::push::{ServerDetails, payload};
use crate::text::counted;
use ledger::Ledger;
use shard::Shard;

#[derive(clap::Args)]
pub struct Args {
    /// A client config, entries of the MCP registry, or a command a line; `-` for stdin
    #[arg(value_name = "FILE")]
    list: PathBuf,
    /// Audit only this share of the list. I may count from 0 or from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Audit every server, even if an interrupted batch got to it
    #[arg(long)]
    restart: bool,
    /// Push each report to a dashboard, as soon as it is made
    #[arg(long)]
    push: bool,
    #[command(flatten)]
    dashboard: uploader::Args,
    #[command(flatten)]
    fleet: fleet::Args,
    #[command(flatten)]
    output: output::Args,
}

struct Batch<'a> {
    gate: Gate<'a>,
    ledger: &'a Ledger,
    display: &'a Display,
    /// It is dropped once the dashboard proves to be out of reach.
    uploader: Option<Uploader>,
    /// Each with the index of its entry.
    reports: Vec<(usize, Report)>,
    total: usize,
    status: Status,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    ensure!(args.output.import.is_empty(), "`--import` is for one server, and not for a batch");
    let (gate, uploader) = (args.output.gate()?, args.push.then(|| args.dashboard.uploader()).transpose()?);
    let unreadable = || format!("cannot read a list of servers from {}", args.list.display());
    let mut entries = configs::read_list(&args.list).with_context(unreadable)?;
    args.output.discard_old_report()?;
    ensure!(!entries.is_empty(), "{}: it names none", unreadable());
    entries.retain(|entry| args.shard.is_none_or(|shard| shard.holds(&entry.name)));
    let (ledger, display) = (&Ledger::of(args, &entries)?, &Display::new(args.output.verbose));
    if args.restart {
        ledger.close();
    }
    let (total, status) = (entries.len(), Status::Passed);
    let mut batch = Batch { gate, ledger, display, uploader, reports: Vec::new(), total, status };

    let remaining = batch.resume(&entries)?;
    let pending: Vec<Entry> = remaining.iter().map(|at| entries[*at].clone()).collect();
    let claim_folder = |at: usize| ledger.begin(remaining[at]);
    args.fleet.audit_each(&pending, pending.len(), &claim_folder, display, &mut |at, observation| {
        batch.record(remaining[at], &observation)
    })?;

    let Batch { gate, mut reports, status, .. } = batch;
    reports.sort_by_key(|(at, _)| *at);
    let judged = gate.deliver_reports(reports.into_iter().map(|(_, report)| report).collect())?;
    display.saved_in(ledger.folder());
    if status == Status::Passed {
        ledger.close();
    } else {
        output::warn("not every report was pushed; the same command pushes the rest, and audits nothing twice");
    }
    Ok(judged.or(status))
}

impl Batch<'_> {
    /// Takes up what an interrupted batch finished, and returns the entries that are left.
    fn resume(&mut self, entries: &[Entry]) -> anyhow::Result<Vec<usize>> {
        let mut remaining = Vec::new();
        for (at, entry) in entries.iter().enumerate() {
            match self.ledger.finished(at) {
                Some(observation) => self.record(at, &observation.found_as(&entry.observe()))?,
                None => remaining.push(at),
            }
        }
        if !self.reports.is_empty() {
            let done = counted(self.reports.len(), "audit");
            self.display.line(&format!("resumed, with {done} from an unfinished batch; `--restart` audits them again"));
        }
        Ok(remaining)
    }

    fn record(&mut self, at: usize, observation: &Observation) -> anyhow::Result<()> {
        let report = self.gate.judge_among_many(observation)?;
        let Report { verdict, target, counts, .. } = &report;
        self.display.line(&format!("[{}/{}] {verdict} {}: {counts}", self.reports.len() + 1, self.total, target.name));
        if let Err(error) = self.push(at, &report) {
            self.uploader.take_if(|_| !uploader::is_payload_rejected(&error));
            self.status = print_error(&error.context(format!("cannot push {}", target.name)));
        }
        self.reports.push((at, report));
        Ok(())
    }

    fn push(&self, at: usize, report: &Report) -> anyhow::Result<()> {
        let Some(uploader) = &self.uploader else { return Ok(()) };
        if !self.ledger.was_pushed(at, &uploader.endpoint) {
            uploader
                .send(&payload(serde_json::json!(report), &ServerDetails::default()).context("it is no report")?)?;
            self.ledger.mark_pushed(at, &uploader.endpoint);
        }
        Ok(())
    }
}
