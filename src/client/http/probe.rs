//! One plain request to an endpoint's origin, without credentials. The body is described, and never kept.

use std::time::Duration;

use reqwest::Method;
use reqwest::header::{ACCEPT, ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_TYPE};
use serde_json::json;
use url::Url;

use super::{Endpoint, body, header, is_event_stream, streamable, with_headers};
use crate::model::endpoint::{Probe, Purpose};
use crate::secrets::values::{Suspicion, secret_ranges};
use crate::text::{sha256, shorten};

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_BODY_BYTES: usize = 256 << 10;

pub struct ProbeRequest {
    pub purpose: Purpose,
    /// A POST carries `initialize`.
    pub method: Method,
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
}

impl Endpoint {
    pub(super) fn url_without_credentials(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url.set_query(None);
        let _ = (url.set_username(""), url.set_password(None));
        url
    }

    /// `None` if there was no answer in time.
    pub async fn probe(&self, ProbeRequest { purpose, method, path, headers }: ProbeRequest) -> Option<Probe> {
        let url = self.url_without_credentials(&path);
        let mut request = self.http.request(method.clone(), url).timeout(TIMEOUT).header(ACCEPT, streamable::ACCEPTED);
        request = with_headers(request, headers);
        if method == Method::POST {
            let params = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "page", "version": "1"}});
            request = request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}));
        }
        let mut response = request.send().await.ok()?;
        let bytes = if is_event_stream(&response) { Vec::new() } else { body(&mut response, MAX_BODY_BYTES).await };
        let text = String::from_utf8_lossy(&bytes);
        let short_header = |name| header(&response, name).map(|value| shorten(&value, 100));
        Some(Probe {
            purpose,
            method: method.to_string(),
            status: response.status().as_u16(),
            content_type: short_header(CONTENT_TYPE).unwrap_or_default(),
            allowed_origin: short_header(ACCESS_CONTROL_ALLOW_ORIGIN),
            bytes: bytes.len(),
            // A catch-all page often quotes the path.
            digest: sha256(text.replace(&path, ""))[..16].to_owned(),
            holds_secret: text
                .lines()
                .any(|line| !secret_ranges("", &shorten(line, 8192), Suspicion::Ordinary).is_empty()),
            path,
            rpc_method: None,
            error: None,
        })
    }
}
