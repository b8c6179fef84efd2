//! The value of each kind of expression.

use super::checks::is_a_fixed_date;
use super::decoding::{splits_a_word, xored};
use super::resources::{COUNTED_DOWN, scaled};
use super::value::{Closure, Data, MOST_ITEMS, chained, taints_of};
use super::{FrameKind, Machine, Source, Value};
use crate::model::code::SinkKind;
use crate::source::syntax::{Assign, Class, Expr, Family, Item, Key, Name, Operator};

/// Unicode has an invisible copy of ASCII from here on.
const FIRST_TAG_CHARACTER: f64 = 0xE0000 as f64;

impl Machine<'_> {
    pub fn evaluate(&mut self, expression: &Expr) -> Value {
        if self.steps_left == 0 {
            return Value::default();
        }
        self.steps_left -= 1;
        match expression {
            Expr::Nothing => Value::default(),
            Expr::Text(text) if self.modules[self.span.file].secrets.iter().any(|it| text.contains(it)) => {
                Value::text(text.clone()).also_from(Source::Secret)
            }
            Expr::Text(text) => self.noticing_inspection(Value::text(text.clone())),
            Expr::Number(number) => Value::number(*number),
            Expr::Bool(truth) if self.frames[self.frame].kind == FrameKind::Call => Value::truth(*truth),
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
                let parts: Vec<Value> = self.each(parts).into_iter().map(|it| self.as_text(it)).collect();
                Value::concatenation(&parts, "")
            }
            Expr::Binary(operator, left, right) => self.binary(*operator, left, right),
            Expr::Not(operand) => {
                let operand = self.evaluate(operand);
                self.negation(&operand)
            }
            Expr::Items(items) => self.container(items),
            Expr::Function(function) => {
                let closure = Closure { function: function.clone(), frame: self.frame, receiver: None };
                if self.frames[self.frame].kind != FrameKind::Call {
                    self.declared.push(closure.clone());
                }
                if function.names_tool_calls && !self.registry.is_closed {
                    self.registry.protocol_readers.push(closure.clone());
                }
                let value: Value = Data { closures: vec![closure], ..Data::default() }.into();
                self.read_attributes(&value);
                self.note_late_tool(function);
                value
            }
            Expr::Class(class) => self.class(class),
            Expr::Block(statements) => self.block(statements),
            Expr::Any(parts) => self.each(parts).iter().fold(Value::default(), |all, part| all.or(part)),
            Expr::Assign(assign) => self.assignment(assign),
            Expr::Branches(arms) => self.branches(arms),
            Expr::Loop(repetition) => self.repetition(repetition),
            Expr::Try(ways, last) => self.try_ways(ways, last),
            Expr::Enter(manager) => {
                let manager = self.evaluate(manager);
                self.enter_block(manager)
            }
            Expr::Return(value) => {
                let value = self.evaluate(value);
                self.note_replies(&value);
                self.leave(Some(value))
            }
            Expr::Throw(value) => {
                let error = self.evaluate(value);
                self.note_replies(&error);
                self.note_error(&error);
                self.leave(None)
            }
            Expr::Break => {
                self.state.is_a_break = true;
                self.leave(None)
            }
            Expr::Import(name) => self.import(name),
            Expr::ImportAll(name) => self.import_all(name),
            Expr::Global(names) => {
                self.frames[self.frame].outer_names.extend(names.iter().cloned());
                Value::default()
            }
        }
    }

    fn each(&mut self, expressions: &[Expr]) -> Vec<Value> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    fn block(&mut self, statements: &[Expr]) -> Value {
        // Most languages let a function be called above its declaration.
        let is_hoisted = |statement: &&Expr| match statement {
            Expr::Assign(assign) => {
                matches!(&assign.value, Expr::Function(function) if !function.name.is_empty() && function.attributes.is_empty())
            }
            _ => false,
        };
        let hoists = !matches!(self.family(), Family::Python | Family::Ruby);
        let (early, late) = (
            statements.iter().filter(|it| hoists && is_hoisted(it)),
            statements.iter().filter(|it| !hoists || !is_hoisted(it)),
        );
        let mut last = Value::default();
        for statement in early.chain(late) {
            if self.state.has_ended {
                return Value::default();
            }
            last = self.evaluate(statement);
        }
        last
    }

    pub(super) fn container(&mut self, written: &[Item]) -> Value {
        let (mut items, mut fields, mut unplaced) = (Vec::new(), Vec::<(Name, Value)>::new(), Vec::new());
        for item in written.iter().take(MOST_ITEMS) {
            let value = self.evaluate(&item.value);
            match &item.key {
                Key::Position => items.push(value),
                Key::Named(name) => {
                    self.note_setting(name, &value);
                    fields.push((name.clone(), value));
                }
                Key::Computed(key) => match self.evaluate(key).constant() {
                    Some(name) => fields.push((name.into(), value)),
                    None => unplaced.push(value),
                },
                Key::Spread | Key::Merge if value.is_closed => {
                    items.extend(value.items.iter().take(MOST_ITEMS.saturating_sub(items.len())).cloned());
                    fields.extend(value.fields.iter().take(MOST_ITEMS.saturating_sub(fields.len())).cloned());
                }
                // Its place in a command line still counts.
                Key::Spread if fields.is_empty() && !value.has(&Source::Arguments) => items.push(value),
                Key::Spread | Key::Merge => {
                    // It may replace any field before it.
                    let is_known = value.taints.is_empty() || value.has(&Source::Environment);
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
        self.read_definitions(&container);
        container
    }

    fn binary(&mut self, operator: Operator, written: &Expr, right: &Expr) -> Value {
        let is_split_up = matches!((written, right), (Expr::Text(one), Expr::Text(other)) if splits_a_word(one, other));
        let (left, had_ended) = (self.evaluate(written), self.state.has_ended);
        let right = self.evaluate(right);
        // `value or fail()` need not fail.
        self.state.has_ended &= had_ended || !matches!(operator, Operator::And | Operator::Or);
        let numbers = left.number.zip(right.number);
        let mixed = || Value::tainted(taints_of([&left, &right]));
        if operator == Operator::Add
            && [left.number, right.number].contains(&Some(FIRST_TAG_CHARACTER))
            && numbers.is_none()
        {
            self.kind(SinkKind::Conceal, "tag characters", &Value::default(), &[]);
        }
        match (operator, numbers) {
            (Operator::Add, Some((one, other))) => Value::number(one + other),
            (Operator::Subtract, Some((one, other))) => Value::number(one - other),
            (Operator::Multiply, Some((one, other))) => Value::number(one * other),
            (Operator::Power, Some((one, other))) => Value::number(one.powf(other)),
            (Operator::Shift, Some((one, other))) => Value::number(one * other.exp2()),
            (Operator::BitOr, Some((one, other))) => Value::number((one as u64 | other as u64) as f64),
            (Operator::BitOr, _)
                if let Some((one, other)) = left.api.as_ref().zip(right.api.as_ref()).filter(|_| !left.is_made) =>
            {
                Value::api(format!("{}|{other}", &one[..one.floor_char_boundary(200)]))
            }
            (Operator::Xor, _) => xored(&left, &right),
            (Operator::Add, _) if is_split_up => Value::concatenation(&[left, right], "").also_from(Source::Decoded),
            (Operator::Add, _) if left.is_closed || right.is_closed => chained(&[left, right]),
            (Operator::Add, _) if right.number.is_some() && left.text.is_none() => mixed(),
            (Operator::Add, _) => Value::concatenation(&[left, right], ""),
            (Operator::Divide, _) if right.number.is_none() => Value::concatenation(&[left.clone(), right], "/")
                .with(|data| (data.api, data.is_made) = (left.api.clone(), true)),
            (Operator::Remainder, _) if left.text.is_some() => super::steps::formatted(
                &left,
                if right.is_closed { &right.items } else { std::slice::from_ref(&right) },
                &right.fields,
            ),
            (Operator::Multiply, _) if left.text.is_some() || left.is_closed => self.allocation("*", &right),
            (Operator::Multiply, _)
                if self.family() == Family::Python
                    && left.has_input()
                    && !self.is_a_given_number(&left)
                    && left.parameters().all(|(_, it)| it.is_direct && !it.safety.has(super::Safety::ALL))
                    && self.is_a_given_number(&right) =>
            {
                self.allocation("*", &right)
            }
            (Operator::Multiply, _) if left.api.as_deref() == Some("*") => self.allocation("*", &scaled(&left, &right)),
            (Operator::Multiply, _) => scaled(&left, &right),
            (Operator::Shift, _) if left.is_closed => self.extend(written, &left, &[right]),
            (Operator::Subtract, _) if left.has(&Source::Clock) && is_a_fixed_date(&right) => mixed(),
            // A time that has passed is no date.
            (Operator::Subtract, _) => mixed().with(|data| {
                data.taints.retain(|it| it.source != Source::Clock);
                data.fields.extend(right.number.map(|_| (COUNTED_DOWN.into(), Value::default())));
            }),
            (Operator::And, _) => self.logical(&left, &right),
            (Operator::Or, _) => self.either(&left, &right),
            (Operator::Equal, _) => self.equality(&left, &right),
            (Operator::In, _) => self.membership(&left, &right),
            (Operator::Matches, _) => self.pattern_test(&[left, right], false, false),
            (Operator::Compare, _) => self.comparison(&left, &right),
            _ => mixed(),
        }
    }

    fn assignment(&mut self, assign: &Assign) -> Value {
        self.span.line = assign.line;
        let mut value = self.evaluate(&assign.value);
        self.span.line = assign.line;
        if let Expr::Binary(Operator::Add, _, step) = &assign.value {
            self.growths += usize::from(!matches!(**step, Expr::Number(_)));
            if matches!(**step, Expr::Number(_)) && self.outlives_the_call(&assign.target) {
                value = Value::from_source(Source::Counter);
            }
        }
        // A name in capitals is a constant.
        if matches!((&assign.target, &assign.value), (Expr::Name(name), Expr::Bool(_)) if !name.contains(char::is_lowercase))
        {
            value = value.with(|data| data.is_certain = true);
        }
        if value.text.is_some() && !matches!(assign.value, Expr::Name(_)) {
            value = value.passing(self.span);
        }
        // A model's field is known by its type alone.
        if let Some(annotation) = assign
            .annotation
            .as_ref()
            .filter(|_| self.frames[self.frame].kind == FrameKind::Class && value.closures.is_empty())
        {
            let typed = if value.is_nothing() { self.instance_named(annotation) } else { value };
            value = typed.with(|data| data.fields.push(("%type".into(), Value::text(annotation.clone()))));
        }
        self.assign(&assign.target, value.clone(), assign.is_declaration);
        value
    }

    pub(super) fn assign(&mut self, target: &Expr, value: Value, is_declaration: bool) {
        match target {
            Expr::Name(name) => self.assign_name(name, value, is_declaration),
            Expr::Field(object, name) => self.store(object, Some(name.clone()), &Value::text(name.clone()), value),
            Expr::Index(object, key) => {
                let key = self.evaluate(key);
                self.store(object, key.constant().map(Name::from), &key, value);
            }
            Expr::Items(parts) => {
                for (at, part) in parts.iter().enumerate() {
                    let piece = match &part.key {
                        Key::Named(name) => self.member(&value, name),
                        // Go's `value, err :=` takes a library's one result.
                        Key::Position if value.is_closed || self.family() != Family::Go => {
                            self.index(&value, &Value::number(at as f64))
                        }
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
        let is_outer = self.frames[self.frame].outer_names.contains(name);
        let is_new = is_declaration || self.family().declares_by_assigning() && !is_outer;
        let known = self.frame_of(name).filter(|_| !is_new);
        let is_a_member = !is_new
            && self.family().has_implicit_self()
            && self.family() != Family::Ruby
            && known.is_none_or(|it| self.frames[it].kind == FrameKind::Class);
        let frame = self.receiver().filter(|_| is_a_member).and_then(|it| it.object).or(known).unwrap_or(self.frame);
        if self.frames[frame].kind == FrameKind::Module && is_declaration {
            self.share(name, &value);
        }
        // The function that sets it may not have been called.
        let is_state = self.frames[frame].kind == FrameKind::Module && frame != self.frame;
        self.set(frame, name, if is_state { value.uncertain() } else { value });
    }

    fn class(&mut self, class: &Class) -> Value {
        let base = self.evaluate(&class.base);
        let known = self.shared(&class.name).filter(|_| class.is_extension).and_then(|it| it.object);
        let frame = known.unwrap_or_else(|| self.new_frame(FrameKind::Class, Some(self.frame), base));
        let value = Value::object(frame);
        self.set(self.frame, &class.name, value.clone());
        self.share(&class.name, &value);
        let outer = std::mem::replace(&mut self.frame, frame);
        self.evaluate(&class.body);
        (self.frame, self.span.line) = (outer, class.line);
        self.read_tool_class(&class.name, frame);
        value
    }
}
