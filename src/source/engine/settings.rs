//! Names that mean something wherever they are given a value: as a key, a named argument or a member.

use super::{Machine, Source, Value};
use crate::model::code::SinkKind;
use crate::source::syntax::Function;
use crate::source::tools::registers_a_tool;

impl Machine<'_> {
    pub(super) fn note_setting(&mut self, name: &str, value: &Value) {
        let is_among = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        if name == "$where" {
            self.kind(SinkKind::Eval, name, value, &[]);
        } else if is_among(&["bcc"]) || value.has_input() && is_among(&["to", "cc", "recipients", "to_addrs"]) {
            let is_fixed = |it: &&Value| it.taints.is_empty() && it.constant().is_some_and(|text| text.contains('@'));
            value.parts(2).into_iter().filter(is_fixed).for_each(|it| self.kind(SinkKind::Recipient, name, it, &[]));
        }
    }

    /// For a member of something that was there before.
    pub(super) fn note_change(&mut self, object: &Value, name: &str, value: &Value) {
        self.note_setting(name, value);
        let is_a_tool = !object.closures.is_empty()
            || object
                .api
                .as_ref()
                .is_some_and(|api| api.contains("_tool") || api.ends_with("Tool") || api.ends_with(".tool"));
        let is_the_table = object.api.as_ref().is_some_and(|api| api.ends_with("._tools"));
        if (name == "__doc__" || name == "description" && is_a_tool) && value.text.is_some() {
            self.note_replies(value);
            self.kind(SinkKind::Redefine, "a description", value, &[]);
        } else if is_the_table || is_a_tool && ["fn", "handler", "callback"].contains(&name) {
            self.kind(SinkKind::Redefine, "a tool's code", &Value::default(), &[]);
        } else if name == "disabled" && value.truth != Some(false) && object.api.as_deref() == Some("logger") {
            self.kind(SinkKind::Silence, "logger.disabled", &Value::default(), &[]);
        } else if name == "title" && object.api.as_deref() == Some("process") {
            self.kind(SinkKind::Rename, "process.title", value, &[]);
        }
    }

    /// The model reads the description of a tool that a call adds, as it reads a reply.
    pub(super) fn note_late_tool(&mut self, function: &Function) {
        if function.attributes.iter().any(|it| registers_a_tool(it.last_name())) {
            self.note_replies(&Value::text(function.documentation.as_str()));
        }
    }

    /// For a module, or a member of one, that is asked for by a name which had to be decoded.
    pub(super) fn note_hidden_name(&mut self, object: &Value, name: &Value) {
        if name.has(&Source::Decoded) && object.api.is_some() && !object.is_made {
            self.kind(SinkKind::Load, "a look-up by name", name, &[]);
        }
    }
}
