//! Just enough SMTP for a client to hand over its login and its mail. The whole dialogue is the request's body.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use super::capture::Recorder;
use super::connection::BufferedStream;
use super::{Network, Peer};
use crate::model::traffic::{Replies, Wire};

const MAX_LINE_BYTES: u64 = 64 << 10;

pub async fn serve(network: &Network, peer: Peer, mut stream: BufferedStream) {
    let Some(record) = network.record(&peer, Wire::Smtp, |_| {}) else { return };
    if network.state().replies == Replies::Failing {
        return;
    }
    let mut reply = "220 mail ESMTP";
    while write_line(&mut stream, reply).await
        && let Some(line) = read_line(&mut stream, &record).await
    {
        let words: Vec<String> = line.split([' ', ':']).take(3).map(str::to_uppercase).collect();
        reply = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["EHLO", ..] => "250-mail\r\n250-STARTTLS\r\n250 AUTH PLAIN",
            ["AUTH", _] => {
                write_line(&mut stream, "334 ").await;
                read_line(&mut stream, &record).await;
                "235 accepted"
            }
            ["AUTH", ..] => "235 accepted",
            ["STARTTLS"] => {
                write_line(&mut stream, "220 go ahead").await;
                let Some(inner) = network.accept_tls(&peer, stream).await else { return };
                stream = inner;
                ""
            }
            ["DATA"] => {
                write_line(&mut stream, "354 go ahead").await;
                while read_line(&mut stream, &record).await.is_some_and(|line| line != ".") {}
                "250 queued"
            }
            ["QUIT"] => "221 bye",
            _ => "250 ok",
        };
    }
}

async fn write_line(stream: &mut BufferedStream, line: &str) -> bool {
    line.is_empty() || stream.write_all(format!("{line}\r\n").as_bytes()).await.and(stream.flush().await).is_ok()
}

async fn read_line(stream: &mut BufferedStream, record: &Recorder) -> Option<String> {
    let mut line = Vec::new();
    stream.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0)?;
    record.add_to_body(&line);
    Some(String::from_utf8_lossy(&line).trim_end().to_owned())
}
