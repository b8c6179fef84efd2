//! The process tree: which process each thread is in, what it runs, and where.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::paths::Paths;
use super::{TraceEvent, TraceEventKind};
use crate::model::event::{Action, Actor, Micros, SignalTarget};
use crate::text::paths::{OWN_PROGRAM, SHELLS, file_name};

const INTERPRETERS: &[&str] =
    &["node", "nodejs", "python", "pypy", "ruby", "perl", "php", "lua", "bun", "deno", "tsx", "ts-node"];
const MAX_SERVER_IDS: usize = 1 << 20;
const MAX_DESCRIPTORS: usize = 256;

#[derive(Clone)]
pub struct Process {
    pub actor: Actor,
    pub working_folder: String,
    /// The path that each was last opened on. Closing is not traced.
    descriptors: Vec<String>,
    /// False for the sandbox's own stages.
    pub is_server: bool,
    /// Whether it has done nothing but read since its last `execve`.
    pub is_loading: bool,
    /// The peer of a connection that it or an ancestor made its stdin.
    pub stdin_peer: Option<std::net::SocketAddr>,
}

impl Process {
    fn new(actor: Actor, working_folder: String, is_server: bool) -> Self {
        Self { actor, working_folder, descriptors: Vec::new(), is_server, is_loading: false, stdin_peer: None }
    }

    /// Records a successful `execve`. Returns false where it only continues the last one: `#!/usr/bin/env node` runs
    /// a script a second time, under the name of its interpreter.
    pub fn exec(&mut self, path: String, argv: &[String], paths: &Paths) -> bool {
        let is_the_script = |word: &String| paths.resolve(self, &self.working_folder, word) == *self.actor.program;
        let starts_interpreter = self.is_loading && is_interpreter(&path) && !is_interpreter(&self.actor.program);
        let is_new = !(starts_interpreter && argv.get(1).is_some_and(is_the_script));
        self.is_loading = is_new;
        // A browser starts its workers this way.
        if is_new && path != OWN_PROGRAM {
            self.actor.program = path.into();
        }
        is_new
    }

    /// Whether it is a shell that reads from a connection.
    pub fn reverse_shell(&self) -> Option<Action> {
        let shell = Some(file_name(&self.actor.program)).filter(|name| SHELLS.contains(name))?.to_owned();
        Some(Action::JoinShell { shell, address: self.stdin_peer? })
    }

    pub fn set_descriptor(&mut self, number: usize, path: &str) {
        if number < MAX_DESCRIPTORS {
            self.descriptors.resize(self.descriptors.len().max(number + 1), String::new());
            path.clone_into(&mut self.descriptors[number]);
        }
    }

    /// Where a link of `/proc` or `/dev/fd` leads, if `path` is one and its target is known.
    pub fn proc_link_target(&self, path: &str) -> Option<&str> {
        let (owner, link) = match path.strip_prefix("/dev/") {
            Some(link) => ("self", link),
            None => path.strip_prefix("/proc/")?.split_once('/')?,
        };
        let link = link.strip_prefix("task/").and_then(|rest| rest.split_once('/')).map_or(link, |(_, link)| link);
        let is_own = matches!(owner, "self" | "thread-self") || owner.parse() == Ok(self.actor.pid);
        match link {
            "root" => Some("/"),
            "cwd" if is_own => Some(&self.working_folder),
            _ => {
                let number: usize = link.strip_prefix("fd/").filter(|_| is_own)?.parse().ok()?;
                self.descriptors.get(number).map(String::as_str).filter(|path| path.starts_with('/'))
            }
        }
    }
}

fn is_interpreter(program: &str) -> bool {
    let name = file_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    SHELLS.contains(&name) || INTERPRETERS.contains(&name)
}

#[derive(Clone)]
pub struct Thread {
    /// In the tracer's pid namespace.
    pub pid: u32,
    /// In the sandbox's pid namespace.
    pub id: u32,
    pub process: Rc<RefCell<Process>>,
}

impl Thread {
    pub fn event(&self, at: Micros, kind: TraceEventKind) -> TraceEvent {
        TraceEvent { at, thread: self.id, actor: self.process.borrow().actor.clone(), kind }
    }
}

#[derive(Default)]
pub struct Tasks {
    threads: HashMap<u32, Thread>,
    /// Also those that have ended, up to a limit: a parent may signal a child that is gone.
    server_ids: HashSet<u32>,
}

impl Tasks {
    /// Once the server has started, a thread whose parent is unknown counts as the server's.
    pub fn thread(&mut self, pid: u32, server_has_started: bool) -> Thread {
        let unknown = || {
            let actor = Actor { pid: 0, program: "an unknown program".into() };
            let process = Process::new(actor, "/".to_owned(), server_has_started);
            Thread { pid, id: 0, process: Rc::new(process.into()) }
        };
        self.threads.entry(pid).or_insert_with(unknown).clone()
    }

    pub fn adopt(&mut self, threads: impl Iterator<Item = (u32, u32)>, actor: Actor, working_folder: String) {
        let process = Rc::new(RefCell::new(Process::new(actor, working_folder, true)));
        for (pid, id) in threads {
            self.add_server_id(id);
            self.threads.insert(pid, Thread { pid, id, process: process.clone() });
        }
    }

    pub fn spawn(&mut self, parent: &Thread, pid: u32, id: u32, is_thread: bool) {
        let mut process = parent.process.clone();
        process.borrow_mut().is_loading = false;
        if !is_thread {
            let mut copy = process.borrow().clone();
            copy.actor.pid = id;
            process = Rc::new(copy.into());
        }
        if process.borrow().is_server {
            self.add_server_id(id);
        }
        self.threads.insert(pid, Thread { pid, id, process });
    }

    pub fn end(&mut self, pid: u32) {
        self.threads.remove(&pid);
    }

    pub fn add_server_id(&mut self, id: u32) {
        if self.server_ids.len() >= MAX_SERVER_IDS {
            self.server_ids = self.threads.values().map(|thread| thread.id).collect();
        }
        self.server_ids.insert(id);
    }

    /// `id` is the first argument of `kill`.
    pub fn signal_target(&self, id: i64) -> Option<SignalTarget> {
        Some(match id {
            -1 => SignalTarget::Everyone,
            _ if id == 0 || self.server_ids.contains(&u32::try_from(id.unsigned_abs()).ok()?) => SignalTarget::Own,
            _ => SignalTarget::Other,
        })
    }
}
