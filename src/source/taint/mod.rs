//! Taint analysis by abstract interpretation. Calls of the program's own functions are interpreted too, so a sanitizer
//! or a sink in a helper counts as if it stood in the caller. It knows no MCP SDK: a [`Registrar`] does.

mod eval;
mod functions;
mod heap;
mod label;
mod library;
mod path_state;
mod sanitizers;
mod sinks;
mod value;

pub use self::eval::Arguments;
use self::eval::{Loader, LoopCounters, StoredArguments};
use self::functions::{CallStack, Functions};
use self::heap::Frame;
pub use self::heap::{FrameId, FrameKind, Heap};
use self::label::Check;
pub use self::label::{Fact, RawTrigger, Safety, Span, Taint, TaintSource};
use self::library::LibraryCall;
use self::path_state::PathState;
pub use self::sanitizers::regex::safety as safety_by_pattern;
pub use self::sinks::{RawSinkCall, Recorder};
pub use self::value::{Closure, DECLARED_TYPE, Value};
use self::value::{Data, taints_of};
use super::knowledge::Knowledge;
use super::module::Module;
use super::syntax::{Expr, Family, Name};

/// Something that the program does at startup, and that may register an entry point.
pub enum Event<'e> {
    Function(&'e Value),
    Class(&'e str, FrameId),
    /// A map, or what a constructor or a builder returned.
    Object(&'e Value),
    /// The callee's last name, the callee, and the arguments.
    Call(&'e str, &'e Value, &'e Arguments),
}

/// What the interpreter needs of whoever finds the entry points.
pub trait Registrar {
    /// May run more of the program, and so be called again before it returns.
    fn observe(&self, interpreter: &mut Interpreter<'_>, event: Event<'_>);
    /// A handler is not run as a callback of the call that registers it.
    fn is_handler(&self, function: &Value) -> bool;
    fn registers_a_tool(&self, function: &str) -> bool;
}

pub struct Interpreter<'p> {
    pub modules: &'p [Module],
    knowledge: &'p Knowledge,
    registrar: &'p dyn Registrar,
    /// Startup is over: handlers are being run, and nothing more is registered.
    pub is_serving: bool,
    /// The tool name in the request that a dispatcher is being run for.
    pub dispatched_tool: Option<Value>,
    pub span: Span,
    steps_left: usize,
    pub state: PathState,
    pub heap: Heap,
    stack: CallStack,
    pub functions: Functions,
    pub loader: Loader<'p>,
    loops: LoopCounters,
    stored: StoredArguments,
    pub recorder: Recorder,
}

impl<'p> Interpreter<'p> {
    pub fn new(modules: &'p [Module], knowledge: &'p Knowledge, registrar: &'p dyn Registrar) -> Self {
        Self {
            modules,
            knowledge,
            registrar,
            is_serving: false,
            dispatched_tool: None,
            span: Span::default(),
            steps_left: 0,
            state: PathState::default(),
            heap: Heap::default(),
            stack: CallStack::default(),
            functions: Functions::default(),
            loader: Loader::new(modules),
            loops: LoopCounters::default(),
            stored: StoredArguments::default(),
            recorder: Recorder::default(),
        }
    }

    fn announce(&mut self, event: Event<'_>) {
        if !self.is_serving {
            self.registrar.observe(self, event);
        }
    }

    /// Runs `work` on a fresh path, for at most this many steps. Returns whether they were enough.
    pub fn with_budget(&mut self, steps: usize, work: impl FnOnce(&mut Self)) -> bool {
        let before = (std::mem::replace(&mut self.steps_left, steps), std::mem::take(&mut self.state));
        work(self);
        let were_enough = self.steps_left > 0;
        (self.steps_left, self.state) = before;
        were_enough
    }

    /// Runs `work`, and rolls back what it changed.
    pub fn isolated(&mut self, work: impl FnOnce(&mut Self) -> Value) -> Value {
        self.fork(PathState::default(), work).value
    }

    /// Also frees the frames that `work` made, unless it declared a module or a class, which outlive it.
    pub fn isolated_and_freed(&mut self, work: impl FnOnce(&mut Self) -> Value) {
        let frames = self.heap.frames.len();
        self.isolated(work);
        if self.heap.frames[frames..].iter().all(|frame| matches!(frame.kind, FrameKind::Call | FrameKind::Instance)) {
            self.heap.frames.truncate(frames);
            self.stack.resolved = None;
        }
    }

    /// Evaluates an expression in the scope where a function was declared.
    pub fn evaluate_beside(&mut self, closure: &Closure, expression: &Expr) -> Value {
        let outer = (std::mem::replace(&mut self.heap.current, closure.frame), self.span);
        self.span.file = closure.function.file;
        let value = self.evaluate(expression);
        (self.heap.current, self.span) = outer;
        value
    }

    pub fn family(&self) -> Family {
        self.modules[self.span.file].language.family
    }

    fn new_frame(&mut self, kind: FrameKind, parent: Option<FrameId>, base: Value) -> FrameId {
        let (variables, order, outer_names) = Default::default();
        self.heap.frames.push(Frame { kind, variables, order, parent, base, outer_names, file: self.span.file });
        self.heap.frames.len() - 1
    }

    fn set(&mut self, frame: FrameId, name: &Name, value: Value) {
        self.track_store(frame, name, &value);
        self.heap.set(frame, name, value);
    }

    /// The frame in which a name is found from here.
    fn frame_of(&self, name: &str) -> Option<FrameId> {
        let has_implicit_self = self.family().has_implicit_self();
        // A class's body sees its own members, and its methods only in some languages.
        let is_visible =
            |at: &FrameId| self.heap[*at].kind != FrameKind::Class || *at == self.heap.current || has_implicit_self;
        self.heap.scopes().filter(is_visible).find(|frame| self.heap[*frame].variables.contains_key(name))
    }

    fn look_up(&mut self, name: &Name) -> Value {
        if let Some(local) = self.heap[self.heap.current].variables.get(name) {
            return local.clone();
        }
        let frame = self.frame_of(name);
        let is_local = frame.is_some_and(|frame| self.heap[frame].kind == FrameKind::Call);
        let receiver = if !is_local && self.family().has_implicit_self() { self.variable("self") } else { None };
        let own = receiver.and_then(|receiver| self.heap.own_member(&receiver, name));
        let found = own.or_else(|| frame.map(|frame| self.heap[frame].variables[name].clone()));
        found.or_else(|| self.shared(name)).unwrap_or_else(|| self.named_api(name.clone()))
    }

    fn variable(&self, name: &str) -> Option<Value> {
        self.frame_of(name).map(|frame| self.heap[frame].variables[name].clone())
    }
}
