//! Passes HTTP on, one request at a time, so that each is checked and its secrets are swapped.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::sync::Mutex;

use super::swap::{Decoder, Scrubber};
use super::{Route, canonical_host};
use crate::network::Stream;

/// So much of a body is searched before any of the request is sent. The rest is searched as it passes.
const MAX_HELD_BYTES: usize = 4 << 20;

type Body = UnsyncBoxBody<Bytes, io::Error>;

struct Session {
    route: Arc<Route>,
    /// The name that the peer's certificate must have. `None` for plain HTTP.
    tls_name: Option<String>,
    sender: Mutex<Option<Sender>>,
}

enum Sender {
    One(http1::SendRequest<Body>),
    Two(http2::SendRequest<Body>),
}

pub(super) async fn serve(route: Arc<Route>, client: Box<dyn Stream>, tls_name: Option<String>) -> io::Result<()> {
    let session = Arc::new(Session { route, tls_name, sender: Mutex::default() });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().preserve_header_case(true).auto_date_header(false).half_close(true);
    let service = service_fn(move |request| session.clone().answer(request));
    builder.serve_connection_with_upgrades(TokioIo::new(client), service).await.map_err(io::Error::other)
}

impl Session {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        match self.pass(request).await {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let mut response = Response::new(whole("refused by mcp-behave guard\n".into()));
                *response.status_mut() = StatusCode::FORBIDDEN;
                Ok(response)
            }
            result => result,
        }
    }

    fn refusal(&self, why: &str) -> io::Error {
        self.route.gate().refuse(&self.route.peer, why);
        io::ErrorKind::PermissionDenied.into()
    }

    async fn pass(&self, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        if !self.is_for_its_peer(&head) {
            return Err(self.refusal("a request names another host than the one that was dialled"));
        }
        let swaps = if self.tls_name.is_some() { self.route.gate().swaps(&self.route.peer) } else { Vec::new() };
        swaps.iter().for_each(|swap| swap.apply(&mut head));
        let fields =
            head.headers.iter().flat_map(|(name, value)| [b"\n", name.as_str().as_bytes(), b": ", value.as_bytes()]);
        let text: Vec<u8> =
            format!("{} {}", head.method, head.uri).into_bytes().into_iter().chain(fields.flatten().copied()).collect();
        self.route.check(&mut Vec::new(), &text)?;
        let body = self.checked(&head, body).await?;

        head.headers.remove(header::EXPECT);
        if !swaps.is_empty() {
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        }
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let (mut response, scrubber) = (self.send(head, body).await?, Scrubber::new(&swaps));
        if let Some(client) = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            let (peer, route, scrubber) = (hyper::upgrade::on(&mut response), self.route.clone(), scrubber.clone());
            tokio::spawn(async move {
                let (client, peer) = tokio::try_join!(client, peer).map_err(io::Error::other)?;
                route.copy(Box::new(TokioIo::new(client)), Box::new(TokioIo::new(peer)), scrubber).await
            });
        }
        match scrubber.is_idle() {
            true => Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync())),
            false => self.scrubbed(response, scrubber),
        }
    }

    /// One address may serve many hosts, and the request says which is meant.
    fn is_for_its_peer(&self, head: &Parts) -> bool {
        let in_headers =
            head.headers.get_all(header::HOST).iter().map(|value| Authority::try_from(value.as_bytes()).ok());
        let is_peer = |named: Authority| {
            canonical_host(named.host()) == canonical_host(&self.route.peer.host) && !named.as_str().contains('@')
        };
        let mut named = in_headers.chain(head.uri.authority().cloned().map(Some)).peekable();
        (named.peek().is_some() || self.tls_name.is_none()) && named.all(|named| named.is_some_and(is_peer))
    }

    async fn checked(&self, head: &Parts, mut body: Incoming) -> io::Result<Body> {
        // Such a body may wait for the reply, as gRPC's do.
        let is_a_stream = head.version == Version::HTTP_2 && !head.headers.contains_key(header::CONTENT_LENGTH);
        let (mut start, mut trailers, mut recent) = (Vec::new(), None, Vec::new());
        while !is_a_stream && start.len() < MAX_HELD_BYTES && trailers.is_none() {
            match body.frame().await.transpose().map_err(io::Error::other)?.map(Frame::into_data) {
                Some(Ok(data)) => start.extend(data),
                Some(Err(frame)) => trailers = Some(Ok(frame)),
                None => return self.route.check(&mut recent, &start).map(|()| whole(start.into())),
            }
        }
        self.route.check(&mut recent, &start)?;
        let route = self.route.clone();
        let rest = stream::iter(trailers).chain(BodyStream::new(body)).map(move |frame| {
            let frame = frame.map_err(io::Error::other)?;
            let fields = frame.trailers_ref().into_iter().flat_map(HeaderMap::values).map(HeaderValue::as_bytes);
            frame
                .data_ref()
                .map(|data| &data[..])
                .into_iter()
                .chain(fields)
                .try_for_each(|bytes| route.check(&mut recent, bytes))?;
            Ok(frame)
        });
        let start = (!start.is_empty()).then(|| Ok(Frame::data(start.into())));
        Ok(StreamBody::new(stream::iter(start).chain(rest)).boxed_unsync())
    }

    async fn send(&self, mut head: Parts, body: Body) -> io::Result<Response<Incoming>> {
        if let Some(proxy) = self.route.proxy(false).filter(|_| self.tls_name.is_none()) {
            let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
            head.uri = format!("http://{}{path}", self.route.peer).parse().map_err(io::Error::other)?;
            head.headers.extend(proxy.basic_auth().map(|login| (header::PROXY_AUTHORIZATION, login.clone())));
        }
        let mut kept = self.sender.lock().await;
        let is_ready = match &mut *kept {
            Some(Sender::One(sender)) => sender.ready().await.is_ok(),
            Some(Sender::Two(sender)) => sender.ready().await.is_ok(),
            None => false,
        };
        let sender = match kept.take().filter(|_| is_ready) {
            Some(sender) => sender,
            None => self.connect(head.version == Version::HTTP_2).await?,
        };
        let request = Request::from_parts(head, body);
        let response = match kept.insert(sender) {
            Sender::One(sender) => futures_util::future::Either::Left(sender.send_request(request)),
            Sender::Two(sender) => futures_util::future::Either::Right(sender.send_request(request)),
        };
        drop(kept);
        response.await.map_err(io::Error::other)
    }

    async fn connect(&self, is_http2: bool) -> io::Result<Sender> {
        let route = &self.route;
        let stream: Box<dyn Stream> = match (&self.tls_name, route.proxy(false)) {
            (Some(name), _) => {
                let protocol = if is_http2 { "h2" } else { "http/1.1" };
                Box::new(route.forwarder.trust.connect(name, protocol, route.tunnel().await?).await.map_err(
                    |error| match error.kind() {
                        io::ErrorKind::InvalidData => self.refusal(&format!("its TLS failed the check ({error})")),
                        _ => error,
                    },
                )?)
            }
            (None, Some(proxy)) => Box::new(route.to_proxy(&proxy).await?),
            (None, None) => Box::new(route.direct().await?),
        };
        let stream = TokioIo::new(stream);
        if is_http2 {
            let (sender, connection) =
                http2::handshake(TokioExecutor::new(), stream).await.map_err(io::Error::other)?;
            tokio::spawn(connection);
            return Ok(Sender::Two(sender));
        }
        let (sender, connection) =
            http1::Builder::new().preserve_header_case(true).handshake(stream).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(Sender::One(sender))
    }

    fn scrubbed(&self, response: Response<Incoming>, scrubber: Scrubber) -> io::Result<Response<Body>> {
        let (mut head, body) = response.into_parts();
        let encodings = head
            .headers
            .get_all(header::CONTENT_ENCODING)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let decoder = Decoder::of(&encodings.collect::<Vec<_>>().join(","));
        let decoder =
            decoder.ok_or_else(|| self.refusal("its reply is compressed in a way that could hide a secret"))?;
        if !matches!(decoder, Decoder::Plain) || !scrubber.keeps_lengths() {
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
        }
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
        scrub_fields(&mut head.headers, &scrubber);
        let frames = BodyStream::new(body).map(Some).chain(stream::iter([None]));
        let (mut decoder, mut scrubber) = (decoder, scrubber);
        let scrub = move |frame: Option<hyper::Result<Frame<Bytes>>>| {
            let (data, trailers) = match frame.transpose().map_err(io::Error::other)?.map(Frame::into_data) {
                Some(Ok(data)) => (scrubber.scrub(&decoder.decode(&data)?), None),
                Some(Err(frame)) => (scrubber.finish(), frame.into_trailers().ok()),
                None => (scrubber.finish(), None),
            };
            let trailers = trailers.map(|mut fields| {
                scrub_fields(&mut fields, &scrubber);
                Frame::trailers(fields)
            });
            Ok((!data.is_empty()).then(|| Frame::data(data.into())).into_iter().chain(trailers))
        };
        let each = |frames: io::Result<_>| match frames {
            Ok(frames) => stream::iter(Iterator::map(frames, Ok).collect::<Vec<_>>()),
            Err(error) => stream::iter(vec![Err(error)]),
        };
        Ok(Response::from_parts(head, StreamBody::new(frames.map(scrub).flat_map(each)).boxed_unsync()))
    }
}

fn scrub_fields(fields: &mut HeaderMap, scrubber: &Scrubber) {
    for value in fields.values_mut() {
        *value = HeaderValue::from_bytes(&scrubber.whole(value.as_bytes())).unwrap_or(HeaderValue::from_static(""));
    }
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(io::Error::other).boxed_unsync()
}
