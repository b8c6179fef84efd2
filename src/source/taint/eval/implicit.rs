//! Special methods, which run although no call names them.

use crate::source::syntax::Function;
use crate::source::taint::{Arguments, FrameKind, Interpreter, Value};

impl Interpreter<'_> {
    fn special_method(&self, instance: &Value, names: &[&str]) -> Option<Value> {
        self.heap.frame_if(instance, FrameKind::Instance)?;
        names.iter().find_map(|name| self.heap.own_member(instance, name)).filter(Value::is_callable)
    }

    pub fn run_special(&mut self, instance: &Value, names: &[&str]) -> Option<Value> {
        self.special_method(instance, names).map(|method| self.apply(&method, Arguments::default()))
    }

    /// The block is taken to last until its function ends, by when the manager holds all that it was given.
    pub fn enter_block(&mut self, manager: Value) -> Value {
        let entered = self.run_special(&manager, &["__enter__", "__aenter__"]);
        if let Some(activation) = self.stack.calls.last_mut().filter(|_| entered.is_some()) {
            activation.managers.push(manager.clone());
        }
        entered.unwrap_or(manager)
    }

    pub fn leave_blocks(&mut self) {
        while let Some(manager) = self.stack.calls.last_mut().and_then(|call| call.managers.pop()) {
            let has_ended = std::mem::take(&mut self.state.has_ended);
            self.run_special(&manager, &["__exit__", "__aexit__"]);
            self.state.has_ended = has_ended;
        }
    }

    pub fn as_text(&mut self, value: Value) -> Value {
        self.run_special(&value, &["__str__", "toString", "__repr__"]).unwrap_or(value)
    }

    pub fn as_function(&self, callee: Value) -> Value {
        self.special_method(&callee, &["__call__"]).unwrap_or(callee)
    }

    /// Reading a Python property calls it.
    pub fn as_property(&mut self, member: Value) -> Value {
        let is_a_getter =
            |function: &Function| function.has_attribute("property") || function.has_attribute("cached_property");
        let is_a_property =
            member.closures.iter().any(|method| method.receiver.is_some() && is_a_getter(&method.function));
        if is_a_property { self.apply(&member, Arguments::default()) } else { member }
    }

    /// For `start` on a thread or a process of the program's own class.
    pub fn start_worker(&mut self, worker: &Value, api: &str) -> Option<Value> {
        let base = api.strip_suffix(".start").filter(|base| base.ends_with("Thread") || base.ends_with("Process"))?;
        let run = self.special_method(worker, &["run"])?;
        self.detect_repetition(base);
        self.apply(&run, Arguments::default());
        Some(Value::default())
    }
}
