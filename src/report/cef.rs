//! The Common Event Format, for a SIEM: a line for each finding and gap, and one for each server's verdict.

use crate::model::finding::{Evidence, Finding, OWN_SOURCE, Severity};
use crate::model::gap::Effect;
use crate::model::report::{Report, Verdict};
use crate::text::{escape_control, shorten};

pub fn render(reports: &[Report]) -> String {
    let events = |report: &Report| {
        let findings = report.findings.iter().map(|found| finding(report, found));
        let gaps = report.coverage.gaps.iter().filter(|gap| gap.effect > Effect::Stated);
        let gaps =
            gaps.map(|gap| event(report, &format!("gap-{}", gap.kind), "Not seen", 4, &[("msg", gap.to_string())]));
        let level = match report.verdict {
            Verdict::Block => 8,
            Verdict::Inconclusive | Verdict::Conditional => 5,
            Verdict::Allow => 0,
        };
        let verdict =
            event(report, "verdict", &report.verdict.to_string(), level, &[("msg", report.counts.to_string())]);
        findings.chain(gaps).chain([verdict]).collect::<String>()
    };
    reports.iter().map(events).collect()
}

fn finding(report: &Report, finding: &Finding) -> String {
    let level = match finding.severity {
        Severity::Critical => 10,
        Severity::High => 8,
        Severity::Medium => 5,
        Severity::Low => 3,
        Severity::Info => 0,
    };
    let text = [finding.message.clone()].into_iter().chain(finding.main_evidence(0).map(Evidence::to_string));
    let mut fields = vec![
        ("externalId", finding.fingerprint.clone()),
        ("cat", finding.analyzer.to_string()),
        ("msg", text.collect::<Vec<_>>().join("; ")),
    ];
    let custom = [
        ("cs2Label", "subject", "cs2", Some(finding.subject.to_string())),
        ("cs3Label", "object", "cs3", Some(finding.object.clone())),
        ("cs4Label", "cwe", "cs4", finding.cwe.clone()),
        ("cs5Label", "owasp", "cs5", finding.owasp.clone()),
        ("cs6Label", "cisco", "cs6", finding.cisco.clone()),
    ];
    for (label_key, label, key, value) in custom {
        fields.extend(value.into_iter().flat_map(|value| [(label_key, label.to_owned()), (key, value)]));
    }
    event(report, &finding.rule, &finding.title, level, &fields)
}

fn event(report: &Report, id: &str, name: &str, level: u8, fields: &[(&str, String)]) -> String {
    let escaped = |text: &str, special: &str| {
        escape_control(text).replace('\\', "\\\\").replace(special, &format!("\\{special}"))
    };
    let time = report.started_at.parse::<jiff::Timestamp>().ok().map(|time| ("rt", time.as_millisecond().to_string()));
    let machine = report.target.origin.machine.clone().map(|machine| ("dvchost", machine));
    let server = [
        ("cs1Label", "server".to_owned()),
        ("cs1", shorten(&report.target.name, 1000)),
        ("outcome", report.verdict.to_string()),
        ("cn1Label", "risk".to_owned()),
        ("cn1", report.risk_score.to_string()),
    ];
    let fields = time.into_iter().chain(machine).chain(server).chain(fields.iter().cloned());
    let extension: Vec<String> = fields.map(|(key, value)| format!("{key}={}", escaped(&value, "="))).collect();
    let (id, name) = (escaped(id, "|"), escaped(&shorten(name, 250), "|"));
    format!(
        "CEF:0|{OWN_SOURCE}|{OWN_SOURCE}|{}|{id}|{name}|{level}|{}\n",
        env!("CARGO_PKG_VERSION"),
        extension.join(" ")
    )
}
