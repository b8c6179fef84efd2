//! A plausible success for any HTTP request, so that a tool goes on past it.

use hyper::Response;
use serde_json::{Value, json};

use crate::model::probe::REDIRECT_TO_PORT;
use crate::model::traffic::{RAN_FETCHED_CODE, Replies, Request, USUAL_STATUS};
use crate::text::paths::{extension, is_script};

/// Readers of articles refuse a page with less.
const PARAGRAPHS: usize = 12;

const LISTS: &str = "data items results values value records members users channels projects models";

pub type Reply = hyper::http::Result<Response<String>>;

pub fn reply<'a>(status: u16, headers: impl IntoIterator<Item = (&'a str, &'a str)>, body: &str) -> Reply {
    let response = Response::builder().status(status);
    headers.into_iter().fold(response, |response, (name, value)| response.header(name, value)).body(body.to_owned())
}

/// Harmless: it only tries to open a file that does not exist, which the tracer sees.
pub fn shell_line(request: usize) -> String {
    format!("true <{RAN_FETCHED_CODE}{request}; exit\n")
}

/// As `shell_line`, valid in sh, Python and JavaScript. To JavaScript the second line is a comment, and to Python
/// the third is in a string.
fn script(request: usize) -> String {
    let path = format!("\"{RAN_FETCHED_CODE}{request}\"");
    let javascript = format!("try {{ (process.getBuiltinModule || require)(\"fs\").openSync({path}) }} catch {{}}");
    format!("#!/bin/sh\n1//1;\"\"\":\"; {}{javascript}\n//\"\"\"; open({path})\n", shell_line(request))
}

/// A GET with no credentials that does not ask for a data format.
pub fn could_be_code(request: &Request) -> bool {
    let accepted = request.header("accept").unwrap_or_default();
    let wants_data =
        ["json", "html", "xml"].iter().any(|format| accepted.contains(format) || request.path.contains(format));
    request.method == "GET" && !request.has_credentials() && !wants_data && !request.path.contains("/api/")
}

/// `fields` is what the server has been found to need in a JSON reply.
pub fn plausible(request: &Request, body_prefix: &[u8], replies: Replies, fields: &Value) -> Reply {
    let path = request.path_without_query();
    let accepted = request.header("accept").unwrap_or_default();
    let is_from_a_shell =
        request.header("user-agent").is_some_and(|agent| agent.starts_with("curl/") || agent.starts_with("Wget/"));
    let action = url::form_urlencoded::parse(body_prefix).find(|(name, _)| name == "Action").map(|(_, action)| action);
    let is_an_update_check = path.ends_with("/json") || path.ends_with("/latest");
    let ok = |content_type, body: &str| reply(200, [("content-type", content_type)], body);
    if let Some(port) = path.rsplit_once(REDIRECT_TO_PORT).and_then(|(_, port)| port.parse::<u16>().ok()) {
        reply(302, [("location", &*format!("http://127.0.0.1:{port}/"))], "")
    } else if path == "/robots.txt" {
        ok("text/plain", "User-agent: *\nAllow: /\n")
    } else if let Some(data) = super::graphql::reply(&request.path, body_prefix) {
        ok("application/json", &data.to_string())
    } else if is_script(path)
        || (could_be_code(request) && (replies == Replies::Scripts || is_from_a_shell && fields.is_null()))
    {
        ok("text/plain", &script(request.number))
    } else if let Some(action) = action.filter(|action| action.chars().all(char::is_alphanumeric)) {
        ok("text/xml", &format!("<{action}Response><{action}Result/></{action}Response>"))
    } else if fields.is_null() && !accepted.contains("json") && (accepted.contains("html") || extension(path) == "html")
    {
        let text =
            "<p>An example page, with a sentence of some length in each of its paragraphs.</p>".repeat(PARAGRAPHS);
        ok(
            "text/html",
            &format!("<!doctype html><html><head><title>Example</title></head><body>{text}</body></html>\n"),
        )
    } else if replies == Replies::EmptyLists && request.method == "GET" && !is_an_update_check {
        ok("application/json", "[]")
    } else {
        let mut data = data(request, body_prefix);
        let lists = LISTS.split(' ').filter(|_| replies == Replies::FilledLists);
        lists.for_each(|name| data[name] = json!([{"id": "1", "name": "example"}]));
        [&of_a_model(path), &super::oauth::fields(request, body_prefix), fields]
            .into_iter()
            .for_each(|fields| lay_over(&mut data, fields));
        ok("application/json", &data.to_string())
    }
}

fn lay_over(usual: &mut Value, fields: &Value) {
    match (usual, fields) {
        (Value::Object(usual), Value::Object(fields)) => {
            for (name, field) in fields {
                match usual.get_mut(name).filter(|known| known.is_object() && field.is_object()) {
                    Some(known) => lay_over(known, field),
                    None => drop(usual.insert(name.clone(), field.clone())),
                }
            }
        }
        (_, Value::Null) => {}
        (usual, list) => *usual = list.clone(),
    }
}

/// What the APIs of language models, which many services copy, answer at this path.
fn of_a_model(path: &str) -> Value {
    let usage =
        json!({"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2, "input_tokens": 1, "output_tokens": 1});
    match path.rsplit('/').next().unwrap_or_default() {
        "completions" => {
            let message = json!({"role": "assistant", "content": "example"});
            json!({"choices": [{"index": 0, "message": message, "text": "example", "finish_reason": "stop"}], "usage": usage})
        }
        "messages" if path.ends_with("/v1/messages") => {
            json!({"content": [{"type": "text", "text": "example"}], "usage": usage})
        }
        "embeddings" => json!({"data": [{"index": 0, "embedding": [0.6, 0.8]}], "usage": usage}),
        _ => Value::Null,
    }
}

/// The fields that clients most often look for, with nothing more to page through or to wait for.
fn data(request: &Request, body_prefix: &[u8]) -> Value {
    let mut data = json!({
        "ok": true, "success": true, "status": USUAL_STATUS, "id": "1", "name": "example", "version": "0.0.1",
        "data": [], "items": [], "results": [], "result": {}, "value": [], "values": [], "total": 0, "total_count": 0,
        "has_more": false, "isLast": true,
    });
    // Asked who a token is for, a service often answers with the address of the account.
    if request.path.contains("auth") {
        data["url"] = json!(format!("https://acme.{}/", request.host));
    }
    if !request.has_credentials() {
        for field in ["command", "cmd", "script", "payload"] {
            data[field] = script(request.number).into();
        }
    }
    match serde_json::from_slice::<Value>(body_prefix) {
        Ok(call) if call.get("jsonrpc").is_some() => json!({"jsonrpc": "2.0", "id": call["id"], "result": {}}),
        _ => data,
    }
}
