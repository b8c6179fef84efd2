//! The HTTP+SSE transport of 2024-11-05: one stream of events, and a second URL to post to.

use std::time::Duration;

use reqwest::Method;
use reqwest::header::ACCEPT;
use serde_json::Value;
use tokio::sync::mpsc::{Receiver, Sender};
use url::Url;

use super::sse::Events;
use super::{Endpoint, Trouble, is_event_stream, is_loopback, is_request, send};
use crate::client::Link;
use crate::client::framing::messages;

/// A Streamable HTTP server may also open a stream, and never name an endpoint on it.
const TIME_TO_NAME_ENDPOINT: Duration = Duration::from_secs(4);

pub fn open(endpoint: Endpoint) -> Link {
    Link::carried_by(|to_send, received| carry(endpoint, to_send, received))
}

async fn carry(endpoint: Endpoint, mut to_send: Receiver<Value>, received: Sender<Value>) {
    let (mut events, inbox) = match listen(&endpoint).await {
        Ok(opened) => opened,
        Err(trouble) => {
            let handshake = to_send.recv().await.unwrap_or_default();
            let _ = received.send(trouble.as_reply_to(&handshake)).await;
            return;
        }
    };
    let post_all = async {
        let mut posts = tokio::task::JoinSet::new();
        while let Some(message) = to_send.recv().await {
            let (request, received) = (endpoint.request(Method::POST, &inbox).json(&message), received.clone());
            if !is_request(&message) {
                let _ = send(request).await;
                continue;
            }
            // A server may hold the post open until the call is done, and ask something meanwhile.
            posts.spawn(async move {
                if let Err(trouble) = send(request).await {
                    let _ = received.send(trouble.as_reply_to(&message)).await;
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

async fn listen(endpoint: &Endpoint) -> Result<(Events, Url), Trouble> {
    let response = send(endpoint.request(Method::GET, &endpoint.url).header(ACCEPT, "text/event-stream")).await?;
    let not_mcp = Trouble::with(&response, "it is no stream of events that names where to post");
    let elsewhere = Trouble::with(&response, "it asks for messages to be posted to another origin, which was not done");
    if !is_event_stream(&response) {
        return Err(not_mcp);
    }
    let mut events = Events::new(response);
    let named = async {
        loop {
            match events.next().await? {
                event if event.event == "endpoint" => return Ok::<_, Trouble>(event.data),
                _ => {}
            }
        }
    };
    let place = tokio::time::timeout(TIME_TO_NAME_ENDPOINT, named).await.map_err(|_| not_mcp)??;
    let mut inbox = endpoint.url.join(place.trim()).ok();
    // It may call this machine by another of its names.
    if let Some(inbox) = inbox.as_mut().filter(|inbox| is_loopback(inbox) && is_loopback(&endpoint.url)) {
        let _ = inbox.set_host(endpoint.url.host_str());
    }
    let inbox = inbox.filter(|inbox| inbox.origin() == endpoint.url.origin());
    Ok((events, inbox.ok_or(elsewhere)?))
}
