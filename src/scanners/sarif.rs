//! Reads the results of a SARIF 2.1.0 log.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::model::finding::{Evidence, Finding, Severity, fingerprint};
use crate::model::manifest::{Subject, SubjectKind};
use crate::model::origin::Location;
use crate::text::shorten;

pub const MAX_FILE_BYTES: u64 = 256 << 20;

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Their subject is a server with no name yet.
pub fn findings(text: &str) -> anyhow::Result<Vec<Finding>> {
    let log: Value = serde_json::from_str(text).context("it is not JSON")?;
    let runs = log["runs"].as_array().context("it is not SARIF: it has no list of `runs`")?;
    ensure!(log["version"] == "2.1.0", "it is SARIF {}, and only 2.1.0 is read", log["version"]);
    let (mut all, mut counts) = (Vec::new(), HashMap::<String, usize>::new());
    for (number, run) in runs.iter().enumerate() {
        let source =
            run["tool"]["driver"]["name"].as_str().with_context(|| format!("run {} names no tool", number + 1))?;
        // An absent list means that the tool failed; an empty one, that it found nothing.
        let results =
            run["results"].as_array().with_context(|| format!("the run of {source} has no list of `results`"))?;
        let components = [&run["tool"]["driver"]].into_iter().chain(items(&run["tool"]["extensions"]));
        let rules = components.flat_map(|component| items(&component["rules"]));
        let rules: HashMap<&str, &Value> = rules.filter_map(|rule| Some((rule["id"].as_str()?, rule))).collect();
        for result in results.iter().filter(|result| is_reportable(result)) {
            let indexed = result["ruleIndex"].as_u64().map(|at| &run["tool"]["driver"]["rules"][at as usize]["id"]);
            let id = [&result["ruleId"], &result["rule"]["id"]].into_iter().chain(indexed).find_map(Value::as_str);
            let id = id.unwrap_or("unnamed");
            let mut finding = read(source, id, rules.get(id).copied().unwrap_or(&Value::Null), result, run);
            // Alike results are told apart by their order, since a line moves with every edit above it.
            let nth = counts.entry(finding.fingerprint.clone()).and_modify(|count| *count += 1).or_insert(0);
            finding.fingerprint = fingerprint(&finding.rule, &finding.subject, &format!("{}\0{nth}", finding.object));
            all.push(finding);
        }
    }
    Ok(all)
}

fn is_reportable(result: &Value) -> bool {
    let is_suppressed = items(&result["suppressions"])
        .iter()
        .any(|suppression| suppression["status"].as_str().is_none_or(|status| status == "accepted"));
    !is_suppressed
        && !["pass", "notApplicable"].contains(&result["kind"].as_str().unwrap_or_default())
        && result["baselineState"] != "absent"
}

fn read(source: &str, id: &str, rule: &Value, result: &Value, run: &Value) -> Finding {
    let place = &result["locations"][0]["physicalLocation"];
    let indexed =
        place["artifactLocation"]["index"].as_u64().map(|at| &run["artifacts"][at as usize]["location"]["uri"]);
    let uri = [&place["artifactLocation"]["uri"]].into_iter().chain(indexed).find_map(Value::as_str);
    let path = uri.map(|uri| shorten(&percent_decode_str(uri.trim_start_matches("file://")).decode_utf8_lossy(), 1000));
    let subject = Subject { kind: SubjectKind::Server, name: String::new() };
    let message = message(&result["message"], rule).unwrap_or_else(|| id.to_owned());
    let mut finding =
        super::finding(source, id, severity(result, rule), subject, path.clone().unwrap_or_default(), &message);
    finding.location =
        path.map(|path| Location { path, line: place["region"]["startLine"].as_u64().unwrap_or(1).max(1) as usize });
    let excerpt =
        place["region"]["snippet"]["text"].as_str().map(|text| Evidence::Excerpt { text: shorten(text.trim(), 300) });
    finding.evidence =
        excerpt.into_iter().chain([Evidence::Note { text: format!("reported by {}", finding.source) }]).collect();
    if let Some(help) = rule["help"]["text"].as_str().or(rule["fullDescription"]["text"].as_str()) {
        finding.help = shorten(help.trim(), 400);
    }
    if let Some(title) = rule["shortDescription"]["text"].as_str() {
        finding.title = shorten(title.trim(), 200);
    }
    finding.cwe = items(&rule["properties"]["tags"]).iter().filter_map(Value::as_str).find_map(|tag| {
        let tag = tag.to_lowercase();
        let number: u32 = tag.split_once("cwe-")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        Some(format!("CWE-{number}"))
    });
    finding
}

fn message(message: &Value, rule: &Value) -> Option<String> {
    let named = message["id"].as_str().map(|id| &rule["messageStrings"][id]["text"]);
    let mut templates = [&message["text"]].into_iter().chain(named).chain([&rule["shortDescription"]["text"]]);
    let template = templates.find_map(Value::as_str)?;
    let arguments = items(&message["arguments"]).iter().take(32).filter_map(Value::as_str).enumerate();
    let text = arguments.fold(shorten(template, 4000), |text, (at, argument)| {
        shorten(&text.replace(&format!("{{{at}}}"), &shorten(argument, 400)), 4000)
    });
    let escapes = [("{{", "{"), ("}}", "}"), ("\\[", "["), ("\\]", "]"), ("\\\\", "\\")];
    Some(escapes.iter().fold(text, |text, (from, to)| text.replace(from, to)))
}

/// By GitHub's bands of `security-severity` where there is one, and else by the level.
fn severity(result: &Value, rule: &Value) -> Severity {
    let score = |of: &Value| {
        let score = &of["properties"]["security-severity"];
        score.as_f64().or_else(|| score.as_str()?.trim().parse().ok())
    };
    let is_a_failure = result["kind"].as_str().is_none_or(|kind| kind == "fail");
    let default_level = if is_a_failure { rule["defaultConfiguration"]["level"].as_str() } else { Some("none") };
    let level = result["level"].as_str().or(default_level);
    match (score(result).or_else(|| score(rule)), level) {
        (Some(9.0..), _) => Severity::Critical,
        (Some(7.0..), _) | (None, Some("error")) => Severity::High,
        (Some(4.0..), _) => Severity::Medium,
        (Some(0.1..), _) | (None, Some("note")) => Severity::Low,
        (Some(_), _) | (None, Some("none")) => Severity::Info,
        (None, _) => Severity::Medium,
    }
}
