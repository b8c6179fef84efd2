//! Every scope and object of the scanned program, with an undo log so that a branch can be rolled back.

use std::collections::BTreeMap;
use std::ops::Index;

use foldhash::{HashMap, HashSet};

use super::{TaintSource, Value};
use crate::source::syntax::Name;

pub type FrameId = usize;

/// Bases may form a cycle.
const MAX_BASES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum FrameKind {
    Module,
    Class,
    Instance,
    Call,
}

/// The variables of a module or a call, or the members of a class or an instance.
pub struct Frame {
    pub kind: FrameKind,
    pub variables: HashMap<Name, Value>,
    /// In the order in which they were first set.
    pub order: Vec<Name>,
    /// Where a name that is not here is looked for.
    pub parent: Option<FrameId>,
    /// An instance's class, or a class's base.
    pub base: Value,
    /// The names that it has declared `global` or `nonlocal`.
    pub outer_names: Vec<Name>,
    pub file: usize,
}

/// A variable, and its value.
pub type Change = (FrameId, Name, Value);

#[derive(Default)]
pub struct Heap {
    pub frames: Vec<Frame>,
    pub current: FrameId,
    /// Each change to a frame older than `floor`, with the value that it replaced.
    pub undo: Vec<(FrameId, Name, Option<Value>)>,
    pub floor: FrameId,
}

impl Index<FrameId> for Heap {
    type Output = Frame;

    fn index(&self, frame: FrameId) -> &Frame {
        &self.frames[frame]
    }
}

impl Heap {
    pub fn is_in(&self, kind: FrameKind) -> bool {
        self[self.current].kind == kind
    }

    /// The frame of a value that is an object of this kind.
    pub fn frame_if(&self, value: &Value, kind: FrameKind) -> Option<FrameId> {
        value.object.filter(|frame| self[*frame].kind == kind)
    }

    /// The current frame and those around it.
    pub fn scopes(&self) -> impl Iterator<Item = FrameId> {
        std::iter::successors(Some(self.current), |frame| self[*frame].parent)
    }

    /// An object, its class, and the bases of that.
    pub fn ancestry<'h>(&'h self, object: &'h Value) -> impl Iterator<Item = &'h Value> {
        std::iter::successors(Some(object), |value| Some(&self[value.object?].base)).take(MAX_BASES)
    }

    pub fn set(&mut self, frame: FrameId, name: &Name, value: Value) {
        let target = &mut self.frames[frame];
        let old = target.variables.insert(name.clone(), value);
        target.order.extend((old.is_none() && target.kind == FrameKind::Class).then(|| name.clone()));
        if frame < self.floor {
            self.undo.push((frame, name.clone(), old));
        }
    }

    /// Cuts the undo log back to this length. Returns the last value of each variable that was restored.
    pub fn roll_back(&mut self, length: usize) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut changed = HashSet::default();
        for (frame, name, old) in self.undo.split_off(length).into_iter().rev() {
            let variables = &mut self.frames[frame].variables;
            let new = match old {
                Some(old) => variables.insert(name.clone(), old),
                None => variables.remove(&name),
            };
            changes.extend(new.filter(|_| changed.insert((frame, name.clone()))).map(|new| (frame, name, new)));
        }
        changes
    }

    /// A member of one of the program's own instances, classes or modules. A method comes bound to the object.
    pub fn own_member(&self, object: &Value, name: &str) -> Option<Value> {
        let mut frames = self.ancestry(object).filter_map(|value| Some(&self[value.object?]));
        let (kind, member) = frames.find_map(|frame| Some((frame.kind, frame.variables.get(name)?.clone())))?;
        Some(if kind == FrameKind::Class && member.is_callable() { member.bound_to(Some(object)) } else { member })
    }

    pub fn members_of(&self, object: &Value) -> Value {
        let Some(frame) = object.object else { return object.clone() };
        // A record's defaults are in its class.
        let defaults = self[frame].base.object.filter(|_| self[frame].kind == FrameKind::Instance);
        let all = defaults.into_iter().chain([frame]).flat_map(|frame| self[frame].variables.clone());
        let fields: BTreeMap<Name, Value> = all.filter(|(_, value)| !value.is_callable()).collect();
        let members = Value::map(fields.into_iter().collect());
        if object.has(&TaintSource::Arguments) { members.or(object) } else { members }
    }
}
