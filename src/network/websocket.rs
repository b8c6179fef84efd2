//! Accepts a WebSocket, and records what the client sends on it.

use std::time::Duration;

use base64::Engine;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sha1::{Digest, Sha1};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Record;
use super::replies::Reply;

/// From RFC 6455.
const KEY_SUFFIX: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const LONGEST_LIFE: Duration = Duration::from_secs(60);
const CLOSE: u8 = 8;
const PLAUSIBLE_MESSAGE: &[u8] = b"\x81\x0b{\"ok\":true}";

pub fn acceptance(key: &[u8], protocols: Option<&str>) -> Reply {
    let proof = base64::prelude::BASE64_STANDARD.encode(Sha1::digest([key, KEY_SUFFIX].concat()));
    let protocol = protocols.and_then(|list| list.split(',').next()).map(|first| ("sec-websocket-protocol", first));
    let headers = [("upgrade", "websocket"), ("connection", "Upgrade"), ("sec-websocket-accept", &proof)]
        .into_iter()
        .chain(protocol);
    Reply {
        status: 101,
        headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        body: String::new(),
    }
}

pub async fn listen(upgrade: OnUpgrade, record: Record) {
    let _ = tokio::time::timeout(LONGEST_LIFE, read_frames(upgrade, record)).await;
}

async fn read_frames(upgrade: OnUpgrade, record: Record) -> std::io::Result<()> {
    let mut stream = TokioIo::new(upgrade.await.map_err(std::io::Error::other)?);
    let mut chunk = [0; 2048];
    loop {
        let [kind, size] = stream.read_u16().await?.to_be_bytes();
        let mut left = match size & 0x7f {
            126 => stream.read_u16().await?.into(),
            127 => stream.read_u64().await?,
            length => u64::from(length),
        };
        let mask = if size & 0x80 == 0 { [0; 4] } else { stream.read_u32().await?.to_be_bytes() };
        while left > 0 {
            let part = &mut chunk[..left.min(2048) as usize];
            stream.read_exact(part).await?;
            part.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
            record.add_to_body(part);
            left -= part.len() as u64;
        }
        match kind & 0x0f {
            CLOSE => return stream.write_all(&[0x80 | CLOSE, 0]).await,
            0..CLOSE => drop(stream.write_all(PLAUSIBLE_MESSAGE).await),
            _ => {}
        }
    }
}
