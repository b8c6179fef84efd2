//! Server-sent events, within limits.

use std::collections::VecDeque;

use reqwest::Response;

use super::Trouble;
use crate::client::framing::LONGEST_MESSAGE;

const MOST_BYTES: usize = 256 << 20;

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
}

impl Events {
    pub fn new(response: Response) -> Self {
        Self { response, parser: Parser::default(), bytes: 0 }
    }

    /// The end of the stream is a trouble too: a caller reads on only while it waits for something.
    pub(super) async fn next(&mut self) -> Result<Event, Trouble> {
        loop {
            if let Some(event) = self.parser.ready.pop_front() {
                return Ok(event);
            }
            let problem = if self.parser.line.len() + self.parser.event.data.len() > LONGEST_MESSAGE {
                format!("an event is over {} MiB", LONGEST_MESSAGE >> 20)
            } else if self.bytes > MOST_BYTES {
                format!("the event stream is over {} MiB", MOST_BYTES >> 20)
            } else if let Ok(Some(chunk)) = self.response.chunk().await {
                self.bytes += chunk.len();
                self.parser.push(&chunk);
                continue;
            } else {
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
