//! `mcp-behave diff A B`

use std::collections::HashSet;
use std::path::PathBuf;

use super::{Status, output};
use crate::audit::store;
use crate::diff::canonical;
use crate::model::observation::{Observation, PinCheck, PinnedBehavior};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of the earlier audit
    #[arg(value_name = "A")]
    earlier: PathBuf,
    /// The folder of the later one. What is new in it is judged as against a lock file
    #[arg(value_name = "B")]
    later: PathBuf,
    #[command(flatten)]
    output: output::Args,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    let unpinned = |folder| {
        store::load(folder).map(|observation| Observation {
            pin: PinCheck::NotChecked,
            pinned_package: None,
            pinned_behavior: None,
            lock: None,
            ..observation
        })
    };
    let (earlier, mut later) = (unpinned(&args.earlier)?, unpinned(&args.later)?);
    let before = gate.judge_alone(&earlier)?;
    let was_provoked = earlier.was_provoked();
    later.pin = match canonical::hash(&earlier.manifest) == canonical::hash(&later.manifest) {
        true => PinCheck::Unchanged,
        false => PinCheck::Changed { pinned: Some(Box::new(earlier.manifest)), accepted: false },
    };
    later.pinned_package = earlier.package.filter(|old| !later.package.as_ref().is_some_and(|new| new.is_same_as(old)));
    let (depth, isolation) = (earlier.depth, Some(earlier.isolation));
    let locked =
        |behavior| PinnedBehavior { behavior, depth, isolation, was_provoked, is_locked: true, is_accepted: false };
    later.pinned_behavior = before.behavior.clone().map(locked);
    let mut report = gate.judge_one(&later)?;
    report.changes = report.changes_since(&before);
    let old_findings = before.findings.iter().chain(&before.unconfirmed);
    let known: HashSet<_> = old_findings.map(|finding| (&finding.fingerprint, finding.severity)).collect();
    report.hide(|finding| known.contains(&(&finding.fingerprint, finding.severity)));
    gate.deliver_report(report)
}
