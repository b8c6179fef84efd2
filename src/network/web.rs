//! HTTP/1.1 and HTTP/2, through hyper.

use std::io;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;

use super::connection::BufferedStream;
use super::{Network, Peer, replies, websocket};
use crate::model::traffic::{Replies, Wire};
use crate::text::lossy;

const MAX_KEPT_ALIVE: usize = 100;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_STREAMS: u32 = 16;
/// How much of a body can shape the reply.
const BODY_PREFIX_BYTES: usize = 16 << 10;

pub async fn serve(network: Network, peer: Peer, stream: BufferedStream, wire: Wire) {
    let mut builder = Builder::new(TokioExecutor::new());
    // Some clients open a connection for each call and never close it, which would use up those that are allowed.
    let open = network.state().web_connections.clone();
    builder.http1().keep_alive(Arc::strong_count(&open) <= MAX_KEPT_ALIVE);
    // Clients that send and leave do not wait for the reply, and their request still counts.
    builder.http1().max_buf_size(MAX_HEAD_BYTES).half_close(true);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .initial_connection_window_size(256 << 10);
    let service = service_fn(|request| answer(network.clone(), peer.clone(), request, wire));
    let _ = builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
}

async fn answer(
    network: Network,
    peer: Peer,
    mut request: Request<Incoming>,
    wire: Wire,
) -> io::Result<Response<String>> {
    let key = request.headers().get("sec-websocket-key").cloned();
    let protocol = if key.is_some() { Wire::Websocket } else { wire };
    let mut head = None;
    let record = network.record(&peer, protocol, |recorded| {
        recorded.method = request.method().to_string();
        recorded.path = request.uri().path_and_query().map_or_else(|| request.uri().to_string(), ToString::to_string);
        let headers = request.headers().iter();
        recorded.headers =
            headers.map(|(name, value)| (name.to_string(), lossy(value.as_bytes()).into_owned())).collect();
        head = Some(recorded.clone());
    });
    let (record, head) = record.zip(head).ok_or(io::ErrorKind::QuotaExceeded)?;
    let mut body_prefix = Vec::new();
    while let Some(frame) = request.body_mut().frame().await {
        let data = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        body_prefix.extend(data.iter().take(BODY_PREFIX_BYTES - body_prefix.len()));
        record.add_to_body(&data);
    }
    let replies = network.state().replies;
    let fields = network.state().reply_fields.clone();
    let reply = match (replies, key) {
        (Replies::Failing, _) => return Err(io::ErrorKind::ConnectionReset.into()),
        (_, Some(key)) => {
            tokio::spawn(websocket::serve(hyper::upgrade::on(&mut request), record));
            websocket::accept(key.as_bytes(), head.header("sec-websocket-protocol"))
        }
        (_, None) => network
            .shared
            .mocks
            .reply_to(&head)
            .unwrap_or_else(|| replies::plausible(&head, &body_prefix, replies, &fields)),
    };
    reply.map_err(io::Error::other)
}
