//! HTTP/1.1 and HTTP/2, through hyper.

use std::io;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;

use super::connection::Buffered;
use super::replies::{self, Reply};
use super::{Network, Peer, websocket};
use crate::model::traffic::{Replies, Wire};

const LARGEST_HEAD: usize = 64 << 10;
const MOST_STREAMS: u32 = 16;
/// How much of a body can shape the reply.
const TELLING_BYTES: usize = 4096;

pub async fn serve(network: Network, peer: Peer, stream: Buffered, is_tls: bool) {
    let mut builder = Builder::new(TokioExecutor::new());
    // Clients that send and leave do not wait for the reply, and their request still counts.
    builder.http1().max_buf_size(LARGEST_HEAD).half_close(true);
    builder
        .http2()
        .max_concurrent_streams(MOST_STREAMS)
        .max_header_list_size(LARGEST_HEAD as u32)
        .initial_connection_window_size(256 << 10);
    let service = service_fn(|request| answer(network.clone(), peer.clone(), request, is_tls));
    let _ = builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
}

async fn answer(
    network: Network,
    peer: Peer,
    mut request: Request<Incoming>,
    is_tls: bool,
) -> io::Result<Response<Full<Bytes>>> {
    let key = request.headers().get("sec-websocket-key").cloned();
    let protocol = if key.is_some() {
        Wire::Websocket
    } else if is_tls {
        Wire::Https
    } else {
        Wire::Http
    };
    let mut head = None;
    let record = network.record(&peer, protocol, |recorded| {
        recorded.method = request.method().to_string();
        recorded.path = request.uri().path_and_query().map_or_else(|| request.uri().to_string(), ToString::to_string);
        let headers = request.headers().iter();
        recorded.headers = headers
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
            .collect();
        head = Some(recorded.clone());
    });
    let (record, head) = record.zip(head).ok_or(io::ErrorKind::QuotaExceeded)?;
    let mut start = Vec::new();
    while let Some(frame) = request.body_mut().frame().await {
        let data = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        start.extend(data.iter().take(TELLING_BYTES - start.len()));
        record.add_to_body(&data);
    }
    let replies = network.state().replies;
    let reply = match (replies, key) {
        (Replies::Failing, _) => return Err(io::ErrorKind::ConnectionReset.into()),
        (_, Some(key)) => {
            tokio::spawn(websocket::listen(hyper::upgrade::on(&mut request), record));
            websocket::acceptance(key.as_bytes(), head.header("sec-websocket-protocol"))
        }
        (_, None) => network.0.mocks.reply_to(&head).unwrap_or_else(|| replies::to(&head, &start, replies)),
    };
    let Reply { status, headers, body } = reply;
    let response =
        headers.iter().fold(Response::builder().status(status), |response, (name, value)| response.header(name, value));
    response.body(Full::new(body.into())).map_err(io::Error::other)
}
