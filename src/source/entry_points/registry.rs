//! The entry points found so far.

use foldhash::{HashMap, HashSet};

use super::EntryPoint;
use crate::model::manifest::SubjectKind;
use crate::source::syntax::Function;
use crate::source::taint::{Closure, Value};

const MAX_ENTRY_POINTS: usize = 20_000;

#[derive(Default)]
pub struct Registry {
    pub entry_points: Vec<EntryPoint>,
    /// The tools that the running server listed, each with the function that a map holds under its name.
    pub(super) listed: HashMap<String, Option<Closure>>,
    pub(super) by_name: HashMap<(SubjectKind, String), Vec<usize>>,
    /// The low-level handlers, which switch on a tool's name.
    pub dispatchers: Vec<Closure>,
    /// The functions that may be such handlers, in a server that uses no SDK.
    pub protocol_readers: Vec<Closure>,
    pub server_name: Option<String>,
    pub instructions: Option<String>,
    pub handlers: HashSet<*const Function>,
    /// The server whose decorator each handler has, and the prefix under which each server is mounted in another.
    pub servers: HashMap<*const Function, Value>,
    pub mounts: Vec<(Value, String)>,
    /// The function that a decorator of the program's own is being applied to.
    pub decorated: Option<Closure>,
}

impl Registry {
    /// Merges what two places say of one entry point. Handlers in two files are two entry points.
    pub fn add(&mut self, new: EntryPoint) {
        self.handlers.extend(new.handler.iter().map(Closure::id));
        let numbers = self.by_name.entry((new.kind, new.name.clone())).or_default();
        let file = |entry: &EntryPoint| entry.handler.as_ref().map(|handler| handler.function.file);
        let is_the_same =
            |at: &&usize| file(&self.entry_points[**at]).zip(file(&new)).is_none_or(|(one, other)| one == other);
        match numbers.iter().rev().take(4).find(is_the_same).copied() {
            Some(at) => {
                let known = &mut self.entry_points[at];
                known.description = known.description.take().or(new.description);
                for (name, property) in new.properties {
                    known.properties.entry(name).or_insert(property);
                }
                if known.handler.is_none() {
                    (known.handler, known.style) = (new.handler, new.style);
                }
            }
            None if self.entry_points.len() < MAX_ENTRY_POINTS => {
                numbers.push(self.entry_points.len());
                self.entry_points.push(new);
            }
            None => {}
        }
    }

    pub fn of_kind(&self, kind: SubjectKind) -> impl Iterator<Item = &EntryPoint> + Clone {
        self.entry_points.iter().filter(move |entry_point| entry_point.kind == kind)
    }

    /// Ends registration. If no SDK gave any tool a handler, the functions that read the protocol are the dispatchers.
    pub fn close(&mut self) {
        if self.dispatchers.is_empty() && self.of_kind(SubjectKind::Tool).all(|tool| tool.handler.is_none()) {
            let mut known = HashSet::default();
            self.dispatchers.extend(self.protocol_readers.drain(..).filter(|reader| known.insert(reader.id())));
        }
        // A mounted server's tools get its prefix.
        for entry_point in self.entry_points.iter_mut().filter(|entry| entry.kind == SubjectKind::Tool) {
            let server = entry_point.handler.as_ref().and_then(|handler| self.servers.get(&handler.id()));
            if let Some((_, prefix)) =
                self.mounts.iter().find(|(mounted, _)| server.is_some_and(|server| server.is(mounted)))
            {
                entry_point.name = format!("{prefix}_{}", entry_point.name);
            }
        }
    }

    pub fn add_dispatcher(&mut self, handler: &Value) {
        let new = handler.closures.iter().filter(|closure| self.handlers.insert(closure.id()));
        self.dispatchers.extend(new.cloned());
    }
}
