//! What answers inside the sealed network. It sees sockets, and knows nothing of processes or calls.

mod dns;
pub mod reverse;

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::model::event::{Micros, now};

const MOST_RECORDS: usize = 20_000;
const MOST_CONNECTIONS: usize = 256;
const TIME_TO_SPEAK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Traffic {
    pub lookups: Vec<(Micros, String)>,
    /// When each datagram that was no DNS query arrived.
    pub datagrams: Vec<Micros>,
}

#[derive(Default)]
struct State {
    names: dns::Names,
    traffic: Traffic,
}

/// One for an audit, so that a name keeps its address when the server is restarted.
#[derive(Clone, Default)]
pub struct Network(Arc<Mutex<State>>);

impl Network {
    /// Answers on these sockets until the returned tasks are dropped.
    pub fn serve(&self, tcp: Vec<std::net::TcpListener>, udp: Vec<std::net::UdpSocket>) -> io::Result<JoinSet<()>> {
        let mut tasks = JoinSet::new();
        for listener in tcp {
            listener.set_nonblocking(true)?;
            tasks.spawn(accept(TcpListener::from_std(listener)?));
        }
        for socket in udp {
            socket.set_nonblocking(true)?;
            tasks.spawn(self.clone().answer_datagrams(UdpSocket::from_std(socket)?));
        }
        Ok(tasks)
    }

    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.state().traffic)
    }

    pub fn host_names(&self) -> BTreeMap<IpAddr, String> {
        self.state().names.by_address()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer_datagrams(self, socket: UdpSocket) {
        let mut datagram = [0; 4096];
        while let Ok((length, sender)) = socket.recv_from(&mut datagram).await {
            if let Some(reply) = self.answer(&datagram[..length]) {
                let _ = socket.send_to(&reply, sender).await;
            }
        }
    }

    fn answer(&self, datagram: &[u8]) -> Option<Vec<u8>> {
        let State { names, traffic } = &mut *self.state();
        let answer = names.answer(datagram);
        if traffic.lookups.len() + traffic.datagrams.len() < MOST_RECORDS {
            match &answer {
                Some(answer) => traffic.lookups.extend(answer.host.clone().map(|host| (now(), host))),
                None => traffic.datagrams.push(now()),
            }
        }
        answer.map(|answer| answer.reply)
    }
}

/// Lets each client connect and speak, then hangs up so that it fails at once.
async fn accept(listener: TcpListener) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((mut stream, _)) = listener.accept().await else { continue };
        tokio::spawn(async move {
            let _ = tokio::time::timeout(TIME_TO_SPEAK, stream.read(&mut vec![0; 65536])).await;
            drop(place);
        });
    }
}
