//! A server's verdict as an image. It needs no token, so that a README can show it.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::App;
use super::input::Params;
use super::problem::{Problem, Result};
use crate::model::report::Verdict;

const LABEL_WIDTH: usize = 82;

pub async fn show(State(app): State<App>, Params(key): Params<String>) -> Result<impl IntoResponse> {
    let verdict = app.store.verdict_of_badge(key.trim_end_matches(".svg")).await?.ok_or(Problem::missing("badge"))?;
    let colour = match verdict {
        Verdict::Allow => "#146c38",
        Verdict::Conditional => "#855600",
        Verdict::Inconclusive => "#6b7280",
        Verdict::Block => "#b8201c",
    };
    let word_width = 16 + 8 * verdict.to_string().len();
    let (width, label_at, word_at) = (LABEL_WIDTH + word_width, LABEL_WIDTH / 2, LABEL_WIDTH + word_width / 2);
    let image = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img" aria-label="mcp-behave: {verdict}">
<rect width="{width}" height="20" rx="3" fill="{colour}"/><rect width="{LABEL_WIDTH}" height="20" rx="3" fill="#1b2230"/>
<g fill="#fff" font-family="Verdana,sans-serif" font-size="11" text-anchor="middle">
<text x="{label_at}" y="14">mcp-behave</text><text x="{word_at}" y="14">{verdict}</text></g></svg>"##
    );
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], image))
}
