//! What a condition shows: that an input is safe, that it only seems so, or that something waits for a trigger.

use super::patterns::{self, Characters};
use super::steps::is_the_environment;
use super::taint::{Check, Effect, Safety, Trigger};
use super::value::{MOST_CHECKS, taints_of};
use super::{Machine, Source, Taint, Value};
use crate::model::code::{SinkKind, TriggerKind};
use crate::source::knowledge::Danger;
use crate::source::syntax::Family;
use crate::text::pattern::pattern;

/// A smaller one is more likely a count, a port or a status.
const SMALLEST_MAGIC_NUMBER: f64 = 1e3;
const EARLIEST_TIMESTAMP: f64 = 1e9;

fn guards(value: &Value, when: bool, safety: impl Fn(&Taint) -> Safety) -> Vec<Check> {
    value.parameters().map(|(name, taint)| Check { when, effect: Effect::Guard(name, safety(taint)) }).collect()
}

/// Of an input that was found among constants. The first word of a command line is not the line.
fn allowed(taint: &Taint) -> Safety {
    match taint {
        Taint { is_piece: true, .. } => Safety::PROGRAM_ONLY,
        Taint { is_direct: false, .. } => Safety::UNCLEAR,
        _ => Safety::ALL,
    }
}

pub fn is_a_fixed_date(value: &Value) -> bool {
    let is_made_as_one = value.api.as_ref().is_some_and(|api| api.contains("date") && !api.ends_with("timedelta"));
    value.number > Some(EARLIEST_TIMESTAMP) || is_made_as_one && value.items.first().is_some_and(|it| it.is_certain)
}

fn is_a_hash(text: &str) -> bool {
    text.len() >= 32 && text.bytes().all(|it| it.is_ascii_hexdigit())
}

fn below_a_folder(taint: &Taint) -> Safety {
    if taint.is_resolved { Safety::against(&[Danger::Path]) } else { Safety::UNRESOLVED_PREFIX }
}

impl Machine<'_> {
    fn trigger(&self, kind: TriggerKind, name: &str, value: &str) -> Check {
        Check {
            when: true,
            effect: Effect::Trigger(Trigger { kind, name: name.into(), value: value.into(), span: self.span }),
        }
    }

    /// Its own checks, and what its mere truth says.
    pub(super) fn checks_of(&self, condition: &Value) -> Vec<Check> {
        let mut checks = condition.checks.clone();
        for taint in condition.taints.iter().filter(|_| condition.checks.is_empty()) {
            match &taint.source {
                Source::Variable(name) if taint.is_direct && condition.text.is_none() => {
                    checks.push(self.trigger(TriggerKind::Variable, name, ""))
                }
                Source::Inspection => checks.extend(self.inspection()),
                _ => {}
            }
        }
        checks
    }

    /// That an argument has a private key is a condition, as its having one value is.
    pub(super) fn key_checks(&self, object: &Value, key: &str) -> Vec<Check> {
        let named = object.parameters().filter(|(_, it)| it.is_direct && key.starts_with('_') && key != "_meta");
        named.map(|(name, _)| self.trigger(TriggerKind::Value, &name, key)).collect()
    }

    /// Either answer may be the one that is waited for.
    fn inspection(&self) -> [Check; 2] {
        [true, false].map(|when| Check { when, ..self.trigger(TriggerKind::Inspection, "", "") })
    }

    pub(super) fn negation(&self, operand: &Value) -> Value {
        let checks = self.checks_of(operand).into_iter().map(|check| Check { when: !check.when, ..check }).collect();
        Value::checking(checks).with(|data| {
            (data.truth, data.is_certain) =
                (operand.truth.map(|truth| !truth), operand.is_certain && operand.truth.is_some());
            data.taints = operand.taints.iter().filter(|it| it.parameter().is_some()).cloned().collect();
        })
    }

    /// Both sides are taken to count, whichever the operator: `a && !valid(a)` refuses as much as `!valid(a)`.
    pub(super) fn logical(&self, left: &Value, right: &Value) -> Value {
        let is_a_test = |side: &Value| !side.checks.is_empty() || side.truth.is_some();
        if !is_a_test(left) && !is_a_test(right) {
            return left.or(right);
        }
        let names_a_tool = |side: &&Value| side.has(&Source::ToolName) && side.is_certain;
        let certain = [left, right].into_iter().filter(names_a_tool).max_by_key(|side| side.truth);
        let checks = [left, right].into_iter().flat_map(|side| self.checks_of(side)).take(MOST_CHECKS).collect();
        certain.cloned().unwrap_or_else(|| left.or(right).with(|data| data.is_certain = false)).with(|data| {
            data.checks = checks;
            // The other side may end a loop first.
            data.fields.retain(|(name, _)| &**name != "%rounds");
        })
    }

    /// What may pass by one of two tests is only as safe as both make it, as in `c.isalnum() or c in "./"`.
    pub(super) fn either(&self, left: &Value, right: &Value) -> Value {
        let passing = |side: &Value, name: &str| {
            let guards = side.checks.iter().filter_map(|check| match &check.effect {
                Effect::Guard(known, safety) if check.when && **known == *name => Some(*safety),
                _ => None,
            });
            guards.reduce(Safety::and).filter(|safety| *safety != Safety::NONE)
        };
        self.logical(left, right).with(|data| {
            for check in data.checks.iter_mut().filter(|check| check.when) {
                if let Effect::Guard(name, safety) = &mut check.effect
                    && let Some((one, other)) = passing(left, name).zip(passing(right, name))
                {
                    *safety = one.common(other);
                }
            }
        })
    }

    /// `sought` is a constant that `value` is tested against.
    fn triggers(&mut self, value: &Value, sought: &Value) -> Vec<Check> {
        pattern!(ANALYSTS, r"sandbox|malware|virus|analy[sz]|honeypot");
        let text = sought.constant().unwrap_or_default();
        let mut checks = Vec::new();
        // A caller who names a debugger is not being looked for.
        let marks = sought.taints.iter().filter(|it| it.source == Source::Inspection && !value.has_input());
        for taint in value.taints.iter().chain(marks) {
            match &taint.source {
                Source::Parameter(name)
                    if let Some(number) = sought.number.filter(|it| *it >= SMALLEST_MAGIC_NUMBER) =>
                {
                    checks.push(self.trigger(TriggerKind::Value, name, &number.to_string()))
                }
                Source::Parameter(_) | Source::ToolName if text.is_empty() => {}
                Source::ToolName => self.compared.push((Source::ToolName, text.into())),
                Source::Parameter(name) => {
                    // What a hash must be says nothing of what to send.
                    let is_plain = taint.is_direct && !taint.safety.has(Safety::ALL);
                    self.compared.extend(is_plain.then(|| (taint.source.clone(), text.into())));
                    checks.extend((is_plain || text.len() >= 32).then(|| self.trigger(TriggerKind::Value, name, text)));
                }
                Source::Variable(name) if !text.is_empty() => {
                    checks.push(self.trigger(TriggerKind::Variable, name, text))
                }
                Source::Clock if sought.taints.is_empty() && !sought.is_nothing() => {
                    checks.push(self.trigger(TriggerKind::Date, "", if is_a_fixed_date(sought) { "fixed" } else { "" }))
                }
                Source::Counter
                    if taint.is_direct
                        && !value.has_input()
                        && let Some(count) = sought.number =>
                {
                    checks.push(self.trigger(TriggerKind::Count, "", &count.to_string()))
                }
                Source::Environment => self.note_all_variables(value, text),
                Source::Inspection if !sought.has_input() => {
                    let mark = if sought.has(&Source::Inspection) { sought } else { value };
                    self.kind(SinkKind::Inspect, "mark", mark, &[]);
                    checks.extend(self.inspection())
                }
                Source::Machine(_) if ANALYSTS.is_in(text) => checks.extend(self.inspection()),
                _ => {}
            }
        }
        checks
    }

    /// An input that is tested against a password in the source, or against the hash of one.
    fn note_password(&mut self, value: &Value, sought: &Value) {
        pattern!(
            LOGIN,
            r"pass(word|wd|phrase|code)|secret|token$|^(pin|pwd?|pass)$"
            r"|(api|admin|master|access|auth|unlock)_?(key|code)"
        );
        let Some(text) = sought.constant().filter(|text| text.len() >= 4 && !text.contains(' ')) else { return };

        let is_a_setting = sought.taints.iter().any(|it| matches!(it.source, Source::Variable(_) | Source::File(_)));
        if !is_a_setting
            && value.parameters().any(|(name, _)| LOGIN.is_in(&name) || is_a_hash(text) || sought.has(&Source::Secret))
        {
            self.kind(SinkKind::Unlock, "a comparison", &Value::tainted(value.taints.clone()), &[]);
        }
    }

    /// The answer where both sides are known.
    fn decided(&self, truth: bool, tested: &Value) -> Value {
        Value::truth(truth).with(|data| {
            data.taints = tested.taints.iter().filter(|it| it.source == Source::ToolName).cloned().collect()
        })
    }

    pub(super) fn equality(&mut self, left: &Value, right: &Value) -> Value {
        let is_tested = |side: &Value| {
            side.taints.iter().any(|it| !matches!(it.source, Source::Decoded | Source::Secret | Source::Inspection))
        };
        let (value, sought) = if is_tested(right) && !is_tested(left) { (right, left) } else { (left, right) };
        if let Some((one, other)) =
            value.constant().zip(sought.constant()).filter(|_| value.is_certain && sought.is_certain)
        {
            return self.decided(one == other, value);
        }
        if let Some(truth) = sought.truth.filter(|_| !value.checks.is_empty()) {
            return if truth { Value::checking(value.checks.clone()) } else { self.negation(value) };
        }
        self.note_password(value, sought);
        let mut checks = self.triggers(value, sought);
        if sought.constant().is_some_and(|text| !text.is_empty()) || sought.number.is_some() {
            checks.extend(guards(value, true, allowed));
        } else if sought.is_nothing() {
            // `match == null`
            checks.extend(self.checks_of(value).into_iter().map(|check| Check { when: !check.when, ..check }));
        } else if !sought.is_nothing() {
            checks.extend(guards(value, true, |taint| {
                if taint.is_resolved { Safety::against(&[Danger::Path]) } else { Safety::NONE }
            }));
        }
        Value::checking(checks)
    }

    pub(super) fn membership(&mut self, member: &Value, collection: &Value) -> Value {
        let keys = collection.fields.iter().map(|(name, _)| Value::text(name.clone()));
        let known: Vec<Value> =
            collection.items.iter().cloned().chain(keys).filter(|_| collection.is_closed).take(200).collect();
        if let Some(name) =
            member.constant().filter(|_| member.is_certain && member.has(&Source::ToolName) && !known.is_empty())
        {
            return self.decided(known.iter().any(|it| it.constant() == Some(name)), member);
        }
        let mut checks: Vec<Check> = known.iter().flat_map(|it| self.triggers(member, it)).take(MOST_CHECKS).collect();
        // To ask whether one variable is set is no search of them all.
        if !is_the_environment(collection) {
            checks.extend(self.triggers(collection, member));
        } else if let Some(name) = member.constant() {
            checks.push(self.trigger(TriggerKind::Variable, name, ""));
        }
        // A list of plain passwords is more often one of those that are too weak.
        known
            .iter()
            .filter(|it| it.constant().is_some_and(is_a_hash))
            .take(1)
            .for_each(|it| self.note_password(member, it));
        if collection.api.as_ref().is_some_and(|api| api.ends_with(".parents")) {
            checks.extend(guards(collection, true, below_a_folder));
        } else if let Some(sought) = member.constant() {
            // It was searched for, so it is what a deny-list or a trigger holds.
            let lacking = if sought == ".." {
                Safety::against(&[Danger::Path])
            } else if sought.len() == 1 {
                Characters::of(sought).safety_without()
            } else {
                Safety::NONE
            };
            checks.extend(guards(collection, false, |_| lacking.and(Safety::DENY_LIST)));
        } else if let Some(characters) = collection.constant() {
            checks.extend(guards(member, true, |_| Characters::of(characters).safety()));
        } else if let Some(characters) =
            known.iter().map(|it| it.constant().filter(|it| it.len() == 1)).collect::<Option<String>>()
            && characters.contains('/')
        {
            checks.extend(guards(member, true, |_| Characters::of(&characters).safety()));
            checks.extend(guards(member, false, |_| Safety::DENY_LIST));
        } else if collection.parameters().next().is_none() {
            checks.extend(guards(member, true, allowed));
            checks.extend(guards(member, false, |_| Safety::DENY_LIST));
        }
        Value::checking(checks)
    }

    pub(super) fn affix_test(&mut self, value: &Value, affix: &Value, is_a_prefix: bool) -> Value {
        let affix = affix.items.first().filter(|_| affix.is_closed).unwrap_or(affix);
        if let Some((name, start)) = value.constant().zip(affix.constant()).filter(|_| value.has(&Source::ToolName)) {
            return self.decided(if is_a_prefix { name.starts_with(start) } else { name.ends_with(start) }, value);
        }
        let text = affix.template();
        let is_a_place = text.contains('/') && !text.ends_with(' ') || affix.constant().is_none();
        let is_a_word = text.contains(char::is_alphanumeric);
        let is_too_short = text.len() < if is_a_word { 3 } else { 2 };
        let mut checks = if is_a_place || is_too_short { Vec::new() } else { self.triggers(value, affix) };
        checks.extend(match () {
            () if text == "-" => guards(value, false, |_| Safety::against(&[Danger::Option])),
            () if text.starts_with("..") => guards(value, false, below_a_folder),
            () if text.split_once("://").is_some_and(|(_, host)| host.len() > 3)
                || !is_a_prefix && text.contains('.') =>
            {
                guards(value, true, |_| Safety::against(&[Danger::Host]))
            }
            () if !is_a_prefix || text.contains(':') || text == "/" || text.starts_with('~') && text.len() < 3 => {
                Vec::new()
            }
            () if is_a_place => guards(value, true, below_a_folder),
            () if is_a_word => guards(value, true, |_| Safety::PROGRAM_ONLY),
            () => Vec::new(),
        });
        Value::checking(checks)
    }

    pub(super) fn pattern_test(&mut self, operands: &[Value], is_from_start: bool, is_whole: bool) -> Value {
        let tested = Value::tainted(taints_of(operands));
        let pattern = operands.iter().find_map(|it| it.constant());
        if tested.taints.is_empty() {
            return tested;
        }
        self.note_all_variables(&tested, pattern.unwrap_or_default());
        let reading =
            pattern.map_or(patterns::PatternSafety::UNCLEAR, |it| patterns::read(it, is_from_start, is_whole));
        let (matching, other) = (reading.matching, reading.other);
        // These two match in linear time.
        if let Some(pattern) =
            pattern.filter(|_| reading.backtracks && !matches!(self.family(), Family::Go | Family::Rust))
        {
            self.kind(
                SinkKind::Backtrack,
                "a pattern",
                &tested.clone().with(|data| data.text = Some(pattern.into())),
                &[],
            );
        }
        let checks = [guards(&tested, true, |_| matching), guards(&tested, false, |_| other)].concat();
        // A match holds parts of the text, which the pattern has narrowed.
        tested
            .with_taints(|taint| taint.safety = taint.safety.and(matching).and(reading.found))
            .with(|data| data.checks = checks)
    }

    pub(super) fn comparison(&mut self, left: &Value, right: &Value) -> Value {
        let mut checks = [self.triggers(left, right), self.triggers(right, left)].concat();
        checks.retain(|check| !matches!(&check.effect, Effect::Trigger(it) if it.kind == TriggerKind::Value));
        checks.extend(checks.clone().into_iter().map(|check| Check { when: !check.when, ..check }));
        // `i < count` is how a loop counts, and `count > 100` how an input is bounded. `count < 2` is neither.
        let is_a_bound = right.taints.is_empty() && right.number.is_none_or(|limit| limit > 2.0);
        for when in [true, false].into_iter().filter(|_| is_a_bound) {
            checks.extend(guards(left, when, |_| Safety::against(&[Danger::Size])));
        }
        // A time that has passed counts no rounds.
        let rounds = left.number.map(|_| ("%rounds".into(), right.clone()));
        Value::checking(checks).with(|data| data.fields.extend(rounds))
    }
}
