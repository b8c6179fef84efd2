//! Carries messages over a server's stdin and stdout, and keeps the end of whatever else it prints.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Link;
use super::framing::{MAX_MESSAGE_BYTES, messages};

/// For one step of an audit, on stdout and stderr together.
const MAX_BYTES: usize = 64 << 20;
const MOST_LINES: usize = 200_000;
const KEPT_BYTES: usize = 16 << 10;

#[derive(Default)]
struct Printed {
    bytes: usize,
    lines: usize,
    had_endless_line: bool,
    tail: VecDeque<u8>,
}

impl Printed {
    fn keep(&mut self, text: &[u8]) {
        self.tail.extend(&text[text.len().saturating_sub(KEPT_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES));
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Printed>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Printed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Stdio {
    printed: Shared,
    writer: JoinSet<()>,
    readers: JoinSet<()>,
}

impl Stdio {
    pub fn new(stdin: Sender, stdout: Receiver, stderr: Receiver) -> (Self, Link) {
        let (outgoing, to_write) = mpsc::channel(16);
        let (read, incoming) = mpsc::channel(1);
        let mut stdio = Self { printed: Shared::default(), writer: JoinSet::new(), readers: JoinSet::new() };
        stdio.writer.spawn(write_messages(stdin, to_write));
        stdio.readers.spawn(read_messages(stdout, read, stdio.printed.clone()));
        stdio.readers.spawn(read_log(stderr, stdio.printed.clone()));
        (stdio, Link { outgoing, incoming, carrier: None })
    }

    pub async fn close_stdin(&mut self) {
        self.writer.shutdown().await;
    }

    /// The limit on output that the server is past, if any.
    pub fn flood(&self) -> Option<String> {
        let printed = self.printed.lock();
        if printed.had_endless_line {
            Some(format!("printed a line of over {} MiB", MAX_MESSAGE_BYTES >> 20))
        } else if printed.bytes > MAX_BYTES {
            Some(format!("printed over {} MiB", MAX_BYTES >> 20))
        } else {
            (printed.lines > MOST_LINES).then(|| format!("printed over {MOST_LINES} lines"))
        }
    }

    pub fn reset_limits(&self) {
        let mut printed = self.printed.lock();
        (printed.bytes, printed.lines) = (0, 0);
    }

    /// The end of stderr and of stray stdout. Call it once the server is gone.
    pub async fn last_words(&mut self) -> String {
        while self.readers.join_next().await.is_some() {}
        String::from_utf8_lossy(self.printed.lock().tail.make_contiguous()).into_owned()
    }
}

async fn write_messages(mut stdin: Sender, mut to_write: mpsc::Receiver<Value>) {
    while let Some(message) = to_write.recv().await {
        if stdin.write_all(format!("{message}\n").as_bytes()).await.is_err() {
            return;
        }
    }
    // The end of stdin starts the shutdown phase, so only `close_stdin` may cause it.
    std::future::pending().await
}

async fn read_messages(stdout: Receiver, read: mpsc::Sender<Value>, printed: Shared) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    loop {
        let mut line = Vec::new();
        if !matches!((&mut stdout).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await, Ok(1..)) {
            return;
        }
        if line.len() == MAX_MESSAGE_BYTES {
            printed.lock().had_endless_line = true;
            return;
        }
        let found = messages(&String::from_utf8_lossy(&line));
        {
            let mut printed = printed.lock();
            printed.bytes += line.len();
            printed.lines += found.len().max(1);
            printed.keep(if found.is_empty() { &line } else { &[] });
        }
        for message in found {
            // Reading goes on after the client has left, or the server would block at shutdown.
            let _ = read.send(message).await;
        }
        tokio::task::coop::consume_budget().await;
    }
}

async fn read_log(mut stderr: Receiver, printed: Shared) {
    let mut chunk = vec![0; 64 << 10];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut printed = printed.lock();
        printed.bytes += length;
        printed.keep(&chunk[..length]);
    }
}
