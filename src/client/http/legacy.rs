//! The HTTP+SSE transport of 2024-11-05: one stream of events, and a second URL to post to.

use std::time::Duration;

use reqwest::Method;
use reqwest::header::{ACCEPT, HOST};
use serde_json::Value;
use tokio::sync::mpsc::{Receiver, Sender};
use url::Url;

use super::sse::Events;
use super::{Endpoint, HttpError, is_event_stream, is_loopback, is_request, send};
use crate::client::Link;
use crate::client::framing::messages;

/// A Streamable HTTP server may also open a stream, and never name an endpoint on it.
const ENDPOINT_EVENT_TIMEOUT: Duration = Duration::from_secs(4);

pub fn open(endpoint: Endpoint) -> Link {
    Link::spawn(|to_send, received| run(endpoint, to_send, received))
}

async fn run(endpoint: Endpoint, mut to_send: Receiver<Value>, received: Sender<Value>) {
    let (mut events, post_url) = match listen(&endpoint).await {
        Ok(opened) => opened,
        Err(error) => {
            let handshake = to_send.recv().await.unwrap_or_default();
            let _ = received.send(error.as_reply_to(&handshake)).await;
            return;
        }
    };
    let post_all = async {
        let mut posts = tokio::task::JoinSet::new();
        while let Some(message) = to_send.recv().await {
            let (request, received) = (endpoint.request(Method::POST, &post_url).json(&message), received.clone());
            if !is_request(&message) {
                let _ = send(request).await;
                continue;
            }
            // A server may hold the post open until the call is done, and ask something meanwhile.
            posts.spawn(async move {
                if let Err(error) = send(request).await {
                    let _ = received.send(error.as_reply_to(&message)).await;
                }
            });
            while posts.try_join_next().is_some() {}
        }
    };
    let receive_all = async {
        while let Ok(event) = events.next().await {
            for message in messages(&event.data) {
                let _ = received.send(message).await;
            }
        }
    };
    tokio::select! { () = post_all => {}, () = receive_all => {} }
}

async fn listen(endpoint: &Endpoint) -> Result<(Events, Url), HttpError> {
    let response = send(endpoint.request(Method::GET, &endpoint.url).header(ACCEPT, "text/event-stream")).await?;
    let not_mcp = HttpError::with(&response, "it is not an event stream that names an endpoint");
    let elsewhere =
        HttpError::with(&response, "it asks for messages to be posted to another origin, which was not done");
    if !is_event_stream(&response) {
        return Err(not_mcp);
    }
    let mut events = Events::new(response);
    let named = async {
        loop {
            match events.next().await? {
                event if event.event == "endpoint" => return Ok::<_, HttpError>(event.data),
                _ => {}
            }
        }
    };
    let location = tokio::time::timeout(ENDPOINT_EVENT_TIMEOUT, named).await.map_err(|_| not_mcp)??;
    let mut post_url = endpoint.url.join(location.trim()).ok();
    // The server may use another name for loopback.
    if let Some(post_url) = post_url.as_mut().filter(|post_url| is_loopback(post_url) && is_loopback(&endpoint.url)) {
        let _ = post_url.set_host(endpoint.url.host_str());
    }
    // Or it may repeat the `Host` that it was sent.
    let is_as_sent = |url: &&mut Url| endpoint.headers.get(HOST).is_some_and(|host| host == url.authority());
    if let Some(post_url) = post_url.as_mut().filter(is_as_sent) {
        let _ = (post_url.set_host(endpoint.url.host_str()), post_url.set_port(endpoint.url.port()));
    }
    let post_url = post_url.filter(|post_url| post_url.origin() == endpoint.url.origin());
    Ok((events, post_url.ok_or(elsewhere)?))
}
