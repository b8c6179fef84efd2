//! Statements that both databases understand, and their rows as structs.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Column, Executor, Row, ValueRef};

use super::Result;

/// Far under what either database allows in one statement.
const MAX_ROWS_PER_INSERT: usize = 500;

#[derive(Clone)]
pub enum Parameter {
    Number(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl From<i64> for Parameter {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<usize> for Parameter {
    fn from(count: usize) -> Self {
        Self::Number(count.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&str> for Parameter {
    /// PostgreSQL refuses NUL in a text.
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<&String> for Parameter {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Parameter {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

macro_rules! parameters {
    ($($value:expr),* $(,)?) => { vec![$($crate::dashboard::store::sql::Parameter::from($value)),*] };
}

/// Each `?` stands for the next value.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::dashboard::store::sql::Sql::default().then($text, $crate::dashboard::store::sql::parameters![$($value),*])
    };
}
pub(super) use {parameters, sql};

/// Its text is made of literals alone, so nothing that was pushed can become part of it.
#[derive(Clone, Default)]
pub struct Sql {
    text: String,
    parameters: Vec<Parameter>,
}

impl Sql {
    pub fn then(mut self, text: &'static str, parameters: Vec<Parameter>) -> Self {
        self.text.extend([text, " "]);
        self.parameters.extend(parameters);
        self
    }

    /// A condition that holds only if there is a value for it.
    pub fn when(self, condition: &'static str, value: Option<impl Into<Parameter>>) -> Self {
        match value {
            Some(value) => self.then(condition, vec![value.into()]),
            None => self,
        }
    }

    /// A condition that holds if the column has any of the texts in it, or if there are none.
    pub fn holding_any(self, column: &'static str, texts: &[String]) -> Self {
        let alternative = |sql: Self, (at, text): (usize, &String)| {
            let start = sql.then(if at == 0 { "AND (" } else { "OR" }, Vec::new()).then(column, Vec::new());
            start.then("LIKE ? ESCAPE '!'", vec![containing(text).into()])
        };
        texts.iter().enumerate().fold(self, alternative).then(if texts.is_empty() { "" } else { ")" }, Vec::new())
    }

    pub fn join(mut self, rest: Self) -> Self {
        self.text += &rest.text;
        self.parameters.extend(rest.parameters);
        self
    }

    fn query(self) -> Query<'static, Any, AnyArguments> {
        let numbered =
            |(number, part): (usize, &str)| if number == 0 { part.to_owned() } else { format!("${number}{part}") };
        let text: String = self.text.split('?').enumerate().map(numbered).collect();
        self.parameters.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, parameter| match parameter {
            Parameter::Number(number) => query.bind(number),
            Parameter::Text(text) => query.bind(text),
            Parameter::Bytes(bytes) => query.bind(bytes),
        })
    }

    /// Returns how many rows it changed.
    pub async fn run<'e>(self, executor: impl Executor<'e, Database = Any>) -> Result<u64> {
        Ok(self.query().execute(executor).await?.rows_affected())
    }

    pub async fn all<'e, T: DeserializeOwned>(self, executor: impl Executor<'e, Database = Any>) -> Result<Vec<T>> {
        self.query().fetch_all(executor).await?.iter().map(by_column_name).collect()
    }

    pub async fn first<'e, T: DeserializeOwned>(
        self,
        executor: impl Executor<'e, Database = Any>,
    ) -> Result<Option<T>> {
        Ok(self.all(executor).await?.into_iter().next())
    }

    /// The first column of the first row.
    pub async fn value<'e, T>(self, executor: impl Executor<'e, Database = Any>) -> Result<Option<T>>
    where
        T: for<'r> sqlx::Decode<'r, Any> + sqlx::Type<Any>,
    {
        Ok(self.query().fetch_all(executor).await?.first().map(|row| row.try_get(0)).transpose()?)
    }
}

fn by_column_name<T: DeserializeOwned>(row: &AnyRow) -> Result<T> {
    let mut fields = Map::new();
    for column in row.columns() {
        let (at, raw) = (column.ordinal(), row.try_get_raw(column.ordinal())?);
        let value = match raw.is_null() {
            true => Value::Null,
            false if raw.type_info().kind().is_integer() => row.try_get::<i64, _>(at)?.into(),
            false => row.try_get::<String, _>(at)?.into(),
        };
        fields.insert(column.name().to_owned(), value);
    }
    Ok(serde_json::from_value(fields.into())?)
}

pub async fn insert_all(executor: &mut AnyConnection, start: &'static str, rows: &[Vec<Parameter>]) -> Result<()> {
    for chunk in rows.chunks(MAX_ROWS_PER_INSERT) {
        let places = format!("({})", vec!["?"; chunk[0].len()].join(","));
        let values = Sql { text: vec![places; chunk.len()].join(","), parameters: chunk.concat() };
        sql!(start).then("VALUES", Vec::new()).join(values).run(&mut *executor).await?;
    }
    Ok(())
}

/// A `LIKE … ESCAPE '!'` pattern for any text that holds this one.
pub fn containing(text: &str) -> String {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}
