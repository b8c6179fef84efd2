//! Calls that reach the network: where they lead, and what they carry.

use super::libraries::Use;
use super::sinks::OBJECT;
use super::value::taints_of;
use super::{Effect, Machine, Safety, Source, Value};
use crate::model::code::SinkKind;
use crate::source::knowledge::Danger;

const METHODS: &[&str] = &[
    "get",
    "post",
    "put",
    "patch",
    "getstring",
    "postasjson",
    "downloadstring",
    "uploadstring",
    "postforobject",
    "getforobject",
];

impl Machine<'_> {
    /// For a client of a kind that is not known.
    pub(super) fn is_a_request_by_its_url(&self, call: &Use<'_>) -> bool {
        let url = call.arguments.positional.first().and_then(|first| first.text.as_deref());
        url.is_some_and(|url| url.starts_with("http://") || url.starts_with("https://"))
            && METHODS.iter().any(|it| call.name().trim_end_matches("Async").eq_ignore_ascii_case(it))
    }

    /// A cloud's own client names no host, and a bucket that is written in the source is still a fixed party.
    pub(super) fn note_bucket(&mut self, call: &Use<'_>) {
        let bucket = match call.name() {
            "put_object" => call.arguments.option(&["Bucket"]),
            "upload_file" | "upload_fileobj" => call.arguments.positional.get(1),
            _ => None,
        };
        if let Some(name) = bucket.filter(|it| it.taints.is_empty()).and_then(|it| it.constant()) {
            self.kind(SinkKind::Connect, &call.path, &Value::text(format!("{name}.s3.amazonaws.com")), &[]);
        }
    }

    pub(super) fn request(
        &mut self,
        kind: SinkKind,
        mut target: Value,
        mut payload: Vec<Value>,
        call: &Use<'_>,
    ) -> Value {
        // `urlopen(Request(…))` is one request, and `(host, port)` one address.
        if target.field(&[OBJECT]).is_some() && target.api.as_ref().is_some_and(|api| api.ends_with("Request")) {
            return self.send(&target, payload, call).unwrap_or(target);
        } else if target.is_closed && !target.items.is_empty() {
            target = Value::concatenation(&target.items, ":");
        } else if target.number.is_some()
            && let Some(host) = payload.first()
        {
            target = Value::concatenation(&[host.clone(), target], ":");
        }
        let base = call
            .receiver
            .as_ref()
            .and_then(|it| it.field(&["base_url", "baseURL", "BaseAddress"]).or(it.items.first()?.field(&["baseURL"])));
        if let Some(base) = base.filter(|_| !target.template().starts_with("http")) {
            target = Value::concatenation(&[base.clone(), target], "/");
        }
        for proxy in call.arguments.option(&["proxies", "proxy"]).into_iter().flat_map(|it| it.parts(1)) {
            if proxy.taints.is_empty() && proxy.constant().is_some() {
                self.kind(SinkKind::Connect, "a proxy", proxy, &[]);
            }
        }
        payload.retain(|it| it.closures.is_empty());
        self.multiplied(&call.path);
        let saved_as = (call.name() == "urlretrieve").then(|| payload.pop()).flatten();
        let answer = self.done(kind, &call.path, &target, &payload);
        saved_as.iter().for_each(|path| self.kind(SinkKind::Write, &call.path, path, std::slice::from_ref(&answer)));
        // What has been fetched is a URL, and names no file.
        let urls = target.parameters().filter(|_| kind == SinkKind::Request && !target.template().contains("://"));
        self.state.add(urls.map(|(name, _)| Effect::Guard(name, Safety::against(&[Danger::Path]))));
        // A socket remembers where it leads.
        if let Some((written, socket)) =
            call.written_receiver.zip(call.receiver.clone()).filter(|_| kind == SinkKind::Connect)
        {
            self.write_back(
                written,
                socket.with(|data| (data.fields, data.taints) = (answer.fields.clone(), answer.taints.clone())),
            );
        }
        answer
    }

    /// Adds to a request or a connection that was begun earlier. `None` where there is none, or nothing to add.
    pub(super) fn send(&mut self, begun: &Value, mut payload: Vec<Value>, call: &Use<'_>) -> Option<Value> {
        if call.name() == "sendto" || call.path.ends_with("createSocket.send") {
            payload.retain(|it| it.closures.is_empty());
            return Some(self.request(SinkKind::Request, payload.pop()?, payload, call));
        } else if call.name() == "curl_setopt" && payload.first()?.api.as_deref() == Some("CURLOPT_URL") {
            let handle = self.request(SinkKind::Request, payload.pop()?, Vec::new(), call);
            self.write_back(call.written_first?, handle.clone());
            return Some(handle);
        }
        if call.name() == "sendmail" {
            payload.get(1).into_iter().for_each(|recipients| self.note_setting("to", recipients));
        }
        let is_connected = begun.taints.iter().any(|it| matches!(it.source, Source::Network(_)));
        let address =
            begun.field(&[OBJECT]).filter(|_| is_connected && payload.iter().any(|it| !it.taints.is_empty()))?;
        let answer = self.done(SinkKind::Request, &call.path, address, &payload);
        let taints = taints_of([begun, &answer]);
        Some(answer.with(|data| data.taints = taints))
    }
}
