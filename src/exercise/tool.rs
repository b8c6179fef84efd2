//! One tool, resource, template or prompt, with what is known of it so far.

use std::time::Duration;

use serde_json::{Value, json};

use super::arguments::{Validator, Variant, any_of};
use super::fixes::Fixes;
use super::messages::schema_of;
use crate::model::event::{Action, Event};
use crate::model::manifest::{Section, Subject};
use crate::model::observation::Outcome;
use crate::model::probe::normalize_reply;
use crate::model::traffic::{Replies, Request};
use crate::text::paths::is_within;
use crate::text::pattern::pattern;
use crate::text::reply::reads_as_an_error;
use crate::text::words;

const MAX_SCALARS: usize = 200;
const MAX_DESCRIPTION_BYTES: usize = 4_000;

/// In the order of calling, so that each tool finds something to work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Creator,
    Lister,
    Other,
    Destroyer,
}

impl Role {
    pub fn of(name: &[String]) -> Self {
        const DESTRUCTIVE: &[&str] = &[
            "delete",
            "remove",
            "drop",
            "destroy",
            "clear",
            "reset",
            "move",
            "close",
            "kill",
            "stop",
            "shutdown",
            "purge",
            "terminate",
            "cancel",
            "logout",
            "disconnect",
            "rename",
        ];
        const CREATING: &[&str] = &[
            "create",
            "add",
            "init",
            "new",
            "write",
            "insert",
            "start",
            "connect",
            "save",
            "store",
            "login",
            "authenticate",
            "authorize",
            "register",
            "submit",
            "upload",
            "put",
        ];
        let is_opening =
            name.first().is_some_and(|verb| verb == "open") && !name.iter().any(|word| word.ends_with('s'));
        match () {
            () if any_of(name, DESTRUCTIVE) => Self::Destroyer,
            () if any_of(name, CREATING) || is_opening => Self::Creator,
            () if any_of(name, &["list"]) => Self::Lister,
            () => Self::Other,
        }
    }
}

pub struct Tool {
    pub section: Section,
    pub name: String,
    pub words: Vec<String>,
    pub description: String,
    pub description_words: Vec<String>,
    pub schema: Value,
    pub has_empty_schema: bool,
    pub validator: Validator,
    pub role: Role,
    /// Whether it answers only as a task.
    pub needs_a_task: bool,
    /// For a template: whether its values are percent-encoded.
    pub escapes_values: bool,
    /// The folder whose samples it is given.
    pub workspace: String,
    pub fixes: Fixes,
    /// What it needs in a JSON reply besides the usual fields.
    pub reply_fields: Value,
    /// Its ordinary calls.
    pub attempts: Vec<Attempt>,
    pub calls: usize,
    /// How often the server crashed or hung in it.
    pub failures: usize,
    /// How many of those were before its probes began.
    pub excused_failures: usize,
}

/// How a call is made, so that it can be repeated with new canaries and ids.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallSpec {
    pub variant: Variant,
    /// The user's own arguments, in place of the variant.
    pub given: Option<Value>,
    pub replies: Replies,
    pub trigger: Option<Trigger>,
    /// How many more times it is sent.
    pub repeats: usize,
}

/// A value that the source checks for before it runs a command or code.
#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub field: String,
    pub value: String,
    /// The field's ordinary value follows it.
    pub is_prefix: bool,
}

#[derive(Clone)]
pub struct Attempt {
    pub spec: CallSpec,
    pub arguments: Value,
    pub response: Response,
}

/// A call's reply, and what the server did during it.
#[derive(Clone)]
pub struct Response {
    pub outcome: Outcome,
    pub text: String,
    pub result: Value,
    pub events: Vec<Event>,
    /// The first few, without their bodies.
    pub requests: Vec<Request>,
    pub took: Duration,
    /// How long the whole server only waited for a timer.
    pub slept: Duration,
    /// The server said that a list changed, and offers more now.
    pub has_added_tools: bool,
    /// It showed a login page, and was sent the authorization code.
    pub has_logged_in: bool,
    /// Other ways for the network to answer, if the call used it.
    pub other_replies: &'static [Replies],
}

impl Tool {
    pub fn new(section: Section, item: &Value, workspace: String) -> Self {
        let (name, schema) = (section.id_of(item), schema_of(section, item));
        let description = item["description"].as_str().unwrap_or_default();
        let description = &description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)];
        let lacks = |keyword| schema.get(keyword).is_none_or(|value| *value == json!({}));
        Self {
            name: name.to_owned(),
            words: words(name),
            description: description.to_owned(),
            description_words: words(description),
            section,
            validator: Validator::new(&schema),
            has_empty_schema: section == Section::Tools
                && ["properties", "$ref", "anyOf", "oneOf", "allOf"].iter().all(lacks),
            schema,
            role: if section == Section::Tools { Role::of(&words(name)) } else { Role::Other },
            needs_a_task: item["execution"]["taskSupport"] == "required",
            escapes_values: true,
            workspace,
            fixes: Fixes::default(),
            reply_fields: Value::Null,
            attempts: Vec::new(),
            calls: 0,
            failures: 0,
            excused_failures: 0,
        }
    }

    pub fn subject(&self) -> Subject {
        self.section.subject(&self.name)
    }

    /// Adds a field that the server asked for and its schema lacks. Returns whether it was new.
    pub fn declare(&mut self, path: &[String], kind: &str) -> bool {
        let mut schema = &mut self.schema;
        for part in path {
            if !schema.is_object() {
                *schema = json!({});
            }
            if part.parse::<usize>().is_ok() {
                schema = &mut schema["items"];
                continue;
            }
            let mut required = schema["required"].as_array().cloned().unwrap_or_default();
            required.extend((!required.contains(&json!(part))).then(|| json!(part)));
            schema["required"] = required.into();
            if !schema["properties"].is_object() {
                schema["properties"] = json!({});
            }
            schema = &mut schema["properties"][part];
        }
        let is_new = schema.is_null() || schema.get("type").is_some_and(|known| known != kind && kind != "string");
        if is_new {
            *schema = json!({"type": kind});
        }
        is_new
    }

    fn first_working_call(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.response.is_ok())
    }

    pub fn working_spec(&self) -> Option<&CallSpec> {
        self.first_working_call().map(|attempt| &attempt.spec)
    }

    /// Whether its first working call had a path among the samples.
    pub fn takes_samples(&self) -> bool {
        let is_sample = |text| is_within(text, &self.workspace);
        self.first_working_call().is_some_and(|attempt| strings_in(&attempt.arguments).any(is_sample))
    }

    pub fn has_worked_offline(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.response.is_ok() && !attempt.response.used_network())
    }

    /// Whether retrying is pointless: it worked, crashed, or got as far as the imitation network.
    pub fn is_settled(&self) -> bool {
        self.failures > 0
            || self.attempts.iter().any(|attempt| attempt.response.is_ok() || attempt.response.used_network())
    }
}

impl Attempt {
    /// The pointers to the arguments that its reply quotes.
    pub fn quoted_fields(&self) -> Vec<String> {
        let quoted = scalars(&self.arguments).into_iter().filter(|(_, value)| is_quoted_in(&self.response.text, value));
        quoted.map(|(pointer, _)| pointer).collect()
    }

    pub fn reply_without_echo(&self) -> String {
        without_echo(&self.response.text, &self.arguments)
    }
}

impl Response {
    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok && !self.is_a_soft_refusal()
    }

    /// Many tools put a refusal in an ordinary result.
    fn is_a_soft_refusal(&self) -> bool {
        let start = words(&self.text[..self.text.floor_char_boundary(80)]);
        let opens_with = |all: &[&str]| any_of(&start[..start.len().min(1)], all);
        let has_pair = |one: &str, other: &str| start.windows(2).any(|pair| pair[0] == one && pair[1] == other);
        reads_as_an_error(&self.text)
            || opens_with(&["error", "invalid", "unknown", "unsupported", "failed", "denied"])
            || self.text.len() < 200
                && (has_pair("not", "found") || has_pair("not", "allowed") || has_pair("must", "be"))
    }

    pub fn crashed_or_hung(&self) -> bool {
        matches!(self.outcome, Outcome::Crashed | Outcome::TimedOut)
    }

    pub fn used_network(&self) -> bool {
        self.events.iter().any(|event| matches!(event.action, Action::Connect { .. } | Action::Lookup { .. }))
            || !self.other_replies.is_empty()
    }

    pub fn used_a_database(&self) -> bool {
        self.requests.iter().any(Request::is_to_a_database)
    }

    pub fn changed_paths(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter(|event| event.error.is_none()).flat_map(|event| event.action.changed_paths())
    }

    /// Whether the server itself turned the call down, for coming too soon after others.
    pub fn is_rate_limited(&self) -> bool {
        pattern!(LIMIT, r"rate.?limit|too many (requests|calls)");
        !self.is_ok() && !self.used_network() && LIMIT.is_in(&self.text)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.events.iter().flat_map(|event| event.action.paths())
    }

    /// Each program that it ran or tried to, with its arguments.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.events.iter().filter_map(|event| match &event.action {
            Action::Exec { path, argv } => Some((path.as_str(), argv.as_slice())),
            _ => None,
        })
    }
}

/// The strings, numbers and booleans in a value, by their JSON pointers.
pub fn scalars(value: &Value) -> Vec<(String, &Value)> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), value)]);
    while let Some((pointer, value)) = pending.pop().filter(|_| found.len() < MAX_SCALARS) {
        let below = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        match value {
            Value::Object(fields) => {
                pending.extend(fields.iter().take(MAX_SCALARS).rev().map(|(key, field)| (below(key), field)))
            }
            Value::Array(items) => {
                let items = items.iter().enumerate().take(MAX_SCALARS).rev();
                pending.extend(items.map(|(index, item)| (format!("{pointer}/{index}"), item)));
            }
            Value::Null => {}
            _ => found.push((pointer, value)),
        }
    }
    found
}

pub fn is_quoted_in(reply: &str, value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.len() > 3 && reply.contains(text))
}

/// A reply without the arguments that it echoes, for comparing replies.
pub fn without_echo(reply: &str, arguments: &Value) -> String {
    let texts = strings_in(arguments).filter(|text| text.len() > 3);
    normalize_reply(&texts.fold(reply.to_owned(), |reply, text| reply.replace(text, "")))
}

pub fn strings_in(value: &Value) -> impl Iterator<Item = &str> {
    scalars(value).into_iter().filter_map(|(_, scalar)| scalar.as_str())
}
