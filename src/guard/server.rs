//! Lines to and from a server: over its stdio, over a port that it listens on, or at a remote URL.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use url::Url;

use super::launch::HttpSettings;
use super::message::line_of;
use crate::client::http::{Endpoint, Options, USUAL_PATHS};
use crate::client::{Failure, Host, Link, Persona};
use crate::model::endpoint::Transport;
use crate::sandbox::{Dialer, Pipes};

pub const MAX_LINE_BYTES: u64 = 256 << 20;
/// A stdio server may open a port for something else just before it answers.
const PORT_CHECK_PERIOD: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connection {
    /// Dropping it closes the server's input.
    pub outgoing: Option<mpsc::UnboundedSender<Vec<u8>>>,
    pub incoming: mpsc::Receiver<Vec<u8>>,
    _tasks: JoinSet<()>,
}

/// A client for one handshake, which finds out how an endpoint speaks.
struct Probe;

impl Host for Probe {
    fn persona(&self) -> Persona {
        Persona::Generic
    }

    fn record(&self, _: &Value) {}

    fn answer(&self, _: &str, _: &Value) -> Option<Value> {
        None
    }
}

impl Connection {
    pub fn over(Pipes { stdin, stdout, mut stderr, dialer, .. }: Pipes, http: HttpSettings) -> Self {
        let ((outgoing, to_send), (received, incoming)) = (mpsc::unbounded_channel(), mpsc::channel(4));
        let (mut tasks, has_spoken) = (JoinSet::new(), Arc::new(AtomicBool::new(false)));
        tasks.spawn(async move {
            let mut chunk = vec![0; 16 << 10];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                let _ = io::stderr().write_all(&chunk[..length]);
            }
        });
        tasks.spawn(write_lines(stdin, to_send, received.downgrade(), dialer, http, has_spoken.clone()));
        tasks.spawn(read_lines(stdout, received, has_spoken));
        Self { outgoing: Some(outgoing), incoming, _tasks: tasks }
    }

    pub async fn to_remote(url: Url, http: &HttpSettings) -> anyhow::Result<Self> {
        let link = async { open(&Endpoint::new(url, &http.options)?, http.transport).await };
        let link = link.await.context("cannot connect to the server")?;
        let ((outgoing, to_send), (received, incoming)) = (mpsc::unbounded_channel(), mpsc::channel(4));
        Ok(Self {
            outgoing: Some(outgoing),
            incoming,
            _tasks: JoinSet::from_iter([pump(link, Vec::new(), to_send, received)]),
        })
    }

    pub fn send(&self, line: Vec<u8>) {
        // If it is gone, its end is noticed where its lines are read.
        let _ = self.outgoing.as_ref().map(|outgoing| outgoing.send(line));
    }
}

async fn read_lines(stdout: pipe::Receiver, received: mpsc::Sender<Vec<u8>>, has_spoken: Arc<AtomicBool>) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    loop {
        let mut line = Vec::new();
        let Ok(1..) = (&mut stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await else { return };
        if line.len() as u64 == MAX_LINE_BYTES {
            let _ = writeln!(
                io::stderr(),
                "mcp-behave guard: a message of the server's is over {} MiB",
                MAX_LINE_BYTES >> 20
            );
            return;
        }
        line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
        if !has_spoken.load(Ordering::Relaxed) && memchr::memmem::find(&line, b"\"jsonrpc\"").is_some() {
            has_spoken.store(true, Ordering::Relaxed);
        }
        if received.send(line).await.is_err() {
            return;
        }
    }
}

/// To stdin, unless the server turns out to listen on a port.
async fn write_lines(
    mut stdin: pipe::Sender,
    mut to_send: mpsc::UnboundedReceiver<Vec<u8>>,
    received: mpsc::WeakSender<Vec<u8>>,
    dialer: Dialer,
    http: HttpSettings,
    has_spoken: Arc<AtomicBool>,
) {
    let mut unanswered = Vec::new();
    let over_stdio = async {
        while let Some(line) = to_send.recv().await {
            unanswered.extend((!has_spoken.load(Ordering::Relaxed)).then(|| line.clone()));
            let _ = stdin.write_all(&line).await;
        }
    };
    let listening = async {
        let mut pause = PORT_CHECK_PERIOD;
        while !has_spoken.load(Ordering::Relaxed) && http.transport != Some(Transport::Stdio) {
            let ports = dialer.ports();
            tokio::time::sleep(pause).await;
            for port in
                ports.into_iter().filter(|port| http.url.as_ref().and_then(Url::port).is_none_or(|own| own == *port))
            {
                pause += PORT_CHECK_PERIOD;
                let found = tokio::time::timeout(PROBE_TIMEOUT, find_endpoint(&dialer, port, &http, &has_spoken)).await;
                if let Some(found) = found.ok().flatten().filter(|_| !has_spoken.load(Ordering::Relaxed)) {
                    return Some(found);
                }
            }
        }
        None
    };
    let (link, _bridge) = tokio::select! {
        () = over_stdio => return,
        Some(found) = listening => found,
    };
    if let Some(received) = received.upgrade() {
        pump(link, unanswered, to_send, received).await;
    }
}

async fn find_endpoint(
    dialer: &Dialer,
    port: u16,
    http: &HttpSettings,
    has_spoken: &AtomicBool,
) -> Option<(Link, JoinSet<()>)> {
    let (socket, bridge) = dialer.bridge((Ipv4Addr::LOCALHOST, port).into()).ok()?;
    let mut url = Url::parse(&format!("http://localhost:{port}")).ok()?;
    url.set_query(http.url.as_ref().and_then(Url::query));
    let origin = Endpoint::new(url.clone(), &Options { unix_socket: Some(socket), ..http.options.clone() }).ok()?;
    for path in http.url.as_ref().map_or(USUAL_PATHS.to_vec(), |url| vec![url.path()]) {
        url.set_path(path);
        if !has_spoken.load(Ordering::Relaxed)
            && let Ok(link) = open(&origin.at(url.clone()), http.transport).await
        {
            return Some((link, bridge));
        }
    }
    None
}

async fn open(endpoint: &Endpoint, transport: Option<Transport>) -> Result<Link, Failure> {
    if let Some(transport) = transport {
        return Ok(endpoint.open(transport));
    }
    let (probe, transport) = endpoint.connect(None, Arc::new(Probe)).await?;
    probe.close().await;
    Ok(endpoint.open(transport))
}

/// Carries lines over a link until either side ends, starting with those that are `waiting`.
async fn pump(
    link: Link,
    waiting: Vec<Vec<u8>>,
    mut to_send: mpsc::UnboundedReceiver<Vec<u8>>,
    received: mpsc::Sender<Vec<u8>>,
) {
    let (outgoing, mut incoming) = (link.outgoing, link.incoming);
    let sending = async move {
        let mut waiting = waiting.into_iter();
        while let Some(line) = if let Some(line) = waiting.next() { Some(line) } else { to_send.recv().await } {
            let parsed = serde_json::from_slice(&line).ok();
            for message in parsed.into_iter().flat_map(|it| if let Value::Array(batch) = it { batch } else { vec![it] })
            {
                let _ = outgoing.send(message).await;
            }
        }
        // The link ends its session by itself, and then its incoming messages.
        drop(outgoing);
        std::future::pending().await
    };
    let receiving = async {
        while let Some(message) = incoming.recv().await
            && received.send(line_of(&message)).await.is_ok()
        {}
    };
    tokio::select! {
        () = sending => {}
        () = receiving => {}
    }
}
