//! Second-order taint: arguments that one call stores in the program's state, where a later call finds them.

use crate::model::code::{CHANGE_OF_STATE, SinkKind};
use crate::source::syntax::{Expr, Name};
use crate::source::taint::{FrameId, FrameKind, Interpreter, Taint, TaintSource, Value};

const MAX_SLOTS: usize = 64;

#[derive(Default)]
pub struct StoredArguments {
    /// The tool that is being run, and the first frame that does not outlive its call.
    call: Option<(Name, FrameId)>,
    slots: Vec<(FrameId, Name, Vec<Taint>)>,
}

impl Interpreter<'_> {
    pub fn track_stores_of(&mut self, tool: &str) {
        self.stored.call = Some((tool.into(), self.heap.frames.len()));
    }

    /// Whether what is assigned to is still there in the next call.
    pub fn outlives_the_call(&self, target: &Expr) -> bool {
        let (name, is_a_part) = match target {
            Expr::Name(name) => (name, false),
            Expr::Field(whole, _) | Expr::Index(whole, _) => match &**whole {
                Expr::Name(name) => (name, true),
                whole => return self.outlives_the_call(whole),
            },
            _ => return false,
        };
        let Some(frame) = self.frame_of(name) else { return true };
        let holder = self.heap[frame].variables[name].object.filter(|_| is_a_part).unwrap_or(frame);
        self.stored.call.as_ref().map_or(self.heap[holder].kind != FrameKind::Call, |(_, first)| holder < *first)
    }

    /// Only the first assignment counts, since its path's sanitizers are lost once paths merge.
    pub fn track_store(&mut self, frame: FrameId, name: &Name, value: &Value) {
        let Some((tool, _)) = self.stored.call.as_ref().filter(|(_, first)| frame < *first) else { return };
        let named_for_its_tool = |(parameter, taint): (Name, &Taint)| Taint {
            source: TaintSource::Parameter(format!("{tool}.{parameter}").into()),
            safety: taint.safety.and(self.state.safety_of(&parameter)),
            ..taint.clone()
        };
        let taints: Vec<Taint> =
            value.parameters().filter(|(_, taint)| taint.is_direct).map(named_for_its_tool).collect();
        if let Some(route) = Some(tool.clone()).filter(|name| name.starts_with('/')) {
            self.record(SinkKind::Route, CHANGE_OF_STATE, &Value::text(route));
        }
        let is_known = self.stored.slots.iter().any(|(at, known, _)| (*at, known) == (frame, name));
        if !taints.is_empty() && !is_known && self.stored.slots.len() < MAX_SLOTS {
            self.stored.slots.push((frame, name.clone(), taints));
        }
    }

    /// Puts all stored arguments back into the heap. Returns whether there are any.
    pub fn restore_arguments(&mut self) -> bool {
        let StoredArguments { slots, .. } = std::mem::take(&mut self.stored);
        for (frame, name, taints) in &slots {
            let old = self.heap[*frame].variables.get(name).cloned().unwrap_or_default();
            self.set(*frame, name, Value::tainted(taints.clone()).or(&old));
        }
        !slots.is_empty()
    }
}
