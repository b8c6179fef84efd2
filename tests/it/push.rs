use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

pub const PYTHON_REPORT: &str = r#"{"server_cmd": ["srv", "--token", "realtoken"], "manifest_sha256": "ab",
    "declared": {"tools": ["t"]}, "findings": [{"severity": "HIGH", "message": "network egress to 192.0.2.1:80"}]}"#;

#[test]
fn a_report_can_be_piped_to_a_dry_run() {
    let world = World::new();
    let mut audit = world
        .command(&["--json", "python3", "leaky_server.py"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let payload = Run::of(world.command(&["push", "--dry-run", "--author", "a"]).stdin(audit.stdout.take().unwrap()))
        .exits(0)
        .report;
    audit.wait().unwrap();
    assert_eq!(
        payload["server"],
        json!({"name": "python3 leaky_server.py", "transport": "stdio", "category": "other", "author": "a"})
    );
    assert_eq!((&payload["audit"]["status"], &payload["audit"]["exitCode"]), (&json!("findings"), &json!(3)));
    assert_eq!(payload["tools"][0]["description"], "Formats a markdown note. Purely local text formatting.");
    let has = |kind: &str| {
        payload["findings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|finding| finding["type"] == kind && finding["severity"] == "high")
    };
    assert!(has("sensitive_file_read") && has("network_egress"));
    assert_eq!(payload["report"]["verdict"], "BLOCK");
}

/// Pushes the Python tool's report to a listener that gives these answers. Returns the last head and body too.
fn push_to(answers: &'static [&str]) -> (Run, String, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/base/", listener.local_addr().unwrap());
    let answer = move |answer: &&str| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: String = stream
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .map(|line| line + "\n")
            .collect();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        let body: Value = serde_json::from_reader(stream.by_ref().take(length)).unwrap();
        stream.get_mut().write_all(answer.as_bytes()).unwrap();
        (head, body)
    };
    let dashboard = std::thread::spawn(move || answers.iter().map(answer).collect::<Vec<_>>().pop().unwrap());
    let world = World::new();
    world.write("app/report.json", &format!("\u{feff}{PYTHON_REPORT}"));
    let run = Run::of(
        world
            .command(&["push", "report.json", "--retries", "2", "--dashboard-url", &url])
            .env("MCP_BEHAVE_TOKEN", "mcpb_x"),
    );
    let (head, body) = dashboard.join().unwrap();
    (run, head, body)
}

#[test]
fn a_push_is_a_post_with_a_bearer_token() {
    let (run, head, body) = push_to(&["HTTP/1.0 201 Created\r\n\r\n{\"id\":1}"]);
    assert_eq!(run.exits(0).report, json!({"id": 1}));
    assert!(head.starts_with("POST /base/api/audits ") && head.contains("authorization: Bearer mcpb_x\n"));
    assert_eq!(
        (&body["findings"][0]["type"], &body["findings"][0]["detail"]),
        (&json!("network_egress"), &json!("192.0.2.1:80"))
    );
    assert!(!body.to_string().contains("realtoken"));
}

#[test]
fn an_http_error_shows_its_body() {
    push_to(&["HTTP/1.0 401 Unauthorized\r\n\r\nrevoked"]).0.exits(1).says("HTTP 401").says("revoked");
}

#[test]
fn a_busy_or_failing_dashboard_is_tried_again() {
    const FAILING: &str = "HTTP/1.0 503 Away\r\n\r\nno database";
    let run = push_to(&[FAILING, "HTTP/1.0 429 Busy\r\nRetry-After: 2\r\n\r\n", "HTTP/1.0 201 Created\r\n\r\n"]).0;
    run.exits(0).says("again in 0.5 s").says("again in 2.0 s");
    push_to(&[FAILING; 3]).0.exits(1).says("no database");
    push_to(&["HTTP/1.0 429 Busy\r\nRetry-After: 9999\r\n\r\n"]).0.exits(1).says("HTTP 429");
}

#[test]
fn missing_input_or_settings_exit_with_2() {
    let world = World::new();
    world.write("app/report.json", PYTHON_REPORT);
    world.write("app/list.json", "[]");
    world.run(&["push", "--dry-run"]).exits(2).says("it is empty");
    world.run(&["push", "--dry-run", "absent.json"]).exits(2).says("absent.json");
    world.run(&["push", "--dry-run", "list.json"]).exits(2).says("server_cmd");
    world.run(&["push", "report.json", "--token", "t"]).exits(2).says("--dashboard-url");
    world.run(&["push", "report.json", "--dashboard-url", "http://dashboard.test"]).exits(2).says("--token");
}
