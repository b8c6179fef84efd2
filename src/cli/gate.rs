//! Judges observations under the policy and the flags, writes the reports, and decides the exit status.

use std::cell::Cell;

use anyhow::Context;

use super::policy::PolicyFile;
use super::{Status, output, print_error};
use crate::files;
use crate::model::finding::Finding;
use crate::model::gap::{Effect, Gap, GapKind, ReportedGap};
use crate::model::observation::Observation;
use crate::model::report::{PolicyInForce, Report};
use crate::report;
use crate::rules::{self, Case};
use crate::scanners::{cisco, sarif};
use crate::text::counted;
use crate::text::paths::is_within;

/// Made before any work is done, so that a mistake in a file costs no audit.
pub struct Gate<'a> {
    args: &'a output::Args,
    policy: Option<PolicyFile>,
    imported: Vec<Finding>,
    /// Whether a lock file could not be updated.
    has_lock_failed: Cell<bool>,
}

impl output::Args {
    pub fn gate(&self) -> anyhow::Result<Gate<'_>> {
        let mut imported = Vec::new();
        for file in &self.import {
            let read = || sarif::findings(&files::read_text(file, sarif::MAX_FILE_BYTES)?);
            imported.extend(read().with_context(|| format!("cannot import {}", file.display()))?);
        }
        Ok(Gate {
            args: self,
            policy: PolicyFile::at(self.policy.as_deref())?,
            imported,
            has_lock_failed: Cell::default(),
        })
    }
}

impl Gate<'_> {
    /// Judges, writes the report, and says how to exit.
    pub fn deliver(&self, observation: &Observation) -> anyhow::Result<Status> {
        self.deliver_report(self.judge_one(observation)?)
    }

    pub fn deliver_report(&self, report: Report) -> anyhow::Result<Status> {
        self.finish(vec![report], |reports, layout| report::render(&reports[0], layout))
    }

    /// `are_together` says whether one agent has the servers with these two indexes at once.
    pub fn deliver_all(
        &self,
        all: &[Observation],
        are_together: &dyn Fn(usize, usize) -> bool,
    ) -> anyhow::Result<Status> {
        self.deliver_reports(self.judge(all, are_together)?)
    }

    pub fn deliver_reports(&self, reports: Vec<Report>) -> anyhow::Result<Status> {
        self.finish(reports, report::render_all)
    }

    fn finish(
        &self,
        mut reports: Vec<Report>,
        render: fn(&[Report], &report::Layout) -> String,
    ) -> anyhow::Result<Status> {
        let status = self.args.status(&reports);
        reports.iter_mut().for_each(|report| report.hide(|finding| finding.severity < self.args.min_severity));
        self.args.write(|layout| render(&reports, layout))?;
        Ok(if self.has_lock_failed.get() { status.or(Status::Error) } else { status })
    }

    pub fn judge_one(&self, observation: &Observation) -> anyhow::Result<Report> {
        Ok(self.judge(std::slice::from_ref(observation), &|_, _| false)?.remove(0))
    }

    /// An ignore that matches nothing here may be for another server, so the policy gets no warning.
    pub fn judge_among_many(&self, observation: &Observation) -> anyhow::Result<Report> {
        let (imported, gaps) = self.run_cisco(observation);
        let case = Case { imported, ..self.case(observation)? };
        let mut report = rules::judge(&case);
        self.note_scanners(&mut report, gaps);
        let in_force = |file: &PolicyFile| PolicyInForce {
            path: file.path.clone(),
            is_used: case.policy.is_some(),
            warnings: Vec::new(),
        };
        report.policy = self.policy.as_ref().map(in_force);
        self.print_notes(observation, &report);
        Ok(report)
    }

    /// Runs no other scanner, and prints nothing.
    pub fn judge_alone(&self, observation: &Observation) -> anyhow::Result<Report> {
        Ok(rules::judge(&self.case(observation)?))
    }

    fn case<'c>(&'c self, observation: &'c Observation) -> anyhow::Result<Case<'c>> {
        let policy = self.policy.as_ref().map(|found| found.for_server(observation)).transpose()?.flatten();
        Ok(Case { min_coverage: self.args.min_coverage, preset: self.args.preset, policy, ..Case::of(observation) })
    }

    fn judge(&self, all: &[Observation], are_together: &dyn Fn(usize, usize) -> bool) -> anyhow::Result<Vec<Report>> {
        anyhow::ensure!(
            self.imported.is_empty() || !all.is_empty(),
            "there is no server to add the imported findings to"
        );
        let (mut cases, mut gaps) = (Vec::new(), Vec::new());
        for observation in all {
            let (imported, failures) = self.run_cisco(observation);
            cases.push(Case { imported, ..self.case(observation)? });
            gaps.push(failures);
        }
        for finding in &self.imported {
            // It goes to the server whose folder holds its file, or else to the first.
            let holds_file = |observation: &Observation| match (&observation.origin.path, &finding.location) {
                (Some(folder), Some(location)) => is_within(&location.path, folder),
                _ => false,
            };
            let case = &mut cases[all.iter().position(holds_file).unwrap_or(0)];
            let mut finding = finding.clone();
            finding.subject.name.clone_from(&case.observation.target.name);
            case.imported.push(finding);
        }
        let mut reports = rules::judge_all(&cases, are_together);
        self.record_policy(&cases, &mut reports);
        for ((report, observation), gaps) in reports.iter_mut().zip(all).zip(gaps) {
            self.note_scanners(report, gaps);
            self.print_notes(observation, report);
        }
        Ok(reports)
    }

    fn note_scanners(&self, report: &mut Report, gaps: Vec<ReportedGap>) {
        let flags = [("--with-cisco", self.args.with_cisco), ("--import", !self.args.import.is_empty())];
        report
            .extra_inputs
            .extend(flags.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag.to_owned()));
        report.coverage.gaps.extend(gaps);
    }

    fn run_cisco(&self, observation: &Observation) -> (Vec<Finding>, Vec<ReportedGap>) {
        if !self.args.with_cisco {
            return Default::default();
        }
        let (findings, failures) = cisco::scan(observation, &self.args.cisco_analyzers, self.args.cisco_timeout);
        failures.iter().for_each(|failure| output::warn(&format!("Cisco's scanner {failure}")));
        let gap = |failure| {
            Gap::new(GapKind::OtherScanner, format!("what Cisco's scanner would find: it {failure}"))
                .with(Effect::Stated)
        };
        (findings, failures.into_iter().map(gap).collect())
    }

    fn record_policy(&self, cases: &[Case<'_>], reports: &mut [Report]) {
        let Some(found) = &self.policy else { return };
        let governed = cases.iter().zip(&*reports).filter(|(case, _)| case.policy.is_some());
        let governed: Vec<_> = governed.map(|(case, report)| (case.observation, report)).collect();
        let warnings =
            cases.iter().find_map(|case| case.policy).map(|policy| policy.warnings(&governed)).unwrap_or_default();
        let distrust =
            format!("{0} is in the server's own tree, so it was not used; `--policy {0}` uses it", found.path);
        let is_distrusted = governed.len() < cases.len();
        warnings.iter().chain(is_distrusted.then_some(&distrust)).for_each(|text| output::warn(text));
        for (case, report) in cases.iter().zip(reports) {
            let is_used = case.policy.is_some();
            let warnings = if is_used { warnings.clone() } else { vec![distrust.clone()] };
            report.policy = Some(PolicyInForce { path: found.path.clone(), is_used, warnings });
        }
    }

    /// Prints the lock file's warnings and error, and the details that `-v` asks for.
    fn print_notes(&self, observation: &Observation, report: &Report) {
        tracing::debug!(verdict = %report.verdict, counts = %report.counts, gaps = report.coverage.gaps.len(), "judged");
        if let Some(lock) = &observation.lock {
            for warning in lock.warnings.iter().filter(|_| !lock.is_accepted) {
                output::warn(&format!("{}: {warning}", observation.target.name));
            }
            if let Some(error) = &lock.error {
                print_error(&anyhow::anyhow!("{error}"));
                self.has_lock_failed.set(true);
            }
        }
        for event in observation.events.iter().filter(|_| self.args.verbose > 1) {
            let step = &observation.steps[event.step];
            let during = step.call.as_ref().map_or(step.phase.to_string(), |call| call.subject.to_string());
            let at_ms = event.at.saturating_sub(observation.started_at) / 1000;
            output::info(&format!("{at_ms:>6} ms  {during}: {}", observation.describe(event)));
        }
        if self.args.verbose > 0 {
            let Observation { steps, events, requests, .. } = observation;
            let seen = [(steps.len(), "step"), (events.len(), "event"), (requests.len(), "request")];
            let seen = seen.map(|(count, noun)| counted(count, noun)).join(", ");
            let rules = counted(rules::RULES.len(), "rule");
            output::info(&format!("judged {} by {rules}: {seen}; {}", report.target.name, report.counts));
        }
    }
}
