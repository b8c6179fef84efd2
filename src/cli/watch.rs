//! `mcp-behave watch [PID…]`

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::gate::Gate;
use super::values::seconds;
use super::{Status, Unprepared, block_on, output};
use crate::audit::store::AuditFolder;
use crate::discovery;
use crate::model::gap::{Gap, GapKind};
use crate::rules;
use crate::text::escape_json;
use crate::trace::READING_PERIOD;
use crate::watch::{Watch, own_ancestors};

const SEARCH_PERIOD: Duration = Duration::from_millis(250);
/// Searching and judging each take at most about one part in this many of the time.
const PAUSE_FACTOR: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The servers' processes [default: all that `discover` finds, now or later]
    #[arg(value_name = "PID")]
    pids: Vec<u32>,
    /// Stop after this long [default: at Ctrl-C, or when the named servers have ended]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Where to save what was seen [default: a new private folder]
    #[arg(long, value_name = "PATH", env = "OUT_DIR")]
    out_dir: Option<PathBuf>,
    #[command(flatten)]
    output: output::Args,
}

/// Work that is repeated the less often, the longer it takes.
struct Chore(Instant);

impl Chore {
    fn if_due(&mut self, work: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let began = Instant::now();
        if began >= self.0 {
            work()?;
            self.0 = began + SEARCH_PERIOD.max(began.elapsed() * PAUSE_FACTOR);
        }
        Ok(())
    }
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    let mut watch = Watch::new(rules::behavior).map_err(|error| Unprepared(error.into()))?;
    args.output.discard_old_report()?;
    let folder = AuditFolder::create(args.out_dir.as_deref())?;
    block_on(observe(args, &gate, &mut watch))??;
    watch.catch_up(&mut output::info);

    let (is_one, mut all) = (args.pids.len() == 1, Vec::new());
    for (pid, mut observation) in watch.finish() {
        let own = if is_one { folder.path().to_owned() } else { folder.path().join(pid.to_string()) };
        match AuditFolder::claim(Some(&own)).and_then(|own| own.save(&observation).map(|()| own)) {
            Ok(own) => output::info(&format!("saved in {}", own.path().display())),
            Err(error) => observation.gaps.push(Gap::new(GapKind::NotStored, error.to_string())),
        }
        all.push(observation);
    }
    if is_one { gate.deliver(&all[0]) } else { gate.deliver_all(&all, &|_, _| false) }
}

async fn observe(args: &Args, gate: &Gate<'_>, watch: &mut Watch) -> anyhow::Result<()> {
    let (mut interrupted, mut terminated) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let announce = |pid, name| output::info(&format!("watching {name}, process {pid}"));
    for pid in &args.pids {
        watch.attach(*pid, None)?.into_iter().for_each(|name| announce(*pid, name));
    }
    if args.pids.is_empty() {
        output::info("watching for servers");
    }
    let (began, mut streamed) = (Instant::now(), HashSet::new());
    let ancestors = own_ancestors();
    let (mut searching, mut streaming) = (Chore(began), Chore(began));
    loop {
        searching.if_due(|| {
            let found = if args.pids.is_empty() {
                discovery::running(Path::new("/"), &ancestors).context("cannot read /proc")?
            } else {
                Vec::new()
            };
            for (pid, entry) in
                found.into_iter().filter_map(|entry| Some((entry.origin.process.as_ref()?.pid as u32, entry)))
            {
                // It may have ended meanwhile.
                watch.attach(pid, Some(entry)).into_iter().flatten().for_each(|name| announce(pid, name));
            }
            Ok(())
        })?;
        watch.catch_up(&mut output::info);
        if args.output.is_a_stream() {
            streaming.if_due(|| stream(&args.output, gate, watch, &mut streamed))?;
        }
        if args.duration.is_some_and(|limit| began.elapsed() >= limit)
            || !args.pids.is_empty() && !watch.has_a_live_server()
        {
            return Ok(());
        }
        tokio::select! {
            () = tokio::time::sleep(READING_PERIOD) => {}
            _ = interrupted.recv() => return Ok(()),
            _ = terminated.recv() => return Ok(()),
        }
    }
}

/// Writes each finding that is new, or worse than it was, as a line.
fn stream(
    output: &output::Args,
    gate: &Gate<'_>,
    watch: &mut Watch,
    streamed: &mut HashSet<String>,
) -> anyhow::Result<()> {
    for (pid, observation) in watch.changed() {
        for finding in gate.judge_alone(&observation)?.findings.iter().filter(|it| it.severity >= output.min_severity) {
            if streamed.insert(format!("{pid} {} {}", finding.fingerprint, finding.severity)) {
                let mut line = json!(finding);
                (line["server"], line["pid"]) = (json!(observation.target.name), json!(pid));
                output.write(|_| escape_json(&line.to_string()) + "\n")?;
            }
        }
    }
    Ok(())
}
