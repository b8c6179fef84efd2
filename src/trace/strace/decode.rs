//! Turns stitched calls into events, and keeps the tasks, paths and sockets up to date.

use std::collections::BTreeMap;

use super::flags::THREAD_START_CALL;
use super::grammar::{Call, Value};
use super::stitch::{Entry, Record, is_spawn};
use super::{file_calls, socket_calls};
use crate::model::event::{Action, Micros, SignalTarget, Technique};
use crate::text::paths::file_name;
use crate::trace::paths::{Paths, uses_unknown_proc_link};
use crate::trace::sockets::Sockets;
use crate::trace::tasks::{Process, Tasks, Thread};
use crate::trace::{TraceEvent, TraceEventKind};

/// The first `execve` starts the sandbox's inner stage. Each later one is the server's or a script's.
pub const SERVER_EXEC_NUMBER: u32 = 2;
const CLONE_EVASIONS: [(&str, Technique); 2] =
    [("CLONE_UNTRACED", Technique::UntracedChild), ("CLONE_NEWUSER", Technique::NewNamespace)];
const MAX_ARGV_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Decoder {
    pub tasks: Tasks,
    paths: Paths,
    sockets: Sockets,
    execs: u32,
    /// For each thread, a failed `execve` that may be one try of a search along `PATH`.
    path_searches: BTreeMap<u32, TraceEvent>,
    pub unreadable: u64,
}

/// An address in place of a text, or a descriptor with no path: the process has made itself hard to inspect.
fn has_unreadable_argument(call: &Call<'_>) -> bool {
    let is_unnamed = |value: &Value<'_>| value.atom().parse::<u32>().is_ok() && value.annotation().is_none();
    let is_an_open_file = call.result.annotation().is_some();
    let has_address = call.result.atom() == "0" && call.arguments.iter().any(|value| value.atom().starts_with("0x"));
    has_address
        || call.name != "seccomp" && !is_an_open_file && call.arguments.iter().take(3).step_by(2).any(is_unnamed)
}

impl Decoder {
    pub fn after_the_start() -> Self {
        Self { execs: SERVER_EXEC_NUMBER, ..Self::default() }
    }

    pub fn decode(&mut self, Record { pid, at, entry }: Record<'_>, emit: &mut impl FnMut(TraceEvent)) {
        let thread = self.tasks.thread(pid, self.execs >= SERVER_EXEC_NUMBER);
        let mut pending = self.path_searches.remove(&pid);
        let events = match &entry {
            Entry::Call(call) if call.name.starts_with("execve") => {
                let exec = self.exec(&thread, at, call, &mut pending);
                let shell = thread.process.borrow().reverse_shell().filter(|_| call.error.is_none());
                let shell = shell.map(|action| thread.event(at, TraceEventKind::action(action, None)));
                return pending.into_iter().chain(exec).chain(shell).for_each(emit);
            }
            Entry::Call(call) => self.call(&thread, call),
            Entry::Superseded { by } => {
                self.tasks.end(*by);
                vec![TraceEventKind::BlindSpot("a thread ran execve, after which strace may miss one call")]
            }
            Entry::Ended { how } => {
                self.tasks.end(pid);
                let note = "a process was killed for making system calls of another architecture";
                how.starts_with("killed by SIGSYS").then_some(TraceEventKind::BlindSpot(note)).into_iter().collect()
            }
        };
        if thread.process.borrow().is_server {
            pending.into_iter().chain(events.into_iter().map(|kind| thread.event(at, kind))).for_each(emit);
        }
    }

    pub fn finish(&mut self, emit: &mut impl FnMut(TraceEvent)) {
        std::mem::take(&mut self.path_searches).into_values().for_each(emit);
        self.unreadable += u64::from(self.paths.has_overflowed());
    }

    fn call(&mut self, thread: &Thread, call: &Call<'_>) -> Vec<TraceEventKind> {
        self.update_process(&mut thread.process.borrow_mut(), call);
        let event = |action| TraceEventKind::action(action, call.error);
        let evasion = |technique| vec![event(Action::Evade { technique })];
        match call.name {
            name if is_spawn(name) => {
                let child = call.result.outer_pid().zip(call.result.atom().parse().ok());
                child.inspect(|(pid, id)| self.tasks.spawn(thread, *pid, *id, call.has_flag("CLONE_THREAD")));
                let evasions = CLONE_EVASIONS.into_iter().filter(|(flag, _)| call.has_flag(flag));
                let evasions = evasions.flat_map(|(_, technique)| evasion(technique));
                child.map(|(_, thread)| TraceEventKind::Spawned { thread }).into_iter().chain(evasions).collect()
            }
            "socket" => {
                if let Some((name, protocol)) = call.result.annotation().zip(socket_calls::protocol(call)) {
                    self.sockets.create(name.into_owned(), protocol);
                }
                Vec::new()
            }
            "connect" | "bind" | "listen" | "getsockname" | "sendto" | "sendmsg" | "sendmmsg" => {
                let process = thread.process.borrow();
                let resolve = |path: &str| self.paths.resolve(&process, &process.working_folder, path);
                socket_calls::decode(call, &mut self.sockets, resolve)
            }
            "kill" | "tkill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo" => {
                self.signal(call).map(event).into_iter().collect()
            }
            "dup" | "dup2" | "dup3" => {
                let stdin = call.arguments.first().filter(|_| call.result.atom() == "0").and_then(Value::annotation);
                if let Some(peer) = stdin.and_then(|name| self.sockets.tcp_peer(&name)) {
                    thread.process.borrow_mut().stdin_peer = Some(peer);
                }
                Vec::new()
            }
            THREAD_START_CALL => Vec::new(),
            "io_uring_setup" => evasion(Technique::IoUring),
            "seccomp" if call.has_flag("SECCOMP_FILTER_FLAG_NEW_LISTENER") => evasion(Technique::SeccompListener),
            "ptrace" | "process_vm_writev" => evasion(Technique::Debugger),
            "unshare" if !call.has_flag("CLONE_NEWUSER") && !call.has_flag("CLONE_NEWNS") => Vec::new(),
            "unshare" | "setns" | "mount" | "chroot" => evasion(Technique::NewNamespace),
            _ => {
                let action = file_calls::decode(call, &thread.process.borrow(), &mut self.paths);
                let is_hidden = match &action {
                    Some(action) => uses_unknown_proc_link(action),
                    None => has_unreadable_argument(call),
                };
                // If the call failed, it was the server's own bad pointer or descriptor.
                self.unreadable += u64::from(is_hidden && call.result.atom().parse::<u32>().is_ok());
                action.map(event).into_iter().collect()
            }
        }
    }

    /// Tracks the process's working folder and descriptors.
    fn update_process(&self, process: &mut Process, call: &Call<'_>) {
        let first = call.arguments.first();
        let resolve = |path: &str| self.paths.resolve(process, &process.working_folder, path);
        let folder = match call.name {
            "chdir" => first.and_then(Value::text).map(|path| resolve(&(path + "/")).into()),
            "fchdir" => first.and_then(Value::annotation),
            _ => first.filter(|first| first.atom() == "AT_FDCWD").and_then(Value::annotation),
        };
        if let Some(folder) = folder.filter(|_| call.error.is_none() || !call.name.ends_with("chdir")) {
            (*folder).clone_into(&mut process.working_folder);
        }
        if let (Ok(number), Some(path)) = (call.result.atom().parse(), call.result.annotation()) {
            process.set_descriptor(number, &path);
        }
    }

    fn signal(&self, call: &Call<'_>) -> Option<Action> {
        let signal = call.arguments.iter().map(Value::atom).find(|atom| atom.starts_with("SIG"))?.to_owned();
        let target = self.tasks.signal_target(call.arguments.first()?.atom().parse().ok()?)?;
        // Runtimes signal their own threads all the time.
        (call.name == "kill" || target != SignalTarget::Own).then_some(Action::Signal { signal, target })
    }

    /// Takes `pending` if this call continues its search.
    fn exec(
        &mut self,
        thread: &Thread,
        at: Micros,
        call: &Call<'_>,
        pending: &mut Option<TraceEvent>,
    ) -> Option<TraceEvent> {
        self.execs = self.execs.saturating_add(1);
        if self.execs < SERVER_EXEC_NUMBER {
            return None;
        }
        thread.process.borrow_mut().is_server = true;
        self.tasks.add_server_id(thread.id);
        let Some((mut path, argv)) = self.exec_arguments(thread, call) else {
            self.unreadable += u64::from(call.error.is_none());
            return None;
        };
        let is_same_search = |earlier: &mut TraceEvent| match &earlier.kind {
            // Once a script has started, the kernel has put its path in place of its first word.
            TraceEventKind::Action { action: Action::Exec { argv: tried, path: tried_path }, .. } => {
                *tried == argv || tried.get(1..) == argv.get(1..) && file_name(tried_path) == file_name(&path)
            }
            _ => false,
        };
        if pending.take_if(is_same_search).is_some() && call.error.is_some() {
            path = file_name(&path).to_owned();
        }
        let exec = thread
            .event(at, TraceEventKind::action(Action::Exec { path: path.clone(), argv: argv.clone() }, call.error));
        match call.error {
            Some("ENOENT" | "EACCES" | "ENOTDIR") => {
                self.path_searches.insert(thread.pid, exec);
                None
            }
            Some(_) => Some(exec),
            None => thread.process.borrow_mut().exec(path, &argv, &self.paths).then_some(exec),
        }
    }

    fn exec_arguments(&self, thread: &Thread, call: &Call<'_>) -> Option<(String, Vec<String>)> {
        let (folder, arguments) = match call.name {
            "execveat" => (call.arguments.first()?.annotation(), &call.arguments[1..]),
            _ => (None, &call.arguments[..]),
        };
        let process = thread.process.borrow();
        let folder = folder.as_deref().unwrap_or(&process.working_folder);
        let mut argv: Vec<String> = Vec::new();
        let mut bytes = 0;
        for word in arguments.get(1)?.items() {
            let Some(word) = word.text().filter(|_| bytes < MAX_ARGV_BYTES) else {
                argv.push("…".to_owned());
                break;
            };
            bytes += word.len() + 1;
            argv.push(word.into_owned());
        }
        Some((self.paths.resolve(&process, folder, &arguments.first()?.text()?), argv))
    }
}
