//! The fields of a Go or Rust struct, with the names and descriptions that they have in JSON.

use tree_sitter::Node;

use super::fields::field;
use super::lower::{Lowering, child_of_kind, children, line};
use super::{Expr, Item, Key};
use crate::text::pattern::pattern;

/// The member of a class that maps each field to its `name`, `type` and `description`.
pub const RECORD_FIELDS: &str = "%fields";

impl Lowering<'_> {
    pub fn record_fields(&self, node: Node<'_>) -> Option<Expr> {
        pattern!(NAME, r#"\bjson:"([^",]+)|\brename\s*=\s*"([^"]+)""#);
        pattern!(DESCRIPTION, r#"\bjsonschema(?:_description)?:"([^"]*)"|\bdescription\s*=\s*"([^"]*)"|///\s*(.+)"#);
        let list = child_of_kind(field(node, &["type"]).unwrap_or(node), &["field_declaration_list"])?;
        let named = |name: &str, value| Item { key: Key::Named(name.into()), value };
        let (mut fields, mut notes_start) = (Vec::new(), list.start_byte());
        for declaration in children(list).into_iter().filter(|child| child.kind() == "field_declaration") {
            // Go's tag follows the field, and Rust's attributes stand before it.
            let notes = &self.text(list)[notes_start - list.start_byte()..declaration.end_byte() - list.start_byte()];
            notes_start = declaration.end_byte();
            let Some((name, kind)) = field(declaration, &["name"]).zip(field(declaration, &["type"])) else { continue };
            let declared = [
                ("name", Some(NAME.find(notes).map_or(self.text(name), |found| found.value()))),
                ("type", Some(self.text(kind))),
                ("description", DESCRIPTION.find(notes).map(|found| found.value())),
            ];
            let declared = declared.into_iter().filter_map(|(key, text)| Some(named(key, Expr::Text(text?.into()))));
            fields.push(named(self.text(name), Expr::Items(declared.collect())));
        }
        Some(Expr::Name(RECORD_FIELDS.into()).declare(Expr::Items(fields), line(node)))
    }
}
