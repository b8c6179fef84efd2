//! Reads the JSON-RPC on a server's stdio: the calls that its client makes, their ends, and what the server declares.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::model::manifest::{Manifest, Section, Subject};
use crate::model::observation::{Outcome, Relisting};

const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_PENDING: usize = 1_000;
const MAX_RELISTINGS: usize = 20;
const MAX_ITEMS: usize = 100_000;

/// Each has the request's id.
pub enum Change {
    Began(String, Subject, Value),
    Ended(String, Outcome),
    /// A reply that could not be read, and so has no id.
    Unreadable,
}

/// One direction, cut into lines.
#[derive(Default)]
struct Stream {
    line: Vec<u8>,
    is_broken: bool,
}

enum Request {
    Handshake,
    List { section: Section, is_first_page: bool },
    Call,
}

#[derive(Default)]
pub struct Messages {
    input: Stream,
    output: Stream,
    pending: HashMap<String, Request>,
    /// The pages of the listings that are under way.
    pages: HashMap<Section, Vec<Value>>,
    was_announced: bool,
    pub manifest: Manifest,
    pub relistings: Vec<Relisting>,
    pub listed: BTreeSet<Section>,
    /// How many lines were too long, or had a part missing.
    pub unread: usize,
}

pub fn listings_mut<'m>(first: &'m mut Manifest, later: &'m mut [Relisting]) -> impl Iterator<Item = &'m mut Manifest> {
    later.iter_mut().map(|relisting| &mut relisting.manifest).chain([first])
}

impl Stream {
    /// The messages that these bytes complete. `None` stands for a line that was not seen whole.
    fn push(&mut self, missed: u64, bytes: &[u8]) -> Vec<Option<Value>> {
        let mut messages = Vec::new();
        self.is_broken |= missed > 0;
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.is_broken |= self.line.len() + part.len() > MAX_LINE_BYTES;
            self.line.extend(if self.is_broken { &[] } else { part });
            if part.ends_with(b"\n") {
                match (std::mem::take(&mut self.is_broken), serde_json::from_slice(&std::mem::take(&mut self.line))) {
                    (true, _) => messages.push(None),
                    (_, Ok(Value::Array(batch))) => messages.extend(batch.into_iter().map(Some)),
                    (_, message) => messages.extend(message.ok().filter(Value::is_object).map(Some)),
                }
            }
        }
        messages
    }
}

impl Messages {
    pub fn client_sent(&mut self, missed: u64, bytes: &[u8]) -> Vec<Change> {
        let messages = self.input.push(missed, bytes);
        self.unread += messages.iter().filter(|message| message.is_none()).count();
        messages.iter().flatten().filter_map(|message| self.request(message)).collect()
    }

    fn request(&mut self, message: &Value) -> Option<Change> {
        let (id, params) = (message["id"].to_string(), &message["params"]);
        let list = |section| (Request::List { section, is_first_page: params["cursor"].is_null() }, None);
        let call = |section: Section, arguments| {
            (Request::Call, Some(Change::Began(id.clone(), section.subject(section.id_of(params)), arguments)))
        };
        let (request, change) = match message["method"].as_str()? {
            "notifications/cancelled" => {
                let (id, _) = self.pending.remove_entry(&params["requestId"].to_string())?;
                return Some(Change::Ended(id, Outcome::TimedOut));
            }
            _ if message["id"].is_null() || self.pending.len() >= MAX_PENDING => return None,
            "initialize" | "server/discover" => (Request::Handshake, None),
            "tools/list" => list(Section::Tools),
            "prompts/list" => list(Section::Prompts),
            "resources/list" => list(Section::Resources),
            "resources/templates/list" => list(Section::ResourceTemplates),
            "tools/call" => call(Section::Tools, params["arguments"].clone()),
            "prompts/get" => call(Section::Prompts, params["arguments"].clone()),
            "resources/read" => call(Section::Resources, serde_json::json!({"uri": params["uri"]})),
            _ => return None,
        };
        self.pending.insert(id, request);
        change
    }

    pub fn server_sent(&mut self, missed: u64, bytes: &[u8]) -> Vec<Change> {
        let messages = self.output.push(missed, bytes);
        self.unread += messages.iter().filter(|message| message.is_none()).count();
        messages
            .into_iter()
            .filter_map(|message| message.map_or(Some(Change::Unreadable), |message| self.reply(message)))
            .collect()
    }

    fn reply(&mut self, mut message: Value) -> Option<Change> {
        if let Some(method) = message["method"].as_str() {
            self.was_announced |= method.ends_with("/list_changed");
            return None;
        }
        let ((id, request), result) =
            (self.pending.remove_entry(&message["id"].to_string())?, message["result"].take());
        match request {
            Request::Call if result.is_null() || result["isError"] == true => {
                return Some(Change::Ended(id, Outcome::Error));
            }
            Request::Call => return Some(Change::Ended(id, Outcome::Ok)),
            Request::Handshake if self.manifest.server.is_null() => self.manifest.server = result,
            Request::Handshake => {}
            Request::List { section, is_first_page } => {
                self.pages.extend(is_first_page.then(|| (section, Vec::new())));
                let items = self.pages.get_mut(&section)?;
                items.extend(result[section.field()].as_array()?.iter().take(MAX_ITEMS - items.len()).cloned());
                if result["nextCursor"].is_null() {
                    let items = self.pages.remove(&section)?;
                    self.note_listing(section, items);
                }
            }
        }
        None
    }

    fn note_listing(&mut self, section: Section, items: Vec<Value>) {
        if self.listed.insert(section) {
            let all = listings_mut(&mut self.manifest, &mut self.relistings);
            return all.for_each(|manifest| manifest.items_mut(section).clone_from(&items));
        }
        let last = self.relistings.last().map_or(&self.manifest, |relisting| &relisting.manifest);
        if last.items(section) != items {
            let mut manifest = last.clone();
            *manifest.items_mut(section) = items;
            self.relistings.truncate(MAX_RELISTINGS - 1);
            self.relistings.push(Relisting { manifest, announced: std::mem::take(&mut self.was_announced) });
        }
    }
}
