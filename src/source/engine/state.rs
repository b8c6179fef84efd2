//! Arguments that one call leaves in the program's state, where another call finds them.

use super::{FrameId, FrameKind, Machine, Source, Taint, Value};
use crate::model::code::{CHANGE_OF_STATE, SinkKind};
use crate::source::syntax::{Expr, Name};

const MOST_KEPT: usize = 64;

#[derive(Default)]
pub struct Kept {
    /// The tool that is being walked, and the first frame that ends with its call.
    call: Option<(Name, FrameId)>,
    slots: Vec<(FrameId, Name, Vec<Taint>)>,
}

impl Machine<'_> {
    pub fn keep_arguments_of(&mut self, tool: Option<&str>) {
        self.kept.call = tool.map(|name| (name.into(), self.frames.len()));
    }

    /// Whether what is assigned to is still there in the next call.
    pub(super) fn outlives_the_call(&self, target: &Expr) -> bool {
        let (name, is_a_part) = match target {
            Expr::Name(name) => (name, false),
            Expr::Field(whole, _) | Expr::Index(whole, _) => match &**whole {
                Expr::Name(name) => (name, true),
                whole => return self.outlives_the_call(whole),
            },
            _ => return false,
        };
        let Some(frame) = self.frame_of(name) else { return true };
        let holder = self.frames[frame].variables[name].object.filter(|_| is_a_part).unwrap_or(frame);
        self.kept.call.as_ref().map_or(self.frames[holder].kind != FrameKind::Call, |(_, first)| holder < *first)
    }

    /// Only the first assignment counts, since the guards of its way are lost once ways meet.
    pub(super) fn note_kept(&mut self, frame: FrameId, name: &Name, value: &Value) {
        let Some((tool, _)) = self.kept.call.as_ref().filter(|(_, first)| frame < *first) else { return };
        let named_for_its_tool = |(parameter, taint): (Name, &Taint)| Taint {
            source: Source::Parameter(format!("{tool}.{parameter}").into()),
            safety: taint.safety.and(self.state.safety_of(&parameter)),
            ..taint.clone()
        };
        let taints: Vec<Taint> = value.parameters().filter(|(_, it)| it.is_direct).map(named_for_its_tool).collect();
        if let Some(route) = Some(tool.clone()).filter(|it| it.starts_with('/')) {
            self.kind(SinkKind::Route, CHANGE_OF_STATE, &Value::text(route), &[]);
        }
        let is_known = self.kept.slots.iter().any(|(at, known, _)| (*at, known) == (frame, name));
        if !taints.is_empty() && !is_known && self.kept.slots.len() < MOST_KEPT {
            self.kept.slots.push((frame, name.clone(), taints));
        }
    }

    /// Puts them all into the state. Returns whether there are any.
    pub fn recall_arguments(&mut self) -> bool {
        let Kept { slots, .. } = std::mem::take(&mut self.kept);
        for (frame, name, taints) in &slots {
            let old = self.frames[*frame].variables.get(name).cloned().unwrap_or_default();
            self.set(*frame, name, Value::tainted(taints.clone()).or(&old));
        }
        !slots.is_empty()
    }
}
