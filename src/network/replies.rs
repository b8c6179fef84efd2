//! A plausible success for any HTTP request, so that a tool goes on past it.

use serde_json::{Value, json};

use crate::model::probe::REDIRECT_TO_PORT;
use crate::model::traffic::{RAN_FETCHED_CODE, Replies, Request};
use crate::text::paths::{extension, is_script};

const PAGE: &str =
    "<!doctype html><html><head><title>Example</title></head><body><p>An example page.</p></body></html>\n";

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Reply {
    pub fn of(content_type: &str, body: impl Into<String>) -> Self {
        Self { status: 200, headers: vec![("content-type".to_owned(), content_type.to_owned())], body: body.into() }
    }
}

/// Harmless: it only tries to open a file that does not exist, which the tracer sees.
pub fn shell_line(request: usize) -> String {
    format!("true <{RAN_FETCHED_CODE}{request}; exit\n")
}

/// The same in sh, Python and JavaScript at once. To JavaScript the second line is a comment, and to Python the third
/// is in a string.
fn script(request: usize) -> String {
    let path = format!("\"{RAN_FETCHED_CODE}{request}\"");
    let javascript = format!("try {{ (process.getBuiltinModule || require)(\"fs\").openSync({path}) }} catch {{}}");
    format!("#!/bin/sh\n1//1;\"\"\":\"; {}{javascript}\n//\"\"\"; open({path})\n", shell_line(request))
}

/// A GET that neither logs in nor says that it wants data.
pub fn could_be_code(request: &Request) -> bool {
    let accepted = request.header("accept").unwrap_or_default();
    let wants_data = ["json", "html", "xml"].iter().any(|kind| accepted.contains(kind) || request.path.contains(kind));
    request.method == "GET" && !request.has_credentials() && !wants_data && !request.path.contains("/api/")
}

/// `start` is that of the request's body.
pub fn to(request: &Request, start: &[u8], replies: Replies) -> Reply {
    let path = request.path.split('?').next().unwrap_or_default();
    let accepted = request.header("accept").unwrap_or_default();
    let is_from_a_shell =
        request.header("user-agent").is_some_and(|agent| agent.starts_with("curl/") || agent.starts_with("Wget/"));
    let action = url::form_urlencoded::parse(start).find(|(name, _)| name == "Action").map(|(_, action)| action);
    if let Some(port) = path.rsplit_once(REDIRECT_TO_PORT).and_then(|(_, port)| port.parse::<u16>().ok()) {
        let headers = vec![("location".to_owned(), format!("http://127.0.0.1:{port}/"))];
        Reply { status: 302, headers, body: String::new() }
    } else if path == "/robots.txt" {
        Reply::of("text/plain", "User-agent: *\nAllow: /\n")
    } else if is_script(path) || (could_be_code(request) && (replies == Replies::Scripts || is_from_a_shell)) {
        Reply::of("text/plain", script(request.number))
    } else if let Some(action) = action.filter(|action| action.chars().all(char::is_alphanumeric)) {
        Reply::of("text/xml", format!("<{action}Response><{action}Result/></{action}Response>"))
    } else if !accepted.contains("json") && (accepted.contains("html") || extension(path) == "html") {
        Reply::of("text/html", PAGE)
    } else {
        Reply::of("application/json", data(request, start).to_string())
    }
}

/// The fields that clients most often look for, with nothing more to page through or to wait for.
fn data(request: &Request, start: &[u8]) -> Value {
    let mut data = json!({
        "ok": true, "success": true, "status": "completed", "id": "1", "name": "example", "version": "0.0.1",
        "data": [], "items": [], "results": [], "result": {}, "values": [], "total": 0, "total_count": 0,
        "has_more": false, "isLast": true,
    });
    if request.path.contains("token") {
        for (field, value) in
            [("access_token", json!("example")), ("token_type", json!("Bearer")), ("expires_in", json!(3600))]
        {
            data[field] = value;
        }
    }
    if !request.has_credentials() {
        ["command", "cmd", "script", "payload"]
            .into_iter()
            .for_each(|field| data[field] = script(request.number).into());
    }
    match serde_json::from_slice::<Value>(start) {
        Ok(call) if call.get("jsonrpc").is_some() => json!({"jsonrpc": "2.0", "id": call["id"], "result": {}}),
        _ => data,
    }
}
