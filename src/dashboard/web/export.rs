//! Whole lists as CSV, in which no cell is a formula.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::Value;

use super::App;
use super::input::Query;
use super::problem::Result;
use crate::dashboard::store::{self, Caller, FindingFilter, Page, Paging, ServerFilter};
use crate::text::escape_control;

const SERVER_COLUMNS: &str = "id name version category verdict risk_score tools tools_reached critical high medium low info \
                              accepted audited_at changed audits description unlisted ignored denials in_use";
const FINDING_COLUMNS: &str =
    "server_id server audit_id severity rule subject object message fingerprint accepted_because lapsed_reason method";

pub async fn servers(State(app): State<App>, _: Caller, Query(filter): Query<ServerFilter>) -> Result<Response> {
    export("servers", SERVER_COLUMNS, |paging| app.store.servers(&filter, paging)).await
}

pub async fn findings(State(app): State<App>, _: Caller, Query(filter): Query<FindingFilter>) -> Result<Response> {
    export("findings", FINDING_COLUMNS, |paging| app.store.findings(&filter, paging)).await
}

async fn export<T: Serialize, F>(name: &str, columns: &str, fetch: impl Fn(Paging) -> F) -> Result<Response>
where
    F: Future<Output = store::Result<Page<T>>>,
{
    // Every cell is quoted, so that a spreadsheet that splits at `;` finds no new cell in one.
    let mut sheet = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    let mut write = |row: Vec<String>| sheet.write_record(row).expect("writing to memory cannot fail");
    write(columns.split(' ').map(String::from).collect());
    let mut next = Some(1);
    while let Some(page) = next {
        let found = fetch(Paging { page, ..Paging::MAX }).await?;
        for item in found.items.iter().map(|item| serde_json::json!(item)) {
            write(columns.split(' ').map(|column| cell(&item[column])).collect());
        }
        next = found.next_page;
    }
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\"")),
    ];
    Ok((headers, sheet.into_inner().unwrap_or_default()).into_response())
}

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) => {
            format!("'{}", escape_control(text))
        }
        Value::String(text) => escape_control(text).into_owned(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
