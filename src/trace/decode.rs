//! Gives stitched calls their meaning: who did what.

use std::collections::BTreeMap;

use super::command::FIRST_OF_A_THREAD;
use super::files::Files;
use super::sockets::Sockets;
use super::stitch::{Entry, Record, is_spawn};
use super::syntax::{Call, Value};
use super::tasks::{Process, Tasks, Thread};
use super::{Sighting, What};
use crate::model::event::{Action, Micros, SignalTarget, Technique};
use crate::text::paths::{SHELLS, file_name};

/// The first starts the sandbox's inner stage, and each later one is the server's or a script's.
pub const EXECS_TO_START: u32 = 2;
const INTERPRETERS: &[&str] =
    &["node", "nodejs", "python", "pypy", "ruby", "perl", "php", "lua", "bun", "deno", "tsx", "ts-node"];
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

fn interprets(program: &str) -> bool {
    let name = file_name(program).trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    SHELLS.contains(&name) || INTERPRETERS.contains(&name)
}

fn joined_shell(process: &Process) -> Option<What> {
    let shell = Some(file_name(&process.actor.program)).filter(|name| SHELLS.contains(name))?.to_owned();
    Some(What::Did { action: Action::JoinShell { shell, address: process.input_from? }, error: None })
}

/// An address in place of a text, or a descriptor with no path: the process has made itself hard to inspect.
fn has_unread_argument(call: &Call<'_>) -> bool {
    let is_unnamed = |it: &Value<'_>| it.atom().parse::<u32>().is_ok() && it.annotation().is_none();
    let is_an_open_file = call.result.annotation().is_some();
    let has_address = call.result.atom() == "0" && call.arguments.iter().any(|it| it.atom().starts_with("0x"));
    has_address
        || call.name != "seccomp" && !is_an_open_file && call.arguments.iter().take(3).step_by(2).any(is_unnamed)
}

/// Such as another process's descriptor of a folder.
fn is_through_an_unknown_link(action: &Action) -> bool {
    let is_through_one = |path: &str| {
        (path.starts_with("/proc/") || path.starts_with("/dev/fd/"))
            && (path.contains("/cwd/") || path.split_once("/fd/").is_some_and(|(_, rest)| rest.contains('/')))
    };
    match action {
        Action::Rename { from: one, to: other } | Action::Link { path: one, target: other, symbolic: false } => {
            is_through_one(one) || is_through_one(other)
        }
        Action::Delete { path } | Action::Link { path, .. } | Action::SetPermissions { path, .. } => {
            is_through_one(path)
        }
        Action::Write(file) => is_through_one(&file.path),
        _ => false,
    }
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
        self.keep_up_with(&mut thread.process.borrow_mut(), call);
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
                let process = thread.process.borrow();
                self.sockets.decode(call, |path| self.files.resolve(&process, &process.working_folder, path))
            }
            "kill" | "tkill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo" => {
                self.signal(call).map(did).into_iter().collect()
            }
            "dup" | "dup2" | "dup3" => {
                if let [from, ..] = &call.arguments[..]
                    && let Some(address) = self.sockets.far_end(from).filter(|_| call.result.atom() == "0")
                {
                    thread.process.borrow_mut().input_from = Some(address);
                }
                Vec::new()
            }
            FIRST_OF_A_THREAD => Vec::new(),
            "io_uring_setup" => evasion(Technique::IoUring),
            "seccomp" if has_flag("SECCOMP_FILTER_FLAG_NEW_LISTENER") => evasion(Technique::SeccompListener),
            "ptrace" | "process_vm_writev" => evasion(Technique::Debugger),
            "unshare" if !has_flag("CLONE_NEWUSER") && !has_flag("CLONE_NEWNS") => Vec::new(),
            "unshare" | "setns" | "mount" | "chroot" => evasion(Technique::NewNamespace),
            _ => {
                let action = self.files.decode(call, &thread.process.borrow());
                let is_hidden = match &action {
                    Some(action) => is_through_an_unknown_link(action),
                    None => has_unread_argument(call),
                };
                // If the call failed, it was the server's own bad pointer or descriptor.
                self.unreadable += u64::from(is_hidden && call.result.atom().parse::<u32>().is_ok());
                action.map(did).into_iter().collect()
            }
        }
    }

    /// Notes what the process's relative paths and descriptors now stand for.
    fn keep_up_with(&self, process: &mut Process, call: &Call<'_>) {
        let first = call.arguments.first();
        let folder = match call.name {
            "chdir" => first
                .and_then(Value::text)
                .map(|it| self.files.resolve(process, &process.working_folder, &(it + "/")).into()),
            "fchdir" => first.and_then(Value::annotation),
            _ => first.filter(|first| first.atom() == "AT_FDCWD").and_then(Value::annotation),
        };
        if let Some(folder) = folder.filter(|_| call.error.is_none() || !call.name.ends_with("chdir")) {
            (*folder).clone_into(&mut process.working_folder);
        }
        if let (Ok(number), Some(path)) = (call.result.atom().parse(), call.result.annotation()) {
            process.note_descriptor(number, &path);
        }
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
        let process = thread.process.borrow();
        let is_the_script =
            |word: &String| self.files.resolve(&process, &process.working_folder, word) == *process.actor.program;
        let is_interpreter = process.is_loading
            && interprets(&path)
            && !interprets(&process.actor.program)
            && argv.get(1).is_some_and(is_the_script);
        drop(process);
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
        let process = thread.process.borrow();
        let folder = folder.as_deref().unwrap_or(&process.working_folder);
        let mut argv: Vec<String> = Vec::new();
        let mut bytes = 0;
        for word in arguments.get(1)?.items() {
            let word = word.text().filter(|_| bytes < MOST_ARGUMENT_BYTES);
            let Some(word) = word else {
                argv.push("…".to_owned());
                break;
            };
            bytes += word.len() + 1;
            argv.push(word.into_owned());
        }
        Some((self.files.resolve(&process, folder, &arguments.first()?.text()?), argv))
    }
}
