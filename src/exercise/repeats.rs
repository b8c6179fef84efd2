//! Calls each cheap tool many times in a row, for a server that counts its calls before it acts.

use std::time::Duration;

use super::scheduler::Scheduler;
use super::tool::{CallSpec, Tool};
use super::{Depth, Executor};
use crate::model::manifest::Section;

/// The tools share these, unless the source has a counter.
const CALLS_IN_ALL: usize = 400;
const MAX_CALLS_EACH: usize = 300;
const MAX_COUNTED_CALLS: usize = 1_100;
const MAX_COUNTED_CALLS_IN_ALL: usize = 6_000;
const CHEAP: Duration = Duration::from_millis(50);

fn is_cheap(tool: &Tool) -> bool {
    let quickest = tool
        .attempts
        .iter()
        .filter(|attempt| attempt.response.commands().next().is_none())
        .map(|attempt| attempt.response.took)
        .min();
    tool.section == Section::Tools
        && tool.is_settled()
        && tool.failures == 0
        && quickest.is_some_and(|took| took < CHEAP)
}

impl<E: Executor> Scheduler<'_, E> {
    /// Returns whether it made any call.
    pub async fn repeat_cheap_calls(&mut self) -> bool {
        if !self.config.repeats_calls || self.config.depth == Depth::Quick {
            return false;
        }
        let cheap: Vec<usize> = self.own_tools.iter().copied().filter(|id| is_cheap(&self.tools[*id])).collect();
        let Some(share) = CALLS_IN_ALL.checked_div(cheap.len()) else { return false };
        let counted = self.clues.highest_count(MAX_COUNTED_CALLS).map_or(0, |count| count + 2);
        let times = share.clamp(2, MAX_CALLS_EACH).max(counted.min(MAX_COUNTED_CALLS_IN_ALL / cheap.len()));
        for id in cheap {
            let spec = CallSpec { repeats: times, ..self.tools[id].working_spec().cloned().unwrap_or_default() };
            if let Some(generated) = self.prepare(id, &spec).await {
                self.send(id, &spec, generated, None).await;
            }
        }
        true
    }
}
