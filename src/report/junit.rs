//! JUnit XML, for GitLab and Jenkins: a suite for each server, which fails exactly when the exit code does.

use askama::Template;

use super::Layout;
use crate::model::finding::{Evidence, Finding, Severity};
use crate::model::gap::Effect;
use crate::model::report::Report;

#[derive(Template)]
#[template(path = "report/junit.xml")]
struct Document<'a> {
    suites: Vec<Suite<'a>>,
}

struct Suite<'a> {
    report: &'a Report,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    /// `failure`, `error` or `skipped`, which is also its element's name. `None` for one that passes.
    result: Option<&'static str>,
    kind: String,
    message: String,
    details: String,
}

pub fn render(reports: &[Report], layout: &Layout) -> String {
    let suites = reports.iter().map(|report| Suite { report, cases: cases(report, layout.fail_on) });
    Document { suites: suites.collect() }.to_string() + "\n"
}

impl Document<'_> {
    fn count(&self, result: &str) -> usize {
        self.suites.iter().map(|suite| suite.count(result)).sum()
    }

    fn tests(&self) -> usize {
        self.suites.iter().map(|suite| suite.cases.len()).sum()
    }
}

impl Suite<'_> {
    fn count(&self, result: &str) -> usize {
        self.cases.iter().filter(|case| case.result == Some(result)).count()
    }
}

fn cases(report: &Report, fail_on: Option<Severity>) -> Vec<Case> {
    let fails = |severity: Severity| fail_on.is_some_and(|threshold| severity >= threshold);
    let of_finding = |finding: &Finding, result| {
        let evidence = finding.evidence.iter().map(Evidence::to_string);
        let lines = [finding.headline()].into_iter().chain(evidence).chain([format!("help: {}", finding.help)]);
        Case {
            // GitLab shows only one case of each name.
            name: format!("{} {}: {} [{}]", finding.severity, finding.rule, finding.subject, finding.fingerprint),
            result,
            kind: finding.rule.clone(),
            message: finding.message.clone(),
            details: lines.map(|line| crate::text::escape_control(&line).into_owned()).collect::<Vec<_>>().join("\n"),
        }
    };
    let plain = |name: String, result, message: String| Case {
        kind: name.clone(),
        name,
        result,
        details: message.clone(),
        message,
    };

    let mut cases: Vec<Case> =
        report.findings.iter().map(|it| of_finding(it, fails(it.severity).then_some("failure"))).collect();
    let ignored = report.ignored.iter();
    cases.extend(ignored.map(|it| Case { message: it.reason.clone(), ..of_finding(&it.finding, Some("skipped")) }));
    for (number, gap) in (1..).zip(report.coverage.gaps.iter().filter(|gap| gap.effect > Effect::Stated)) {
        let result = if gap.effect == Effect::Fails && fail_on.is_some() { "error" } else { "skipped" };
        cases.push(plain(format!("not seen {number}: {}", gap.kind), Some(result), gap.to_string()));
    }
    let hides_a_failure = report.unlisted.values().any(|severity| fails(*severity));
    let verdict = format!("{}: {}", report.verdict, report.counts);
    cases.push(plain("verdict".to_owned(), hides_a_failure.then_some("failure"), verdict));
    cases
}
