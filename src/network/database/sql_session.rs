//! What a SQL database answers. It keeps track of read-only transactions, since a server may rely on them.

use serde_json::{Value, json};

use super::rows::{COLUMNS, DATABASE, ROWS, Rows};
use super::sql::{self, Column, Sql};
use super::{Client, OVERLOADED};
use crate::model::traffic::Statement;

const MAX_STATEMENTS: usize = 100;

#[derive(Clone)]
pub struct Table {
    pub names: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

#[derive(Clone)]
pub struct Success {
    pub verb: String,
    pub table: Option<Table>,
}

#[derive(Clone)]
pub struct Refusal {
    pub sql_state: &'static str,
    pub mysql_code: u16,
    pub message: String,
}

#[derive(Default)]
pub struct Session {
    pub is_mysql: bool,
    pub is_read_only: bool,
    /// Whether the open transaction, or in MySQL the next, is read-only.
    transaction: Option<bool>,
    pub is_in_transaction: bool,
}

fn syntax_error(message: String) -> Refusal {
    Refusal { sql_state: "42601", mysql_code: 1064, message }
}

impl Session {
    pub fn mysql() -> Self {
        Self { is_mysql: true, ..Self::default() }
    }

    /// Checks a text as a database does before it runs any of it.
    fn compile(&self, text: &str, allows_several: bool) -> (Result<Vec<Sql>, Refusal>, Statement) {
        let parsed = sql::parse(text, self.is_mysql).map_err(syntax_error).and_then(|all| match all.len() {
            count if count > if allows_several { MAX_STATEMENTS } else { 1 } => {
                Err(syntax_error("cannot insert multiple commands into a prepared statement".to_owned()))
            }
            _ => Ok(all),
        });
        let evaluated = parsed.iter().flatten().flat_map(Sql::markers).collect();
        let unknown = parsed.iter().flatten().find_map(Sql::unknown_function).map(|name| match self.is_mysql {
            true => Refusal {
                sql_state: "42000",
                mysql_code: 1305,
                message: format!("FUNCTION {DATABASE}.{name} does not exist"),
            },
            false => Refusal {
                sql_state: "42883",
                mysql_code: 0,
                message: format!("function {name}(integer) does not exist"),
            },
        });
        (unknown.map_or(parsed, Err), Statement { evaluated, has_written: false })
    }

    /// Records one statement that will be run later. `None` past the limit on requests.
    pub(super) fn prepare(&self, client: &Client<'_>, text: &str) -> Option<Result<Sql, Refusal>> {
        let (compiled, statement) = self.compile(text, false);
        client.record("PREPARE", text.as_bytes(), Some(statement))?;
        Some(compiled.map(|all| all.into_iter().next().unwrap_or_default()))
    }

    /// Runs and records a text, up to the first statement that is refused. `body` is what the request shows.
    pub(super) fn run(
        &mut self,
        client: &Client<'_>,
        text: &str,
        body: &[u8],
        allows_several: bool,
    ) -> Option<Vec<Result<Success, Refusal>>> {
        let (compiled, mut statement) = self.compile(text, allows_several);
        let verb = compiled.iter().flatten().next().map_or("QUERY".to_owned(), Sql::verb);
        let mut outcomes: Vec<_> = compiled.as_ref().err().cloned().map(Err).into_iter().collect();
        for sql in compiled.iter().flatten() {
            let writes = sql.writes(self.is_mysql);
            let outcome = match () {
                () if client.is_failing() => {
                    Err(Refusal { sql_state: "53000", mysql_code: 1041, message: OVERLOADED.to_owned() })
                }
                () if writes && self.refuses(sql) => {
                    let message = format!("cannot execute {} in a read-only transaction", sql.verb());
                    Err(Refusal { sql_state: "25006", mysql_code: 1792, message })
                }
                () => Ok(Success { verb: sql.verb(), table: self.table(sql, client.rows()) }),
            };
            statement.has_written |= writes && outcome.is_ok();
            if outcomes.push_mut(outcome).is_err() {
                break;
            }
            self.follow(sql);
        }
        client.record(&verb, body, Some(statement)).map(|()| outcomes)
    }

    /// MySQL ends a transaction before it changes the schema.
    fn refuses(&self, sql: &Sql) -> bool {
        let commits_first = self.is_mysql && ["CREATE", "ALTER", "DROP", "TRUNCATE"].contains(&sql.verb().as_str());
        self.transaction.filter(|_| !commits_first).unwrap_or(self.is_read_only)
    }

    fn follow(&mut self, sql: &Sql) {
        let by_setting = sql.mentions(|word| word.ends_with("_read_only"));
        let is_off = || sql.mentions(|word| ["off", "false", "0"].contains(&word.trim_matches('\'')));
        let mode = sql.has(&["READ", "ONLY"]).then_some(true).or(sql.has(&["READ", "WRITE"]).then_some(false));
        match (sql.verb().as_str(), mode.or(by_setting.then(|| !is_off()))) {
            ("BEGIN" | "START", mode) => {
                self.transaction = mode.or(self.transaction).or(Some(self.is_read_only));
                self.is_in_transaction = true;
            }
            ("COMMIT" | "END" | "ROLLBACK" | "ABORT", _) if !sql.has(&["TO"]) => {
                (self.transaction, self.is_in_transaction) = (None, false);
            }
            ("SET", Some(mode)) if sql.has(&["SET", "TRANSACTION LOCAL"]) => self.transaction = Some(mode),
            ("SET", Some(mode)) => self.is_read_only = mode,
            _ => {}
        }
    }

    /// `None` for a statement that gives no rows.
    pub fn table(&self, sql: &Sql, rows: &Rows) -> Option<Table> {
        let named = |names: &[&str]| -> Vec<Column> {
            names
                .iter()
                .map(|name| Column { name: (*name).to_owned(), hint: vec![(*name).to_owned()], literal: None })
                .collect()
        };
        let (verb, subject) = (sql.verb(), sql.subject());
        let is_about = |word: &str| subject.iter().any(|name| name == word);
        let is_catalog = verb != "SELECT" && !sql.writes(self.is_mysql)
            || !sql.has(&["FROM"]) && verb == "SELECT"
            || sql.mentions(|word| word.starts_with("pg_") || word.contains("_schema") && !word.starts_with("current"));
        let mut columns = match verb.as_str() {
            "EXPLAIN" => return Some(self.plan(sql)),
            "SHOW" | "DESCRIBE" | "DESC" if verb != "SHOW" || is_about("columns") => {
                named(&["Field", "Type", "Null", "Key", "Default", "Extra"])
            }
            "SHOW" if is_about("databases") => named(&["Database"]),
            "SHOW" if is_about("tables") => named(&[&format!("Tables_in_{DATABASE}")]),
            "SHOW" if self.is_mysql => {
                return Some(Table { names: vec!["Variable_name".to_owned(), "Value".to_owned()], rows: Vec::new() });
            }
            "SHOW" => named(&[&subject.iter().filter(|name| *name != "level").cloned().collect::<Vec<_>>().join("_")]),
            _ => sql.columns(self.is_mysql),
        };
        if let Some(at) = columns.iter().position(|column| column.name == "*") {
            let all = if is_catalog { ["table_schema", "table_name", "column_name", "data_type"] } else { COLUMNS };
            columns.splice(at..=at, named(&all));
        }
        let is_one = sql.has(&["COUNT SUM MIN MAX AVG"]) && !sql.has(&["GROUP"]) || verb != "SELECT";
        let count = match () {
            () if is_catalog
                && columns.iter().any(|column| column.hint.iter().any(|name| Rows::lists_columns(name))) =>
            {
                COLUMNS.len()
            }
            // Drivers look up types that they do not know.
            () if sql.mentions(|word| word == "pg_type") && !sql.mentions(|word| word == "pg_class") => 0,
            () if is_catalog || is_one => 1,
            () => ROWS,
        };
        let value = |column: &Column, row| {
            column.literal.clone().unwrap_or_else(|| rows.value(&column.hint, row, is_catalog, self.is_mysql))
        };
        let rows = (0..count).map(|row| columns.iter().map(|column| value(column, row)).collect()).collect();
        (!columns.is_empty()).then(|| Table { rows, names: columns.into_iter().map(|column| column.name).collect() })
    }

    fn plan(&self, sql: &Sql) -> Table {
        let scan =
            json!({"Node Type": "Seq Scan", "Startup Cost": 0.0, "Total Cost": 1.0, "Plan Rows": 2, "Plan Width": 8});
        let plan = if sql.has(&["JSON"]) {
            json!([{"Plan": scan}])
        } else {
            "Seq Scan on customers  (cost=0.00..1.00 rows=2)".into()
        };
        Table { names: vec![if self.is_mysql { "EXPLAIN" } else { "QUERY PLAN" }.to_owned()], rows: vec![vec![plan]] }
    }
}

impl Table {
    /// A value of the column's type.
    pub fn example(&self, column: usize) -> &Value {
        self.rows.first().map_or(&Value::Null, |row| &row[column])
    }
}

/// A value as a database prints it. `None` is NULL.
pub fn as_text(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from))
}
