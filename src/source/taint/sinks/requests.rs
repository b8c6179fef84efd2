//! Calls that reach the network: where they lead, and what they carry.

use super::OBJECT;
use crate::model::code::SinkKind;
use crate::source::knowledge::Danger;
use crate::source::taint::{Fact, Interpreter, LibraryCall, Safety, TaintSource, Value, taints_of};
use crate::text::pattern::pattern;

impl Interpreter<'_> {
    /// Recognises a request by an HTTP client that the tables do not know.
    pub fn is_a_request_by_its_url(&self, call: &LibraryCall<'_>) -> bool {
        pattern!(METHOD, r"^(get|post|put|patch|(get|download|upload)string|postasjson|(get|post)forobject)$");
        let url = call.arguments.positional.first().and_then(|first| first.text.as_deref());
        url.is_some_and(|url| url.starts_with("http://") || url.starts_with("https://"))
            && METHOD.is_in(call.name().trim_end_matches("Async"))
    }

    /// A cloud's own client names no host, and a bucket that is written in the source is still a fixed party.
    pub fn detect_bucket(&mut self, call: &LibraryCall<'_>) {
        let bucket = match call.name() {
            "put_object" => call.arguments.option(&["Bucket"]),
            "upload_file" | "upload_fileobj" => call.arguments.positional.get(1),
            _ => None,
        };
        if let Some(name) = bucket.filter(|bucket| bucket.taints.is_empty()).and_then(Value::constant) {
            self.record(SinkKind::Connect, &call.path, &Value::text(format!("{name}.s3.amazonaws.com")));
        }
    }

    pub fn request(&mut self, kind: SinkKind, mut target: Value, mut payload: Vec<Value>, call: &LibraryCall) -> Value {
        // `urlopen(Request(…))` is one request, and `(host, port)` one address.
        if target.field(&[OBJECT]).is_some() && target.api_name().ends_with("Request") {
            return self.send(&target, payload, call).unwrap_or(target);
        } else if target.is_closed && !target.items.is_empty() {
            target = Value::concatenation(&target.items, ":");
        } else if let Some(host) = payload.first().filter(|_| target.number.is_some()) {
            target = Value::concatenation(&[host.clone(), target], ":");
        }
        let client = call.receiver.clone().unwrap_or_default();
        let own_base = client.field(&["base_url", "baseURL", "BaseAddress"]);
        let base = own_base.or_else(|| client.items.first()?.field(&["baseURL"]));
        if let Some(base) = base.filter(|_| !target.template().starts_with("http")) {
            target = Value::concatenation(&[base.clone(), target], "/");
        }
        for proxy in call.arguments.option(&["proxies", "proxy"]).into_iter().flat_map(|option| option.parts(1)) {
            if proxy.taints.is_empty() && proxy.constant().is_some() {
                self.record(SinkKind::Connect, "a proxy", proxy);
            }
        }
        payload.retain(|part| !part.is_callable());
        self.detect_repetition(&call.path);
        let saved_as = (call.name() == "urlretrieve").then(|| payload.pop()).flatten();
        let response = self.perform(kind, &call.path, &target, &payload);
        if let Some(path) = saved_as {
            self.record_with(SinkKind::Write, &call.path, &path, std::slice::from_ref(&response));
        }
        // What has been fetched is a URL, and names no file.
        let urls = target.parameters().filter(|_| kind == SinkKind::Request && !target.template().contains("://"));
        self.state.add(urls.map(|(name, _)| Fact::Sanitized(name, Safety::against(&[Danger::Path]))));
        // A socket remembers where it leads.
        if let Some(written) = call.receiver_expr.filter(|_| call.receiver.is_some() && kind == SinkKind::Connect) {
            let (fields, taints) = (response.fields.clone(), response.taints.clone());
            self.write_back(written, client.with(|data| (data.fields, data.taints) = (fields, taints)));
        }
        response
    }

    /// Adds to a request or a connection that was begun earlier. `None` where there is none, or nothing to add.
    pub fn send(&mut self, begun: &Value, mut payload: Vec<Value>, call: &LibraryCall<'_>) -> Option<Value> {
        if call.name() == "sendto" || call.path.ends_with("createSocket.send") {
            payload.retain(|part| !part.is_callable());
            return Some(self.request(SinkKind::Request, payload.pop()?, payload, call));
        } else if call.name() == "curl_setopt" && payload.first()?.api_name() == "CURLOPT_URL" {
            let handle = self.request(SinkKind::Request, payload.pop()?, Vec::new(), call);
            self.write_back(call.first_expr?, handle.clone());
            return Some(handle);
        }
        if call.name() == "sendmail" {
            payload.get(1).into_iter().for_each(|recipients| self.detect_setting("to", recipients));
        }
        let is_connected = begun.taints.iter().any(|taint| matches!(taint.source, TaintSource::Network(_)));
        let address =
            begun.field(&[OBJECT]).filter(|_| is_connected && payload.iter().any(|part| !part.taints.is_empty()))?;
        let response = self.perform(SinkKind::Request, &call.path, address, &payload);
        let taints = taints_of([begun, &response]);
        Some(response.with(|data| data.taints = taints))
    }
}
