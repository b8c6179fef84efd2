//! Feeds the proxy bytes as a guarded server's, with a listener on loopback as the only peer.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use memchr::memmem::find;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixStream};

use super::{Forwarder, Gate, Peer, Route, Scrubber, Swap, Trust};
use crate::network::fuzzing::RUNTIME;

const DECOY: &str = "decoy0Token1For2Fuzzing";
const REAL: &str = "real0Token1For2Fuzzing3";

struct OneSecret;

impl Gate for OneSecret {
    fn may_resolve(&self, _: &str) -> bool {
        false
    }

    fn is_open(&self, _: &Peer) -> bool {
        true
    }

    fn may_dial(&self, _: &Peer, addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
        addresses.into_iter().filter(|address| address.ip() == std::net::Ipv4Addr::LOCALHOST).collect()
    }

    fn may_send(&self, _: &Peer, bytes: &[u8]) -> bool {
        find(bytes, DECOY.as_bytes()).is_none()
    }

    fn swaps(&self, _: &Peer) -> Vec<Swap> {
        vec![Swap {
            decoy: DECOY.to_owned(),
            real: REAL.to_owned(),
            headers: vec!["authorization".to_owned()],
            query: Vec::new(),
        }]
    }

    fn refuse(&self, _: &Peer, _: &str) {}
}

/// Without TLS no secret is put in, and no decoy leaves. A reply loses its secret wherever it is cut.
pub fn guard_proxy(bytes: &[u8]) {
    static FORWARDER: LazyLock<Arc<Forwarder>> = LazyLock::new(|| {
        Arc::new(Forwarder::new(
            Arc::new(OneSecret),
            Arc::default(),
            Trust::from_environment().expect("a key can be made"),
        ))
    });
    let received = RUNTIME.block_on(through(FORWARDER.clone(), bytes)).expect("loopback works");
    assert!(find(&received, DECOY.as_bytes()).is_none());
    assert!(find(&received, REAL.as_bytes()).is_none() || find(bytes, &REAL.as_bytes()[..5]).is_some());

    let mut scrubber = Scrubber::new(&OneSecret.swaps(&Peer { host: String::new(), port: 0 }));
    let reply = [bytes, REAL.as_bytes()].concat();
    let mut passed: Vec<u8> = reply.chunks(1 + bytes.len() % 29).flat_map(|chunk| scrubber.scrub(chunk)).collect();
    passed.extend(scrubber.finish());
    assert!(passed.ends_with(DECOY.as_bytes()));
}

/// What the peer received.
async fn through(forwarder: Arc<Forwarder>, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    static LISTENER: tokio::sync::OnceCell<TcpListener> = tokio::sync::OnceCell::const_new();
    let listener = LISTENER.get_or_try_init(|| TcpListener::bind("127.0.0.1:0")).await?;
    let peer = Peer { host: "localhost".to_owned(), port: listener.local_addr()?.port() };
    let ((mut client, server), mut received) = (UnixStream::pair()?, Vec::new());
    let send = async {
        let _ = client.write_all(bytes).await.and(client.shutdown().await);
        tokio::io::copy(&mut client, &mut tokio::io::sink()).await
    };
    let answer = async {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read_buf(&mut received).await;
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").await;
            let _ = stream.shutdown().await.and(stream.read_to_end(&mut received).await.map(drop));
        }
    };
    let forward = Arc::new(Route { forwarder, peer, early: None.into() }).forward(server);
    tokio::select! {
        _ = async { tokio::join!(forward, send) } => {}
        () = answer => {}
    }
    Ok(received)
}
