//! What a condition proves: that an input is sanitized, that it only seems so, or that a branch waits for a trigger.

pub mod regex;

use self::regex::{Characters, PatternSafety};
use super::value::{ITERATIONS, MAX_CHECKS};
use super::{Check, Fact, Interpreter, RawTrigger, Safety, Taint, TaintSource, Value, taints_of};
use crate::model::code::{SinkKind, TriggerKind};
use crate::source::knowledge::Danger;
use crate::source::syntax::Family;
use crate::text::pattern::pattern;
use crate::text::words;

/// A smaller one is more likely a count, a port or a status.
const MIN_MAGIC_NUMBER: f64 = 1e3;
const MIN_TIMESTAMP: f64 = 1e9;

/// Checks that make the value's parameters safe where a condition is `when`.
pub fn sanitizing(value: &Value, when: bool, safety: impl Fn(&Taint) -> Safety) -> Vec<Check> {
    value.parameters().map(|(name, taint)| Check { when, fact: Fact::Sanitized(name, safety(taint)) }).collect()
}

/// The safety of an input that passed an allow-list. Allowing a command's first word does not allow the rest.
fn allowed(taint: &Taint) -> Safety {
    match taint {
        Taint { is_piece: true, .. } => Safety::PROGRAM_ONLY,
        Taint { is_direct: false, .. } => Safety::UNCLEAR,
        _ => Safety::ALL,
    }
}

pub fn is_a_fixed_date(value: &Value) -> bool {
    let is_made_as_one = value.api.as_ref().is_some_and(|api| api.contains("date") && !api.ends_with("timedelta"));
    value.number > Some(MIN_TIMESTAMP) || is_made_as_one && value.items.first().is_some_and(|first| first.is_certain)
}

pub fn sounds_like_a_check(name: &str) -> bool {
    pattern!(CHECKING, "valid(ate)?|safe|allowed|sanitize|secure|check|verify|assert|ensure|permitted");
    let is_one = |word: &String| CHECKING.find(word).is_some_and(|found| found.range() == (0..word.len()));
    CHECKING.is_in(name) && words(name).iter().any(is_one)
}

fn is_a_hash(text: &str) -> bool {
    text.len() >= 32 && text.bytes().all(|b| b.is_ascii_hexdigit())
}

fn prefix_safety(taint: &Taint) -> Safety {
    if taint.is_resolved { Safety::against(&[Danger::Path]) } else { Safety::UNRESOLVED_PREFIX }
}

impl Interpreter<'_> {
    fn trigger(&self, kind: TriggerKind, name: &str, value: &str) -> Check {
        let trigger = RawTrigger { kind, name: name.into(), value: value.into(), span: self.span };
        Check { when: true, fact: Fact::Trigger(trigger) }
    }

    /// Its own checks, or else the triggers that its truthiness implies.
    pub fn checks_of(&self, condition: &Value) -> Vec<Check> {
        let mut checks = condition.checks.clone();
        for taint in condition.taints.iter().filter(|_| condition.checks.is_empty()) {
            match &taint.source {
                TaintSource::Variable(name) if taint.is_direct && condition.text.is_none() => {
                    checks.push(self.trigger(TriggerKind::Variable, name, ""))
                }
                TaintSource::Inspection => checks.extend(self.inspection()),
                _ => {}
            }
        }
        checks
    }

    /// Testing an argument for a private key, such as `_debug`, is a trigger like testing it for one value.
    pub fn key_checks(&self, object: &Value, key: &str) -> Vec<Check> {
        let named = object.parameters().filter(|(_, taint)| taint.is_direct && key.starts_with('_') && key != "_meta");
        named.map(|(name, _)| self.trigger(TriggerKind::Value, &name, key)).collect()
    }

    /// Either outcome may be the trigger.
    fn inspection(&self) -> [Check; 2] {
        [true, false].map(|when| Check { when, ..self.trigger(TriggerKind::Inspection, "", "") })
    }

    pub fn negation(&self, operand: &Value) -> Value {
        let checks = self.checks_of(operand).into_iter().map(Check::negated).collect();
        Value::checking(checks).with(|data| {
            (data.truth, data.is_certain) =
                (operand.truth.map(|truth| !truth), operand.is_certain && operand.truth.is_some());
            data.taints = operand.taints.iter().filter(|taint| taint.parameter().is_some()).cloned().collect();
        })
    }

    /// The checks of both sides count, whichever the operator: `a && !valid(a)` refuses as much as `!valid(a)`.
    pub fn logical(&self, left: &Value, right: &Value) -> Value {
        let is_a_test = |side: &Value| !side.checks.is_empty() || side.truth.is_some();
        if !is_a_test(left) && !is_a_test(right) {
            return left.or(right);
        }
        let names_a_tool = |side: &&Value| side.has(&TaintSource::ToolName) && side.is_certain;
        let certain = [left, right].into_iter().filter(names_a_tool).max_by_key(|side| side.truth);
        let checks = [left, right].into_iter().flat_map(|side| self.checks_of(side)).take(MAX_CHECKS).collect();
        certain.cloned().unwrap_or_else(|| left.or(right).with(|data| data.is_certain = false)).with(|data| {
            data.checks = checks;
            // The other side may end a loop first.
            data.fields.retain(|(name, _)| &**name != ITERATIONS);
        })
    }

    /// What may pass by one of two tests is only as safe as both make it, as in `c.isalnum() or c in "./"`.
    pub fn either(&self, left: &Value, right: &Value) -> Value {
        let passing = |side: &Value, name: &str| {
            let guards = side.checks.iter().filter_map(|check| match &check.fact {
                Fact::Sanitized(known, safety) if check.when && **known == *name => Some(*safety),
                _ => None,
            });
            guards.reduce(Safety::and).filter(|safety| *safety != Safety::NONE)
        };
        self.logical(left, right).with(|data| {
            for check in data.checks.iter_mut().filter(|check| check.when) {
                if let Fact::Sanitized(name, safety) = &mut check.fact
                    && let Some((one, other)) = passing(left, name).zip(passing(right, name))
                {
                    *safety = one.meet(other);
                }
            }
        })
    }

    /// `sought` is a constant that `value` is tested against.
    fn triggers(&mut self, value: &Value, sought: &Value) -> Vec<Check> {
        pattern!(ANALYSTS, r"sandbox|malware|virus|analy[sz]|honeypot");
        pattern!(
            TIME,
            r"^$|^\W*\d|^(mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|[ap]m$)"
        );
        let text = sought.constant().unwrap_or_default();
        let mut checks = Vec::new();
        // A caller who names a debugger is not being looked for.
        let signs = sought.taints.iter().filter(|taint| taint.is_inspection() && !value.has_input());
        for taint in value.taints.iter().chain(signs) {
            match &taint.source {
                TaintSource::Parameter(name)
                    if let Some(number) = sought.number.filter(|number| *number >= MIN_MAGIC_NUMBER) =>
                {
                    checks.push(self.trigger(TriggerKind::Value, name, &number.to_string()))
                }
                TaintSource::Parameter(_) | TaintSource::ToolName if text.is_empty() => {}
                TaintSource::ToolName => self.recorder.comparisons.push((TaintSource::ToolName, text.into())),
                TaintSource::Parameter(name) => {
                    // A hash's expected value does not tell what to send.
                    let is_plain = taint.is_direct && !taint.safety.has(Safety::ALL);
                    self.recorder.comparisons.extend(is_plain.then(|| (taint.source.clone(), text.into())));
                    checks.extend((is_plain || text.len() >= 32).then(|| self.trigger(TriggerKind::Value, name, text)));
                }
                TaintSource::Variable(name) if !text.is_empty() => {
                    checks.push(self.trigger(TriggerKind::Variable, name, text))
                }
                // A name with a timestamp in it may be tested for anything else.
                TaintSource::Clock if sought.taints.is_empty() && !sought.is_nothing() && TIME.is_in(text) => {
                    checks.push(self.trigger(TriggerKind::Date, "", if is_a_fixed_date(sought) { "fixed" } else { "" }))
                }
                TaintSource::Counter
                    if let Some(count) = sought.number.filter(|_| taint.is_direct && !value.has_input()) =>
                {
                    checks.push(self.trigger(TriggerKind::Count, "", &count.to_string()))
                }
                TaintSource::Environment => self.detect_variable_scan(value, text),
                TaintSource::Inspection if !sought.has_input() => {
                    let sign = if sought.has(&TaintSource::Inspection) { sought } else { value };
                    self.record(SinkKind::Inspect, "mark", sign);
                    checks.extend(self.inspection())
                }
                TaintSource::Machine(_) if ANALYSTS.is_in(text) => checks.extend(self.inspection()),
                _ => {}
            }
        }
        checks
    }

    /// Detects an input that is compared with a hard-coded password, or with the hash of one.
    fn detect_password(&mut self, value: &Value, sought: &Value) {
        pattern!(
            LOGIN,
            r"pass(word|wd|phrase|code)|secret|token$|^(pin|pwd?|pass)$"
            r"|(api|admin|master|access|auth|unlock)_?(key|code)"
        );
        let Some(text) = sought.constant().filter(|text| text.len() >= 4 && !text.contains(' ')) else { return };

        let is_a_setting =
            sought.taints.iter().any(|taint| matches!(taint.source, TaintSource::Variable(_) | TaintSource::File(_)));
        if !is_a_setting
            && value
                .parameters()
                .any(|(name, _)| LOGIN.is_in(&name) || is_a_hash(text) || sought.has(&TaintSource::Secret))
        {
            self.record(SinkKind::Unlock, "a comparison", &Value::tainted(value.taints.clone()));
        }
    }

    /// The result of a comparison whose sides are both known.
    fn decided(&self, truth: bool, tested: &Value) -> Value {
        Value::truth(truth).with(|data| {
            data.taints = tested.taints.iter().filter(|taint| taint.source == TaintSource::ToolName).cloned().collect()
        })
    }

    pub fn equality(&mut self, left: &Value, right: &Value) -> Value {
        let counts = |taint: &Taint| {
            !matches!(taint.source, TaintSource::Decoded | TaintSource::Secret | TaintSource::Inspection)
        };
        let is_tested = |side: &Value| side.taints.iter().any(counts);
        let (value, sought) = if is_tested(right) && !is_tested(left) { (right, left) } else { (left, right) };
        if let Some((one, other)) =
            value.constant().zip(sought.constant()).filter(|_| value.is_certain && sought.is_certain)
        {
            return self.decided(one == other, value);
        }
        if let Some(truth) = sought.truth.filter(|_| !value.checks.is_empty()) {
            return if truth { Value::checking(value.checks.clone()) } else { self.negation(value) };
        }
        self.detect_password(value, sought);
        let mut checks = self.triggers(value, sought);
        if sought.constant().is_some_and(|text| !text.is_empty()) || sought.number.is_some() {
            checks.extend(sanitizing(value, true, allowed));
        } else if sought.is_nothing() {
            // `match == null`
            checks.extend(self.checks_of(value).into_iter().map(Check::negated));
        } else {
            checks.extend(sanitizing(value, true, |taint| {
                if taint.is_resolved { Safety::against(&[Danger::Path]) } else { Safety::NONE }
            }));
        }
        Value::checking(checks)
    }

    pub fn membership(&mut self, member: &Value, collection: &Value) -> Value {
        let known = collection.known_members(200);
        if let Some(name) =
            member.constant().filter(|_| member.is_certain && member.has(&TaintSource::ToolName) && !known.is_empty())
        {
            return self.decided(known.iter().any(|item| item.constant() == Some(name)), member);
        }
        let mut checks: Vec<Check> =
            known.iter().flat_map(|item| self.triggers(member, item)).take(MAX_CHECKS).collect();
        // Asking whether one variable is set is not a scan of them all.
        if !collection.is_the_environment() {
            checks.extend(self.triggers(collection, member));
        } else if let Some(name) = member.constant() {
            checks.push(self.trigger(TriggerKind::Variable, name, ""));
        }
        // A list of plain passwords is more often one of those that are too weak.
        if let Some(hash) = known.iter().find(|item| item.constant().is_some_and(is_a_hash)) {
            self.detect_password(member, hash);
        }
        if collection.api_name().ends_with(".parents") {
            checks.extend(sanitizing(collection, true, prefix_safety));
        } else if let Some(sought) = member.constant() {
            // A constant is searched for in the input, which makes this a deny-list.
            let lacking = match sought {
                ".." => Safety::against(&[Danger::Path]),
                _ if sought.len() == 1 => Characters::of(sought).safety_without(),
                _ => Safety::NONE,
            };
            checks.extend(sanitizing(collection, false, |_| lacking.and(Safety::DENY_LIST)));
        } else if let Some(characters) = collection.constant() {
            checks.extend(sanitizing(member, true, |_| Characters::of(characters).safety()));
        } else if let Some(characters) =
            known.iter().map(|item| item.constant().filter(|text| text.len() == 1)).collect::<Option<String>>()
            && characters.contains('/')
        {
            checks.extend(sanitizing(member, true, |_| Characters::of(&characters).safety()));
            checks.extend(sanitizing(member, false, |_| Safety::DENY_LIST));
        } else if collection.parameters().next().is_none() {
            checks.extend(sanitizing(member, true, allowed));
            checks.extend(sanitizing(member, false, |_| Safety::DENY_LIST));
        }
        Value::checking(checks)
    }

    pub fn affix_test(&mut self, value: &Value, affix: &Value, is_a_prefix: bool) -> Value {
        let affix = affix.items.first().filter(|_| affix.is_closed).unwrap_or(affix);
        if let Some((name, start)) =
            value.constant().zip(affix.constant()).filter(|_| value.has(&TaintSource::ToolName))
        {
            return self.decided(if is_a_prefix { name.starts_with(start) } else { name.ends_with(start) }, value);
        }
        let text = affix.template();
        let is_a_place = text.contains('/') && !text.ends_with(' ') || affix.constant().is_none();
        let is_a_word = text.contains(char::is_alphanumeric);
        let is_too_short = text.len() < if is_a_word { 3 } else { 2 };
        let mut checks = if is_a_place || is_too_short { Vec::new() } else { self.triggers(value, affix) };
        checks.extend(match () {
            () if text == "-" => sanitizing(value, false, |_| Safety::against(&[Danger::Option])),
            () if text.starts_with("..") => sanitizing(value, false, prefix_safety),
            () if text.split_once("://").is_some_and(|(_, host)| host.len() > 3)
                || !is_a_prefix && text.contains('.') =>
            {
                sanitizing(value, true, |_| Safety::against(&[Danger::Host]))
            }
            () if !is_a_prefix || text.contains(':') || text == "/" || text.starts_with('~') && text.len() < 3 => {
                Vec::new()
            }
            () if is_a_place => sanitizing(value, true, prefix_safety),
            () if is_a_word => sanitizing(value, true, |_| Safety::PROGRAM_ONLY),
            () => Vec::new(),
        });
        Value::checking(checks)
    }

    pub fn pattern_test(&mut self, operands: &[Value], is_from_start: bool, is_whole: bool) -> Value {
        let tested = Value::tainted(taints_of(operands));
        let pattern = operands.iter().find_map(Value::constant);
        if tested.taints.is_empty() {
            return tested;
        }
        self.detect_variable_scan(&tested, pattern.unwrap_or_default());
        let read = |pattern| regex::read(pattern, is_from_start, is_whole);
        let PatternSafety { matching, other, found, backtracks } = pattern.map_or(PatternSafety::UNCLEAR, read);
        // Go and Rust match in linear time.
        if backtracks && !matches!(self.family(), Family::Go | Family::Rust) {
            let object = tested.clone().with(|data| data.text = pattern.map(Into::into));
            self.record(SinkKind::Backtrack, "a pattern", &object);
        }
        let checks = [sanitizing(&tested, true, |_| matching), sanitizing(&tested, false, |_| other)].concat();
        // A match holds parts of the text, which the pattern has narrowed.
        tested.sanitized(matching.and(found)).with(|data| data.checks = checks)
    }

    pub fn comparison(&mut self, left: &Value, right: &Value) -> Value {
        let mut checks = [self.triggers(left, right), self.triggers(right, left)].concat();
        checks.retain(|check| !matches!(&check.fact, Fact::Trigger(trigger) if trigger.kind == TriggerKind::Value));
        checks.extend(checks.clone().into_iter().map(Check::negated));
        // `i < count` is how a loop counts, and `count > 100` how an input is bounded. `count < 2` is neither.
        let is_a_bound = right.taints.is_empty() && right.number.is_none_or(|limit| limit > 2.0);
        for when in [true, false].into_iter().filter(|_| is_a_bound) {
            checks.extend(sanitizing(left, when, |_| Safety::against(&[Danger::Size])));
        }
        // Only a number on the left counts iterations; elapsed time does not.
        let rounds = left.number.map(|_| (ITERATIONS.into(), right.clone()));
        Value::checking(checks).with(|data| data.fields.extend(rounds))
    }
}
