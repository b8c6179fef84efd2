//! Passes messages between the client and the server, and changes only what the pin or a denial asks for.

mod replies;

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::denial::Refusal;
use super::enforcer::Enforcer;
use super::message::{self, Envelope, Fate, each_in, line_of, value_of};
use super::pin::Pin;
use crate::client::messages;
use crate::model::manifest::Section;
use crate::text::lossy;

/// A reply to one of these is still passed on.
const MAX_CANCELLED: usize = 1_000;
const MAX_REPLAYED: usize = 1_000;
/// What a new server must be told again. The last stays unanswered for as long as the client listens.
const SET_UP: [&str; 5] =
    ["initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe", "subscriptions/listen"];

/// A request of the client's that the server has yet to answer.
enum Request {
    Handshake,
    List {
        section: Section,
        is_first_page: bool,
    },
    /// The guard's own, with its `params`, and how many pages it has had.
    OwnList(Value, usize),
    Call(Section, String),
    Listen,
    Other,
}

pub struct Relay {
    pub enforcer: Arc<Enforcer>,
    pub withholds_injection: bool,
    /// Lines to send.
    pub to_server: Vec<Vec<u8>>,
    pub to_client: Vec<Vec<u8>>,
    pin: Pin,
    pending: HashMap<String, (Value, Request)>,
    cancelled: VecDeque<String>,
    /// The server's last request for the client's roots.
    roots_request: Option<String>,
    /// The notice for each item that was withheld.
    withheld: HashMap<(Section, String), String>,
    /// Whether the tools have been listed since they could last have changed.
    is_listed: bool,
    /// Calls that wait for that listing.
    held: Vec<(String, Vec<u8>)>,
    set_up: Vec<Vec<u8>>,
}

fn section_of(method: &str) -> Option<Section> {
    match method {
        "tools/list" | "tools/call" => Some(Section::Tools),
        "prompts/list" | "prompts/get" => Some(Section::Prompts),
        "resources/list" | "resources/read" => Some(Section::Resources),
        "resources/templates/list" => Some(Section::ResourceTemplates),
        _ => None,
    }
}

impl Relay {
    pub fn new(enforcer: Arc<Enforcer>, pin: Pin, withholds_injection: bool) -> Self {
        let (to_server, to_client, pending, cancelled, roots_request, withheld, is_listed, held, set_up) =
            Default::default();
        Self {
            enforcer,
            withholds_injection,
            to_server,
            to_client,
            pin,
            pending,
            cancelled,
            roots_request,
            withheld,
            is_listed,
            held,
            set_up,
        }
    }

    /// Whether the client waits for no reply.
    pub fn is_idle(&self) -> bool {
        self.pending
            .iter()
            .all(|(key, (_, request))| matches!(request, Request::Listen) || self.cancelled.contains(key))
    }

    /// Returns the lines that bring a new server to where the old one was.
    pub fn restart(&mut self, enforcer: Arc<Enforcer>) -> Vec<Vec<u8>> {
        (self.enforcer, self.is_listed) = (enforcer, false);
        self.set_up.clone()
    }

    /// Answers each request that the server never will.
    pub fn fail_all(&mut self, why: &str) {
        let held = std::mem::take(&mut self.held)
            .into_iter()
            .filter_map(|(key, _)| Some((serde_json::from_str(&key).ok()?, key)));
        let pending = self.pending.drain().filter(|(_, (_, request))| !matches!(request, Request::OwnList(..)));
        for (id, key) in pending.map(|(key, (id, _))| (id, key)).chain(held) {
            let notices = self.enforcer.end(&key, true);
            self.to_client.push(line_of(&message::error(&id, &[vec![why.to_owned()], notices].concat().join("\n"))));
        }
    }

    pub fn client_sent(&mut self, line: Vec<u8>) {
        let passed = each_in(&line, |envelope, text| self.judge_client(envelope, text));
        self.to_server.extend(Some(passed.unwrap_or(line)).filter(|line| !line.is_empty()));
    }

    fn judge_client(&mut self, envelope: &Envelope<'_>, text: &str) -> Fate {
        let (key, line) = (envelope.key(), || format!("{text}\n").into_bytes());
        let Some(method) = envelope.method.as_deref() else {
            if self.roots_request.take_if(|asked| *asked == key).is_some() {
                self.note_roots(&envelope.result.and_then(value_of).unwrap_or_default());
            }
            return Fate::Passed;
        };
        if SET_UP.contains(&method) && self.set_up.len() < MAX_REPLAYED {
            self.set_up.push(line());
        }
        let request = match (method, section_of(method)) {
            ("notifications/cancelled", _) => return self.cancel(envelope.params()["requestId"].to_string()),
            _ if envelope.id.is_null() => return Fate::Passed,
            ("initialize" | "server/discover", _) => Request::Handshake,
            ("subscriptions/listen", _) => Request::Listen,
            (_, Some(section)) if method.ends_with("/list") => {
                Request::List { section, is_first_page: envelope.params()["cursor"].is_null() }
            }
            (_, Some(section)) => {
                let params = envelope.params();
                let name = section.id_of(&params).to_owned();
                if let Some(notice) = self.refusal_of(section, &name) {
                    self.to_client.push(line_of(&message::error(&envelope.id, &notice)));
                    return Fate::Dropped;
                } else if section == Section::Tools && !self.is_listed && self.pin.has_listed(section) {
                    self.hold(key, line(), &params);
                    return Fate::Dropped;
                }
                params["inputResponses"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .for_each(|(_, answer)| self.note_roots(answer));
                let arguments = if section == Section::Resources { &params["uri"] } else { &params["arguments"] };
                self.enforcer.begin(key.clone(), (section == Section::Tools).then(|| name.clone()), arguments);
                Request::Call(section, name)
            }
            _ => Request::Other,
        };
        self.pending.insert(key, (envelope.id.clone(), request));
        Fate::Passed
    }

    fn note_roots(&self, answer: &Value) {
        if let Some(roots) = answer["roots"].as_array() {
            self.enforcer.set_roots(roots.iter().filter_map(|root| root["uri"].as_str()).collect());
        }
    }

    fn cancel(&mut self, key: String) -> Fate {
        self.enforcer.end(&key, false);
        self.held.retain(|(held, _)| *held != key);
        self.cancelled.push_back(key);
        if self.cancelled.len() > MAX_CANCELLED {
            self.cancelled.pop_front().and_then(|oldest| self.pending.remove(&oldest));
        }
        Fate::Passed
    }

    fn refusal_of(&self, section: Section, name: &str) -> Option<String> {
        let is_new =
            || section != Section::Resources && self.pin.has_listed(section) && self.pin.item(section, name).is_none();
        self.withheld
            .get(&(section, name.to_owned()))
            .cloned()
            .or_else(|| is_new().then(|| self.withhold(section, name, "it is not in the pin")))
    }

    fn withhold(&self, section: Section, name: &str, why: &str) -> String {
        self.enforcer.notice(&self.enforcer.record(Refusal::Withheld, &section.subject(name).to_string(), why, false))
    }

    /// A client may call a tool from memory, and the tool may have changed since.
    fn hold(&mut self, key: String, line: Vec<u8>, params: &Value) {
        if !self.pending.values().any(|(_, request)| matches!(request, Request::OwnList(..))) {
            let mut meta = params["_meta"].as_object().cloned().unwrap_or_default();
            meta.remove("progressToken");
            self.list_tools(if meta.is_empty() { json!({}) } else { json!({"_meta": meta}) }, 0);
        }
        self.held.push((key, line));
    }

    fn list_tools(&mut self, params: Value, pages: usize) {
        let id = Value::from(format!("guard-{:x}", rand::random::<u64>()));
        self.to_server.push(line_of(&json!({"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": params})));
        self.pending.insert(id.to_string(), (id, Request::OwnList(params, pages)));
    }

    pub fn server_sent(&mut self, line: &[u8]) {
        let mut passed = Vec::from_iter(each_in(line, |envelope, _| self.judge_server(envelope)));
        // Clients read more than JSON allows, each in its own way. So they get only what the guard has understood.
        if passed.is_empty() {
            let repaired = messages(&lossy(line));
            if repaired.is_empty() {
                let _ = std::io::stderr().write_all(line);
            }
            passed.extend(
                repaired
                    .iter()
                    .filter_map(|message| each_in(&line_of(message), |envelope, _| self.judge_server(envelope))),
            );
        }
        self.to_client.extend(passed.into_iter().filter(|line| !line.is_empty()));
    }

    fn judge_server(&mut self, envelope: &Envelope<'_>) -> Fate {
        self.enforcer.note_answer();
        let key = envelope.key();
        if !envelope.is_a_reply() {
            match envelope.method.as_deref() {
                Some("roots/list") => self.roots_request = Some(key),
                Some("notifications/tools/list_changed") => self.is_listed = false,
                _ => {}
            }
            return Fate::Passed;
        }
        // Clients take "1" for 1, so a reply to no request could pass unseen for one to a real request.
        let as_number = envelope.id.as_str().unwrap_or_default();
        let Some((key, (id, request))) =
            self.pending.remove_entry(&key).or_else(|| self.pending.remove_entry(as_number))
        else {
            return if envelope.id.is_null() && envelope.error.is_some() && envelope.result.is_none() {
                Fate::Passed
            } else {
                Fate::Dropped
            };
        };
        if matches!(request, Request::Listen | Request::Other) {
            return Fate::Passed;
        }
        let (field, raw) = envelope.result.map_or(("error", envelope.error), |result| ("result", Some(result)));
        let Some(body) = raw.map_or(Some(Value::Null), value_of) else {
            self.enforcer.end(&key, true);
            return Fate::Replaced(message::error(
                &id,
                "mcp-behave guard cannot read the reply: it is nested over 128 deep",
            ));
        };
        let mut reply = json!({"jsonrpc": "2.0", "id": id});
        reply[field] = body;
        let is_changed = match request {
            Request::Call(section, name) => self.check_result(&key, section, &name, &mut reply),
            Request::OwnList(params, pages) => return self.check_own_list(params, pages, reply),
            Request::List { section, is_first_page } if field == "result" => {
                self.check_list(section, is_first_page, &mut reply["result"])
            }
            Request::Handshake if field == "result" => self.check_instructions(&mut reply["result"]),
            _ => false,
        };
        if is_changed || envelope.result.is_some() && envelope.error.is_some() {
            Fate::Replaced(reply)
        } else {
            Fate::Passed
        }
    }
}
