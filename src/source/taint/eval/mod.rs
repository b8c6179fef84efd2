//! Evaluates the syntax tree with abstract values. This file has expressions and assignments.

mod branches;
mod calls;
mod implicit;
mod imports;
mod loops;
mod members;
mod stored;

pub use self::calls::Arguments;
pub use self::imports::Loader;
pub use self::loops::LoopCounters;
pub use self::stored::StoredArguments;
use super::library::decoding::{splits_a_word, xored};
use super::library::propagators::formatted;
use super::sanitizers::is_a_fixed_date;
use super::sinks::resources::{COUNTED_DOWN, scaled};
use super::value::MAX_ITEMS;
use super::{Closure, DECLARED_TYPE, Event, FrameKind, Interpreter, TaintSource, Value, taints_of};
use crate::model::code::SinkKind;
use crate::source::syntax::{Assign, Class, Expr, Family, Item, Key, Name, Operator};

/// Unicode has an invisible copy of ASCII from here on.
const FIRST_TAG_CHARACTER: f64 = 0xE0000 as f64;

impl Interpreter<'_> {
    pub fn evaluate(&mut self, expression: &Expr) -> Value {
        if self.steps_left == 0 {
            return Value::default();
        }
        self.steps_left -= 1;
        match expression {
            Expr::Nothing => Value::default(),
            Expr::Text(text) if self.modules[self.span.file].secrets.iter().any(|secret| text.contains(secret)) => {
                Value::text(text.clone()).also_from(TaintSource::Secret)
            }
            Expr::Text(text) => self.taint_if_analysis_sign(Value::text(text.clone())),
            Expr::Number(number) => Value::number(*number),
            Expr::Bool(truth) if self.heap.is_in(FrameKind::Call) => Value::truth(*truth),
            // Some call may change it.
            Expr::Bool(truth) => Value::truth(*truth).uncertain(),
            Expr::Name(name) => self.look_up(name),
            Expr::Field(object, name) => {
                let object = self.evaluate(object);
                let member = self.member(&object, name);
                self.as_property(member)
            }
            Expr::Index(object, key) => {
                let (object, key) = (self.evaluate(object), self.evaluate(key));
                self.index(&object, &key)
            }
            Expr::Call(call) => self.call(call),
            Expr::Join(parts) => {
                let parts: Vec<Value> = self.each(parts).into_iter().map(|part| self.as_text(part)).collect();
                Value::concatenation(&parts, "")
            }
            Expr::Binary(operator, left, right) => self.binary(*operator, left, right),
            Expr::Not(operand) => {
                let operand = self.evaluate(operand);
                self.negation(&operand)
            }
            Expr::Items(items) => self.container(items),
            Expr::Function(function) => {
                let closure = Closure { function: function.clone(), frame: self.heap.current, receiver: None };
                if !self.heap.is_in(FrameKind::Call) {
                    self.functions.declare(&closure, self.heap.is_in(FrameKind::Class));
                }
                let value = Value::function(closure);
                self.announce(Event::Function(&value));
                self.detect_late_tool(function);
                value
            }
            Expr::Class(class) => self.class(class),
            Expr::Block(statements) => self.block(statements),
            Expr::Any(parts) => self.each(parts).iter().fold(Value::default(), |all, part| all.or(part)),
            Expr::Assign(assign) => self.assignment(assign),
            Expr::Branches(arms) => self.branches(arms),
            Expr::Loop(looped) => self.evaluate_loop(looped),
            Expr::Try(paths, last) => self.try_catch(paths, last),
            Expr::Enter(manager) => {
                let manager = self.evaluate(manager);
                self.enter_block(manager)
            }
            Expr::Return(value, line) => {
                let value = self.evaluate(value);
                self.span.line = *line;
                self.recorder.note_return(&value, self.span);
                self.record_replies(&value);
                self.leave(Some(value))
            }
            Expr::Throw(value, line) => {
                let error = self.evaluate(value);
                self.span.line = *line;
                self.record_replies(&error);
                self.record_error(&error);
                self.leave(None)
            }
            Expr::Break => {
                self.state.is_a_break = true;
                self.leave(None)
            }
            Expr::Import(name) => self.import(name),
            Expr::ImportAll(name) => self.import_all(name),
            Expr::Global(names) => {
                self.heap.frames[self.heap.current].outer_names.extend(names.iter().cloned());
                Value::default()
            }
        }
    }

    fn each(&mut self, expressions: &[Expr]) -> Vec<Value> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    fn block(&mut self, statements: &[Expr]) -> Value {
        // Most languages let a function be called above its declaration.
        let hoists = !matches!(self.family(), Family::Python | Family::Ruby);
        let is_hoisted = |statement: &&Expr| {
            let Expr::Assign(assign) = statement else { return false };
            let Expr::Function(function) = &assign.value else { return false };
            hoists && !function.name.is_empty() && function.attributes.is_empty()
        };
        let late = statements.iter().filter(|statement| !is_hoisted(statement));
        let mut last = Value::default();
        for statement in statements.iter().filter(is_hoisted).chain(late) {
            if self.state.has_ended {
                return Value::default();
            }
            last = self.evaluate(statement);
        }
        last
    }

    pub fn container(&mut self, written: &[Item]) -> Value {
        let (mut items, mut fields, mut unplaced) = (Vec::new(), Vec::<(Name, Value)>::new(), Vec::new());
        for item in written.iter().take(MAX_ITEMS) {
            let value = self.evaluate(&item.value);
            match &item.key {
                Key::Position => items.push(value),
                Key::Named(name) => {
                    self.detect_setting(name, &value);
                    fields.push((name.clone(), value));
                }
                Key::Computed(key) => match self.evaluate(key).constant() {
                    Some(name) => fields.push((name.into(), value)),
                    None => unplaced.push(value),
                },
                Key::Spread | Key::Merge if value.is_closed => {
                    items.extend(value.items.iter().take(MAX_ITEMS.saturating_sub(items.len())).cloned());
                    fields.extend(value.fields.iter().take(MAX_ITEMS.saturating_sub(fields.len())).cloned());
                }
                // Its place in a command line still counts.
                Key::Spread if fields.is_empty() && !value.has(&TaintSource::Arguments) => items.push(value),
                Key::Spread | Key::Merge => {
                    // It may replace any field before it.
                    let is_known = value.taints.is_empty() || value.has(&TaintSource::Environment);
                    for (name, default) in fields.iter_mut().filter(|_| !is_known) {
                        *default = default.or(&self.member(&value, name));
                    }
                    unplaced.push(value);
                }
            }
        }
        let mut container = Value::container(items, fields);
        if unplaced.iter().any(|value| !value.taints.is_empty()) {
            let taints = taints_of(unplaced.iter().chain([&container]));
            container = container.with(|data| (data.taints, data.is_closed) = (taints, false));
        }
        self.announce(Event::Object(&container));
        container
    }

    fn binary(&mut self, operator: Operator, written: &Expr, right: &Expr) -> Value {
        use Operator::*;
        let is_split_up = matches!((written, right), (Expr::Text(one), Expr::Text(other)) if splits_a_word(one, other));
        let (left, had_ended) = (self.evaluate(written), self.state.has_ended);
        let right = self.evaluate(right);
        // `value or fail()` need not fail.
        self.state.has_ended &= had_ended || !matches!(operator, And | Or);
        let numbers = left.number.zip(right.number);
        let mixed = || Value::tainted(taints_of([&left, &right]));
        let adds_tag_offset = [left.number, right.number].contains(&Some(FIRST_TAG_CHARACTER)) && numbers.is_none();
        if operator == Add && adds_tag_offset {
            self.record(SinkKind::Conceal, "tag characters", &Value::default());
        }
        match (operator, numbers) {
            (Add, Some((one, other))) => Value::number(one + other),
            (Subtract, Some((one, other))) => Value::number(one - other),
            (Multiply, Some((one, other))) => Value::number(one * other),
            (Power, Some((one, other))) => Value::number(one.powf(other)),
            (Shift, Some((one, other))) => Value::number(one * other.exp2()),
            (BitOr, Some((one, other))) => Value::number((one as u64 | other as u64) as f64),
            (BitOr, _)
                if let Some((one, other)) = left.api.as_ref().zip(right.api.as_ref()).filter(|_| !left.is_result) =>
            {
                Value::api(format!("{}|{other}", &one[..one.floor_char_boundary(200)]))
            }
            (Xor, _) => xored(&left, &right),
            (Add, _) if is_split_up => Value::concatenation(&[left, right], "").also_from(TaintSource::Decoded),
            (Add, _) if left.is_closed || right.is_closed => Value::chained(&[left, right]),
            (Add, _) if right.number.is_some() && left.text.is_none() => mixed(),
            (Add, _) => Value::concatenation(&[left, right], ""),
            (Divide, _) if right.number.is_none() => Value::concatenation(&[left.clone(), right], "/")
                .with(|data| (data.api, data.is_result) = (left.api.clone(), true)),
            (Remainder, _) if left.text.is_some() => formatted(&left, right.elements(), &right.fields),
            (Multiply, _) if self.repeats_a_sequence(&left, &right) => self.allocation("*", &right),
            (Multiply, _) if left.api_name() == "*" => self.allocation("*", &scaled(&left, &right)),
            (Multiply, _) => scaled(&left, &right),
            (Shift, _) if left.is_closed => self.extend(written, &left, &[right]),
            (Subtract, _) if left.has(&TaintSource::Clock) && is_a_fixed_date(&right) => mixed(),
            // A duration is not a date.
            (Subtract, _) => mixed().with(|data| {
                data.taints.retain(|taint| taint.source != TaintSource::Clock);
                data.fields.extend(right.number.map(|_| (COUNTED_DOWN.into(), Value::default())));
            }),
            (And, _) => self.logical(&left, &right),
            (Or, _) => self.either(&left, &right),
            (Equal, _) => self.equality(&left, &right),
            (In, _) => self.membership(&left, &right),
            (Matches, _) => self.pattern_test(&[left, right], false, false),
            (Compare, _) => self.comparison(&left, &right),
            _ => mixed(),
        }
    }

    fn assignment(&mut self, assign: &Assign) -> Value {
        self.span.line = assign.line;
        let mut value = self.evaluate(&assign.value);
        self.span.line = assign.line;
        if let Expr::Binary(Operator::Add, _, step) = &assign.value {
            self.loops.growths += usize::from(!matches!(**step, Expr::Number(_)));
            if matches!(**step, Expr::Number(_)) && self.outlives_the_call(&assign.target) {
                value = Value::from_source(TaintSource::Counter);
            }
        }
        // A name in capitals is a constant.
        let is_a_constant = matches!(&assign.target, Expr::Name(name) if !name.contains(char::is_lowercase));
        if is_a_constant && matches!(assign.value, Expr::Bool(_)) {
            value = value.with(|data| data.is_certain = true);
        }
        if value.text.is_some() && !matches!(assign.value, Expr::Name(_)) {
            value = value.passing(self.span);
        }
        // A model's field is known by its type alone.
        let is_a_field = self.heap.is_in(FrameKind::Class) && !value.is_callable();
        if let Some(annotation) = assign.annotation.as_ref().filter(|_| is_a_field) {
            let typed = if value.is_nothing() { self.instance_named(annotation) } else { value };
            value = typed.with_field(DECLARED_TYPE, Value::text(annotation.clone()));
        }
        self.assign(&assign.target, value.clone(), assign.is_declaration);
        value
    }

    pub fn assign(&mut self, target: &Expr, value: Value, is_declaration: bool) {
        match target {
            Expr::Name(name) => self.assign_name(name, value, is_declaration),
            Expr::Field(object, name) => self.store(object, &Value::text(name.clone()), value),
            Expr::Index(object, key) => {
                let key = self.evaluate(key);
                self.store(object, &key, value);
            }
            Expr::Items(parts) => {
                // Go's `value, err :=` takes a library's one result.
                let is_indexed = value.is_closed || self.family() != Family::Go;
                for (at, part) in parts.iter().enumerate() {
                    let piece = match &part.key {
                        Key::Named(name) => self.member(&value, name),
                        Key::Position if is_indexed => self.index(&value, &Value::number(at as f64)),
                        Key::Position if at > 0 => Value::checking(value.checks.clone()),
                        _ => value.clone(),
                    };
                    self.assign(&part.value, piece, is_declaration);
                }
            }
            Expr::Any(targets) => targets.iter().for_each(|target| self.assign(target, value.clone(), is_declaration)),
            _ => {}
        }
    }

    fn assign_name(&mut self, name: &Name, value: Value, is_declaration: bool) {
        let (family, current) = (self.family(), self.heap.current);
        let is_new = is_declaration || family.declares_by_assigning() && !self.heap[current].outer_names.contains(name);
        let known = self.frame_of(name).filter(|_| !is_new);
        let may_be_a_member = !is_new && family.has_implicit_self() && family != Family::Ruby;
        let is_a_member = may_be_a_member && known.is_none_or(|frame| self.heap[frame].kind == FrameKind::Class);
        let frame = is_a_member.then(|| self.variable("self")?.object).flatten().or(known).unwrap_or(current);
        if self.heap[frame].kind == FrameKind::Module && is_declaration {
            self.share(name, &value);
        }
        // The function that sets it may not have been called.
        let is_state = self.heap[frame].kind == FrameKind::Module && frame != self.heap.current;
        self.set(frame, name, if is_state { value.uncertain() } else { value });
    }

    fn class(&mut self, class: &Class) -> Value {
        let base = self.evaluate(&class.base);
        let known = self.shared(&class.name).filter(|_| class.is_extension).and_then(|class| class.object);
        let frame = known.unwrap_or_else(|| self.new_frame(FrameKind::Class, Some(self.heap.current), base));
        let value = Value::object(frame);
        self.set(self.heap.current, &class.name, value.clone());
        self.share(&class.name, &value);
        let outer = std::mem::replace(&mut self.heap.current, frame);
        self.evaluate(&class.body);
        (self.heap.current, self.span.line) = (outer, class.line);
        self.announce(Event::Class(&class.name, frame));
        value
    }
}
