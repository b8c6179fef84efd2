//! Gives stitched calls their meaning: who did what.

use std::collections::BTreeMap;

use super::files::Files;
use super::sockets::Sockets;
use super::stitch::{Entry, Record, is_spawn};
use super::syntax::{Call, Value};
use super::tasks::{Process, Tasks, Thread};
use super::{Sighting, What};
use crate::model::event::{Action, Micros, SignalTarget, Technique};
use crate::model::paths::{SHELLS, file_name};

/// The first starts the sandbox's inner stage, and each later one is the server's or a script's.
pub const EXECS_TO_START: u32 = 2;
const MOST_ARGUMENT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Decoder {
    tasks: Tasks,
    files: Files,
    sockets: Sockets,
    execs: u32,
    /// For each thread, a failed `execve` that may be one try of a search along `PATH`.
    searches: BTreeMap<u32, Sighting>,
    pub unreadable: u64,
}

fn sighting(thread: &Thread, at: Micros, what: What) -> Sighting {
    Sighting { at, thread: thread.id, actor: thread.process.borrow().actor.clone(), what }
}

fn joined_shell(process: &Process) -> Option<What> {
    let shell = Some(file_name(&process.actor.program)).filter(|name| SHELLS.contains(name))?.to_owned();
    Some(What::Did { action: Action::JoinShell { shell, address: process.input_from? }, error: None })
}

impl Decoder {
    pub fn decode(&mut self, Record { pid, at, entry }: Record<'_>, emit: &mut impl FnMut(Sighting)) {
        let thread = self.tasks.thread(pid, self.execs >= EXECS_TO_START);
        let mut earlier_try = self.searches.remove(&pid);
        let seen = match &entry {
            Entry::Call(call) if call.name.starts_with("execve") => {
                let exec = self.exec(pid, &thread, at, call, &mut earlier_try);
                let joined = joined_shell(&thread.process.borrow()).filter(|_| call.error.is_none());
                let joined = joined.map(|what| sighting(&thread, at, what));
                return earlier_try.into_iter().chain(exec).chain(joined).for_each(emit);
            }
            Entry::Call(call) => self.call(&thread, call),
            Entry::Superseded { by } => {
                self.tasks.end(*by);
                vec![What::BlindSpot("a thread ran execve, after which strace may miss one call")]
            }
            Entry::Ended { how } => {
                self.tasks.end(pid);
                let note = "a process was killed for making system calls of another architecture";
                how.starts_with("killed by SIGSYS").then_some(What::BlindSpot(note)).into_iter().collect()
            }
        };
        if thread.process.borrow().is_server {
            earlier_try.into_iter().chain(seen.into_iter().map(|what| sighting(&thread, at, what))).for_each(emit);
        }
    }

    pub fn finish(&mut self, emit: &mut impl FnMut(Sighting)) {
        std::mem::take(&mut self.searches).into_values().for_each(emit);
        self.unreadable += u64::from(self.files.has_lost_names());
    }

    fn call(&mut self, thread: &Thread, call: &Call<'_>) -> Vec<What> {
        let folder = self.working_folder(thread, call);
        let did = |action| What::Did { action, error: call.error.map(String::from) };
        let evasion = |technique| vec![did(Action::Evade { technique })];
        let has_flag = |flag: &str| call.arguments.iter().any(|it| it.find("flags").unwrap_or(it).has_flag(flag));
        match call.name {
            name if is_spawn(name) => {
                let child = call.result.outer_pid().zip(call.result.atom().parse().ok());
                child.inspect(|(pid, id)| self.tasks.spawn(thread, *pid, *id, has_flag("CLONE_THREAD")));
                let techniques =
                    [("CLONE_UNTRACED", Technique::UntracedChild), ("CLONE_NEWUSER", Technique::NewNamespace)];
                let evasions =
                    techniques.into_iter().filter(|(flag, _)| has_flag(flag)).flat_map(|(_, it)| evasion(it));
                child.map(|(_, thread)| What::Spawned { thread }).into_iter().chain(evasions).collect()
            }
            "socket" | "connect" | "bind" | "listen" | "getsockname" | "sendto" | "sendmsg" | "sendmmsg" => {
                self.sockets.decode(call, |path| self.files.resolve(&folder, path))
            }
            "kill" | "tkill" | "tgkill" | "rt_sigqueueinfo" => self.signal(call).map(did).into_iter().collect(),
            "dup2" | "dup3" => {
                if let [from, to, ..] = &call.arguments[..]
                    && let Some(address) = self.sockets.far_end(from).filter(|_| to.atom() == "0")
                {
                    thread.process.borrow_mut().input_from = Some(address);
                }
                Vec::new()
            }
            "io_uring_setup" => evasion(Technique::IoUring),
            "seccomp" if has_flag("SECCOMP_FILTER_FLAG_NEW_LISTENER") => evasion(Technique::SeccompListener),
            "ptrace" | "process_vm_writev" => evasion(Technique::Debugger),
            "unshare" if !has_flag("CLONE_NEWUSER") && !has_flag("CLONE_NEWNS") => Vec::new(),
            "unshare" | "setns" | "mount" | "chroot" => evasion(Technique::NewNamespace),
            _ => {
                let action = self.files.decode(call, &folder);
                // An unreadable argument is the server's own bad pointer only if the call failed.
                let is_hidden =
                    call.result.atom() == "0" && call.arguments.iter().any(|it| it.atom().starts_with("0x"));
                self.unreadable += u64::from(action.is_none() && is_hidden);
                action.map(did).into_iter().collect()
            }
        }
    }

    /// The folder that this call's relative paths start from.
    fn working_folder(&self, thread: &Thread, call: &Call<'_>) -> String {
        let mut process = thread.process.borrow_mut();
        let first = call.arguments.first();
        let now = match call.name {
            "chdir" => first.and_then(Value::text).map(|path| self.files.resolve(&process.working_folder, &path)),
            "fchdir" => first.and_then(Value::annotation),
            _ => first.filter(|first| first.atom() == "AT_FDCWD").and_then(Value::annotation),
        };
        if let Some(now) = now.filter(|_| call.error.is_none() || !call.name.ends_with("chdir")) {
            process.working_folder = now;
        }
        process.working_folder.clone()
    }

    fn signal(&self, call: &Call<'_>) -> Option<Action> {
        let signal = call.arguments.iter().map(Value::atom).find(|it| it.starts_with("SIG"))?.to_owned();
        let target = match call.arguments.first()?.atom().parse::<i64>().ok()? {
            -1 => SignalTarget::Everyone,
            id if id == 0 || self.tasks.is_servers(u32::try_from(id.abs()).ok()?) => SignalTarget::Own,
            _ => SignalTarget::Other,
        };
        // Runtimes signal their own threads all the time.
        (call.name == "kill" || target != SignalTarget::Own).then_some(Action::Signal { signal, target })
    }

    /// Takes `earlier_try` if this call continues its search.
    fn exec(
        &mut self,
        pid: u32,
        thread: &Thread,
        at: Micros,
        call: &Call<'_>,
        earlier_try: &mut Option<Sighting>,
    ) -> Option<Sighting> {
        self.execs = self.execs.saturating_add(1);
        if self.execs < EXECS_TO_START {
            return None;
        }
        thread.process.borrow_mut().is_server = true;
        self.tasks.adopt(thread.id);
        let Some((mut path, argv)) = self.exec_arguments(thread, call) else {
            self.unreadable += u64::from(call.error.is_none());
            return None;
        };
        let is_same_search = |earlier: &mut Sighting| matches!(&earlier.what, What::Did { action: Action::Exec { argv: tried, .. }, .. } if *tried == argv);
        if earlier_try.take_if(is_same_search).is_some() && call.error.is_some() {
            path = file_name(&path).to_owned();
        }
        // `#!/usr/bin/env node` runs the script a second time, under the name of its interpreter.
        let process = thread.process.borrow().clone();
        let is_interpreter = process.is_loading
            && argv
                .get(1)
                .is_some_and(|script| self.files.resolve(&process.working_folder, script) == *process.actor.program);
        let error = call.error.map(String::from);
        let exec = sighting(thread, at, What::Did { action: Action::Exec { path: path.clone(), argv }, error });
        if matches!(call.error, Some("ENOENT" | "EACCES" | "ENOTDIR")) {
            self.searches.insert(pid, exec);
            return None;
        }
        if call.error.is_none() {
            let mut process = thread.process.borrow_mut();
            process.is_loading = !is_interpreter;
            if is_interpreter {
                return None;
            }
            process.actor.program = path.into();
        }
        Some(exec)
    }

    fn exec_arguments(&self, thread: &Thread, call: &Call<'_>) -> Option<(String, Vec<String>)> {
        let (folder, arguments) = match call.name {
            "execveat" => (call.arguments.first()?.annotation(), &call.arguments[1..]),
            _ => (None, &call.arguments[..]),
        };
        let folder = folder.unwrap_or_else(|| thread.process.borrow().working_folder.clone());
        let mut argv: Vec<String> = Vec::new();
        let mut bytes = 0;
        for word in arguments.get(1)?.items() {
            let word = word.text().filter(|_| bytes < MOST_ARGUMENT_BYTES);
            let Some(word) = word else {
                argv.push("…".to_owned());
                break;
            };
            bytes += word.len() + 1;
            argv.push(word);
        }
        Some((self.files.resolve(&folder, &arguments.first()?.text()?), argv))
    }
}
