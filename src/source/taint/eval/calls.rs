//! Calls: resolves the callee, and interprets it if it is the program's own.

use crate::source::syntax::{CONSTRUCTOR, Call, Expr, Family, Key, Name, Parameter};
use crate::source::taint::{
    Check, Closure, Event, FrameKind, Interpreter, LibraryCall, PathState, Span, Value, taints_of,
};

/// Tainted data is followed through deeper calls than other data.
const MAX_TAINTED_CALL_DEPTH: usize = 12;
const MAX_CALL_DEPTH: usize = 7;

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Value>,
    pub named: Vec<(Name, Value)>,
    /// What fills any parameter that is not given.
    pub rest: Option<Value>,
}

impl Arguments {
    pub fn of(positional: Vec<Value>) -> Self {
        Self { positional, ..Self::default() }
    }

    pub fn at(&self, position: usize) -> Value {
        self.positional.get(position).cloned().unwrap_or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> + Clone {
        self.positional.iter().chain(self.named.iter().map(|(_, value)| value)).chain(&self.rest)
    }

    /// A named argument, or a field of an object of options.
    pub fn option(&self, names: &[&str]) -> Option<&Value> {
        let named = self.named.iter().find(|(name, _)| names.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)));
        named.map(|(_, value)| value).or_else(|| self.positional.iter().find_map(|value| value.field(names)))
    }
}

impl Interpreter<'_> {
    pub fn call(&mut self, call: &Call) -> Value {
        let (receiver_expr, receiver, mut callee) = match &call.callee {
            _ if let Some(inherited) = self.inherited(&call.callee) => (None, Value::default(), inherited),
            Expr::Field(object, name) => {
                let receiver = self.evaluate(object);
                let is_its_constructor = &**name == "new" && self.family() == Family::Ruby && receiver.object.is_some();
                let callee = if is_its_constructor { receiver.clone() } else { self.method(&receiver, name) };
                (Some(&**object), receiver, callee)
            }
            other => (None, Value::default(), self.evaluate(other)),
        };
        callee = self.as_function(callee);
        let arguments = self.arguments(call);
        self.span.line = call.line;
        let name = call.callee.last_name();
        if let Some(started) = callee.api.as_ref().and_then(|api| self.start_worker(&receiver, api)) {
            return started;
        } else if receiver_expr.unwrap_or(&call.callee).last_name() == "super" && !callee.is_callable() {
            // This is how an exception of the program's own gets its message.
            arguments.all().for_each(|argument| self.record_replies(argument));
        }
        self.announce(Event::Call(name, &callee, &arguments));
        // Ruby's `description "…"` sets a member of the class around it.
        let is_in_ruby_class = self.family() == Family::Ruby && self.heap.is_in(FrameKind::Class);
        if is_in_ruby_class && receiver_expr.is_none() && !callee.is_callable() {
            let setting = arguments.positional.first().cloned().unwrap_or_else(|| Value::map(arguments.named.clone()));
            self.set(self.heap.current, &name.into(), setting);
        }
        let is_unknown = receiver.api.is_none() && !receiver.is_closed && receiver.text.is_none();
        if receiver_expr.is_some() && is_unknown && !callee.is_callable() {
            let is_no_library_call = |_: &Value| self.knowledge.of(&format!("?.{name}"), self.family()).is_none();
            callee = self.functions.only_method_named(name).filter(is_no_library_call).unwrap_or(callee);
        }
        if callee.is_callable() || self.heap.frame_if(&callee, FrameKind::Class).is_some() {
            // On another path it may be a library's function.
            if self.is_a_sink(&callee) {
                self.call_by_value(&callee, arguments.clone());
            }
            let result = self.apply(&callee, arguments);
            // A method that only throws may be a stub that something overrides.
            let is_a_function = matches!(&callee.closures[..], [only] if only.receiver.is_none());
            return if is_a_function && self.stack.has_only_thrown { self.leave(None) } else { result };
        }
        let is_only_a_module =
            receiver.api.is_some() && !receiver.is_result && receiver.taints.is_empty() && receiver.text.is_none();
        let receiver = (receiver_expr.is_some() && !is_only_a_module).then_some(receiver);
        let path = callee.api.as_deref().map_or_else(|| ["?.", name].concat(), String::from);
        let first_expr = call.arguments.first().map(|item| &item.value);
        self.library_call(LibraryCall { path, callee, receiver, receiver_expr, first_expr, arguments })
    }

    /// What `super(…)` or `super().name(…)` calls, where the base is the program's own.
    fn inherited(&self, callee: &Expr) -> Option<Value> {
        let name = match callee {
            Expr::Name(name) if &**name == "super" && self.family() != Family::Python => CONSTRUCTOR,
            Expr::Field(object, name) if object.last_name() == "super" => name,
            _ => return None,
        };
        let name = if name == "__init__" { CONSTRUCTOR } else { name };
        let class = self.heap.scopes().find(|frame| self.heap[*frame].kind == FrameKind::Class)?;
        Some(self.heap.own_member(&self.heap[class].base, name)?.bound_to(self.variable("self").as_ref()))
    }

    /// Unlike a field, a method inherits no taint from the object's contents.
    fn method(&mut self, receiver: &Value, name: &Name) -> Value {
        let member = self.member(receiver, name);
        let is_a_function = member.is_callable()
            || member.object.is_some()
            || member.api.as_ref().is_some_and(|api| !member.is_result || api.ends_with(&**name));
        match &receiver.api {
            _ if is_a_function && receiver.is_closed && self.family() == Family::JavaScript => {
                // An arrow function has no `this` of its own, and no name.
                let bind = |closure: &mut Closure| {
                    closure.receiver =
                        closure.receiver.take().or((closure.function.name == *name).then(|| receiver.clone()))
                };
                member.with(|data| data.closures.iter_mut().for_each(bind))
            }
            _ if is_a_function => member,
            Some(api) if api.len() < 200 => Value::api([api, ".", name].concat()),
            _ => Value::default(),
        }
    }

    pub fn arguments(&mut self, call: &Call) -> Arguments {
        let mut arguments = Arguments::default();
        for item in &call.arguments {
            let value = self.evaluate(&item.value);
            match &item.key {
                Key::Named(name) => {
                    self.detect_setting(name, &value);
                    arguments.named.push((name.clone(), value));
                }
                Key::Spread if value.is_closed => {
                    arguments.positional.extend(value.items.iter().cloned());
                    arguments.named.extend(value.fields.iter().cloned());
                }
                Key::Spread => arguments.rest = Some(value),
                _ => arguments.positional.push(value),
            }
        }
        arguments
    }

    /// Calls a function or a class of the program's own.
    pub fn apply(&mut self, callee: &Value, arguments: Arguments) -> Value {
        if !callee.is_callable() {
            return self.instantiate(callee, arguments);
        }
        Value::any_of(callee.closures.iter().map(|closure| self.enter(closure, &arguments)))
    }

    fn instantiate(&mut self, class: &Value, arguments: Arguments) -> Value {
        let frame = self.new_frame(FrameKind::Instance, None, class.clone());
        let instance = Value::object(frame);
        if let Some(constructor) = self.heap.own_member(&instance, CONSTRUCTOR) {
            self.apply(&constructor, arguments);
            return instance;
        }
        let base = class.object.map_or("", |class| self.heap[class].base.api_name());
        if base.ends_with("Error") || base.ends_with("Exception") {
            arguments.all().for_each(|argument| self.record_replies(argument));
        }
        // A class without a constructor is a record, whose arguments are its fields.
        let fields = class.object.map(|class| self.heap[class].order.clone()).unwrap_or_default();
        for (name, value) in fields.into_iter().zip(arguments.positional.clone()).chain(arguments.named.clone()) {
            self.set(frame, &name, value);
        }
        self.run_special(&instance, &["__post_init__", "model_post_init"]);
        let built = instance.with(|data| (data.taints, data.fields) = (taints_of(arguments.all()), arguments.named));
        self.announce(Event::Object(&built));
        built
    }

    /// For an argument or a field of which only the type is known.
    pub fn instance_of(&mut self, kind: &Value) -> Value {
        let api = kind.api_name();
        match self.heap.frame_if(kind, FrameKind::Class) {
            Some(_) if self.stack.calls.len() < MAX_CALL_DEPTH => self.instantiate(kind, Arguments::default()),
            _ if api.contains('.') || api.starts_with(char::is_uppercase) => Value::default().returned_by(api),
            _ => Value::default(),
        }
    }

    pub fn instance_named(&mut self, kind: &Name) -> Value {
        let class = self.variable(kind).filter(|class| class.object.is_some());
        class.map(|class| Value::object(self.new_frame(FrameKind::Instance, None, class))).unwrap_or_default()
    }

    pub fn enter(&mut self, closure: &Closure, arguments: &Arguments) -> Value {
        let function = &closure.function;
        let has_input = arguments.all().any(|value| !value.taints.is_empty() || value.is_callable());
        let is_recursive = self.stack.contains(function);
        if is_recursive {
            self.detect_recursion(arguments);
        }
        if is_recursive || self.stack.calls.len() >= if has_input { MAX_TAINTED_CALL_DEPTH } else { MAX_CALL_DEPTH } {
            self.stack.has_only_thrown = false;
            return Value::tainted(taints_of(arguments.all())).indirect();
        }
        self.functions.called.insert(closure.id());
        let (from, outer, before) = (self.span, self.heap.current, self.state.clone());
        self.span = closure.span();
        self.heap.current = self.new_frame(FrameKind::Call, Some(closure.frame), Value::default());
        self.stack.push(function.clone());
        self.bind(closure, arguments, from);
        let last = self.evaluate(&function.body);
        self.leave_blocks();
        let mut returns = self.stack.calls.pop().map(|activation| activation.returns).unwrap_or_default();
        returns.extend((!self.state.has_ended).then(|| (last, self.state.clone())));
        (self.span, self.heap.current) = (from, outer);
        self.stack.has_only_thrown = returns.is_empty();
        self.state = if returns.is_empty() { before } else { PathState::join(returns.iter().map(|(_, state)| state)) };
        self.result_of(returns)
    }

    /// A predicate's result checks whatever holds on all its paths that return true, or on all that return false.
    fn result_of(&mut self, returns: Vec<(Value, PathState)>) -> Value {
        let mut checks = Vec::new();
        let is_false = |value: &Value| value.truth == Some(false);
        let is_no = |value: &Value| value.is_nothing() || is_false(value) || value.items.first().is_some_and(is_false);
        for truth in [true, false].into_iter().filter(|_| returns.len() > 1) {
            let paths = returns.iter().filter(|(value, _)| is_no(value) != truth).map(|(_, state)| state);
            let own = PathState::join(paths).facts.into_iter().filter(|fact| !self.state.facts.contains(fact));
            checks.extend(own.map(|fact| Check { when: truth, fact }));
        }
        let value = Value::any_of(returns.into_iter().map(|(value, _)| value));
        if checks.is_empty() {
            return value;
        }
        value.also_checking(&checks).with(|data| {
            let parts = data.items.iter_mut().chain(data.fields.iter_mut().map(|(_, field)| field));
            parts.for_each(|part| *part = part.clone().also_checking(&checks));
        })
    }

    fn bind(&mut self, closure: &Closure, arguments: &Arguments, from: Span) {
        let function = &closure.function;
        let mut parameters = &function.parameters[..];
        let is_a_method = self.heap[closure.frame].kind == FrameKind::Class;
        let receiver = closure.receiver.clone().or_else(|| is_a_method.then(|| Value::object(closure.frame)));
        if let Some(receiver) = &receiver {
            let is_static = function.has_attribute("staticmethod");
            let explicit = parameters.split_first().filter(|_| self.family() == Family::Python && !is_static);
            parameters = explicit.map_or(parameters, |(_, others)| others);
            for name in explicit.map(|(first, _)| &*first.name).into_iter().chain(["self", "this", "Self"]) {
                self.set(self.heap.current, &name.into(), receiver.clone());
            }
        }
        for (at, parameter) in parameters.iter().enumerate() {
            let value = self.argument_for(parameter, at, arguments, parameters).passing(from);
            if let Some(frame) =
                receiver.as_ref().and_then(|receiver| receiver.object).filter(|_| parameter.is_property)
            {
                self.set(frame, &parameter.name, value.clone());
            }
            self.assign(&parameter.target, value, true);
        }
    }

    fn argument_for(&mut self, parameter: &Parameter, at: usize, arguments: &Arguments, all: &[Parameter]) -> Value {
        if parameter.is_rest {
            let named = arguments.named.iter().filter(|(name, _)| all.iter().all(|other| other.name != *name));
            let positional = arguments.positional.iter().skip(at).cloned().collect();
            return arguments.rest.clone().unwrap_or_else(|| Value::container(positional, named.cloned().collect()));
        }
        let named = arguments.named.iter().find(|(name, _)| *name == parameter.name).map(|(_, value)| value);
        let given = named.or(arguments.positional.get(at)).filter(|value| !value.is_nothing());
        match (given, &arguments.rest, &parameter.default) {
            (Some(value), ..) => value.clone(),
            (_, Some(rest), _) if !rest.taints.is_empty() => self.member(rest, &parameter.name),
            (.., Some(default)) if arguments.positional.len() <= at && named.is_none() => self.evaluate(default),
            _ => {
                let kind = self.evaluate(&parameter.annotation);
                self.instance_of(&kind)
            }
        }
    }
}
