//! Connects to a port inside the sandbox.

use std::io;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::sync::Arc;

use tokio::net::{TcpSocket, UnixListener};
use tokio::task::JoinSet;

use crate::network::{Stream, unix_stream};
use crate::sandbox::channel::{AsyncEnd, Message};
use crate::sandbox::supervisor::Supervisor;

/// A socket stays in the network where it was made, so the reaper makes it.
#[derive(Clone)]
pub struct Dialer {
    pub(super) reaper: Arc<tokio::sync::Mutex<AsyncEnd>>,
    pub(super) supervisor: Arc<Supervisor>,
}

impl Dialer {
    pub async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Stream>> {
        if let Some(relayed) = self.supervisor.dial(address.port()) {
            return Ok(Box::new(unix_stream(relayed?)?));
        }
        let reaper = self.reaper.lock().await;
        reaper.send(&Message::Socket { is_ipv6: address.is_ipv6() })?;
        let socket = reaper.receive().await?.and_then(|(_, mut descriptors)| descriptors.pop());
        drop(reaper);
        let stream =
            TcpSocket::from_std_stream(socket.ok_or(io::ErrorKind::NotConnected)?.into()).connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }

    /// Those that the server listens on, where its sockets are relayed.
    pub fn ports(&self) -> Vec<u16> {
        self.supervisor.ports()
    }

    /// The HTTP client cannot connect into a network namespace, so a unix socket forwards to `address` there.
    pub fn bridge(&self, address: SocketAddr) -> io::Result<(String, JoinSet<()>)> {
        let dialer = self.clone();
        let name = format!("mcp-behave-{:x}", rand::random::<u128>());
        let listener =
            std::os::unix::net::UnixListener::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        let listener = UnixListener::from_std(listener)?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut copies = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let is_ours = client.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id() as i32));
                if is_ours && let Ok(mut server) = dialer.connect(address).await {
                    copies.spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
                }
                while copies.try_join_next().is_some() {}
            }
        });
        Ok((format!("\0{name}"), task))
    }
}
