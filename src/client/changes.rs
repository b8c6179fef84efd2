//! What a server says of changes to its lists. The stateless revision says it only on a `subscriptions/listen` stream.

use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{CancelledNotificationParam, ClientRequest, CustomRequest, RequestId};
use rmcp::service::{Peer, PeerRequestOptions, ServiceError};
use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

const MAX_SUBSCRIPTIONS: u32 = 20;
const ACKNOWLEDGMENT_TIMEOUT: Duration = Duration::from_secs(2);
/// Grows with each stream that the server ends.
const PAUSE_STEP: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Changes(watch::Sender<State>);

#[derive(Default)]
struct State {
    is_announced: bool,
    /// The open `subscriptions/listen`.
    request: Option<RequestId>,
    /// Whether the server agreed to send anything on it. `None` until it has answered.
    is_honored: Option<bool>,
    problem: Option<String>,
}

impl Changes {
    pub(super) fn hear(&self, method: &str, params: &Value) {
        if method.ends_with("/list_changed") {
            self.0.send_modify(|state| state.is_announced = true);
        } else if method == "notifications/subscriptions/acknowledged" {
            let is_honored = params["notifications"].as_object().into_iter().flatten().any(|(_, kind)| kind == true);
            self.0.send_modify(|state| state.is_honored = Some(is_honored));
        }
    }

    /// Whether the server has said that a list changed, since this was last asked.
    pub fn take_announcement(&self) -> bool {
        self.0.send_if_modified(|state| std::mem::take(&mut state.is_announced))
    }

    /// Over HTTP an announcement has a stream of its own, so a later reply may overtake it.
    pub async fn wait_for_announcement(&self, limit: Duration) -> bool {
        self.wait_until(limit, |state| state.is_announced).await;
        self.take_announcement()
    }

    /// Why announcements do not arrive, though the server offers them.
    pub fn problem(&self) -> Option<String> {
        self.0.borrow().problem.clone()
    }

    /// Subscribes to the lists that the server says can change, for as long as the returned tasks are kept. Some
    /// servers exit on a method that they lack, so the others are not asked.
    pub(super) async fn subscribe(&self, server: &Peer<RoleClient>, capabilities: &Value) -> JoinSet<()> {
        let lists =
            ["tools", "prompts", "resources"].into_iter().filter(|list| capabilities[list]["listChanged"] == true);
        let filter: Map<String, Value> = lists.map(|list| (format!("{list}ListChanged"), true.into())).collect();
        let mut tasks = JoinSet::new();
        if !filter.is_empty() {
            let (changes, server) = (self.clone(), server.clone());
            tasks.spawn(async move {
                let problem = changes.listen(&server, json!({"notifications": filter})).await;
                changes.0.send_modify(|state| {
                    (state.request, state.is_honored, state.problem) = (None, Some(false), problem)
                });
            });
            self.wait_until(ACKNOWLEDGMENT_TIMEOUT, |state| state.is_honored.is_some()).await;
        }
        tasks
    }

    /// Over stdio, a server may wait for its open requests before it exits.
    pub(super) async fn cancel(&self, server: &Peer<RoleClient>) {
        let request = self.0.borrow().request.clone();
        if request.is_some() {
            let _ = server.notify_cancelled(CancelledNotificationParam::new(request, None)).await;
        }
    }

    /// Opens the stream again when it ends. Returns the problem that stopped it, if any.
    async fn listen(&self, server: &Peer<RoleClient>, params: Value) -> Option<String> {
        for ended in 0..MAX_SUBSCRIPTIONS {
            let request =
                ClientRequest::CustomRequest(CustomRequest::new("subscriptions/listen", Some(params.clone())));
            let stream = server.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok()?;
            self.0.send_modify(|state| state.request = Some(stream.id.clone()));
            let end = stream.await_response().await;
            let is_honored = self.0.borrow().is_honored == Some(true);
            match end {
                Ok(_) | Err(ServiceError::McpError(_)) if is_honored => tokio::time::sleep(PAUSE_STEP * ended).await,
                Ok(_) => return Some("subscriptions/listen ended without a subscription".to_owned()),
                Err(ServiceError::McpError(error)) => {
                    return Some(format!("subscriptions/listen failed: {}", error.message));
                }
                Err(_) => return None,
            }
            self.0.send_modify(|state| state.is_honored = None);
        }
        Some(format!("the server ended subscriptions/listen {MAX_SUBSCRIPTIONS} times"))
    }

    async fn wait_until(&self, limit: Duration, is_done: fn(&State) -> bool) {
        let mut state = self.0.subscribe();
        let _ = tokio::time::timeout(limit, state.wait_for(is_done)).await;
    }
}
