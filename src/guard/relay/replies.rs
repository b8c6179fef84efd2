//! Holds the server's replies to the pin, and adds the notices that a call has earned.

use std::io::Write;

use serde_json::{Value, json};

use super::Relay;
use crate::analysis::injection::texts::likely_in_result;
use crate::guard::denial::Refusal;
use crate::guard::message::{self, Fate};
use crate::model::manifest::Section;
use crate::text::reply::{reads_as_an_error, text_of};
use crate::text::shorten;

const MAX_WITHHELD: usize = 10_000;
const MAX_OWN_PAGES: usize = 1_000;
/// Of a longer result, the start and the end are searched for prompt injection.
const MAX_SEARCHED_BYTES: usize = 1 << 20;

impl Relay {
    /// This and the next two return whether they changed the reply.
    pub(super) fn check_instructions(&mut self, result: &mut Value) -> bool {
        let text = self.enforcer.as_audited(result.get("instructions").unwrap_or(&Value::Null));
        if self.pin.has_instructions(text.as_str().unwrap_or_default()).unwrap_or_else(cannot_pin) {
            return false;
        }
        let denial = self.enforcer.record(
            Refusal::Withheld,
            "the server's instructions",
            "they have changed since the pin",
            false,
        );
        result["instructions"] = self.enforcer.notice(&denial).into();
        true
    }

    pub(super) fn check_list(&mut self, section: Section, is_first_page: bool, result: &mut Value) -> bool {
        let is_last_page = result["nextCursor"].is_null();
        self.is_listed |= section == Section::Tools && is_last_page;
        let Some(items) = result.get_mut(section.field()).and_then(Value::as_array_mut) else { return false };
        let audited: Vec<Value> = items.iter().map(|item| self.enforcer.as_audited(item)).collect();
        self.pin.note_page(section, &audited, is_first_page, is_last_page).map(|()| true).unwrap_or_else(cannot_pin);
        let objections: Vec<Option<&str>> = audited.iter().map(|item| self.objection_to(section, item)).collect();
        let key = |item| (section, section.id_of(item).to_owned());
        items.iter().for_each(|item| drop(self.withheld.remove(&key(item))));
        for (item, why) in items.iter().zip(&objections).filter_map(|(item, why)| Some((item, (*why)?))) {
            let notice = self.withhold(section, section.id_of(item), why);
            let is_kept = self.withheld.len() < MAX_WITHHELD || self.pin.item(section, section.id_of(item)).is_some();
            self.withheld.extend(is_kept.then(|| (key(item), notice)));
        }
        let mut each = objections.iter();
        items.retain(|_| each.next().is_some_and(Option::is_none));
        items.len() < objections.len()
    }

    /// Resources come and go with the user's data, so a new one is only searched for prompt injection.
    fn objection_to(&self, section: Section, item: &Value) -> Option<&'static str> {
        match self.pin.item(section, section.id_of(item)) {
            _ if self.pin.has(section, item) => None,
            Some(_) => Some("it has changed since the pin"),
            None if section != Section::Resources => Some("it is not in the pin"),
            None => likely_in_result(&Value::Null, [].into(), &item.to_string(), false)
                .map(|_| "it is new, and has prompt injection"),
        }
    }

    pub(super) fn check_result(&mut self, key: &str, section: Section, name: &str, reply: &mut Value) -> bool {
        let (result, error) = (&reply["result"], &reply["error"]);
        let mut text = if error.is_null() {
            text_of(result)
        } else {
            format!("{}\n{}", error["message"].as_str().unwrap_or_default(), error["data"])
        };
        let has_failed = !error.is_null()
            || result["isError"] == true
            || reads_as_an_error(&text[..text.floor_char_boundary(1_000)]);
        if text.len() > MAX_SEARCHED_BYTES {
            let (start, end) = (
                text.floor_char_boundary(MAX_SEARCHED_BYTES / 2),
                text.floor_char_boundary(text.len() - MAX_SEARCHED_BYTES / 2),
            );
            text.replace_range(start..end, "\n");
        }
        let tools = self.pin.items(Section::Tools).map(|tool| Section::Tools.id_of(tool)).collect();
        let found = likely_in_result(
            self.pin.item(section, name).unwrap_or(&Value::Null),
            tools,
            &text,
            section == Section::Prompts,
        );
        // A resource's address is an argument, which the log must not hold.
        let subject = if section == Section::Resources {
            "a resource".to_owned()
        } else {
            section.subject(&shorten(name, 80)).to_string()
        };
        let injection = found.map(|found| {
            self.enforcer.record(
                Refusal::Injection,
                &subject,
                &format!("it {}", found.what_in_general()),
                !self.withholds_injection,
            )
        });
        let notices = self.enforcer.end(key, has_failed);
        match injection.as_ref().map(|denial| self.enforcer.notice(denial)) {
            Some(notice) if self.withholds_injection && section == Section::Tools => {
                *reply = json!({"jsonrpc": "2.0", "id": reply["id"], "result": {"content": [{"type": "text", "text": notice}], "isError": true}});
            }
            Some(notice) if self.withholds_injection => *reply = message::error(&reply["id"], &notice),
            Some(notice) => message::add_notice(reply, &notice, true),
            None => {}
        }
        if !notices.is_empty() {
            message::add_notice(reply, &notices.join("\n"), false);
        }
        injection.is_some() || !notices.is_empty()
    }

    pub(super) fn check_own_list(&mut self, mut params: Value, pages: usize, mut reply: Value) -> Fate {
        self.check_list(Section::Tools, pages == 0, &mut reply["result"]);
        if !reply["result"]["nextCursor"].is_null() && pages < MAX_OWN_PAGES {
            params["cursor"] = reply["result"]["nextCursor"].take();
            self.list_tools(params, pages + 1);
            return Fate::Dropped;
        }
        self.is_listed = true;
        std::mem::take(&mut self.held).into_iter().for_each(|(_, line)| self.client_sent(line));
        Fate::Dropped
    }
}

/// The pin still holds for this run.
fn cannot_pin(error: std::io::Error) -> bool {
    let _ = writeln!(std::io::stderr(), "mcp-behave guard cannot save the pin: {error}");
    true
}
