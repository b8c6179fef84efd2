//! The process tree: which process each thread is in, what it runs, and where.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::model::event::Actor;

const MOST_IDS: usize = 1 << 20;
const MOST_DESCRIPTORS: usize = 256;

#[derive(Clone)]
pub struct Process {
    pub actor: Actor,
    pub working_folder: String,
    /// What each was last opened on. Closing is not traced.
    descriptors: Vec<String>,
    /// False for the sandbox's own stages.
    pub is_server: bool,
    /// Whether it has done nothing but read since its last `execve`.
    pub is_loading: bool,
    /// The far end of a connection that it or an ancestor made its stdin.
    pub input_from: Option<std::net::SocketAddr>,
}

impl Process {
    pub fn note_descriptor(&mut self, number: usize, path: &str) {
        if number < MOST_DESCRIPTORS {
            self.descriptors.resize(self.descriptors.len().max(number + 1), String::new());
            path.clone_into(&mut self.descriptors[number]);
        }
    }

    /// Where one of the kernel's own links leads, if `path` is one and that is known.
    pub fn follow(&self, path: &str) -> Option<&str> {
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

#[derive(Clone)]
pub struct Thread {
    /// As the sandbox numbers it.
    pub id: u32,
    pub process: Rc<RefCell<Process>>,
}

#[derive(Default)]
pub struct Tasks {
    /// By the id that strace prints.
    threads: HashMap<u32, Thread>,
    /// Also those that have ended, up to a limit: a parent may signal a child that is gone.
    servers_ids: HashSet<u32>,
}

impl Tasks {
    /// `has_begun` says whether a thread of unknown descent must be the server's.
    pub fn thread(&mut self, pid: u32, has_begun: bool) -> Thread {
        let unknown = || {
            let actor = Actor { pid: 0, program: "an unknown program".into() };
            let process = Process {
                actor,
                working_folder: "/".to_owned(),
                descriptors: Vec::new(),
                is_server: has_begun,
                is_loading: false,
                input_from: None,
            };
            Thread { id: 0, process: Rc::new(process.into()) }
        };
        self.threads.entry(pid).or_insert_with(unknown).clone()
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
            self.adopt(id);
        }
        self.threads.insert(pid, Thread { id, process });
    }

    pub fn end(&mut self, pid: u32) {
        self.threads.remove(&pid);
    }

    pub fn adopt(&mut self, id: u32) {
        if self.servers_ids.len() >= MOST_IDS {
            self.servers_ids = self.threads.values().map(|thread| thread.id).collect();
        }
        self.servers_ids.insert(id);
    }

    pub fn is_servers(&self, id: u32) -> bool {
        self.servers_ids.contains(&id)
    }
}
