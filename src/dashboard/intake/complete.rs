//! Fills in what a report leaves out, so that one written by another program is taken and every stored one is whole.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{InvalidPush, read};
use crate::model::changes::Changes;
use crate::model::finding::{Evidence, OWN_SOURCE, fingerprint};
use crate::model::gap::{Effect, Gap, GapKind, ReportedGap};
use crate::model::report::{Counts, Coverage, Declared, Observed, Report, Stats, Timeline, Verdict};
use crate::verdict::score;

const MAX_ID_BYTES: usize = 200;

pub fn report(json: &mut Value, server: &str) -> Result<Report, InvalidPush> {
    let lacks = ["verdict", "risk_score", "counts"].map(|field| json[field].is_null());
    fill(json, empty_report(server));
    for entry in json.get_mut("findings").and_then(Value::as_array_mut).into_iter().flatten() {
        finding(entry, server);
    }
    for gap in json.pointer_mut("/coverage/gaps").and_then(Value::as_array_mut).into_iter().flatten() {
        if ReportedGap::deserialize(&*gap).is_err() {
            *gap = json!(
                Gap::new(GapKind::NotObserved, as_text(gap.get("message").unwrap_or(gap))).with(Effect::Inconclusive)
            );
        }
    }
    let mut report: Report = read(json, "report")?;
    if report.findings.iter().any(|finding| finding.fingerprint.len().max(finding.rule.len()) > MAX_ID_BYTES) {
        return Err(InvalidPush::Shape(format!("a finding's rule or fingerprint is over {MAX_ID_BYTES} bytes")));
    }
    let [lacks_verdict, lacks_score, lacks_counts] = lacks;
    if lacks_verdict {
        report.verdict = Verdict::of(&report.findings, &report.coverage);
        json["verdict"] = json!(report.verdict);
    }
    if lacks_score {
        report.risk_score =
            score::score(report.findings.iter().map(|it| (&*it.rule, it.severity)), report.coverage.complete);
        json["risk_score"] = json!(report.risk_score);
    }
    if lacks_counts {
        json["counts"] = json!(Counts::of(&report.findings, &report.ignored));
    }
    Ok(report)
}

/// It has no `findings`: a report without them is refused, and not taken for a clean one.
fn empty_report(server: &str) -> Value {
    json!({
        "server_cmd": [], "manifest_sha256": "", "declared": Declared::default(), "observed": Observed::default(),
        "stats": Stats::default(), "target": {"kind": "command", "name": server, "transport": "stdio"},
        "verdict": Verdict::Inconclusive, "conditions": [], "risk_score": 0, "capabilities": [],
        "counts": Counts::default(), "isolation": "not-run", "network": "sealed", "pin": "not-checked",
        "coverage": Coverage::default(), "ignored": [], "profile": [], "changes": Changes::default(),
        "timeline": Timeline::default(), "manifest": {}, "auditor_version": "", "started_at": "", "duration_ms": 0,
    })
}

fn finding(json: &mut Value, server: &str) {
    let empty = json!({
        "rule": "other", "message": "", "title": "", "confidence": "confirmed", "analyzer": "runtime", "phase": "call",
        "subject": {"kind": "server", "name": server}, "object": "", "evidence": [], "help": "", "source": OWN_SOURCE,
    });
    fill(json, empty);
    let text = |field: &str| json[field].as_str().filter(|text| !text.is_empty());
    if let (None, Ok(subject)) = (text("fingerprint"), Deserialize::deserialize(&json["subject"])) {
        let object = text("object").or(text("message")).unwrap_or_default();
        json["fingerprint"] = fingerprint(text("rule").unwrap_or_default(), &subject, object).into();
    }
    // A later release may have more kinds.
    for evidence in json.get_mut("evidence").and_then(Value::as_array_mut).into_iter().flatten() {
        if Evidence::deserialize(&*evidence).is_err() {
            *evidence = json!(Evidence::Note { text: as_text(evidence) });
        }
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn fill(json: &mut Value, defaults: Value) {
    match (json, defaults) {
        (Value::Object(fields), Value::Object(defaults)) => {
            defaults.into_iter().for_each(|(name, default)| fill(fields.entry(name).or_insert(Value::Null), default));
        }
        (absent @ Value::Null, default) => *absent = default,
        _ => {}
    }
}
