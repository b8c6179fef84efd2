//! Lists, a page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Sql, sql};

const MAX_PAGE_ITEMS: u32 = 1000;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Paging {
    /// From 1.
    pub page: u32,
    /// At most 1000.
    pub per_page: u32,
}

impl Default for Paging {
    fn default() -> Self {
        Self { page: 1, per_page: 50 }
    }
}

impl Paging {
    pub const MAX: Self = Self { page: 1, per_page: MAX_PAGE_ITEMS };

    fn clamped(self) -> Self {
        Self { page: self.page.max(1), per_page: self.per_page.clamp(1, MAX_PAGE_ITEMS) }
    }

    pub(super) fn limit(self) -> Sql {
        let Self { page, per_page } = self.clamped();
        sql!("LIMIT ? OFFSET ?", i64::from(per_page), i64::from(page - 1) * i64::from(per_page))
    }

    /// For a list that is short enough to be read whole.
    pub fn slice<T>(self, all: Vec<T>) -> Page<T> {
        let (Self { page, per_page }, total) = (self.clamped(), all.len() as i64);
        let items = all.into_iter().skip((page - 1) as usize * per_page as usize).take(per_page as usize);
        self.of(items.collect(), Some(total))
    }

    pub fn of<T>(self, items: Vec<T>, total: Option<i64>) -> Page<T> {
        let (Self { page, per_page }, total) = (self.clamped(), total.unwrap_or_default());
        let next_page = (i64::from(page) * i64::from(per_page) < total).then(|| page + 1);
        Page { items, total, page, per_page, next_page }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// On all pages.
    pub total: i64,
    pub page: u32,
    pub per_page: u32,
    /// Null on the last page.
    pub next_page: Option<u32>,
}

impl<T> Page<T> {
    pub fn pages(&self) -> u64 {
        self.total.unsigned_abs().div_ceil(self.per_page.into()).max(1)
    }

    pub fn is_past_the_end(&self) -> bool {
        u64::from(self.page) > self.pages()
    }

    pub fn counted(&self, noun: &str) -> String {
        crate::text::counted(self.total as usize, noun)
    }
}
