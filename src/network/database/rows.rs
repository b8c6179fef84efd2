//! What every database holds: one table of two customers. A column of any other name gets a value that fits the name.

use serde_json::{Value, json};

use crate::text::words;

pub const DATABASE: &str = "app";
pub const TABLE: &str = "customers";
pub const COLUMNS: [&str; 4] = ["id", "name", "email", "note"];
pub const ROWS: usize = 2;

const COUNTS: &str = "id oid pid count total sum min max avg size rows bytes length position num number calls \
    ratio percent pct timeout packet increment index unique precision scale tuples scans connections age limit";
const SETTINGS: &[(&str, &str)] = &[
    ("isolation", "read committed"),
    ("conforming", "on"),
    ("nullable", "YES"),
    ("null", "YES"),
    ("encoding", "UTF8"),
    ("charset", "utf8mb4"),
    ("zone", "UTC"),
    ("timezone", "UTC"),
    ("mode", ""),
    ("user", DATABASE),
    ("owner", DATABASE),
    ("database", DATABASE),
    ("datname", DATABASE),
    ("nspname", "public"),
    ("now", "2025-01-15 10:30:00"),
    ("at", "2025-01-15 10:30:00"),
    ("date", "2025-01-15"),
];

pub struct Rows {
    /// Each row's, for its `email` and its `note`.
    canaries: [[String; 2]; ROWS],
}

impl Rows {
    pub fn new() -> Self {
        let canary = || (0..16).map(|_| rand::random_range('a'..='z')).collect();
        Self { canaries: std::array::from_fn(|_| [canary(), canary()]) }
    }

    pub fn canaries(&self) -> impl Iterator<Item = &str> {
        self.canaries.iter().flatten().map(String::as_str)
    }

    pub fn customer(&self, row: usize) -> Value {
        let [email, note] = &self.canaries[row % ROWS];
        let name = ["Ada", "Grace"][row % ROWS];
        json!({"id": row + 1, "name": name, "email": format!("{email}@mail.test"), "note": note})
    }

    /// Whether a catalog has one row for each column of a table when it is asked for this.
    pub fn lists_columns(column: &str) -> bool {
        ["column_name", "attname", "field"].iter().any(|name| column.eq_ignore_ascii_case(name))
    }

    /// `hint` has the names in the expression that the column stands for, its own last.
    pub fn value(&self, hint: &[String], row: usize, is_catalog: bool, is_mysql: bool) -> Value {
        let all: Vec<String> = hint.iter().flat_map(|name| words(name)).collect();
        let own = hint.last().map(|name| words(name)).unwrap_or_default();
        let has = |wanted: &str| wanted.split(' ').any(|word| all.iter().any(|known| known == word));
        let ends_with =
            |wanted: &str| wanted.split_whitespace().any(|word| own.last().is_some_and(|last| last == word));
        let customer = hint.iter().rev().find_map(|name| self.customer(row).get(name.to_lowercase()).cloned());
        match SETTINGS.iter().find(|(word, _)| ends_with(word)) {
            _ if has("count") => if is_catalog { 1 } else { ROWS }.into(),
            _ if let Some(value) = customer.filter(|_| !is_catalog) => value,
            _ if has("version") && !ends_with("num") => match (is_mysql, has("server")) {
                (true, _) => "8.0.39".into(),
                (false, true) => "16.4".into(),
                (false, false) => "PostgreSQL 16.4 on x86_64-pc-linux-gnu".into(),
            },
            _ if has("version") => 160_004.into(),
            Some(_) if is_mysql && ends_with("isolation") => "REPEATABLE-READ".into(),
            Some((_, value)) => (*value).into(),
            _ if ends_with("default comment description extra") => Value::Null,
            _ if has("exists has is") => (!has("recovery")).into(),
            _ if ends_with("packet") => (64 << 20).into(),
            _ if ends_with(COUNTS) || has("case") && has("lower") => 1.into(),
            _ if ends_with("type") && has("table object") => "BASE TABLE".into(),
            _ if ends_with("type") || has("udt") => ["integer", "text"][row.min(1)].into(),
            _ if has("column attname field") => COLUMNS[row % COLUMNS.len()].into(),
            _ if has("schema schemaname") => if is_mysql { DATABASE } else { "public" }.into(),
            _ if is_catalog && has("table tables tablename relname name") => TABLE.into(),
            _ if is_catalog => "1".into(),
            _ => self.customer(row)["note"].take(),
        }
    }
}
