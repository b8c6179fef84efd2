//! A node's children by the names of their fields. tree-sitter would compare a name with every field's, each time.

use std::cell::RefCell;

use foldhash::HashMap;
use tree_sitter::{Language, Node};

thread_local!(static NUMBERS: RefCell<HashMap<String, u16>> = RefCell::default());

/// For the nodes that this thread reads from now on.
pub fn use_grammar(grammar: &Language) {
    let named = |number| Some((grammar.field_name_for_id(number)?.to_owned(), number));
    NUMBERS.set((1..=grammar.field_count() as u16).filter_map(named).collect());
}

/// The first of these fields that the node has.
pub fn field<'n>(node: Node<'n>, names: &[&str]) -> Option<Node<'n>> {
    NUMBERS.with_borrow(|numbers| names.iter().find_map(|name| node.child_by_field_id(*numbers.get(*name)?)))
}
