//! Calls, and the walk through those of the program's own functions.

use std::sync::Arc;

use super::libraries::Use;
use super::taint::Check;
use super::value::{Closure, taints_of};
use super::{Activation, FrameKind, Machine, PathState, Value};
use crate::source::syntax::{CONSTRUCTOR, Call, Expr, Family, Function, Key, Name, Parameter};

/// How many calls deep an input is followed, and how many other calls are.
const DEEPEST_WITH_INPUT: usize = 12;
const DEEPEST: usize = 7;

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

    pub fn all(&self) -> impl Iterator<Item = &Value> + Clone {
        self.positional.iter().chain(self.named.iter().map(|(_, value)| value)).chain(&self.rest)
    }

    /// A named argument, or a field of an object of options.
    pub fn option(&self, names: &[&str]) -> Option<&Value> {
        let named = self.named.iter().find(|(name, _)| names.iter().any(|it| it.eq_ignore_ascii_case(name)));
        named.map(|(_, value)| value).or_else(|| self.positional.iter().find_map(|value| value.field(names)))
    }
}

impl Machine<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Value {
        let (written_receiver, receiver, mut callee) = match &call.callee {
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
        } else if written_receiver.unwrap_or(&call.callee).last_name() == "super" && callee.closures.is_empty() {
            // This is how an exception of the program's own gets its message.
            arguments.all().for_each(|it| self.note_replies(it));
        }
        self.read_registration(name, &callee, &arguments);
        // Ruby's `description "…"` sets something of the class that it stands in.
        if self.family() == Family::Ruby
            && written_receiver.is_none()
            && callee.closures.is_empty()
            && self.frames[self.frame].kind == FrameKind::Class
        {
            let setting = arguments
                .positional
                .first()
                .cloned()
                .unwrap_or_else(|| Value::container(Vec::new(), arguments.named.clone()));
            self.set(self.frame, &name.into(), setting);
        }
        if callee.closures.is_empty()
            && receiver.api.is_none()
            && written_receiver.is_some()
            && !receiver.is_closed
            && receiver.text.is_none()
        {
            callee = self.only_method_named(name).unwrap_or(callee);
        }
        if !callee.closures.is_empty() || callee.object.is_some_and(|it| self.frames[it].kind == FrameKind::Class) {
            // It may as well be a function of a library's.
            if self.is_a_sink(&callee) {
                self.call_by_value(&callee, arguments.clone());
            }
            let result = self.apply(&callee, arguments);
            // A method that only throws may be a stub that something overrides.
            let is_a_function = matches!(&callee.closures[..], [only] if only.receiver.is_none());
            return if is_a_function && self.has_only_thrown { self.leave(None) } else { result };
        }
        let is_only_a_module =
            receiver.api.is_some() && !receiver.is_made && receiver.taints.is_empty() && receiver.text.is_none();
        let receiver = (written_receiver.is_some() && !is_only_a_module).then_some(receiver);
        let path = callee.api.as_deref().map_or_else(|| ["?.", name].concat(), String::from);
        let written_first = call.arguments.first().map(|it| &it.value);
        self.library_call(Use { path, callee, receiver, written_receiver, written_first, arguments })
    }

    /// What `super(…)` or `super().name(…)` calls, where the base is the program's own.
    fn inherited(&self, callee: &Expr) -> Option<Value> {
        let name = match callee {
            Expr::Name(name) if &**name == "super" && self.family() != Family::Python => CONSTRUCTOR,
            Expr::Field(object, name) if object.last_name() == "super" => {
                if &**name == "__init__" {
                    CONSTRUCTOR
                } else {
                    name
                }
            }
            _ => return None,
        };
        let mut around = std::iter::successors(Some(self.frame), |frame| self.frames[*frame].parent);
        let class = around.find(|frame| self.frames[*frame].kind == FrameKind::Class)?;
        let (method, receiver) = (self.own_member(&self.frames[class].base, name)?, self.receiver());
        Some(method.with(|data| data.closures.iter_mut().for_each(|it| it.receiver.clone_from(&receiver))))
    }

    /// Unlike a field, it takes nothing from the object's contents.
    fn method(&mut self, receiver: &Value, name: &Name) -> Value {
        let member = self.member(receiver, name);
        let is_a_function = !member.closures.is_empty()
            || member.object.is_some()
            || member.api.as_ref().is_some_and(|it| !member.is_made || it.ends_with(&**name));
        match &receiver.api {
            _ if is_a_function && receiver.is_closed && self.family() == Family::JavaScript => {
                // An arrow function has no `this` of its own, and no name.
                let is_a_method = |it: &&mut Closure| it.receiver.is_none() && it.function.name == *name;
                member.with(|data| {
                    data.closures.iter_mut().filter(is_a_method).for_each(|it| it.receiver = Some(receiver.clone()));
                })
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
                    self.note_setting(name, &value);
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
        if callee.closures.is_empty() {
            return self.instantiate(callee, arguments);
        }
        let results: Vec<Value> = callee.closures.iter().map(|closure| self.enter(closure, &arguments)).collect();
        results.into_iter().reduce(|all, next| all.or(&next)).unwrap_or_default()
    }

    fn instantiate(&mut self, class: &Value, arguments: Arguments) -> Value {
        let instance = Value::object(self.new_frame(FrameKind::Instance, None, class.clone()));
        if let Some(constructor) = self.own_member(&instance, CONSTRUCTOR) {
            self.apply(&constructor, arguments);
            return instance;
        }
        let base = class.object.and_then(|it| self.frames[it].base.api.as_ref());
        if base.is_some_and(|it| it.ends_with("Error") || it.ends_with("Exception")) {
            arguments.all().for_each(|it| self.note_replies(it));
        }
        // A record takes its fields as it is given them.
        let (frame, fields) = (
            instance.object.unwrap_or_default(),
            class.object.map(|it| self.frames[it].order.clone()).unwrap_or_default(),
        );
        for (name, value) in
            fields.into_iter().zip(arguments.positional.iter().cloned()).chain(arguments.named.iter().cloned())
        {
            self.set(frame, &name, value);
        }
        self.finish_record(&instance);
        let built = instance.with(|data| (data.taints, data.fields) = (taints_of(arguments.all()), arguments.named));
        self.read_definitions(&built);
        built
    }

    /// For an argument or a field of which only the type is known.
    pub fn instance_of(&mut self, kind: &Value) -> Value {
        match kind.object.filter(|frame| self.frames[*frame].kind == FrameKind::Class) {
            Some(_) if self.stack.len() < DEEPEST => self.instantiate(kind, Arguments::default()),
            _ if kind.api.as_ref().is_some_and(|api| api.contains('.') || api.starts_with(char::is_uppercase)) => {
                Value::api(kind.api.clone().unwrap_or_default()).with(|data| data.is_made = true)
            }
            _ => Value::default(),
        }
    }

    pub(super) fn instance_named(&mut self, kind: &Name) -> Value {
        let class = self.frame_of(kind).map(|frame| self.frames[frame].variables[kind].clone());
        class
            .filter(|it| it.object.is_some())
            .map(|class| Value::object(self.new_frame(FrameKind::Instance, None, class)))
            .unwrap_or_default()
    }

    pub(super) fn is_walking(&self, function: &Arc<Function>) -> bool {
        self.stack.iter().any(|it| Arc::ptr_eq(&it.function, function))
    }

    pub fn enter(&mut self, closure: &Closure, arguments: &Arguments) -> Value {
        let function = &closure.function;
        let has_input = arguments.all().any(|value| !value.taints.is_empty() || !value.closures.is_empty());
        let is_recursive = self.is_walking(function);
        if is_recursive {
            self.note_recursion(arguments);
        }
        if is_recursive || self.stack.len() >= if has_input { DEEPEST_WITH_INPUT } else { DEEPEST } {
            self.has_only_thrown = false;
            return Value::tainted(taints_of(arguments.all())).with_taints(|taint| taint.is_direct = false);
        }
        self.called.insert(Arc::as_ptr(function));
        let (from, outer, before) = (self.span, self.frame, self.state.clone());
        (self.span.file, self.span.line) = (function.file, function.line);
        self.frame = self.new_frame(FrameKind::Call, Some(closure.frame), Value::default());
        self.stack.push(Activation {
            function: function.clone(),
            returns: Vec::new(),
            recursions: 0,
            managers: Vec::new(),
        });
        self.bind(closure, arguments, from);
        let last = self.evaluate(&function.body);
        self.leave_blocks();
        let mut returns = self.stack.pop().map(|activation| activation.returns).unwrap_or_default();
        returns.extend((!self.state.has_ended).then(|| (last, self.state.clone())));
        (self.span, self.frame) = (from, outer);
        self.has_only_thrown = returns.is_empty();
        self.state =
            if returns.is_empty() { before } else { PathState::meeting(returns.iter().map(|(_, state)| state)) };
        self.result_of(returns)
    }

    /// What holds where a function says yes, and not where it says no, is what its answer checks.
    fn result_of(&mut self, returns: Vec<(Value, PathState)>) -> Value {
        let mut checks = Vec::new();
        let is_no = |value: &Value| {
            value.is_nothing() || [value].into_iter().chain(value.items.first()).any(|it| it.truth == Some(false))
        };
        for truth in [true, false].into_iter().filter(|_| returns.len() > 1) {
            let answers = returns.iter().filter(|(value, _)| is_no(value) != truth);
            let own = PathState::meeting(answers.map(|(_, state)| state))
                .effects
                .into_iter()
                .filter(|it| !self.state.effects.contains(it));
            checks.extend(own.map(|effect| Check { when: truth, effect }));
        }
        let value = returns.into_iter().map(|(value, _)| value).reduce(|all, next| all.or(&next)).unwrap_or_default();
        if checks.is_empty() {
            return value;
        }
        value.also_checking(&checks).with(|data| {
            data.items
                .iter_mut()
                .chain(data.fields.iter_mut().map(|(_, it)| it))
                .for_each(|it| *it = it.clone().also_checking(&checks));
        })
    }

    fn bind(&mut self, closure: &Closure, arguments: &Arguments, from: super::Span) {
        let function = &closure.function;
        let mut parameters = &function.parameters[..];
        let is_a_method = self.frames[closure.frame].kind == FrameKind::Class;
        let receiver = closure.receiver.clone().or_else(|| is_a_method.then(|| Value::object(closure.frame)));
        if let Some(receiver) = &receiver {
            let is_static = function.attributes.iter().any(|it| it.last_name() == "staticmethod");
            let explicit = parameters.split_first().filter(|_| self.family() == Family::Python && !is_static);
            parameters = explicit.map_or(parameters, |(_, others)| others);
            let names = explicit.map(|(first, _)| first.name.clone()).into_iter().chain([
                "self".into(),
                "this".into(),
                "Self".into(),
            ]);
            names.for_each(|name| self.set(self.frame, &name, receiver.clone()));
        }
        for (at, parameter) in parameters.iter().enumerate() {
            let value = self.given_for(parameter, at, arguments, parameters).passing(from);
            if let Some(frame) = receiver.as_ref().and_then(|it| it.object).filter(|_| parameter.is_property) {
                self.set(frame, &parameter.name, value.clone());
            }
            self.assign(&parameter.target, value, true);
        }
    }

    fn given_for(&mut self, parameter: &Parameter, at: usize, arguments: &Arguments, all: &[Parameter]) -> Value {
        if parameter.is_rest {
            let others =
                arguments.named.iter().filter(|(name, _)| all.iter().all(|it| it.name != *name)).cloned().collect();
            return arguments
                .rest
                .clone()
                .unwrap_or_else(|| Value::container(arguments.positional.iter().skip(at).cloned().collect(), others));
        }
        let named = arguments.named.iter().find(|(name, _)| *name == parameter.name).map(|(_, value)| value);
        match (
            named.or(arguments.positional.get(at)).filter(|value| !value.is_nothing()),
            &arguments.rest,
            &parameter.default,
        ) {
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
