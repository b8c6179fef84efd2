//! Methods of the program's own that run although no call names them.

use super::{Arguments, FrameKind, Machine, Value};

impl Machine<'_> {
    fn special_method(&self, instance: &Value, names: &[&str]) -> Option<Value> {
        instance.object.filter(|frame| self.frames[*frame].kind == FrameKind::Instance)?;
        names.iter().find_map(|name| self.own_member(instance, name)).filter(|it| !it.closures.is_empty())
    }

    fn run_special(&mut self, instance: &Value, names: &[&str]) -> Option<Value> {
        self.special_method(instance, names).map(|method| self.apply(&method, Arguments::default()))
    }

    pub(super) fn finish_record(&mut self, record: &Value) {
        self.run_special(record, &["__post_init__", "model_post_init"]);
    }

    /// The block is taken to last until its function ends, by when the manager holds all that it was given.
    pub(super) fn enter_block(&mut self, manager: Value) -> Value {
        let entered = self.run_special(&manager, &["__enter__", "__aenter__"]);
        if let Some(activation) = self.stack.last_mut().filter(|_| entered.is_some()) {
            activation.managers.push(manager.clone());
        }
        entered.unwrap_or(manager)
    }

    pub(super) fn leave_blocks(&mut self) {
        while let Some(manager) = self.stack.last_mut().and_then(|it| it.managers.pop()) {
            let has_ended = std::mem::take(&mut self.state.has_ended);
            self.run_special(&manager, &["__exit__", "__aexit__"]);
            self.state.has_ended = has_ended;
        }
    }

    pub(super) fn as_text(&mut self, value: Value) -> Value {
        self.run_special(&value, &["__str__", "toString", "__repr__"]).unwrap_or(value)
    }

    pub(super) fn as_function(&self, callee: Value) -> Value {
        self.special_method(&callee, &["__call__"]).unwrap_or(callee)
    }

    /// For a member that is read.
    pub(super) fn as_property(&mut self, member: Value) -> Value {
        let mut attributes =
            member.closures.iter().filter(|it| it.receiver.is_some()).flat_map(|it| &it.function.attributes);
        match attributes.any(|it| ["property", "cached_property"].contains(&it.last_name())) {
            true => self.apply(&member, Arguments::default()),
            false => member,
        }
    }

    /// For `start` on a thread or a process of the program's own class.
    pub(super) fn start_worker(&mut self, worker: &Value, api: &str) -> Option<Value> {
        let base = api.strip_suffix(".start").filter(|it| it.ends_with("Thread") || it.ends_with("Process"))?;
        let run = self.special_method(worker, &["run"])?;
        self.multiplied(base);
        self.apply(&run, Arguments::default());
        Some(Value::default())
    }
}
