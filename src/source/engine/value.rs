//! What is known of a value without running the code.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use crate::model::code::{INPUT, TriggerKind, UNKNOWN};
use crate::source::knowledge::Danger;
use crate::source::syntax::{Function, Line, Name};

const MOST_TAINTS: usize = 16;
pub const MOST_CHECKS: usize = 32;
const LONGEST_TRAIL: usize = 6;
const LONGEST_TEXT: usize = 16 << 10;
const DEEPEST_JOIN: usize = 3;

pub type FrameId = usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spot {
    pub file: usize,
    pub line: Line,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The request around a call's arguments.
    Request,
    Arguments,
    ToolName,
    Parameter(Name),
    Variable(Name),
    Environment,
    File(Name),
    /// The answer to the deed of this number.
    Network(usize),
    Output(Name),
    Machine,
    Capture,
    Decoded,
    Clock,
    /// State that grows with each call.
    Counter,
    Inspection,
}

/// What an input has been made safe against, and which checks on it only look like guards.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Safety(u16);

impl Safety {
    pub const NONE: Self = Self(0);
    /// Against everything that a text can do. A number may still be too large.
    pub const ALL: Self = Self(0x3f);
    pub const UNCLEAR: Self = Self(1 << 8);
    pub const UNRESOLVED_PREFIX: Self = Self(1 << 9);
    pub const PROGRAM_ONLY: Self = Self(1 << 10);
    pub const DENY_LIST: Self = Self(1 << 11);

    pub fn against(dangers: &[Danger]) -> Self {
        Self(dangers.iter().fold(0, |bits, danger| bits | 1 << *danger as u8))
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// What holds on both of two ways. A false guard on either is worth telling.
    pub fn common(self, other: Self) -> Self {
        Self(self.0 & other.0 | (self.0 | other.0) & 0xff00)
    }
}

#[derive(Clone, Debug)]
pub struct Taint {
    pub source: Source,
    pub safety: Safety,
    pub is_direct: bool,
    pub is_resolved: bool,
    pub is_split: bool,
    /// It is one of the pieces that it was split into.
    pub is_piece: bool,
    pub trail: Arc<[Spot]>,
}

/// What is so wherever a condition is `when`.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub when: bool,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Guard(Name, Safety),
    Trigger(Trigger),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub spot: Spot,
    pub kind: TriggerKind,
    pub name: Name,
    pub value: Name,
}

impl Effect {
    pub fn is_about_the_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Guard(one, _), Self::Guard(another, _)) => one == another,
            _ => self == other,
        }
    }
}

#[derive(Clone)]
pub struct Closure {
    pub function: Arc<Function>,
    pub frame: FrameId,
    pub receiver: Option<Value>,
}

#[derive(Clone, Default)]
pub struct Data {
    /// With a mark for each part that is not known.
    pub text: Option<Name>,
    pub number: Option<f64>,
    pub truth: Option<bool>,
    /// Whether it has that text, number or truth on every way here.
    pub is_certain: bool,
    /// Its own, and those of everything in it.
    pub taints: Vec<Taint>,
    pub items: Vec<Value>,
    pub fields: Vec<(Name, Value)>,
    /// Whether those are all that it has.
    pub is_closed: bool,
    /// For something of a library's: its path, as in `requests.Session`.
    pub api: Option<Name>,
    /// Whether that has been called.
    pub is_made: bool,
    pub closures: Vec<Closure>,
    /// A module, a class or an instance of the program's own.
    pub object: Option<FrameId>,
    pub checks: Vec<Check>,
}

#[derive(Clone)]
pub struct Value(Rc<Data>);

impl Default for Value {
    fn default() -> Self {
        thread_local!(static NOTHING: Value = Data::default().into());
        NOTHING.with(Self::clone)
    }
}

impl Deref for Value {
    type Target = Data;

    fn deref(&self) -> &Data {
        &self.0
    }
}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self(Rc::new(data))
    }
}

impl Taint {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            safety: Safety::NONE,
            is_direct: true,
            is_resolved: false,
            is_split: false,
            is_piece: false,
            trail: Arc::default(),
        }
    }

    /// The parameter that it is. All the arguments at once have no name.
    pub fn parameter(&self) -> Option<Name> {
        match &self.source {
            Source::Parameter(name) => Some(name.clone()),
            Source::Arguments => Some("arguments".into()),
            _ => None,
        }
    }
}

/// Each source once, as unsafe as it is anywhere among them.
pub fn taints_of<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<Taint> {
    let mut all: Vec<Taint> = Vec::new();
    for taint in values.into_iter().flat_map(|value| &value.taints) {
        let is_full = all.len() == MOST_TAINTS;
        match all.iter_mut().find(|known| known.source == taint.source) {
            Some(known) if taint.is_direct && !known.is_direct => *known = taint.clone(),
            Some(known) if taint.is_direct => {
                (known.safety, known.is_resolved) =
                    (known.safety.common(taint.safety), known.is_resolved || taint.is_resolved)
            }
            None if !is_full => all.push(taint.clone()),
            _ => {}
        }
    }
    all
}

impl Value {
    pub fn text(text: impl Into<Name>) -> Self {
        Data { text: Some(text.into()), is_certain: true, ..Data::default() }.into()
    }

    pub fn number(number: f64) -> Self {
        Data { number: Some(number), is_certain: true, ..Data::default() }.into()
    }

    pub fn truth(truth: bool) -> Self {
        Data { truth: Some(truth), is_certain: true, ..Data::default() }.into()
    }

    pub fn api(path: impl Into<Name>) -> Self {
        Data { api: Some(path.into()), ..Data::default() }.into()
    }

    pub fn object(frame: FrameId) -> Self {
        Data { object: Some(frame), ..Data::default() }.into()
    }

    pub fn from_source(source: Source) -> Self {
        Self::tainted(vec![Taint::new(source)])
    }

    pub fn tainted(taints: Vec<Taint>) -> Self {
        if taints.is_empty() { Self::default() } else { Data { taints, ..Data::default() }.into() }
    }

    pub fn checking(checks: Vec<Check>) -> Self {
        Data { checks, ..Data::default() }.into()
    }

    pub fn container(items: Vec<Self>, fields: Vec<(Name, Self)>) -> Self {
        let taints = taints_of(items.iter().chain(fields.iter().map(|(_, value)| value)));
        Data { taints, items, fields, is_closed: true, ..Data::default() }.into()
    }

    pub fn concatenation(parts: &[Self], separator: &str) -> Self {
        let mut text = parts.iter().map(Self::template).collect::<Vec<_>>().join(separator);
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        let is_certain = parts.iter().all(|part| part.is_certain);
        Data { text: Some(text.into()), is_certain, taints: taints_of(parts), ..Data::default() }.into()
    }

    pub fn with(mut self, change: impl FnOnce(&mut Data)) -> Self {
        change(Rc::make_mut(&mut self.0));
        self
    }

    pub fn also_checking(self, checks: &[Check]) -> Self {
        let room = MOST_CHECKS.saturating_sub(self.checks.len());
        let new: Vec<Check> = checks.iter().filter(|it| !self.checks.contains(it)).take(room).cloned().collect();
        if new.is_empty() { self } else { self.with(|data| data.checks.extend(new)) }
    }

    pub fn with_taints(self, change: impl Fn(&mut Taint)) -> Self {
        if self.taints.is_empty() { self } else { self.with(|data| data.taints.iter_mut().for_each(change)) }
    }

    pub fn passing(self, spot: Spot) -> Self {
        self.with_taints(|taint| {
            if taint.trail.len() < LONGEST_TRAIL && taint.trail.last() != Some(&spot) {
                taint.trail = taint.trail.iter().copied().chain([spot]).collect();
            }
        })
    }

    /// Its text, with marks where that is not known.
    pub fn template(&self) -> String {
        let is_input = |taint: &Taint| taint.is_direct && taint.parameter().is_some() && !taint.safety.has(Safety::ALL);
        match (&self.text, self.number) {
            (Some(text), _) => text.to_string(),
            (_, Some(number)) => number.to_string(),
            _ if self.taints.iter().any(is_input) => INPUT.into(),
            _ => UNKNOWN.into(),
        }
    }

    /// Its text, if all of that is known.
    pub fn constant(&self) -> Option<&str> {
        self.text.as_deref().filter(|text| !text.contains([INPUT, UNKNOWN]))
    }

    pub fn has(&self, source: &Source) -> bool {
        self.taints.iter().any(|taint| taint.source == *source)
    }

    pub fn parameters(&self) -> impl Iterator<Item = (Name, &Taint)> {
        self.taints.iter().filter_map(|taint| Some((taint.parameter()?, taint)))
    }

    /// The first of these that it has, in any letter case.
    pub fn field(&self, names: &[&str]) -> Option<&Self> {
        names
            .iter()
            .find_map(|name| self.fields.iter().rfind(|(known, _)| known.eq_ignore_ascii_case(name)))
            .map(|(_, value)| value)
    }

    /// Itself and everything in it, to a depth.
    pub fn parts(&self, depth: usize) -> Vec<&Self> {
        let children = self.items.iter().chain(self.fields.iter().map(|(_, value)| value)).filter(|_| depth > 0);
        [self].into_iter().chain(children.take(50).flat_map(|child| child.parts(depth - 1))).collect()
    }

    pub fn is_nothing(&self) -> bool {
        Rc::ptr_eq(&self.0, &Self::default().0)
    }

    /// A value that may be either.
    pub fn or(&self, other: &Self) -> Self {
        self.joined(other, DEEPEST_JOIN)
    }

    fn joined(&self, other: &Self, depth: usize) -> Self {
        if Rc::ptr_eq(&self.0, &other.0) {
            return self.clone();
        } else if self.is_nothing() || other.is_nothing() {
            let known = if self.is_nothing() { other } else { self };
            return if known.is_certain { known.clone().with(|data| data.is_certain = false) } else { known.clone() };
        }
        // The one that an input shapes matters more, and then the one that says more.
        let weight = |value: &Self| {
            (value.template().contains(INPUT), value.text.as_ref().map_or(0, |it| it.len()) + value.items.len())
        };
        let (first, second) = if weight(other) > weight(self) { (other, self) } else { (self, other) };
        let mut fields = first.fields.clone();
        for (name, value) in &second.fields {
            match fields.iter_mut().find(|(known, _)| known == name) {
                Some((_, known)) if depth > 0 => *known = known.joined(value, depth - 1),
                Some(_) => {}
                None => fields.push((name.clone(), value.clone())),
            }
        }
        let is_new = |closure: &&Closure| !first.closures.iter().any(|it| Arc::ptr_eq(&it.function, &closure.function));
        let is_open = |value: &Self| !value.is_closed && !value.taints.is_empty();
        Data {
            text: first.text.clone().or(second.text.clone().filter(|_| !weight(first).0)),
            number: first.number.or(second.number).filter(|_| first.taints.is_empty()),
            truth: first.truth.filter(|_| first.truth == second.truth),
            is_certain: first.is_certain
                && second.is_certain
                && (&first.text, first.number, first.truth) == (&second.text, second.number, second.truth),
            taints: taints_of([first, second]),
            items: if first.items.len() >= second.items.len() { &first.items } else { &second.items }.clone(),
            fields,
            is_closed: (first.is_closed || second.is_closed) && !is_open(first) && !is_open(second),
            api: first.api.clone().or(second.api.clone()),
            is_made: first.is_made || second.is_made,
            closures: first.closures.iter().chain(second.closures.iter().filter(is_new)).take(4).cloned().collect(),
            object: first.object.or(second.object),
            checks: first
                .checks
                .iter()
                .chain(second.checks.iter().filter(|it| !first.checks.contains(it)))
                .take(MOST_TAINTS)
                .cloned()
                .collect(),
        }
        .into()
    }
}
