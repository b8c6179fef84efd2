//! Follows a list from page to page, and decides when it has ended.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::model::manifest::Section;
use crate::text::sha256;

const MAX_PAGES: usize = 2_000;
const MAX_ITEMS: usize = 20_000;

#[derive(Debug, PartialEq)]
pub enum PageStatus {
    More,
    Done,
    CutShort(String),
}

pub struct Pages {
    section: Section,
    pub items: Vec<Value>,
    cursor: Option<Value>,
    used_cursors: HashSet<String>,
    seen: HashSet<String>,
    pages: usize,
}

impl Pages {
    pub fn new(section: Section) -> Self {
        Self { section, items: Vec::new(), cursor: None, used_cursors: HashSet::new(), seen: HashSet::new(), pages: 0 }
    }

    pub fn method(&self) -> &'static str {
        match self.section {
            Section::Tools => "tools/list",
            Section::Resources => "resources/list",
            Section::ResourceTemplates => "resources/templates/list",
            Section::Prompts => "prompts/list",
        }
    }

    pub fn params(&self) -> Value {
        self.cursor.as_ref().map_or_else(|| json!({}), |cursor| json!({"cursor": cursor}))
    }

    pub fn is_at_start(&self) -> bool {
        self.pages == 0
    }

    /// An empty cursor is valid by the specification, but many servers use it to mean the end. It is followed, and a
    /// failure or a repeat after it counts as the end.
    pub fn may_be_past_the_end(&self) -> bool {
        self.cursor.as_ref().is_some_and(|cursor| cursor == "")
    }

    pub fn add(&mut self, mut page: Value) -> PageStatus {
        let items = match page.get_mut(self.section.field()).map(Value::take) {
            Some(Value::Array(items)) => items,
            // Go prints an empty list this way.
            Some(Value::Null) => Vec::new(),
            _ if self.may_be_past_the_end() => return PageStatus::Done,
            _ => return PageStatus::CutShort(format!("the reply has no list of {}", self.section.field())),
        };
        let hashed = items.into_iter().map(|item| (sha256(item.to_string()), item));
        let (hashes, new): (Vec<_>, Vec<_>) = hashed.filter(|(hash, _)| !self.seen.contains(hash)).unzip();
        let was_past_the_end = self.may_be_past_the_end();
        let has_advanced = !new.is_empty();
        self.seen.extend(hashes);
        self.items.extend(new);
        self.pages += 1;
        self.cursor = page.get("nextCursor").filter(|cursor| !cursor.is_null()).cloned();
        if self.items.len() > MAX_ITEMS {
            self.items.truncate(MAX_ITEMS);
            return PageStatus::CutShort(format!("it has over {MAX_ITEMS} items"));
        }
        let Some(cursor) = &self.cursor else { return PageStatus::Done };
        let is_repeat = !self.used_cursors.insert(sha256(cursor.to_string()));
        match is_repeat && !has_advanced {
            true if was_past_the_end || self.may_be_past_the_end() => PageStatus::Done,
            true => PageStatus::CutShort("its cursor never advances".to_owned()),
            false if self.pages >= MAX_PAGES => PageStatus::CutShort(format!("it has over {MAX_PAGES} pages")),
            false => PageStatus::More,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of items, and how the listing ended.
    fn follow(serve: impl Fn(&Value) -> Value) -> (usize, PageStatus) {
        let mut pages = Pages::new(Section::Tools);
        loop {
            match pages.add(serve(&pages.params()["cursor"])) {
                PageStatus::More => {}
                end => return (pages.items.len(), end),
            }
        }
    }

    #[test]
    fn an_empty_cursor_may_be_real_or_the_end() {
        let second_page = |cursor: &Value| match cursor.as_str() {
            None => json!({"tools": [{"name": "a"}], "nextCursor": ""}),
            Some(_) => json!({"tools": [{"name": "b"}]}),
        };
        assert_eq!(follow(second_page), (2, PageStatus::Done));
        assert_eq!(follow(|_| json!({"tools": [{"name": "a"}], "nextCursor": ""})), (1, PageStatus::Done));
        let back_to_the_start = |cursor: &Value| match cursor.as_str() {
            Some("2") => json!({"tools": [{"name": "b"}], "nextCursor": ""}),
            _ => json!({"tools": [{"name": "a"}], "nextCursor": "2"}),
        };
        assert_eq!(follow(back_to_the_start), (2, PageStatus::Done));
    }

    #[test]
    fn a_list_without_end_is_cut_short() {
        let stuck = follow(|_| json!({"tools": [{"name": "a"}], "nextCursor": "x"}));
        assert_eq!(stuck, (1, PageStatus::CutShort("its cursor never advances".to_owned())));
        let endless = follow(|cursor| json!({"tools": [], "nextCursor": cursor.as_u64().unwrap_or(0) + 1}));
        assert_eq!(endless, (0, PageStatus::CutShort("it has over 2000 pages".to_owned())));
    }
}
