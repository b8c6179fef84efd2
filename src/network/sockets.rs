//! Takes the server's connections and datagrams: from listeners in its network namespace, or relayed without one.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use tokio::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{DATABASE_PORTS, Network, Peer, connection};
use crate::model::traffic::Wire;

/// Above the range from which the kernel picks ports, and unlikely to be a server's own choice.
pub const CATCH_ALL_PORT: u16 = 61987;
const MAX_CONNECTIONS: usize = 200;
const MAX_DATAGRAM_BYTES: usize = 65536;

pub struct Sockets {
    pub tcp: Vec<std::net::TcpListener>,
    pub udp: Vec<std::net::UdpSocket>,
    pub relayed: Option<mpsc::Receiver<Relayed>>,
}

/// The far end of a pair of unix sockets, which the server takes for a socket of IP.
pub enum Relayed {
    /// With the address that it connected to.
    Stream(OwnedFd, SocketAddr),
    Datagrams(OwnedFd),
}

pub fn unix_stream(socket: OwnedFd) -> io::Result<UnixStream> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    UnixStream::from_std(socket.into())
}

/// Where the connection was going before it was redirected.
fn destination(stream: &TcpStream) -> Option<SocketAddr> {
    use rustix::net::sockopt::{ip_original_dst, ipv6_original_dst};
    let local = stream.local_addr().ok()?;
    let original = if local.is_ipv4() {
        ip_original_dst(stream).map(SocketAddr::from)
    } else {
        ipv6_original_dst(stream).map(SocketAddr::from)
    };
    let address = original.unwrap_or(local);
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

impl Network {
    /// Answers on these sockets until the returned tasks are dropped.
    pub fn serve(&self, Sockets { tcp, udp, relayed }: Sockets) -> io::Result<JoinSet<()>> {
        tracing::debug!(tcp = tcp.len(), udp = udp.len(), "serving the imitation network");
        let (mut tasks, mut listeners) = (JoinSet::new(), Vec::new());
        for listener in tcp {
            listener.set_nonblocking(true)?;
            let address = listener.local_addr()?;
            self.names().has_ipv6 |= address.is_ipv6();
            if !DATABASE_PORTS.contains(&address.port()) {
                self.state().loopback_port = Some(address.port());
            }
            if !self.shared.yielded_ports.lock().contains(&address.port()) {
                listeners.push((address.port(), tasks.spawn(self.clone().accept(TcpListener::from_std(listener)?))));
            }
        }
        self.state().listeners = listeners;
        for socket in udp {
            socket.set_nonblocking(true)?;
            tasks.spawn(self.clone().answer_datagrams(UdpSocket::from_std(socket)?));
        }
        if let Some(relayed) = relayed {
            self.names().has_ipv6 = true;
            self.state().loopback_port = Some(CATCH_ALL_PORT);
            tasks.spawn(self.clone().accept_relayed(relayed));
        }
        Ok(tasks)
    }

    /// Leaves a port to the server from now on, if it is a database's.
    pub fn yield_port(&self, port: u16) {
        if DATABASE_PORTS.contains(&port) {
            self.shared.yielded_ports.lock().insert(port);
            self.state().listeners.iter().filter(|(held, _)| *held == port).for_each(|(_, task)| task.abort());
        }
    }

    pub fn yielded_ports(&self) -> usize {
        self.shared.yielded_ports.lock().len()
    }

    fn admit(&self, connections: &mut JoinSet<()>, serve: Option<impl Future<Output = ()> + Send + 'static>) {
        while connections.try_join_next().is_some() {}
        match serve.filter(|_| connections.len() < MAX_CONNECTIONS) {
            Some(serve) => drop(connections.spawn(serve)),
            None => self.state().traffic.dropped += 1,
        }
    }

    async fn accept(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let serve = listener.accept().await.ok().and_then(|(stream, _)| {
                let (address, _) = (destination(&stream)?, stream.set_nodelay(true));
                Some(connection::serve(self.clone(), Box::new(stream), address))
            });
            self.admit(&mut connections, serve);
            tokio::task::yield_now().await;
        }
    }

    async fn accept_relayed(self, mut relayed: mpsc::Receiver<Relayed>) {
        let mut connections = JoinSet::new();
        while let Some(socket) = relayed.recv().await {
            match socket {
                Relayed::Stream(socket, address) => {
                    let serve =
                        unix_stream(socket).map(|stream| connection::serve(self.clone(), Box::new(stream), address));
                    self.admit(&mut connections, serve.ok());
                }
                Relayed::Datagrams(socket) => {
                    let socket =
                        rustix::io::ioctl_fionbio(&socket, true).ok().map(|()| UnixDatagram::from_std(socket.into()));
                    let serve = socket.and_then(Result::ok).map(|socket| self.clone().answer_relayed_datagrams(socket));
                    self.admit(&mut connections, serve);
                }
            }
        }
    }

    async fn answer_datagrams(self, socket: UdpSocket) {
        let mut datagram = vec![0; MAX_DATAGRAM_BYTES];
        while let Ok((length, sender)) = socket.recv_from(&mut datagram).await {
            if let Some(reply) = self.reply_to_datagram(&datagram[..length]) {
                let _ = socket.send_to(&reply, sender).await;
            }
        }
    }

    async fn answer_relayed_datagrams(self, socket: UnixDatagram) {
        let mut datagram = vec![0; MAX_DATAGRAM_BYTES];
        while let Ok(length @ 1..) = socket.recv(&mut datagram).await {
            if let Some(reply) = self.reply_to_datagram(&datagram[..length]) {
                let _ = rustix::net::send(&socket, &reply, rustix::net::SendFlags::NOSIGNAL);
            }
        }
    }

    fn reply_to_datagram(&self, datagram: &[u8]) -> Option<Vec<u8>> {
        let answer = self.names().answer(datagram);
        let Some(answer) = answer else {
            self.record(&Peer::new(String::new(), None), Wire::Udp, |_| {})?.add_to_body(datagram);
            return None;
        };
        answer.host.and_then(|host| self.record(&Peer::new(host, None), Wire::Dns, |_| {}));
        Some(answer.reply)
    }
}
