//! PostgreSQL, MySQL, Redis and MongoDB: any login works, and every query finds the same few rows. Nothing is stored.
//! Each statement is recorded as a request, with what a real database would have made of it.

mod mongodb;
mod mysql;
mod postgres;
mod redis;
mod rows;
mod scram;
mod sql;
mod sql_session;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub use self::rows::Rows;
use super::connection::BufferedStream;
use super::{Network, Peer};
use crate::model::traffic::{Replies, Statement, Wire};
use crate::text::shorten;

/// Only here does the server speak first. The others are known by their first bytes, on any port.
pub const MYSQL_PORT: u16 = 3306;
pub const MONGODB_PORT: u16 = 27017;
pub const PORTS: [u16; 4] = [5432, MYSQL_PORT, 6379, MONGODB_PORT];
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const OVERLOADED: &str = "the database is overloaded";

pub fn protocol_of(start: &[u8]) -> Option<Wire> {
    match start {
        [0, 0, _, _, 0, 3, 0, _, ..] | [0, 0, 0, 8, 0x04, 0xd2, 0x16, _, ..] => Some(Wire::Postgres),
        [b'*', b'1'..=b'9', ..] if start.windows(3).take(8).any(|bytes| bytes == b"\r\n$") => Some(Wire::Redis),
        [_, _, _, 0, _, _, _, _, 0, 0, 0, 0, 0xd4 | 0xdd, 0x07, 0, 0, ..] => Some(Wire::Mongodb),
        _ => None,
    }
}

pub async fn serve(network: &Network, peer: Peer, stream: BufferedStream, wire: Wire) {
    let mut client = Client { network, peer, wire, stream: Some(stream), unread: BytesMut::new() };
    match wire {
        Wire::Postgres => postgres::serve(&mut client).await,
        Wire::Mysql => mysql::serve(&mut client).await,
        Wire::Redis => redis::serve(&mut client).await,
        _ => mongodb::serve(&mut client).await,
    };
    // Anything may be sent to a database's port, and must still be searched.
    if let Some(stream) = client.stream.filter(|_| !client.unread.is_empty()) {
        network.record(&client.peer, Wire::Tcp, |_| {}).inspect(|record| record.add_to_body(&client.unread));
        super::connection::serve_raw(network, &client.peer, stream, false).await;
    }
}

/// One connection. Each protocol's loop ends with `None`, at the end of the stream or on bytes that it cannot read.
struct Client<'a> {
    network: &'a Network,
    peer: Peer,
    wire: Wire,
    stream: Option<BufferedStream>,
    unread: BytesMut,
}

impl Client<'_> {
    async fn read_more(&mut self) -> Option<()> {
        let stream = self.stream.as_mut().filter(|_| self.unread.len() < MAX_MESSAGE_BYTES)?;
        stream.read_buf(&mut self.unread).await.ok().filter(|length| *length > 0).map(drop)
    }

    /// Reads no further than `length`, since a TLS handshake may follow.
    async fn fill(&mut self, length: usize) -> Option<()> {
        while self.unread.len() < length {
            let wanted = (length.min(MAX_MESSAGE_BYTES) - self.unread.len()) as u64;
            self.stream.as_mut()?.take(wanted).read_buf(&mut self.unread).await.ok().filter(|length| *length > 0)?;
        }
        Some(())
    }

    async fn write(&mut self, bytes: &[u8]) -> Option<()> {
        let stream = self.stream.as_mut()?;
        stream.write_all(bytes).await.and(stream.flush().await).ok()
    }

    async fn start_tls(&mut self) -> Option<()> {
        self.stream = Some(self.network.accept_tls(&self.peer, self.stream.take()?).await?);
        Some(())
    }

    fn rows(&self) -> &Rows {
        &self.network.shared.rows
    }

    fn is_failing(&self) -> bool {
        self.network.state().replies == Replies::Failing
    }

    /// `None` past the limit on requests.
    fn record(&self, verb: &str, body: &[u8], statement: Option<Statement>) -> Option<()> {
        let fill = |request: &mut crate::model::traffic::Request| {
            (request.method, request.statement) = (shorten(verb, 40), statement);
        };
        self.network.record(&self.peer, self.wire, fill).map(|record| record.add_to_body(body))
    }

    fn record_login(&self, details: &[u8], password: &str) -> Option<()> {
        let fill = |request: &mut crate::model::traffic::Request| {
            request.method = "LOGIN".to_owned();
            request.headers.push(("password".to_owned(), shorten(password, 4096)));
        };
        self.network.record(&self.peer, self.wire, fill).map(|record| record.add_to_body(details))
    }
}
