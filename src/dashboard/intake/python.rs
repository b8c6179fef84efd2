//! The Python tool's payload, as a report.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{InvalidPush, Payload};
use crate::model::finding::Severity;
use crate::model::report::SCHEMA_VERSION;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "PushedAudit")]
pub struct Audit {
    /// Of the auditor.
    version: Option<String>,
    manifest_hash: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "PushedFinding")]
pub struct Finding {
    r#type: Option<String>,
    severity: Option<String>,
    description: Option<String>,
    detail: Option<String>,
}

/// It says nothing of coverage, and what was not seen is never called clean: its verdict is BLOCK or INCONCLUSIVE.
pub fn report(payload: &Payload) -> Result<Value, InvalidPush> {
    let findings = payload.findings.as_ref();
    let findings = findings.ok_or_else(|| InvalidPush::Shape("it has neither `report` nor `findings`".to_owned()))?;
    let names: Vec<&str> = payload.tools.iter().filter_map(|tool| tool["name"].as_str()).collect();
    Ok(json!({
        "schema_version": SCHEMA_VERSION,
        "manifest_sha256": payload.audit.manifest_hash,
        "auditor_version": payload.audit.version,
        "declared": {"tools": names},
        "manifest": {"tools": payload.tools},
        "isolation": "none",
        "network": "live",
        "coverage": {
            "complete": false,
            "gaps": [{"kind": "not-observed", "message": "how much of the server was called: this push has no report"}],
            "tools": {"total": names.len()},
        },
        "findings": findings.iter().map(finding).collect::<Vec<_>>(),
    }))
}

fn finding(finding: &Finding) -> Value {
    let severity = finding.severity.as_deref().and_then(Severity::named).unwrap_or(Severity::High);
    let rule = match finding.r#type.as_deref() {
        Some("network_egress") if severity >= Severity::High => "undeclared-egress",
        Some("network_egress") => "network-egress",
        Some("sensitive_file_read") => "sensitive-read",
        Some("rug_pull") => "rug-pull",
        _ => "other",
    };
    let (message, object) = (finding.description.as_ref(), finding.detail.as_ref());
    json!({"severity": severity, "rule": rule, "message": message.or(object), "object": object.or(message)})
}
