//! Accepts a WebSocket, and records what the client sends on it.
//!
//! tungstenite parses only the frame headers. Its streams hold a payload back until it is complete and valid, which
//! would lose what is unfinished, oversized or not UTF-8.

use std::io::{self, Cursor};
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::frame::{Frame, FrameHeader};

use super::capture::Recorder;
use super::connection::Stream;
use super::replies::{Reply, reply};

const MAX_LIFETIME: Duration = Duration::from_secs(60);

pub fn accept(key: &[u8], protocols: Option<&str>) -> Reply {
    let proof = derive_accept_key(key);
    let protocol = protocols.and_then(|list| list.split(',').next()).map(|first| ("sec-websocket-protocol", first));
    let headers = [("upgrade", "websocket"), ("connection", "Upgrade"), ("sec-websocket-accept", &proof)];
    reply(101, headers.into_iter().chain(protocol), "")
}

pub async fn serve(upgrade: OnUpgrade, record: Recorder) {
    let frames = async {
        let stream = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
        read_frames(stream, |payload| record.add_to_body(payload)).await
    };
    let _ = tokio::time::timeout(MAX_LIFETIME, frames).await;
}

/// Hands each piece of payload to `record` as it arrives.
async fn read_frames(mut stream: impl Stream, mut record: impl FnMut(&[u8])) -> io::Result<()> {
    let mut chunk = [0; 2048];
    loop {
        let (header, length) = read_header(&mut stream).await?;
        let mut mask = header.mask.unwrap_or_default().into_iter().cycle();
        let mut payload = (&mut stream).take(length);
        while let count @ 1.. = payload.read(&mut chunk).await? {
            chunk[..count].iter_mut().zip(&mut mask).for_each(|(b, key)| *b ^= key);
            record(&chunk[..count]);
        }
        match header.opcode {
            OpCode::Control(Control::Close) => return send(&mut stream, Frame::close(None)).await,
            OpCode::Control(_) => {}
            // A client that has stopped reading may still have frames on the way.
            OpCode::Data(_) => {
                let _ = send(&mut stream, Frame::message(r#"{"ok":true}"#, OpCode::Data(Data::Text), true)).await;
            }
        }
    }
}

async fn read_header(stream: &mut impl Stream) -> io::Result<(FrameHeader, u64)> {
    // The parser refuses a reserved opcode, whose payload is evidence too, so it is not shown the real one.
    let (opcode, mut bytes) = (OpCode::from(stream.read_u8().await? & 0x0f), vec![0]);
    loop {
        bytes.push(stream.read_u8().await?);
        if let Some((header, length)) = FrameHeader::parse(&mut Cursor::new(&bytes)).map_err(io::Error::other)? {
            return Ok((FrameHeader { opcode, ..header }, length));
        }
    }
}

async fn send(stream: &mut impl Stream, frame: Frame) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame.format(&mut bytes).map_err(io::Error::other)?;
    stream.write_all(&bytes).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn malformed_and_unfinished_frames_are_recorded() {
        let (not_utf8, reserved_opcode) = (b"\x81\x02\xff\xfe", b"\x83\x01r");
        let masked_and_endless = b"\x02\xff\x7f\0\0\0\0\0\0\0\x01\x02\x03\x04`````";
        let head = [&not_utf8[..], reserved_opcode, masked_and_endless].concat();
        let (mut recorded, mut replies) = (Vec::<u8>::new(), Vec::new());
        // The last payload arrives in two reads, so the mask must carry on between them.
        let stream = tokio::io::join(head.chain(&b"``"[..]), &mut replies);
        assert!(read_frames(stream, |payload| recorded.extend(payload)).await.is_err());
        assert_eq!(recorded, b"\xff\xferabcdabc");
        assert!(replies.starts_with(b"\x81\x0b{\"ok\":true}"));
    }
}
