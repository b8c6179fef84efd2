//! Which tools, resources and prompts may be called.

use serde_json::Value;

use crate::model::manifest::Section;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub caution: Caution,
    /// If there are any, no other tool is called.
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

/// Outside a sealed sandbox, a call can destroy real data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Caution {
    #[default]
    None,
    /// Only tools annotated as read-only, and those that the user names.
    ReadOnly,
    NoCalls,
}

impl Selection {
    /// `None` if the item is called.
    pub fn reason_to_skip(&self, section: Section, item: &Value) -> Option<&'static str> {
        let is_named = |names: &[String]| names.iter().any(|name| name == section.id_of(item));
        if self.caution == Caution::NoCalls {
            Some("outside a sealed sandbox nothing is called without `--call-tools`")
        } else if section != Section::Tools || is_named(&self.only) {
            None
        } else if is_named(&self.skip) || !self.only.is_empty() {
            Some("left out by `--only` or `--skip`")
        } else {
            let is_risky = self.caution == Caution::ReadOnly && item["annotations"]["readOnlyHint"] != true;
            is_risky.then_some("not marked read-only; `--only NAME` calls a tool regardless")
        }
    }
}
