//! SARIF 2.1.0, with what GitHub code scanning asks for: a file for each result, and a fingerprint that lasts.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::findings::not_counted;
use crate::model::finding::{Evidence, Finding, OWN_SOURCE, Severity};
use crate::model::gap::Effect;
use crate::model::manifest::SubjectKind;
use crate::model::observation::TargetKind;
use crate::model::report::{Counts, Report};
use crate::text::paths::{absolute, is_installed_library, is_within};
use crate::text::{escape_control, shorten};

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn log(reports: &[Report], working_folder: &str) -> Value {
    let (mut rules, mut index, mut results) = (Vec::<&Finding>::new(), HashMap::new(), Vec::new());
    for report in reports {
        for finding in &report.findings {
            let at = *index.entry(&finding.rule).or_insert(rules.len());
            match rules.get_mut(at) {
                None => rules.push(finding),
                Some(worst) if worst.severity < finding.severity => *worst = finding,
                Some(_) => {}
            }
            results.push(result(report, finding, at, reports.len() > 1, working_folder));
        }
    }
    let notification = |report: &Report, level, text: &str| json!({"level": level, "message": message(&format!("{}: {text}", report.target.name))});
    let notifications = reports.iter().flat_map(|report| {
        let gaps = report.coverage.gaps.iter().map(move |gap| {
            let level = if gap.effect > Effect::Stated { "warning" } else { "note" };
            notification(report, level, &format!("not seen: {gap}"))
        });
        let in_source =
            not_counted(report).map(move |(label, line)| notification(report, "note", &format!("{label} {line}")));
        let warnings = report.policy.iter().flat_map(|policy| &policy.warnings);
        gaps.chain(in_source).chain(warnings.map(move |text| notification(report, "warning", text)))
    });
    let verdicts = reports
        .iter()
        .map(|report| json!({"name": report.target.name, "verdict": report.verdict, "riskScore": report.risk_score}));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": OWN_SOURCE,
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": rules.into_iter().map(rule).collect::<Vec<_>>(),
            }},
            "invocations": [{
                "executionSuccessful": !reports.iter().any(|report| report.coverage.fails_audit()),
                "toolExecutionNotifications": notifications.collect::<Vec<_>>(),
            }],
            "results": results,
            "properties": {"counts": Counts::sum(reports), "servers": verdicts.collect::<Vec<_>>()},
        }],
    })
}

/// The level, and the score by which GitHub ranks it.
fn rank(severity: Severity) -> (&'static str, &'static str) {
    match severity {
        Severity::Critical => ("error", "9.5"),
        Severity::High => ("error", "8.0"),
        Severity::Medium => ("warning", "5.5"),
        Severity::Low => ("note", "2.0"),
        Severity::Info => ("note", "0.0"),
    }
}

/// GitHub takes the severity of every result from its rule, so that is the worst finding's.
fn rule(worst: &Finding) -> Value {
    let (level, score) = rank(worst.severity);
    let cwe = worst.cwe.iter().map(|cwe| format!("external/cwe/{}", cwe.to_lowercase()));
    let owasp = worst.owasp.iter().map(|id| format!("external/owasp-mcp/{id}"));
    let cisco = worst.cisco.iter().map(|id| format!("external/cisco-ai/{id}"));
    let tags: Vec<String> = ["security".to_owned()].into_iter().chain(cwe).chain(owasp).chain(cisco).collect();
    json!({
        "id": worst.rule,
        "shortDescription": message(&worst.title),
        "fullDescription": message(&format!("{}. {}", worst.title, worst.help)),
        "help": message(&worst.help),
        "defaultConfiguration": {"level": level},
        "properties": {"security-severity": score, "tags": tags},
    })
}

fn result(report: &Report, finding: &Finding, rule_index: usize, has_peers: bool, working_folder: &str) -> Value {
    let (level, score) = rank(finding.severity);
    let fingerprint = finding.unique_id(has_peers.then_some(&report.target.name));
    let server = if has_peers { format!("{}: ", shorten(&report.target.name, 80)) } else { String::new() };
    let is_in_a_flow = |evidence: &&Evidence| matches!(evidence, Evidence::Code { .. }) && has_own_files(report);
    let evidence = finding.main_evidence(12).filter(|evidence| !is_in_a_flow(evidence)).map(Evidence::to_string);
    let lines = [format!("{server}{}", finding.message)].into_iter().chain(evidence);
    let lines: Vec<String> = lines.map(|line| escape_plain_text(&line)).collect();
    let place = file_and_line(report, finding, working_folder);
    let is_in_repository =
        place.as_ref().is_some_and(|(path, _)| is_within(&absolute(working_folder, path), working_folder));
    let (path, line) = place.unwrap_or_else(|| (name_as_file(report), 1));
    let mut location = physical_location(&path, line, working_folder);
    if finding.subject.kind != SubjectKind::Server {
        location["logicalLocations"] = json!([{"name": finding.subject.name, "kind": "function"}]);
    }
    let mut result = json!({
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": level,
        "message": {"text": lines.join("\n")},
        "locations": [location],
        "partialFingerprints": {"mcpBehave/v1": fingerprint},
        "properties": {
            "security-severity": score,
            "severity": finding.severity,
            "confidence": finding.confidence,
            "analyzer": finding.analyzer,
            "source": finding.source,
        },
    });
    // GitHub's upload hashes the lines of the repository's files itself, and warns of any other value there.
    if !is_in_repository {
        result["partialFingerprints"]["primaryLocationLineHash"] = format!("{fingerprint}:1").into();
    }
    let steps = finding.evidence.iter().filter_map(|evidence| match evidence {
        Evidence::Code { path, line, .. } => Some(json!({"location": physical_location(path, *line, working_folder)})),
        _ => None,
    });
    if has_own_files(report) && steps.clone().nth(1).is_some() {
        result["codeFlows"] = json!([{"threadFlows": [{"locations": steps.collect::<Vec<_>>()}]}]);
    }
    result
}

/// A result is shown only on a file of the repository. What has no line of its own goes on the server's program, or
/// else on the policy.
fn file_and_line(report: &Report, finding: &Finding, working_folder: &str) -> Option<(String, usize)> {
    let target = &report.target;
    let is_here = |path: &&String| is_within(&absolute(working_folder, path), working_folder);
    let was_read = matches!(target.kind, TargetKind::Source | TargetKind::Config | TargetKind::Manifest);
    if let Some(location) = finding.location.as_ref().filter(|location| {
        was_read
            || is_here(&&location.path)
                && (has_own_files(report) || target.origin.path.as_ref() == Some(&location.path))
    }) {
        return Some((location.path.clone(), location.line));
    }
    let policy = report.policy.as_ref().map(|policy| &policy.path);
    target.origin.path.iter().chain(policy).find(is_here).map(|file| (file.clone(), 1))
}

/// An installed package's paths start at the package, and name no file of the repository.
fn has_own_files(report: &Report) -> bool {
    report.target.package.is_none() && !report.target.origin.path.as_deref().is_some_and(is_installed_library)
}

/// Stands for a server that has no file here.
fn name_as_file(report: &Report) -> String {
    let name = report.target.package.as_ref().map_or(&report.target.name, |package| &package.name);
    shorten(name, 80).replace(|c: char| !c.is_alphanumeric(), "-")
}

fn physical_location(path: &str, line: usize, working_folder: &str) -> Value {
    let full = absolute(working_folder, path);
    let relative = full.strip_prefix(working_folder.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'));
    let uri = match relative {
        Some(relative) => utf8_percent_encode(relative, IN_A_PATH).to_string(),
        None if full == working_folder => ".".to_owned(),
        None => format!("file://{}", utf8_percent_encode(&full, IN_A_PATH)),
    };
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}}})
}

fn message(text: &str) -> Value {
    json!({"text": escape_plain_text(&shorten(text, 1000))})
}

/// In SARIF's plain text, brackets make a link and braces a placeholder. Viewers also take a tag in it for HTML.
fn escape_plain_text(text: &str) -> String {
    let escapes = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}"), ("<", "&lt;")];
    escapes.iter().fold(escape_control(text).into_owned(), |text, (from, to)| text.replace(from, to))
}
