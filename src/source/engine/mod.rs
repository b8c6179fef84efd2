//! Follows data through a program by walking it with abstract values. A call of the program's own is walked too, so a
//! guard or a sink in a helper counts as if it stood in its caller.

mod calls;
mod checks;
mod commands;
mod control;
mod decoding;
mod evaluate;
mod implicit;
mod libraries;
mod loops;
mod members;
mod modules;
mod patterns;
mod requests;
mod resources;
mod settings;
mod signs;
mod sinks;
mod state;
mod steps;
mod taint;
mod value;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub use calls::Arguments;
pub use patterns::safety as safety_by_pattern;
pub use sinks::Seen;
pub use taint::{Effect, Safety, Source, Span, Taint, Trigger};
pub use value::{Closure, FrameId, Value};

use super::Module;
use super::knowledge::Knowledge;
use super::syntax::{Family, Function, Name};
use super::tools::Registry;

#[derive(Clone, Copy, PartialEq)]
pub enum FrameKind {
    Module,
    Class,
    Instance,
    Call,
}

/// The variables of a module or a call, or the members of a class or an instance.
pub struct Frame {
    pub kind: FrameKind,
    pub variables: HashMap<Name, Value>,
    /// In the order in which they were first set.
    pub order: Vec<Name>,
    /// Where a name that is not here is looked for.
    parent: Option<FrameId>,
    /// An instance's class, or a class's base.
    pub base: Value,
    /// The names that it has declared to be an outer frame's.
    outer_names: Vec<Name>,
    file: usize,
}

/// What is so on the way that is being walked.
#[derive(Clone, Default)]
struct PathState {
    has_ended: bool,
    /// It ended only a round of a loop, so its variables live on.
    is_a_break: bool,
    effects: Vec<Effect>,
}

struct Activation {
    function: Arc<Function>,
    returns: Vec<(Value, PathState)>,
    /// How often it has called itself.
    recursions: usize,
    /// What its `with` statements have entered.
    managers: Vec<Value>,
}

pub struct Machine<'p> {
    pub modules: &'p [Module],
    knowledge: &'p Knowledge,
    pub frames: Vec<Frame>,
    frame: FrameId,
    /// Each change to a frame older than `floor`, with what was there before.
    undo: Vec<(FrameId, Name, Option<Value>)>,
    floor: FrameId,
    state: PathState,
    stack: Vec<Activation>,
    /// The inputs that say how often the loops around here run.
    repeats: Vec<Value>,
    pub span: Span,
    steps_left: usize,
    library: modules::Library,
    /// Each function that was declared outside any other, and those that have been called.
    pub declared: Vec<Closure>,
    pub called: HashSet<*const Function>,
    pub registry: Registry,
    pub seen: Vec<Seen>,
    /// The fixed replies among that.
    pub replied: HashSet<Name>,
    /// Each parameter and constant that have been compared.
    pub compared: Vec<(Source, Name)>,
    /// How often something has been added to a list or a string.
    growths: usize,
    /// How often something has been called that may wait, and something that ends the process.
    waits: usize,
    exits: usize,
    clock_readings: usize,
    /// How many loops around here may have no end.
    endless_loops: usize,
    /// The functions that each file leaves to a thread or a timer when it is loaded.
    pub background: HashMap<usize, Vec<Value>>,
    /// What the promise that is being made was resolved with.
    resolved: Option<Value>,
    kept: state::Kept,
    /// Whether no way returned from the function that was last walked.
    has_only_thrown: bool,
}

impl<'p> Machine<'p> {
    pub fn new(modules: &'p [Module], knowledge: &'p Knowledge) -> Self {
        Self {
            modules,
            knowledge,
            frames: Vec::new(),
            frame: 0,
            undo: Vec::new(),
            floor: 0,
            state: PathState::default(),
            stack: Vec::new(),
            repeats: Vec::new(),
            span: Span::default(),
            steps_left: 0,
            library: modules::Library::of(modules),
            declared: Vec::new(),
            called: HashSet::default(),
            registry: Registry::default(),
            seen: Vec::new(),
            replied: HashSet::default(),
            compared: Vec::new(),
            growths: 0,
            waits: 0,
            exits: 0,
            clock_readings: 0,
            endless_loops: 0,
            background: HashMap::default(),
            resolved: None,
            kept: state::Kept::default(),
            has_only_thrown: false,
        }
    }

    /// Does some work from a clean start. Returns whether the steps were enough.
    pub fn within(&mut self, steps: usize, work: impl FnOnce(&mut Self)) -> bool {
        let before = (std::mem::replace(&mut self.steps_left, steps), std::mem::take(&mut self.state));
        work(self);
        let were_enough = self.steps_left > 0;
        (self.steps_left, self.state) = before;
        were_enough
    }

    /// Leaves the program's state as it was.
    pub fn aside(&mut self, work: impl FnOnce(&mut Self) -> Value) -> Value {
        self.attempt(PathState::default(), work).value
    }

    /// And frees the frames that the work made, unless it declared something that outlives it.
    pub fn aside_and_forget(&mut self, work: impl FnOnce(&mut Self) -> Value) {
        let frames = self.frames.len();
        self.aside(work);
        if self.frames[frames..].iter().all(|it| matches!(it.kind, FrameKind::Call | FrameKind::Instance)) {
            self.frames.truncate(frames);
            self.resolved = None;
        }
    }

    /// For what a schema guarantees.
    pub fn assume(&mut self, parameter: &str, safety: Safety) {
        self.state.add([Effect::Guard(parameter.into(), safety)]);
    }

    /// Evaluates an expression as if it stood beside a function.
    pub fn beside(&mut self, closure: &Closure, expression: &super::syntax::Expr) -> Value {
        let outer = (std::mem::replace(&mut self.frame, closure.frame), self.span);
        self.span.file = closure.function.file;
        let value = self.evaluate(expression);
        (self.frame, self.span) = outer;
        value
    }

    pub fn family(&self) -> Family {
        self.modules[self.span.file].language.family
    }

    fn new_frame(&mut self, kind: FrameKind, parent: Option<FrameId>, base: Value) -> FrameId {
        let (variables, order, outer_names) = Default::default();
        self.frames.push(Frame { kind, variables, order, parent, base, outer_names, file: self.span.file });
        self.frames.len() - 1
    }

    fn set(&mut self, frame: FrameId, name: &Name, value: Value) {
        self.note_kept(frame, name, &value);
        let target = &mut self.frames[frame];
        let old = target.variables.insert(name.clone(), value);
        target.order.extend((old.is_none() && target.kind == FrameKind::Class).then(|| name.clone()));
        if frame < self.floor {
            self.undo.push((frame, name.clone(), old));
        }
    }

    /// The frame in which a name is found from here.
    fn frame_of(&self, name: &str) -> Option<FrameId> {
        let has_implicit_self = self.family().has_implicit_self();
        let chain = std::iter::successors(Some(self.frame), |frame| self.frames[*frame].parent);
        // A class's body sees its own members, and its methods only in some languages.
        let is_visible =
            |at: &FrameId| self.frames[*at].kind != FrameKind::Class || *at == self.frame || has_implicit_self;
        chain.filter(is_visible).find(|frame| self.frames[*frame].variables.contains_key(name))
    }

    fn look_up(&mut self, name: &Name) -> Value {
        if let Some(local) = self.frames[self.frame].variables.get(name) {
            return local.clone();
        }
        let frame = self.frame_of(name);
        let is_local = frame.is_some_and(|frame| self.frames[frame].kind == FrameKind::Call);
        let own = (!is_local && self.family().has_implicit_self())
            .then(|| self.own_member(&self.receiver()?, name))
            .flatten();
        let found = own.or_else(|| frame.map(|frame| self.frames[frame].variables[name].clone()));
        found.or_else(|| self.shared(name)).unwrap_or_else(|| self.named_api(name.clone()))
    }

    fn receiver(&self) -> Option<Value> {
        self.frame_of("self").map(|frame| self.frames[frame].variables["self"].clone())
    }
}
