//! Server-sent events, within limits.

use std::collections::VecDeque;
use std::time::Duration;

use reqwest::Response;

use super::Trouble;
use crate::client::framing::MAX_MESSAGE_BYTES;

const MAX_BYTES: usize = 256 << 20;
const SHORTEST_RETRY_MS: u64 = 100;

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    pub name: String,
    pub data: String,
}

#[derive(Default)]
pub struct Parser {
    line: Vec<u8>,
    follows_return: bool,
    event: Event,
    pub ready: VecDeque<Event>,
    last_id: String,
    retry_ms: Option<u64>,
}

impl Parser {
    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                b'\n' if self.follows_return => {}
                b'\n' | b'\r' => self.end_line(),
                _ => self.line.push(byte),
            }
            self.follows_return = byte == b'\r';
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        let (field, value) = line.trim_start_matches('\u{feff}').split_once(':').unwrap_or((&line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => value.clone_into(&mut self.event.name),
            "id" => value.clone_into(&mut self.last_id),
            "retry" => self.retry_ms = value.parse().ok().or(self.retry_ms),
            "data" => self.event.data.extend([value, "\n"]),
            _ if line.is_empty() => {
                let mut event = std::mem::take(&mut self.event);
                self.ready.extend(event.data.pop().map(|_| event));
            }
            _ => {}
        }
    }
}

pub struct Events {
    response: Response,
    parser: Parser,
    bytes: usize,
    has_ended: bool,
}

impl Events {
    pub fn new(response: Response) -> Self {
        Self { response, parser: Parser::default(), bytes: 0, has_ended: false }
    }

    /// If the server closed the stream and means it to be taken up again: after which event, and how much later.
    pub fn resumption(&self) -> Option<(&str, Duration)> {
        let pause = Duration::from_millis(self.parser.retry_ms.unwrap_or(0).max(SHORTEST_RETRY_MS));
        (self.has_ended && !self.parser.last_id.is_empty()).then_some((&self.parser.last_id, pause))
    }

    pub fn resume(&mut self, response: Response) {
        let Parser { last_id, retry_ms, .. } = std::mem::take(&mut self.parser);
        *self = Self {
            parser: Parser { last_id, retry_ms, ..Parser::default() },
            bytes: self.bytes,
            ..Self::new(response)
        };
    }

    /// The end of the stream is a trouble too: a caller reads on only while it waits for something.
    pub(super) async fn next(&mut self) -> Result<Event, Trouble> {
        loop {
            if let Some(event) = self.parser.ready.pop_front() {
                return Ok(event);
            }
            let problem = if self.parser.line.len() + self.parser.event.data.len() > MAX_MESSAGE_BYTES {
                format!("an event is over {} MiB", MAX_MESSAGE_BYTES >> 20)
            } else if self.bytes > MAX_BYTES {
                format!("the event stream is over {} MiB", MAX_BYTES >> 20)
            } else if let Ok(Some(chunk)) = self.response.chunk().await {
                self.bytes += chunk.len();
                self.parser.push(&chunk);
                continue;
            } else {
                self.has_ended = true;
                "the event stream ended without an answer".to_owned()
            };
            return Err(Trouble::with(&self.response, problem));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_stream_is_cut() {
        let stream = "\u{feff}event: endpoint\r\ndata: /m\r\n\r\n: ping\n\nid: 1\ndata:{\ndata: }\r\rdata: unfinished";
        for size in 1..stream.len() {
            let mut parser = Parser::default();
            stream.as_bytes().chunks(size).for_each(|chunk| parser.push(chunk));
            let found: Vec<_> = parser.ready.iter().map(|event| (event.name.as_str(), event.data.as_str())).collect();
            assert_eq!(found, [("endpoint", "/m"), ("", "{\n}")], "{size}");
        }
    }
}
