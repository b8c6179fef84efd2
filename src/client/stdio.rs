//! Carries messages over a server's stdin and stdout, and keeps the end of whatever else it prints.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Link;
use super::framing::{MAX_MESSAGE_BYTES, messages};

/// For one step of an audit, on stdout and stderr together.
const MAX_BYTES: usize = 64 << 20;
const MAX_LINES: usize = 200_000;
const MAX_TAIL_BYTES: usize = 16 << 10;

#[derive(Default)]
struct Output {
    bytes: usize,
    lines: usize,
    had_overlong_line: bool,
    tail: VecDeque<u8>,
}

impl Output {
    fn keep(&mut self, text: &[u8]) {
        self.tail.extend(&text[text.len().saturating_sub(MAX_TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(MAX_TAIL_BYTES));
    }
}

type SharedOutput = Arc<Mutex<Output>>;

pub struct Stdio {
    output: SharedOutput,
    writer: JoinSet<()>,
    readers: JoinSet<()>,
}

impl Stdio {
    pub fn new(stdin: Sender, stdout: Receiver, stderr: Receiver) -> (Self, Link) {
        let (outgoing, to_write) = mpsc::channel(16);
        let (read, incoming) = mpsc::channel(1);
        let mut stdio = Self { output: SharedOutput::default(), writer: JoinSet::new(), readers: JoinSet::new() };
        stdio.writer.spawn(write_messages(stdin, to_write));
        stdio.readers.spawn(read_messages(stdout, read, stdio.output.clone()));
        stdio.readers.spawn(read_log(stderr, stdio.output.clone()));
        (stdio, Link { outgoing, incoming, task: None, login: None })
    }

    pub async fn close_stdin(&mut self) {
        self.writer.shutdown().await;
    }

    /// The output limit that the server has exceeded, if any.
    pub fn flood(&self) -> Option<String> {
        let output = self.output.lock();
        if output.had_overlong_line {
            Some(format!("printed a line of over {} MiB", MAX_MESSAGE_BYTES >> 20))
        } else if output.bytes > MAX_BYTES {
            Some(format!("printed over {} MiB", MAX_BYTES >> 20))
        } else {
            (output.lines > MAX_LINES).then(|| format!("printed over {MAX_LINES} lines"))
        }
    }

    pub fn reset_limits(&self) {
        let mut output = self.output.lock();
        (output.bytes, output.lines) = (0, 0);
    }

    /// The end of the output so far, which `output_tail` then lacks.
    pub fn take_tail(&self) -> String {
        String::from_utf8_lossy(std::mem::take(&mut self.output.lock().tail).make_contiguous()).into_owned()
    }

    /// The end of stderr and of stray stdout. Call it once the server is gone.
    pub async fn output_tail(&mut self) -> String {
        while self.readers.join_next().await.is_some() {}
        self.tail()
    }

    pub fn tail(&self) -> String {
        String::from_utf8_lossy(self.output.lock().tail.make_contiguous()).into_owned()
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

async fn read_messages(stdout: Receiver, read: mpsc::Sender<Value>, output: SharedOutput) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    loop {
        let mut line = Vec::new();
        if !matches!((&mut stdout).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await, Ok(1..)) {
            return;
        }
        if line.len() == MAX_MESSAGE_BYTES {
            output.lock().had_overlong_line = true;
            return;
        }
        let found = messages(&String::from_utf8_lossy(&line));
        {
            let mut output = output.lock();
            output.bytes += line.len();
            output.lines += found.len().max(1);
            output.keep(if found.is_empty() { &line } else { &[] });
        }
        for message in found {
            // Reading goes on after the client has left, or the server would block at shutdown.
            let _ = read.send(message).await;
        }
        tokio::task::coop::consume_budget().await;
    }
}

async fn read_log(mut stderr: Receiver, output: SharedOutput) {
    let mut chunk = vec![0; 64 << 10];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut output = output.lock();
        output.bytes += length;
        output.keep(&chunk[..length]);
    }
}
