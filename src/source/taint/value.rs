//! Abstract values: what is known of a value without running the code.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::{Check, FrameId, Safety, Span, Taint, TaintSource};
use crate::model::code::{INPUT, UNKNOWN};
use crate::source::syntax::{Function, Name};

const MAX_TAINTS: usize = 16;
pub const MAX_ITEMS: usize = 2_000;
pub const MAX_CHECKS: usize = 32;
const MAX_TRAIL_SPANS: usize = 6;
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_VISITED_CHILDREN: usize = 50;
const MAX_JOIN_DEPTH: usize = 3;
const MAX_OTHER_TEXTS: usize = 16;
const MIN_PROSE_BYTES: usize = 24;

// The interpreter keeps notes on a value in fields whose names no program can spell.
/// How often a loop over the value runs.
pub const ITERATIONS: &str = "%rounds";
/// The text of each element of a list that is otherwise unknown.
pub const ELEMENT: &str = "%entry";
/// The annotation of a class's field.
pub const DECLARED_TYPE: &str = "%type";

#[derive(Clone)]
pub struct Closure {
    pub function: Arc<Function>,
    pub frame: FrameId,
    pub receiver: Option<Value>,
}

impl Closure {
    pub fn id(&self) -> *const Function {
        Arc::as_ptr(&self.function)
    }

    pub fn span(&self) -> Span {
        Span { file: self.function.file, line: self.function.line }
    }
}

#[derive(Clone, Default)]
pub struct Data {
    /// With [`INPUT`] or [`UNKNOWN`] for each part that is not known.
    pub text: Option<Name>,
    /// Prose that it holds on other paths. A join keeps one text, and a model may come to read any.
    pub other_texts: Vec<Name>,
    pub number: Option<f64>,
    pub truth: Option<bool>,
    /// Whether it has that text, number or truth on every path.
    pub is_certain: bool,
    /// Its own, and those of everything in it.
    pub taints: Vec<Taint>,
    pub items: Vec<Value>,
    pub fields: Vec<(Name, Value)>,
    /// Whether those items and fields are all that it has.
    pub is_closed: bool,
    /// For a value from a library: its path, as in `requests.Session`.
    pub api: Option<Name>,
    /// Whether it is the result of calling that path.
    pub is_result: bool,
    pub closures: Vec<Closure>,
    /// A module, a class or an instance of the program's own.
    pub object: Option<FrameId>,
    pub checks: Vec<Check>,
}

#[derive(Clone)]
pub struct Value(Rc<Data>);

thread_local!(static NOTHING: Value = Data::default().into());

impl Default for Value {
    fn default() -> Self {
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

/// The union of their taints: each source once, and only as safe as its least safe occurrence.
pub fn taints_of<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<Taint> {
    let mut all: Vec<Taint> = Vec::new();
    for taint in values.into_iter().flat_map(|value| &value.taints) {
        let is_full = all.len() == MAX_TAINTS;
        match all.iter_mut().find(|known| known.source == taint.source) {
            Some(known) if taint.is_direct && !known.is_direct => *known = taint.clone(),
            Some(known) if taint.is_direct => {
                (known.safety, known.is_resolved) =
                    (known.safety.meet(taint.safety), known.is_resolved || taint.is_resolved)
            }
            None if !is_full => all.push(taint.clone()),
            _ => {}
        }
    }
    all
}

fn distinct<'v>(texts: impl Iterator<Item = &'v Name>) -> Vec<Name> {
    let mut all = Vec::new();
    for text in texts {
        if all.len() < MAX_OTHER_TEXTS && !all.contains(text) {
            all.push(text.clone());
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

    pub fn from_source(source: TaintSource) -> Self {
        Self::tainted(vec![Taint::new(source)])
    }

    pub fn tainted(taints: Vec<Taint>) -> Self {
        if taints.is_empty() { Self::default() } else { Data { taints, ..Data::default() }.into() }
    }

    pub fn checking(checks: Vec<Check>) -> Self {
        Data { checks, ..Data::default() }.into()
    }

    pub fn container(items: Vec<Self>, fields: Vec<(Name, Self)>) -> Self {
        let mut taints = taints_of(items.iter().chain(fields.iter().map(|(_, value)| value)));
        // What holds a tool's name is not that name.
        taints.retain(|taint| taint.source != TaintSource::ToolName);
        Data { taints, items, fields, is_closed: true, ..Data::default() }.into()
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::container(items.into_iter().collect(), Vec::new())
    }

    pub fn map(fields: Vec<(Name, Self)>) -> Self {
        Self::container(Vec::new(), fields)
    }

    pub fn function(closure: Closure) -> Self {
        Data { closures: vec![closure], ..Data::default() }.into()
    }

    /// One list after another.
    pub fn chained(lists: &[Self]) -> Self {
        Self::list(lists.iter().flat_map(Self::elements).take(MAX_ITEMS).cloned())
    }

    /// The items of a known list, or else the value itself.
    pub fn elements(&self) -> &[Self] {
        if self.is_closed { &self.items } else { std::slice::from_ref(self) }
    }

    pub fn concatenation(parts: &[Self], separator: &str) -> Self {
        let mut text = parts.iter().map(Self::with_placeholders).collect::<Vec<_>>().join(separator);
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        let is_certain = parts.iter().all(|part| part.is_certain);
        let other_texts = distinct(parts.iter().flat_map(|part| &part.other_texts));
        Data { text: Some(text.into()), other_texts, is_certain, taints: taints_of(parts), ..Data::default() }.into()
    }

    pub fn with(mut self, change: impl FnOnce(&mut Data)) -> Self {
        change(Rc::make_mut(&mut self.0));
        self
    }

    /// Flags it as the result of this library call.
    pub fn returned_by(self, api: &str) -> Self {
        self.with(|data| (data.api, data.is_result) = (Some(api.into()), true))
    }

    pub fn with_field(self, name: &str, value: Self) -> Self {
        self.with(|data| data.fields.push((name.into(), value)))
    }

    pub fn bound_to(self, receiver: Option<&Self>) -> Self {
        self.with(|data| data.closures.iter_mut().for_each(|closure| closure.receiver = receiver.cloned()))
    }

    pub fn sanitized(self, safety: Safety) -> Self {
        self.with_taints(|taint| taint.safety = taint.safety.and(safety))
    }

    /// It only depends on its sources, and need not contain them.
    pub fn indirect(self) -> Self {
        self.with_taints(|taint| taint.is_direct = false)
    }

    pub fn also_from(self, source: TaintSource) -> Self {
        if self.has(&source) { self } else { self.with(|data| data.taints.push(Taint::new(source))) }
    }

    pub fn uncertain(self) -> Self {
        if self.is_certain { self.with(|data| data.is_certain = false) } else { self }
    }

    pub fn also_checking(self, checks: &[Check]) -> Self {
        let room = MAX_CHECKS.saturating_sub(self.checks.len());
        let new: Vec<Check> = checks.iter().filter(|check| !self.checks.contains(check)).take(room).cloned().collect();
        if new.is_empty() { self } else { self.with(|data| data.checks.extend(new)) }
    }

    pub fn with_taints(self, change: impl Fn(&mut Taint)) -> Self {
        if self.taints.is_empty() { self } else { self.with(|data| data.taints.iter_mut().for_each(change)) }
    }

    pub fn passing(self, span: Span) -> Self {
        let goes_on = |taint: &Taint| taint.trail.len() < MAX_TRAIL_SPANS && taint.trail.last() != Some(&span);
        if !self.taints.iter().any(goes_on) {
            return self;
        }
        self.with_taints(|taint| {
            if goes_on(taint) {
                taint.trail = taint.trail.iter().copied().chain([span]).collect();
            }
        })
    }

    /// Its text, with placeholders where that is not known.
    pub fn template(&self) -> String {
        self.with_placeholders().into_owned()
    }

    fn with_placeholders(&self) -> Cow<'_, str> {
        let is_input = |taint: &Taint| taint.is_direct && taint.is_input() && !taint.safety.has(Safety::ALL);
        match (&self.text, self.number) {
            (Some(text), _) => Cow::Borrowed(&**text),
            (_, Some(number)) => number.to_string().into(),
            _ if self.taints.iter().any(is_input) => String::from(INPUT).into(),
            _ => String::from(UNKNOWN).into(),
        }
    }

    /// Empty unless it comes from a library.
    pub fn api_name(&self) -> &str {
        self.api.as_deref().unwrap_or_default()
    }

    /// A library's module, class or function, and not the result of calling one.
    pub fn is_library_name(&self) -> bool {
        self.api.is_some() && !self.is_result
    }

    /// The items or keys of a list or a map that is fully known.
    pub fn known_members(&self, limit: usize) -> Vec<Self> {
        self.items.iter().cloned().chain(self.keys()).take(if self.is_closed { limit } else { 0 }).collect()
    }

    pub fn is_callable(&self) -> bool {
        !self.closures.is_empty()
    }

    /// The environment itself, and not a copy of it.
    pub fn is_the_environment(&self) -> bool {
        self.has(&TaintSource::Environment) && ["environ", ".env"].iter().any(|end| self.api_name().ends_with(end))
    }

    pub fn keys(&self) -> impl Iterator<Item = Self> {
        self.fields.iter().map(|(name, _)| Self::text(name.clone()))
    }

    pub fn field_values(&self) -> impl Iterator<Item = &Self> + Clone {
        self.fields.iter().map(|(_, value)| value)
    }

    pub fn has_input(&self) -> bool {
        self.taints.iter().any(Taint::is_input)
    }

    /// Its text, if all of that is known.
    pub fn constant(&self) -> Option<&str> {
        self.text.as_deref().filter(|text| text.is_ascii() || !text.contains([INPUT, UNKNOWN]))
    }

    /// Each text of several words that it may be.
    pub fn prose(&self) -> impl Iterator<Item = &Name> {
        self.text.iter().filter(|text| text.len() >= MIN_PROSE_BYTES && text.contains(' ')).chain(&self.other_texts)
    }

    pub fn has(&self, source: &TaintSource) -> bool {
        self.taints.iter().any(|taint| taint.source == *source)
    }

    pub fn parameters(&self) -> impl Iterator<Item = (Name, &Taint)> {
        self.taints.iter().filter_map(|taint| Some((taint.parameter()?, taint)))
    }

    /// The first of these fields that it has, in any letter case.
    pub fn field(&self, names: &[&str]) -> Option<&Self> {
        let named = |name: &&str| self.fields.iter().rfind(|(known, _)| known.eq_ignore_ascii_case(name));
        names.iter().find_map(named).map(|(_, value)| value)
    }

    /// Itself and everything in it, to a depth.
    pub fn parts(&self, depth: usize) -> Vec<&Self> {
        let mut parts = Vec::new();
        self.visit(depth, &mut |part| parts.push(part));
        parts
    }

    pub fn visit<'v>(&'v self, depth: usize, visit: &mut impl FnMut(&'v Self)) {
        visit(self);
        if depth > 0 {
            let children = self.items.iter().chain(self.field_values());
            children.take(MAX_VISITED_CHILDREN).for_each(|child| child.visit(depth - 1, visit));
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.object.is_some() && self.object == other.object
    }

    pub fn is_nothing(&self) -> bool {
        NOTHING.with(|nothing| Rc::ptr_eq(&self.0, &nothing.0))
    }

    /// The join: a value that may be either.
    pub fn or(&self, other: &Self) -> Self {
        self.joined(other, MAX_JOIN_DEPTH)
    }

    pub fn any_of(values: impl Iterator<Item = Self>) -> Self {
        values.reduce(|all, next| all.or(&next)).unwrap_or_default()
    }

    fn joined(&self, other: &Self, depth: usize) -> Self {
        if Rc::ptr_eq(&self.0, &other.0) {
            return self.clone();
        } else if self.is_nothing() || other.is_nothing() {
            return if self.is_nothing() { other } else { self }.clone().uncertain();
        }
        // Prefer the one that an input shapes, and then the longer one.
        let weight = |value: &Self| {
            let size = value.text.as_ref().map_or(0, |text| text.len()) + value.items.len();
            (value.with_placeholders().contains(INPUT), size)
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
        let is_new =
            |closure: &&Closure| !first.closures.iter().any(|known| Arc::ptr_eq(&known.function, &closure.function));
        let is_open = |value: &Self| !value.is_closed && !value.taints.is_empty();
        let new_checks = second.checks.iter().filter(|check| !first.checks.contains(check));
        let text = first.text.clone().or(second.text.clone().filter(|_| !weight(first).0));
        let (longer, shorter) = if first.items.len() >= second.items.len() { (first, second) } else { (second, first) };
        let left_out = shorter.items.iter().zip(&longer.items).filter(|(one, other)| !one.is(other));
        let left_out = left_out.take(MAX_OTHER_TEXTS).flat_map(|(item, _)| item.parts(1));
        let prose = [first, second].into_iter().chain(left_out).flat_map(Self::prose);
        Self::from(Data {
            other_texts: distinct(prose.filter(|other| Some(*other) != text.as_ref())),
            text,
            number: first.number.or(second.number).filter(|_| first.taints.is_empty() && second.taints.is_empty()),
            truth: first.truth.filter(|_| first.truth == second.truth),
            is_certain: first.is_certain
                && second.is_certain
                && (&first.text, first.number, first.truth) == (&second.text, second.number, second.truth),
            taints: taints_of([first, second]),
            items: longer.items.clone(),
            fields,
            is_closed: (first.is_closed || second.is_closed) && !is_open(first) && !is_open(second),
            api: first.api.clone().or(second.api.clone()),
            is_result: first.is_result || second.is_result,
            closures: first.closures.iter().chain(second.closures.iter().filter(is_new)).take(4).cloned().collect(),
            object: first.object.or(second.object),
            checks: first.checks.iter().chain(new_checks).take(MAX_TAINTS).cloned().collect(),
        })
    }
}
