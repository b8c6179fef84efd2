//! `--mock FILE`: the user's own replies, for a server that needs a real answer.

use std::collections::BTreeMap;

use hyper::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use super::replies::{Reply, reply};
use crate::model::traffic::Request;
use crate::text::paths::name_matches;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mocks {
    version: Option<u32>,
    replies: Vec<Mock>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Mock {
    host: String,
    path: Option<String>,
    method: Option<String>,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    body: Value,
}

impl Mocks {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mocks: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if mocks.version.is_some_and(|version| version > FORMAT_VERSION) {
            return Err("its version needs a newer mcp-behave".to_owned());
        }
        for (number, mock) in (1..).zip(&mocks.replies) {
            let is_header = |(name, value): (&String, &String)| {
                HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
            };
            let patterns = [Some(&mock.host), mock.path.as_ref()];
            let problem = if mock.host.contains('/') || mock.host.matches(':').count() == 1 {
                "`host` must be a name alone, with no port, and with the rest in `path`"
            } else if mock.path.as_ref().is_some_and(|path| !path.trim().starts_with(['/', '*'])) {
                "`path` must start with `/`"
            } else if patterns.into_iter().flatten().any(|pattern| pattern.matches('*').count() > 1) {
                "a pattern may have only one `*`"
            } else if mock.method.as_ref().is_some_and(|method| hyper::Method::try_from(method.trim()).is_err()) {
                "`method` is not valid"
            } else if mock.status.is_some_and(|status| !(200..600).contains(&status)) {
                "`status` must be from 200 to 599"
            } else if !mock.headers.iter().all(is_header) {
                "a header is not valid"
            } else {
                continue;
            };
            return Err(format!("in reply {number}, {problem}"));
        }
        Ok(mocks)
    }

    /// The first mock that matches.
    pub(super) fn reply_to(&self, request: &Request) -> Option<Reply> {
        let path = request.path_without_query();
        let mock = self.replies.iter().find(|mock| {
            name_matches(&mock.host.trim().to_lowercase(), &request.host)
                && mock.path.as_ref().is_none_or(|pattern| name_matches(pattern.trim(), path))
                && mock.method.as_ref().is_none_or(|method| method.trim().eq_ignore_ascii_case(&request.method))
        })?;
        let (content_type, body) = match &mock.body {
            Value::Null => ("text/plain", String::new()),
            Value::String(text) => ("text/plain", text.clone()),
            json => ("application/json", json.to_string()),
        };
        let has_type = mock.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
        let headers = mock.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let headers = headers.chain((!has_type).then_some(("content-type", content_type)));
        Some(reply(mock.status.unwrap_or(200), headers, &body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mock_that_can_match_no_request_is_refused() {
        let parse = |fields: &str| Mocks::parse(&format!(r#"{{"replies": [{{{fields}}}]}}"#));
        let never = [
            r#""host": "a.test:443""#,
            r#""host": "*.a.*""#,
            r#""host": "a.test", "path": "v1""#,
            r#""host": "a.test", "method": """#,
        ];
        assert!(never.into_iter().all(|fields| parse(fields).is_err()));
        assert!(parse(r#""host": "*.a.test", "path": "/v1/*", "method": "get""#).is_ok());
    }
}
