//! Reads server-sent events within size limits, and keeps what is needed to resume a stream.

use std::num::NonZeroUsize;
use std::time::Duration;

use hyper::body::Bytes;
use reqwest::Response;
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use super::HttpError;
use crate::client::framing::MAX_MESSAGE_BYTES;

/// For a stream and all its resumptions together.
const MAX_STREAM_BYTES: usize = 256 << 20;
const MIN_RETRY_MS: u32 = 100;

pub fn decoder() -> SseDecoder {
    SseDecoder::with_limit(const { NonZeroUsize::new(MAX_MESSAGE_BYTES).unwrap() })
}

pub struct Events {
    response: Response,
    decoder: SseDecoder,
    /// Decoded one event at a time, since each event is given a buffer as large as the largest so far.
    unread: Bytes,
    retry_ms: u32,
    bytes: usize,
    /// Of the unfinished line. The decoder would skip an endless line that is no field.
    line_bytes: usize,
    has_ended: bool,
}

impl Events {
    pub fn new(response: Response) -> Self {
        let (decoder, unread) = (decoder(), Bytes::new());
        Self { response, decoder, unread, retry_ms: 0, bytes: 0, line_bytes: 0, has_ended: false }
    }

    /// If the server closed the stream and it can be resumed: the last event's id, and how long to wait first.
    pub fn resumption(&self) -> Option<(&str, Duration)> {
        let id = self.decoder.last_event_id().filter(|_| self.has_ended)?;
        Some((id, Duration::from_millis(self.retry_ms.max(MIN_RETRY_MS).into())))
    }

    pub fn resume(&mut self, response: Response) {
        self.decoder.reconnect();
        (self.response, self.line_bytes, self.has_ended) = (response, 0, false);
    }

    /// The end of the stream is an error too, since a caller reads only while it waits for something.
    pub(super) async fn next(&mut self) -> Result<MessageEvent, HttpError> {
        let too_large = || format!("an event is over {} MiB", MAX_MESSAGE_BYTES >> 20);
        let problem = loop {
            match self.decoder.next(&mut self.unread) {
                Some(Ok(SseEvent::Message(event))) => return Ok(event),
                Some(Ok(SseEvent::Retry(retry_ms))) => self.retry_ms = retry_ms,
                Some(Err(_)) => break too_large(),
                None if self.line_bytes > MAX_MESSAGE_BYTES => break too_large(),
                None if self.bytes > MAX_STREAM_BYTES => {
                    break format!("the event stream is over {} MiB", MAX_STREAM_BYTES >> 20);
                }
                None => {
                    let Ok(Some(chunk)) = self.response.chunk().await else {
                        self.has_ended = true;
                        break "the event stream ended without an answer".to_owned();
                    };
                    self.bytes += chunk.len();
                    let line_end = memchr::memrchr2(b'\n', b'\r', &chunk);
                    self.line_bytes = line_end.map_or(self.line_bytes + chunk.len(), |at| chunk.len() - at - 1);
                    self.unread = chunk;
                }
            }
        };
        Err(HttpError::with(&self.response, problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stream_is_read_with_any_line_ending_and_resumed_after_its_last_whole_event() {
        let stream = "\u{feff}event: endpoint\r\ndata: /m\r\n\r\n: ping\n\nid: 1\nretry: 250\ndata:{\ndata: }\r\rid: 2\ndata: cut";
        let mut events = Events::new(hyper::Response::new(stream).into());
        for expected in [("endpoint", "/m"), ("message", "{\n}")] {
            let event = events.next().await.unwrap();
            assert_eq!((&*event.event, &*event.data), expected);
        }
        assert!(events.next().await.is_err());
        assert_eq!(events.resumption(), Some(("1", Duration::from_millis(250))));
        events.resume(hyper::Response::new(format!("data: a\n\ndata: {}", "b".repeat(MAX_MESSAGE_BYTES + 1))).into());
        assert_eq!(events.next().await.unwrap().data, "a");
        assert_eq!(events.next().await.unwrap_err().message, "an event is over 16 MiB");
        assert_eq!(events.resumption(), None);
    }
}
