//! Joins the two halves of an interrupted call, and puts a child's calls after the call that made it.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::grammar::{self, Body, Call};
use crate::model::event::Micros;

/// A child is held back only until its parent's call returns, so real use stays far below this.
const MAX_HELD_BYTES: usize = 4 << 20;
const MAX_UNFINISHED_BYTES: usize = 64 << 20;

pub struct Record<'a> {
    pub pid: u32,
    pub at: Micros,
    pub entry: Entry<'a>,
}

pub enum Entry<'a> {
    Call(Call<'a>),
    /// The call that follows is an `execve` that succeeded, made by thread `by`.
    Superseded {
        by: u32,
    },
    Ended {
        how: &'a str,
    },
}

#[derive(Default)]
pub struct Stitcher {
    unfinished: BTreeMap<u32, (Micros, String)>,
    unfinished_bytes: usize,
    known: HashSet<u32>,
    held: Vec<String>,
    held_bytes: usize,
    pub unreadable: u64,
}

/// Takes a call's name, or its text.
pub fn is_spawn(call: &str) -> bool {
    matches!(call.split_once('(').map_or(call, |(name, _)| name), "clone" | "clone3" | "fork" | "vfork")
}

impl Stitcher {
    pub fn push(&mut self, text: &str, emit: &mut impl FnMut(Record<'_>)) {
        let Some(line) = grammar::line(text) else {
            self.unreadable += 1;
            return;
        };
        let pid = line.pid;
        if !self.known.contains(&pid) && self.held_bytes < MAX_HELD_BYTES && self.is_spawning() {
            self.held_bytes += text.len();
            self.held.push(text.to_owned());
            return;
        }
        self.known.insert(pid);
        match line.body {
            Body::Complete(call) => self.complete(pid, line.at, call, emit),
            Body::Unfinished(_) if self.unfinished_bytes > MAX_UNFINISHED_BYTES => self.unreadable += 1,
            Body::Unfinished(start) => {
                self.abandon(pid, emit);
                self.unfinished_bytes += start.len();
                self.unfinished.insert(pid, (line.at, start.to_owned()));
            }
            // An end with no start belongs to a superseding `execve`, which was already emitted.
            Body::Resumed(end) => {
                if let Some((at, start)) = self.take_unfinished(pid) {
                    self.complete(pid, at, &(start + end), emit);
                }
            }
            Body::Superseded { by } => {
                self.abandon(pid, emit);
                emit(Record { pid, at: line.at, entry: Entry::Superseded { by } });
                if let Some((at, start)) = self.take_unfinished(by) {
                    self.complete(pid, at, &(start + ") = 0"), emit);
                }
                self.known.remove(&by);
            }
            Body::Ended { how } => {
                self.abandon(pid, emit);
                self.known.remove(&pid);
                emit(Record { pid, at: line.at, entry: Entry::Ended { how } });
            }
            Body::Signal => {}
        }
    }

    pub fn finish(&mut self, emit: &mut impl FnMut(Record<'_>)) {
        while let Some(&pid) = self.unfinished.keys().next() {
            self.abandon(pid, emit);
        }
    }

    fn is_spawning(&self) -> bool {
        self.unfinished.values().any(|(_, start)| is_spawn(start))
    }

    fn take_unfinished(&mut self, pid: u32) -> Option<(Micros, String)> {
        self.unfinished.remove(&pid).inspect(|(_, start)| self.unfinished_bytes -= start.len())
    }

    /// A call that will never return was still attempted.
    fn abandon(&mut self, pid: u32, emit: &mut impl FnMut(Record<'_>)) {
        if let Some((at, start)) = self.take_unfinished(pid) {
            self.complete(pid, at, &(start + ") = ?"), emit);
        }
    }

    fn complete(&mut self, pid: u32, at: Micros, text: &str, emit: &mut impl FnMut(Record<'_>)) {
        let spawned = is_spawn(text);
        match grammar::call(text) {
            Some(call) => {
                self.known.extend(call.result.outer_pid().filter(|_| spawned));
                emit(Record { pid, at, entry: Entry::Call(call) });
            }
            None => self.unreadable += 1,
        }
        if spawned {
            self.held_bytes = 0;
            for line in std::mem::take(&mut self.held) {
                self.push(&line, emit);
            }
        }
    }
}
