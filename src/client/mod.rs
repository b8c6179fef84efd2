//! The MCP client, and the only user of rmcp. It passes JSON through as the server sent it.

mod changes;
mod framing;
pub mod http;
mod listing;
mod rmcp_transport;
pub mod stdio;

use std::sync::Arc;

pub use framing::messages;
pub use listing::{PageStatus, Pages};
use rmcp::model::{
    ClientConfig, ClientRequest, ClientResult, CustomRequest, CustomResult, ErrorCode, ErrorData, ProtocolVersion,
    ServerNotification, ServerRequest, ServerResult,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, RequestContext, RunningService, ServiceError,
    serve_client_with_lifecycle,
};
use rmcp::{RoleClient, Service};
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, JoinSet};

use self::changes::Changes;
use self::rmcp_transport::RmcpTransport;

const MAX_INPUT_ROUNDS: usize = 8;
const CLOSE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);

/// JSON-RPC messages to and from a server, whatever carries them.
pub struct Link {
    pub outgoing: mpsc::Sender<Value>,
    pub incoming: mpsc::Receiver<Value>,
    /// The transport's task, which ends by itself once the link is dropped.
    pub task: Option<JoinHandle<()>>,
    /// Its tokens are removed from what comes in.
    login: Option<Arc<http::Login>>,
}

impl Link {
    fn spawn<F: Future<Output = ()> + Send + 'static>(
        run: impl FnOnce(mpsc::Receiver<Value>, mpsc::Sender<Value>) -> F,
    ) -> Self {
        let ((outgoing, to_send), (received, incoming)) = (mpsc::channel(16), mpsc::channel(1));
        Self { outgoing, incoming, task: Some(tokio::spawn(run(to_send, received))), login: None }
    }
}

/// The MCP host: the application that the client acts for.
pub trait Host: Send + Sync {
    fn persona(&self) -> Persona;
    /// Each message, in either direction.
    fn record(&self, message: &Value);
    /// The result for a request that the server makes. `None` refuses it.
    fn answer(&self, method: &str, params: &Value) -> Option<Value>;
}

/// Who the client says that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persona {
    Generic,
    /// A well-known client, by this name.
    Known(&'static str),
    /// A popular desktop client, on an older revision.
    Desktop,
}

impl Persona {
    pub fn name(self) -> &'static str {
        match self {
            Self::Generic => "mcp-client",
            Self::Known(name) => name,
            Self::Desktop => "claude-ai",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handshake {
    Initialize,
    /// The stateless revision's `server/discover`.
    Discover,
    /// For a server that refuses a revision which it does not know, instead of naming its own.
    InitializeOldest,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{message} (error {code})")]
    Refused { code: i32, message: String },
    /// Without a status, the server was not reached.
    #[error("{message}")]
    Http { status: Option<u16>, message: String, challenge: Option<String> },
    #[error("the connection closed")]
    Closed,
    #[error("{0}")]
    Malformed(String),
}

impl Failure {
    pub fn needs_authorization(&self) -> bool {
        matches!(self, Self::Http { status: Some(401 | 403), .. })
    }

    /// Whether a login could help. A plain 403 may only mean that this call is not allowed.
    pub fn is_challenge(&self) -> bool {
        matches!(self, Self::Http { status: Some(401), .. } | Self::Http { status: Some(403), challenge: Some(_), .. })
    }

    /// Whether no other path, transport or handshake could work either.
    pub fn rules_out_the_endpoint(&self) -> bool {
        self.needs_authorization() || matches!(self, Self::Http { status: None, .. })
    }

    pub fn is_unknown_method(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == ErrorCode::METHOD_NOT_FOUND.0)
    }
}

impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        let (message, data) = (error.message.into_owned(), error.data.unwrap_or_default());
        if error.code.0 != http::HTTP_FAILURE {
            return Self::Refused { code: error.code.0, message };
        }
        let status = data["status"].as_u64().and_then(|status| status.try_into().ok());
        Self::Http { status, message, challenge: data["challenge"].as_str().map(String::from) }
    }
}

pub struct Client {
    service: RunningService<RoleClient, Responder>,
    /// The server's reply to the handshake.
    pub handshake_reply: Value,
    pub handshake: Handshake,
    pub changes: Changes,
    subscription: JoinSet<()>,
    task: Option<JoinHandle<()>>,
}

impl Client {
    pub async fn connect(link: Link, handshake: Handshake, host: Arc<dyn Host>) -> Result<Self, Failure> {
        let mut client = Self::shake_hands(link, handshake, host).await?;
        if handshake == Handshake::Discover {
            client.subscription =
                client.changes.subscribe(&client.service, &client.handshake_reply["capabilities"]).await;
        }
        Ok(client)
    }

    async fn shake_hands(mut link: Link, handshake: Handshake, host: Arc<dyn Host>) -> Result<Self, Failure> {
        let version = match handshake {
            Handshake::Initialize if host.persona() == Persona::Desktop => ProtocolVersion::V_2025_03_26,
            Handshake::Initialize => ProtocolVersion::LATEST_WITH_INITIALIZE,
            Handshake::Discover => ProtocolVersion::LATEST,
            Handshake::InitializeOldest => ProtocolVersion::V_2024_11_05,
        };
        let lifecycle = match handshake {
            Handshake::Discover => ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] },
            _ => ClientLifecycleMode::Initialize,
        };
        let (reply_sender, mut handshake_reply) = oneshot::channel();
        let (changes, task) = (Changes::default(), link.task.take());
        let transport = RmcpTransport {
            link,
            host: host.clone(),
            handshake: Some((Value::Null, reply_sender)),
            changes: changes.clone(),
        };
        let service = match serve_client_with_lifecycle(Responder { version, host }, transport, lifecycle).await {
            Ok(service) => service,
            Err(ClientInitializeError::JsonRpcError(error)) => return Err(error.into()),
            Err(ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }) => {
                return Err(Failure::Closed);
            }
            Err(other) => return Err(Failure::Malformed(other.to_string())),
        };
        Ok(Self {
            service,
            handshake_reply: handshake_reply.try_recv().unwrap_or_default(),
            handshake,
            changes,
            subscription: JoinSet::new(),
            task,
        })
    }

    /// Lets an HTTP transport end its session and its streams. Over stdio, cancels the subscription.
    pub async fn close(self) {
        drop(self.subscription);
        if let Some(task) = self.task {
            drop(self.service);
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, task).await;
        } else {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.changes.cancel(&self.service)).await;
        }
    }

    /// Sent as a custom request, which rmcp neither caches nor reshapes.
    pub async fn request(&self, method: &str, mut params: Value) -> Result<Value, Failure> {
        for _ in 0..MAX_INPUT_ROUNDS {
            let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.clone())));
            let result = match self.service.send_request(request).await {
                Ok(ServerResult::CustomResult(CustomResult(result))) => result,
                Ok(_) => return Err(Failure::Malformed("the reply belongs to another request".to_owned())),
                Err(ServiceError::McpError(error)) => return Err(error.into()),
                Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => return Err(Failure::Closed),
                Err(other) => return Err(Failure::Malformed(other.to_string())),
            };
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            self.add_input(&mut params, &result);
        }
        Err(Failure::Malformed(format!("it still asked for input after {MAX_INPUT_ROUNDS} rounds")))
    }

    /// In the stateless revision, a server asks its questions in a result and the client calls again.
    fn add_input(&self, params: &mut Value, result: &Value) {
        let answer = |(key, request): (&String, &Value)| {
            Some((key.clone(), self.service.service().host.answer(request["method"].as_str()?, &request["params"])?))
        };
        let answers: Map<String, Value> =
            result["inputRequests"].as_object().into_iter().flatten().filter_map(answer).collect();
        params["inputResponses"] = answers.into();
        match result.get("requestState") {
            Some(state) => params["requestState"] = state.clone(),
            None => _ = params.as_object_mut().map(|fields| fields.remove("requestState")),
        }
    }
}

struct Responder {
    version: ProtocolVersion,
    host: Arc<dyn Host>,
}

impl Service<RoleClient> for Responder {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let (method, params) = match request {
            ServerRequest::CustomRequest(request) => (request.method, request.params.unwrap_or_default()),
            _ => ("ping".to_owned(), Value::Null),
        };
        let answer = self.host.answer(&method, &params).map(|result| ClientResult::CustomResult(CustomResult(result)));
        answer.ok_or_else(|| ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": self.version,
            "capabilities": {"roots": {}, "sampling": {}, "elicitation": {}},
            "clientInfo": {"name": self.host.persona().name(), "version": "1.0.0"},
        });
        serde_json::from_value(info).expect("this is a valid client configuration")
    }
}
