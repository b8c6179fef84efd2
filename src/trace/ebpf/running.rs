//! Follows a server that is already running, with what passes on its stdio and what names its peers.

use std::fs;
use std::io;
use std::net::SocketAddr;

use super::calls::Call;
use super::lines;
use super::probes::{Probes, file_id};
use super::record::{Content, FileId, Kind, RESULT, Record};
use crate::model::event::{Action, Actor, Micros, Protocol};
use crate::trace::sockets::{Address, Socket};
use crate::trace::strace::Lines;
use crate::trace::{TraceEvent, TraceEventKind};

/// A real chain of processes is far shorter, and the pid limit far higher.
const MAX_PROCESSES: usize = 65_536;

pub enum Seen<'a> {
    Event(TraceEvent),
    /// Data on a connection that may be older than the call in hand, and that a client may have made.
    Sent {
        event: TraceEvent,
        local_port: u16,
    },
    /// Read from the server's stdin, after this many bytes that were not seen.
    Input {
        at: Micros,
        missed: u64,
        bytes: &'a [u8],
    },
    Output {
        at: Micros,
        missed: u64,
        bytes: &'a [u8],
    },
    /// The start of a TLS connection.
    Greeting(SocketAddr, &'a [u8]),
    /// A datagram that may be a reply of DNS.
    Datagram(&'a [u8]),
    /// The server can write what it reads.
    OwnInput,
    /// A call whose effect no tracepoint shows.
    Unseen(&'static str),
}

pub struct Running {
    pub tree: u32,
    input: FileId,
    lines: Lines,
    line: String,
    /// Whether one of its processes had its stdin open for writing from the start.
    pub writes_own_input: bool,
}

fn numbers_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(super) fn children_of(process: u32) -> impl Iterator<Item = u32> {
    let of_thread =
        move |thread| fs::read_to_string(format!("/proc/{process}/task/{thread}/children")).unwrap_or_default();
    let lists = numbers_in(&format!("/proc/{process}/task")).map(of_thread);
    lists.flat_map(|list| list.split_whitespace().flat_map(str::parse).collect::<Vec<_>>())
}

/// The last word of a line in one of `/proc`'s tables.
fn value_in(file: &str, key: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    Some(text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().last()?.to_owned())
}

fn link(path: String) -> String {
    fs::read_link(path).unwrap_or_default().to_string_lossy().into_owned()
}

impl Running {
    /// Follows the process and its offspring. Only `/proc`'s own files are opened.
    pub fn follow(probes: &mut Probes, first: u32) -> io::Result<Self> {
        let [input, output] =
            [0, 1].map(|it| fs::metadata(format!("/proc/{first}/fd/{it}")).map_or([0, 1], |file| file_id(&file)));
        let (tree, lines, line) = (probes.new_tree([input, output])?, Lines::of_a_running_server(), String::new());
        let mut running = Self { tree, input, lines, line, writes_own_input: false };
        // A parent is followed before its children are listed, so none is born unseen.
        let mut pending = vec![first];
        for _ in 0..MAX_PROCESSES {
            let Some(process) = pending.pop() else { break };
            probes.follow(process, tree)?;
            running.adopt(process);
            pending.extend(children_of(process));
        }
        Ok(running)
    }

    fn adopt(&mut self, process: u32) {
        let own_id = |thread| value_in(&format!("/proc/{process}/task/{thread}/status"), "NSpid:")?.parse().ok();
        let threads = numbers_in(&format!("/proc/{process}/task")).filter_map(|thread| Some((thread, own_id(thread)?)));
        let actor =
            Actor { pid: own_id(process).unwrap_or(process), program: link(format!("/proc/{process}/exe")).into() };
        self.lines.adopt(threads, actor, link(format!("/proc/{process}/cwd")));
        self.writes_own_input |= numbers_in(&format!("/proc/{process}/fd")).any(|descriptor| {
            let flags =
                || i32::from_str_radix(&value_in(&format!("/proc/{process}/fdinfo/{descriptor}"), "flags:")?, 8).ok();
            let file = fs::metadata(format!("/proc/{process}/fd/{descriptor}"));
            file.is_ok_and(|file| {
                file_id(&file) == self.input && std::os::unix::fs::FileTypeExt::is_fifo(&file.file_type())
            }) && flags().is_some_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY)
        });
    }

    /// How many of its calls could not be understood.
    pub fn unreadable(&self) -> u64 {
        self.lines.unreadable()
    }

    pub fn decode<'a>(&mut self, record: &Record<'a>, at: Micros, mut emit: impl FnMut(Seen<'a>)) {
        let (missed, bytes) = (record.result as u64, record.field(RESULT, Content::Bytes).unwrap_or_default());
        match record.kind {
            Kind::Input => emit(Seen::Input { at, missed, bytes }),
            Kind::Output => emit(Seen::Output { at, missed, bytes }),
            Kind::Received => emit(Seen::Datagram(bytes)),
            Kind::Sent => self.decode_sent(record, at, bytes, &mut emit),
            Kind::ForeignCall => emit(Seen::Unseen("system calls of another architecture")),
            Kind::Call(libc::SYS_io_uring_enter) => emit(Seen::Unseen("calls of io_uring")),
            Kind::Call(number) if self.opens_own_input(number, record) => emit(Seen::OwnInput),
            _ if lines::write(record, at, &mut self.line) => {
                self.lines.push(&self.line, &mut |event| emit(Seen::Event(event)))
            }
            _ => {}
        }
    }

    /// Whatever its flags are said to be: those of `openat2` lie in memory that the server can change.
    fn opens_own_input(&self, number: i64, record: &Record<'_>) -> bool {
        let only_reads = number == libc::SYS_openat && record.arguments[2] as i32 & libc::O_ACCMODE == libc::O_RDONLY;
        let is_its_input =
            || record.inode(RESULT).is_some_and(|file| file.id == self.input && file.file_type == libc::S_IFIFO);
        !only_reads && Call::of(number).is_some_and(Call::opens) && is_its_input()
    }

    fn decode_sent<'a>(&mut self, record: &Record<'a>, at: Micros, bytes: &'a [u8], emit: &mut impl FnMut(Seen<'a>)) {
        let Some((socket, address)) = record.inode(0).and_then(|socket| socket.peer.map(|peer| (socket, peer))) else {
            return;
        };
        let kinds = if socket.is_a_stream {
            vec![TraceEventKind::action(Action::Connect { protocol: Protocol::Tcp, address }, None)]
        } else {
            Socket::new(Protocol::Udp).send(vec![Address::Internet(address)], [bytes.to_vec()].into_iter(), None)
        };
        if socket.is_a_stream && !bytes.is_empty() {
            emit(Seen::Greeting(address, bytes));
        }
        for kind in kinds {
            emit(Seen::Sent { event: self.lines.event(record.thread, at, kind), local_port: socket.local_port });
        }
    }
}
