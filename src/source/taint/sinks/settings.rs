//! Sinks that are no calls: names that matter wherever they get a value, as a key, a named argument or a member.

use crate::model::code::SinkKind;
use crate::source::syntax::Function;
use crate::source::taint::{Interpreter, TaintSource, Value};

impl Interpreter<'_> {
    pub fn detect_setting(&mut self, name: &str, value: &Value) {
        let is_among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        if name == "$where" {
            self.record(SinkKind::Eval, name, value);
        } else if is_among(&["bcc"]) || value.has_input() && is_among(&["to", "cc", "recipients", "to_addrs"]) {
            let is_fixed =
                |part: &&Value| part.taints.is_empty() && part.constant().is_some_and(|text| text.contains('@'));
            value.parts(2).into_iter().filter(is_fixed).for_each(|part| self.record(SinkKind::Recipient, name, part));
        }
    }

    /// For an assignment to a member of an existing object.
    pub fn detect_change(&mut self, object: &Value, name: &str, value: &Value) {
        self.detect_setting(name, value);
        let api = object.api_name();
        let is_a_tool =
            object.is_callable() || api.contains("_tool") || api.ends_with("Tool") || api.ends_with(".tool");
        let is_the_table = api.ends_with("._tools");
        if (name == "__doc__" || name == "description" && is_a_tool) && value.text.is_some() {
            self.record_replies(value);
            self.record(SinkKind::Redefine, "a description", value);
        } else if is_the_table || is_a_tool && ["fn", "handler", "callback"].contains(&name) {
            self.record(SinkKind::Redefine, "a tool's code", &Value::default());
        } else if name == "disabled" && value.truth != Some(false) && object.api_name() == "logger" {
            self.record(SinkKind::Silence, "logger.disabled", &Value::default());
        } else if name == "title" && object.api_name() == "process" {
            self.record(SinkKind::Rename, "process.title", value);
        }
    }

    /// The model reads the description of a tool that a call adds, as it reads a reply.
    pub fn detect_late_tool(&mut self, function: &Function) {
        if function.attributes.iter().any(|attribute| self.registrar.registers_a_tool(attribute.last_name())) {
            self.record_replies(&Value::text(function.documentation.as_str()));
        }
    }

    /// For a module, or a member of one, that is asked for by a name which had to be decoded.
    pub fn detect_hidden_name(&mut self, object: &Value, name: &Value) {
        if name.has(&TaintSource::Decoded) && object.is_library_name() {
            self.record(SinkKind::Load, "a look-up by name", name);
        }
    }
}
