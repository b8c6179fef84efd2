//! The JSON that SecuAudit takes: one task, however many servers it covers.

use serde_json::{Value, json};

use crate::model::finding::{Analyzer, Confidence, Evidence, Finding, OWN_SOURCE};
use crate::model::gap::GapKind;
use crate::model::report::{Counts, Report};
use crate::text::sha256;

pub fn document(reports: &[Report]) -> Value {
    let counts = Counts::sum(reports);
    let has_failed = |report: &Report| report.coverage.gaps.iter().any(|gap| gap.kind == GapKind::NotStarted);
    let status = match reports {
        [_, ..] if reports.iter().all(has_failed) => "failed",
        _ if reports.iter().all(|report| report.coverage.complete) => "completed",
        _ => "partial",
    };
    let names: Vec<&str> = reports.iter().map(|report| &*report.target.name).collect();
    let target = reports.first().map(|report| &report.target);
    let started =
        reports.first().and_then(|report| report.started_at.parse::<jiff::Timestamp>().ok()).unwrap_or_default();
    let number = u32::from_str_radix(&sha256(names.join("\0"))[..6], 16).unwrap_or_default();
    let findings = reports
        .iter()
        .flat_map(|report| report.findings.iter().map(move |found| finding(report, found, reports.len() > 1)));
    json!({
        "task_id": format!("{}-{number}", started.as_second()),
        "status": status,
        "metadata": {
            "source_repo_url": target.and_then(|target| target.url.as_deref()).unwrap_or_default(),
            "source_repo_path": target.and_then(|target| target.origin.path.as_deref()).unwrap_or_default(),
            "source_modules": names,
            "scanner": OWN_SOURCE,
            "policy_verdict": reports.iter().map(|report| report.verdict).max().map_or("INCONCLUSIVE".to_owned(), |verdict| verdict.to_string()),
        },
        "summary": {
            "total": counts.total,
            "critical": counts.critical,
            "high": counts.high,
            "medium": counts.medium,
            "low": counts.low,
            "info": counts.info,
        },
        "findings": findings.collect::<Vec<_>>(),
    })
}

fn finding(report: &Report, finding: &Finding, is_one_of_several: bool) -> Value {
    let mut severity = finding.severity.to_string();
    // SecuAudit writes "High".
    severity[1..].make_ascii_lowercase();
    let provenance = match (finding.analyzer, finding.confidence) {
        (Analyzer::Llm | Analyzer::Imported, _) | (_, Confidence::Possible) => "not-confirmed",
        (Analyzer::Runtime | Analyzer::Endpoint | Analyzer::Discovery, Confidence::Confirmed) => "runtime-confirmed",
        (Analyzer::Source | Analyzer::Config | Analyzer::Manifest, _) => "source-confirmed",
        _ => "not-confirmed",
    };
    let start = match finding.evidence.first() {
        Some(Evidence::Call { .. }) => None,
        _ => Some(finding.subject.to_string()),
    };
    let besides_replays = finding.evidence.iter().filter(|evidence| !matches!(evidence, Evidence::Replay { .. }));
    let steps = besides_replays.map(Evidence::to_string);
    json!({
        "id": finding.unique_id(is_one_of_several.then_some(&report.target.name)),
        "title": finding.title,
        "severity": severity,
        "category": finding.rule,
        "description": finding.message,
        "provenance": provenance,
        "impacted_flow": start.into_iter().chain(steps).collect::<Vec<_>>(),
        "cwe_id": finding.cwe.as_deref().unwrap_or("CWE-noinfo"),
        "source": finding.source,
    })
}
