//! Reads the results of Cisco's scanner: what it found, and what it did not judge.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Engine;
use crate::model::finding::{Evidence, Finding, Severity};
use crate::model::manifest::{Section, Subject};
use crate::model::observation::Observation;
use crate::scanners::finding;
use crate::text::{listed, shorten};

const SOURCE: &str = "cisco-mcp-scanner";

fn subject(result: &Value) -> Option<Subject> {
    let tool = result["tool_name"].as_str().map(|name| Section::Tools.subject(name));
    tool.or(result["prompt_name"].as_str().map(|name| Section::Prompts.subject(name)))
}

/// Each analyzer's name, and its verdict. One is both `api_analyzer` and `apianalyzer_analyzer`.
fn verdicts(result: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let all = result["findings"].as_object().into_iter().flatten();
    all.map(|(key, verdict)| (key.trim_end_matches("_analyzer").trim_end_matches("analyzer"), verdict))
}

fn is_unfinished(result_or_verdict: &Value) -> bool {
    result_or_verdict["status"].as_str().is_some_and(|status| status != "completed")
        || result_or_verdict["severity"] == "UNKNOWN"
}

/// A model's failure comes as a finding of no severity, in a result that is called complete. It has no threat's name.
fn hides_a_failure(engine: &str, verdict: &Value) -> bool {
    let has_no_threat = verdict["threat_names"].as_array().is_some_and(|names| names.contains(&"unknown".into()));
    let summary = verdict["threat_summary"].as_str().unwrap_or_default();
    engine == "llm" && (has_no_threat || summary.contains("did not complete"))
}

pub fn findings(results: &[Value], observation: &Observation) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (result, subject) in results.iter().filter_map(|result| Some((result, subject(result)?))) {
        for (engine, verdict) in verdicts(result) {
            // Its own report leaves out what its model takes for a mere weakness.
            let is_a_threat =
                verdict["threat_vulnerability_classification"].as_str().is_none_or(|kind| kind == "THREAT");
            let severity = verdict["severity"].as_str().and_then(Severity::named);
            let Some(severity) = severity.filter(|_| is_a_threat) else { continue };
            let threats: Vec<&str> =
                verdict["threat_names"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            let message = format!("{subject}: {}", verdict["threat_summary"].as_str().unwrap_or("flagged"));
            let mut finding =
                finding(SOURCE, engine, severity, subject.clone(), threats.join(", ").to_lowercase(), &message);
            finding.location = observation.locations.get(&subject.name).cloned();
            finding.evidence.push(Evidence::Note {
                text: format!("reported by its {engine} analyzer: {}", shorten(&finding.object, 200)),
            });
            findings.push(finding);
        }
    }
    findings
}

/// Silence is no verdict: each of the `engines` must have run, and each of the `given` items must have a result.
pub fn failures(results: &[Value], engines: &[Engine], given: &[Subject]) -> Vec<String> {
    let mut unjudged = BTreeMap::<String, BTreeSet<String>>::new();
    let mut note =
        |what: String, subject: &Subject| unjudged.entry(what).or_default().insert(shorten(&subject.name, 60));
    let judged: Vec<(&Value, Subject)> = results.iter().filter_map(|result| Some((result, subject(result)?))).collect();
    for (result, subject) in &judged {
        let failed: Vec<_> = verdicts(result)
            .filter(|(engine, verdict)| is_unfinished(verdict) || hides_a_failure(engine, verdict))
            .collect();
        for (engine, verdict) in &failed {
            let how = if verdict["status"] == "partial" { "got only a partial result from" } else { "failed in" };
            note(format!("{how} its {} analyzer on", shorten(engine, 40)), subject);
        }
        if failed.is_empty() && is_unfinished(result) {
            note(
                format!("gave the status `{}` for", shorten(result["status"].as_str().unwrap_or_default(), 40)),
                subject,
            );
        }
    }
    let names: BTreeSet<&str> = judged.iter().map(|(_, subject)| subject.name.as_str()).collect();
    for subject in given.iter().filter(|subject| !names.contains(subject.name.as_str())) {
        note("gave no verdict on".to_owned(), subject);
    }
    let have_run: BTreeSet<&str> = results.iter().flat_map(verdicts).map(|(engine, _)| engine).collect();
    let silent = engines.iter().filter(|engine| !have_run.contains(&*engine.to_string())).map(|engine| {
        let advice = engine.key_variable().map(|name| format!("; it needs a valid key in {name}")).unwrap_or_default();
        let cause = if *engine == Engine::Behavioral { ", and a tool in a language that it reads" } else { "" };
        format!("got no verdict from its {engine} analyzer{advice}{cause}")
    });
    silent.chain(unjudged.into_iter().map(|(what, names)| format!("{what} {}", listed(names, 4)))).collect()
}
