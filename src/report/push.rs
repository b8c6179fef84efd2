//! The body of `POST /api/audits`. It reads a report as plain JSON, since the Python tool's reports are pushed too.

use serde_json::{Value, json};

use crate::secrets::values::redact_command;

pub const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ServerDetails {
    /// The server's name on the dashboard [default: its name in the report, which is its command unless it was given one]
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// What the server is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Its repository
    #[arg(long, value_name = "URL")]
    github_url: Option<String>,
    /// Its package on npm
    #[arg(long, value_name = "NAME")]
    npm_package: Option<String>,
    /// Who wrote it
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// What kind of server it is [default: other]
    #[arg(long, value_parser = ["local", "network", "database", "other"])]
    category: Option<String>,
    /// The transport that was audited [default: the report's]
    #[arg(long)]
    transport: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Unreadable {
    message: String,
    /// The text ends in the middle of a value.
    pub is_unfinished: bool,
}

/// One for each report in a file: a report, a list of them, or JSON Lines of those. A bad line spoils no other.
pub fn payloads(text: &str, details: &ServerDetails) -> Vec<Result<Value, Unreadable>> {
    if text.trim().is_empty() {
        return vec![Err(Unreadable { message: "it is empty".to_owned(), is_unfinished: true })];
    }
    let broken = |place: &str, error: serde_json::Error| Unreadable {
        message: format!("{place} is not JSON: {error}"),
        is_unfinished: error.is_eof(),
    };
    let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let is_a_record = |line: &str| line.starts_with('{') && serde_json::from_str::<Value>(line).is_ok();
    let documents = match serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>() {
        Ok(documents) => documents.into_iter().map(Ok).collect(),
        Err(_) if lines().any(|(_, line)| is_a_record(line)) => lines()
            .map(|(number, line)| serde_json::from_str(line).map_err(|error| broken(&format!("line {number}"), error)))
            .collect(),
        Err(error) => vec![Err(broken("it", error))],
    };
    let reports = documents.into_iter().flat_map(|document| match document {
        Ok(document) => reports_in(document).map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    let no_report = || Unreadable { message: "it has no `server_cmd` or `findings`".to_owned(), is_unfinished: false };
    // What `--dry-run` printed is a payload already.
    let to_payload = |report: Value| if report["server"].is_object() { Some(report) } else { payload(report, details) };
    reports.map(|report| to_payload(report?).ok_or_else(no_report)).collect()
}

fn reports_in(mut document: Value) -> impl Iterator<Item = Value> {
    match (document.get_mut("reports").map(Value::take), document) {
        (Some(Value::Array(reports)), _) => reports.into_iter(),
        (_, Value::Array(reports)) if !reports.is_empty() => reports.into_iter(),
        (_, report) => vec![report].into_iter(),
    }
}

/// `None` if the JSON is no report.
pub fn payload(mut report: Value, details: &ServerDetails) -> Option<Value> {
    // The Python tool's reports hold the command with its secrets.
    let command: Option<Vec<String>> = serde_json::from_value(report.get("server_cmd")?.clone()).ok()?;
    let command = redact_command(&command.unwrap_or_default());
    report["server_cmd"] = json!(command);
    let names = [report["target"]["name"].as_str().unwrap_or_default().to_owned(), command.join(" ")];
    let default_name = names.into_iter().find(|name| !name.trim().is_empty()).unwrap_or("unknown-server".to_owned());
    let transport = details.transport.as_deref().or(report["target"]["transport"].as_str()).unwrap_or("stdio");
    let mut server = json!({
        "name": details.server_name.as_ref().unwrap_or(&default_name),
        "transport": transport,
        "category": details.category.as_deref().unwrap_or("other"),
    });
    let optional = [
        ("description", &details.description),
        ("githubUrl", &details.github_url),
        ("npmPackage", &details.npm_package),
        ("author", &details.author),
    ];
    for (key, value) in optional.into_iter().filter(|(_, value)| value.is_some()) {
        server[key] = json!(value);
    }
    let findings: Vec<Value> = report["findings"].as_array()?.iter().map(finding).collect();
    let is_failing = findings.iter().any(|finding| finding["severity"] == "high");
    let is_incomplete = report["coverage"]["complete"] == false;
    // A report of an earlier release does not say which gaps fail it.
    let mut gaps = report["coverage"]["gaps"].as_array().into_iter().flatten();
    let is_excused =
        gaps.clone().next().is_some() && gaps.all(|gap| gap["effect"].as_str().is_some_and(|effect| effect != "fails"));
    Some(json!({
        "server": server,
        "audit": {
            "version": env!("CARGO_PKG_VERSION"),
            // What was not seen is never called clean.
            "status": if findings.is_empty() && !is_incomplete { "clean" } else { "findings" },
            "exitCode": if is_failing { 3 } else if is_incomplete && !is_excused { 4 } else { 0 },
            "manifestHash": report["manifest_sha256"],
        },
        "tools": tools(&report),
        "findings": findings,
        "report": report,
    }))
}

fn tools(report: &Value) -> Value {
    let rows = report["profile"].as_array().into_iter().flatten().filter(|row| row["subject"]["kind"] == "tool");
    let descriptions: std::collections::HashMap<_, _> =
        rows.map(|row| (row["subject"]["name"].as_str(), &row["description"])).collect();
    let description =
        |name: &Value| descriptions.get(&name.as_str()).and_then(|text| text.as_str()).unwrap_or_default();
    let names = report["declared"]["tools"].as_array().into_iter().flatten();
    names.map(|name| json!({"name": name, "description": description(name)})).collect()
}

fn finding(finding: &Value) -> Value {
    let message = finding["message"].as_str().unwrap_or_default();
    let by_wording = [
        ("network egress to ", "network_egress"),
        ("read a sensitive path: ", "sensitive_file_read"),
        ("declared surface changed", "rug_pull"),
    ];
    let by_wording = by_wording.into_iter().find_map(|(start, kind)| Some((kind, message.strip_prefix(start)?)));
    let object = finding["object"].as_str().unwrap_or(message);
    let (kind, detail) = match (finding["rule"].as_str(), by_wording) {
        (Some("undeclared-egress" | "network-egress"), _) => ("network_egress", object),
        (Some("sensitive-read"), _) => ("sensitive_file_read", object),
        (Some("rug-pull"), _) | (None, Some(("rug_pull", _))) => ("rug_pull", message),
        (None, Some(worded)) => worded,
        _ => ("other", message),
    };
    let is_high =
        finding["severity"].as_str().is_none_or(|severity| ["high", "critical"].contains(&&*severity.to_lowercase()));
    json!({"type": kind, "severity": if is_high { "high" } else { "info" }, "description": message, "detail": detail})
}
