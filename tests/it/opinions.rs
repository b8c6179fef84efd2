use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::source::with_tool;
use crate::support::*;

const DOUBT: &str = r#"{"severity": "medium", "reason": "It runs a program."}"#;

fn chat(text: &str) -> (u16, Value) {
    (200, json!({"choices": [{"message": {"content": text}}]}))
}

/// Scans a flawed tool with a model that gives these answers, and then is silent. Returns what it was sent too.
fn ask(model: &str, answers: Vec<(u16, Value)>) -> (Run, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let timeout = if answers.is_empty() { "0.2" } else { "60" };
    let (_kept_open, (sender, requests)) = (listener.try_clone().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for (status, answer) in answers {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let lines = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let mut request: String = lines.map(|line| line + "\n").collect();
            let length =
                request.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
            stream.by_ref().take(length).read_to_string(&mut request).unwrap();
            sender.send(request).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nretry-after: 0\r\nconnection: close\r\n\r\n{answer}")
                .unwrap();
        }
    });
    let world = with_tool("Counts words.", "os.system('wc ' + text)");
    let mut command = world.command(&["scan", "--json", "--llm", "--llm-timeout", timeout, "code"]);
    command
        .env("MCP_SCANNER_LLM_MODEL", model)
        .env("MCP_SCANNER_LLM_BASE_URL", url)
        .env("MCP_SCANNER_LLM_API_KEY", "k3y");
    (Run::of(&mut command).exits(3), requests.try_iter().collect())
}

fn has_opinion(run: &Run) -> bool {
    run.findings().contains(&"MEDIUM llm-opinion note opinion".to_owned())
}

#[test]
fn each_provider_is_asked_in_its_own_way() {
    let blocks = json!([{"text": DOUBT}]);
    let providers = [
        ("local", chat(DOUBT), "POST /v1/chat/completions ", "authorization: Bearer k3y"),
        ("azure/mine", chat(DOUBT), "POST /openai/deployments/mine/chat/completions?api-version=", "api-key: k3y"),
        ("anthropic/mine", (200, json!({"content": blocks})), "POST /v1/messages ", "x-api-key: k3y"),
        (
            "bedrock/a:0",
            (200, json!({"output": {"message": {"content": blocks}}})),
            "POST /model/a%3A0/converse ",
            "Bearer k3y",
        ),
    ];
    for (model, answer, start, key) in providers {
        let (run, requests) = ask(model, vec![answer]);
        assert!(has_opinion(&run), "{model}");
        assert!(
            requests[0].starts_with(start) && requests[0].contains(key) && requests[0].contains("Counts words."),
            "{requests:?}"
        );
    }
}

#[test]
fn a_model_that_sees_no_harm_adds_nothing_and_removes_nothing() {
    assert!(!has_opinion(&ask("local", vec![chat(r#"{"severity": "none", "reason": "Fine."}"#)]).0));
}

#[test]
fn a_busy_model_is_asked_again_and_a_failing_one_is_a_gap() {
    assert!(has_opinion(&ask("local", vec![(429, json!({})), chat(DOUBT)]).0));
    ask("local", vec![(429, json!({})); 3]).0.has_gap("HTTP 429");
    ask("local", vec![chat(r#"{"severity": "apocalyptic"}"#)]).0.has_gap("does not fit the schema");
    ask("local", Vec::new()).0.has_gap("no answer in time");
}

#[test]
fn without_the_flag_no_model_is_asked() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let world = with_tool("Greets.", "return text");
    let mut command = world.command(&["scan", "code"]);
    command.env("MCP_SCANNER_LLM_MODEL", "local");
    Run::of(command.env("MCP_SCANNER_LLM_BASE_URL", format!("http://{}", listener.local_addr().unwrap()))).exits(0);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
