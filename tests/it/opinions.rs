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
    ask_at("", model, &[], answers)
}

fn ask_at(base_path: &str, model: &str, flags: &[&str], answers: Vec<(u16, Value)>) -> (Run, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}{base_path}", listener.local_addr().unwrap());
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
        .args(flags)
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

fn body_of(request: &str) -> Value {
    serde_json::from_str(request.lines().last().unwrap()).unwrap()
}

/// An answer in the shape of every provider at once.
fn stopped(reason: &str, text: &str) -> (u16, Value) {
    let blocks = json!([{"type": "thinking", "thinking": "{hm}"}, {"type": "text", "text": text}]);
    let answer = json!({
        "choices": [{"finish_reason": reason, "message": {"content": text}}],
        "stop_reason": reason, "content": blocks,
        "stopReason": reason, "output": {"message": {"content": blocks}},
    });
    (200, answer)
}

#[test]
fn a_base_url_and_an_id_are_read_as_their_provider_or_gateway_means_them() {
    // Each route but the last is answered with 404.
    let cases: [(&str, &str, &[&str], &[&str]); 12] = [
        ("/proxy/", "claude-x", &[], &["/proxy/v1/messages claude-x"]),
        ("/anthropic/v1", "anthropic/x", &[], &["/anthropic/v1/messages x"]),
        ("/proxy/v1/messages", "anthropic/x", &[], &["/proxy/v1/messages x"]),
        ("/api/v1", "anthropic/x", &[], &["/api/v1/chat/completions anthropic/x", "/api/v1/messages x"]),
        ("", "anthropic/x", &[], &["/v1/messages x", "/v1/chat/completions anthropic/x"]),
        ("/v1", "openai/x", &[], &["/v1/chat/completions x", "/v1/chat/completions openai/x"]),
        ("/llm", "x", &[], &["/llm/chat/completions x", "/llm/v1/chat/completions x"]),
        ("/v1beta/openai/?team=a", "x", &[], &["/v1beta/openai/chat/completions?team=a x"]),
        ("/openai/v1", "azure/x", &[], &["/openai/v1/chat/completions x"]),
        ("/openai?api-version=1", "azure/x", &[], &["/openai/deployments/x/chat/completions?api-version=1 x"]),
        ("", "anthropic/x", &["--llm-api", "openai"], &["/v1/chat/completions anthropic/x"]),
        ("/v1", "x", &["--llm-api", "anthropic"], &["/v1/messages x"]),
    ];
    for (base_path, model, flags, expected) in cases {
        let mut answers = vec![(404, json!({})); expected.len() - 1];
        answers.push(stopped("stop", DOUBT));
        let (run, requests) = ask_at(base_path, model, flags, answers);
        let route = |request: &String| {
            format!("{} {}", request.split(' ').nth(1).unwrap(), body_of(request)["model"].as_str().unwrap())
        };
        assert_eq!(requests.iter().map(route).collect::<Vec<_>>(), expected);
        assert!(has_opinion(&run), "{base_path} {model}");
    }
}

#[test]
fn a_model_has_room_to_think_and_its_thoughts_are_not_its_answer() {
    let too_high = (400, json!({"error": {"message": "max_tokens: 16000 > 8192"}}));
    let (run, requests) = ask("claude-x", vec![too_high, stopped("end_turn", DOUBT)]);
    assert_eq!(
        requests.iter().map(|request| body_of(request)["max_tokens"].clone()).collect::<Vec<_>>(),
        [16000, 4096]
    );
    assert!(has_opinion(&run));
    let thoughts = format!(r#"<think>Perhaps {{"severity": "none", "reason": "Fine."}}? No.</think>{DOUBT}"#);
    let (run, requests) = ask_at("", "local", &["--llm-max-tokens", "50000"], vec![chat(&thoughts)]);
    assert!(has_opinion(&run) && body_of(&requests[0])["max_completion_tokens"] == 50000);
}

#[test]
fn an_answer_that_was_cut_off_or_refused_is_a_gap_that_says_so() {
    let draft = r#"{"severity": "none", "reason": "Fine."}"#;
    for (model, reason, gap) in [
        ("local", "length", "cut off at the token limit"),
        ("claude-x", "max_tokens", "`--llm-max-tokens`"),
        ("bedrock/x", "max_tokens", "cut off"),
        ("azure/x", "content_filter", "refused to answer (content_filter)"),
        ("claude-x", "refusal", "refused to answer"),
        ("bedrock/x", "guardrail_intervened", "refused to answer"),
    ] {
        ask(model, vec![stopped(reason, draft)]).0.has_gap(gap);
    }
    let refusal = json!({"choices": [{"finish_reason": "stop", "message": {"content": null, "refusal": "No."}}]});
    ask("local", vec![(200, refusal)]).0.has_gap("refused to answer");
    ask("local", vec![(400, json!({"error": {"message": "no such model"}}))]).0.has_gap("no such model");
    let run = ask("local", vec![(401, json!({"error": {"message": "k3y is wrong"}}))]).0.has_gap("LLM_API_KEY");
    assert!(!run.stdout.contains("k3y"));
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
