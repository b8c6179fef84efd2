//! What other scanners found, as our own type of finding.

pub mod cisco;
pub mod sarif;

use crate::model::finding::{Analyzer, Confidence, Finding, Severity, fingerprint};
use crate::model::manifest::Subject;
use crate::model::observation::Phase;
use crate::text::shorten;

/// Its rule is `source/rule`, so that it can never pass for one of ours.
fn finding(source: &str, rule: &str, severity: Severity, subject: Subject, object: String, message: &str) -> Finding {
    let prefix: String = shorten(source, 40).to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-");
    let rule = format!("{prefix}/{}", shorten(rule, 200));
    Finding {
        severity,
        message: shorten(message.trim(), 1000),
        title: format!("Reported by {}", shorten(source, 80)),
        confidence: Confidence::Possible,
        analyzer: Analyzer::Imported,
        phase: Phase::Listing,
        location: None,
        evidence: Vec::new(),
        help: format!("{} reported this, and nothing here has confirmed it.", shorten(source, 80)),
        fingerprint: fingerprint(&rule, &subject, &object),
        source: shorten(source, 80),
        cwe: None,
        owasp: None,
        cisco: None,
        rule,
        subject,
        object,
    }
}
