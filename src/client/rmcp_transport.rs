//! Adapts a link to rmcp. rmcp's types would drop unknown fields and refuse a page for one odd tool, so results reach
//! it as opaque JSON.

use std::io;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, CustomRequest, CustomResult, ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage,
    ServerRequest, ServerResult,
};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::changes::Changes;
use super::{Host, Link};

pub struct RmcpTransport {
    pub link: Link,
    pub host: Arc<dyn Host>,
    /// Until the handshake is over: its request, and where its reply goes.
    pub handshake: Option<(Value, oneshot::Sender<Value>)>,
    pub changes: Changes,
}

impl RmcpTransport {
    fn convert(&mut self, mut message: Value) -> Option<ServerJsonRpcMessage> {
        let id: Option<RequestId> = serde_json::from_value(message["id"].clone()).ok();
        if let Some(method) = message["method"].as_str() {
            self.changes.hear(method, &message["params"]);
            let request = match method {
                "ping" => ServerRequest::PingRequest(Default::default()),
                _ => ServerRequest::CustomRequest(CustomRequest::new(method, message.get("params").cloned())),
            };
            return Some(ServerJsonRpcMessage::request(request, id?));
        }
        if !message["error"].is_null() {
            let error = &message["error"];
            let code = ErrorCode(error["code"].as_i64().and_then(|code| code.try_into().ok()).unwrap_or_default());
            let text = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
            return Some(ServerJsonRpcMessage::error(ErrorData::new(code, text, error.get("data").cloned()), id));
        }
        let (id, result) = (id?, message["result"].take());
        let result = match self.handshake.take() {
            None => ServerResult::CustomResult(CustomResult(result)),
            Some((request, reply_sender)) => {
                let typed = typed_handshake_reply(&request, &result);
                let _ = reply_sender.send(result);
                typed
            }
        };
        Some(ServerJsonRpcMessage::response(result, id))
    }
}

/// rmcp needs only the revision from a handshake, so nothing else that a server says there can fail it.
fn typed_handshake_reply(request: &Value, result: &Value) -> ServerResult {
    let typed = if request["method"] == "initialize" {
        let version = result.get("protocolVersion").filter(|version| version.is_string());
        let version = version.unwrap_or(&request["params"]["protocolVersion"]);
        let plain = json!({"protocolVersion": version, "capabilities": {}, "serverInfo": {"name": "", "version": ""}});
        serde_json::from_value(plain).map(ServerResult::InitializeResult)
    } else {
        let plain = json!({
            "resultType": "complete", "supportedVersions": result["supportedVersions"], "capabilities": {},
            "ttlMs": 0, "cacheScope": "private",
        });
        serde_json::from_value(plain).map(ServerResult::DiscoverResult)
    };
    typed.unwrap_or_else(|_| ServerResult::CustomResult(CustomResult(result.clone())))
}

impl Transport<RoleClient> for RmcpTransport {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let message = serde_json::to_value(message);
        if let (Some((request, _)), Ok(message)) = (&mut self.handshake, &message)
            && message.get("method").is_some()
        {
            request.clone_from(message);
        }
        message.iter().for_each(|message| self.host.record(message));
        let outgoing = self.link.outgoing.clone();
        async move { outgoing.send(message?).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let mut message = self.link.incoming.recv().await?;
            self.link.login.iter().for_each(|login| login.redact(&mut message));
            self.host.record(&message);
            if let Some(message) = self.convert(message) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
