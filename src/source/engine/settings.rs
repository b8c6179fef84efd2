//! Names that mean something wherever they are given a value: as a key, a named argument or a member.

use super::{Machine, Source, Value};
use crate::model::code::Act;

impl Machine<'_> {
    pub(super) fn note_setting(&mut self, name: &str, value: &Value) {
        if name.eq_ignore_ascii_case("bcc") {
            let is_fixed = |it: &&Value| it.taints.is_empty() && it.constant().is_some_and(|text| text.contains('@'));
            value.parts(2).into_iter().filter(is_fixed).for_each(|it| self.act(Act::Recipient, name, it, &[]));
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
        if (name == "__doc__" || name == "description" && is_a_tool) && value.text.is_some() {
            self.note_replies(value);
            self.act(Act::Redefine, name, value, &[]);
        }
    }

    /// For a module, or a member of one, that is asked for by a name which had to be decoded.
    pub(super) fn note_hidden_name(&mut self, object: &Value, name: &Value) {
        if name.has(&Source::Decoded) && object.api.is_some() && !object.is_made {
            self.act(Act::Load, "a look-up by name", name, &[]);
        }
    }
}
