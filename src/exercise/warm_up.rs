//! Restores the state that a restart or a destructive tool took away.

use super::arguments::any_of;
use super::scheduler::{OPENS_A_SESSION, Scheduler};
use super::tool::{Role, Tool};
use super::{Depth, Executor};

const MAX_WARM_UPS: usize = 8;

/// What a tool creates on the network is not stored there, so there is nothing to restore.
fn makes_state(tool: &Tool) -> bool {
    let changes_files = tool.attempts.iter().any(|attempt| attempt.response.changed_paths().next().is_some());
    tool.role == Role::Creator && (tool.has_worked_offline() || changes_files || any_of(&tool.words, OPENS_A_SESSION))
}

impl<E: Executor> Scheduler<'_, E> {
    pub(super) async fn warm_up(&mut self) {
        // Taken first, since each call below comes back here.
        let is_wanted = std::mem::take(&mut self.needs_warm_up) && self.warm_ups < MAX_WARM_UPS;
        let is_restarted = std::mem::take(&mut self.is_restarted);
        if !self.config.is_sealed {
            return;
        }
        let mut calls = if is_restarted { self.unlocking_calls.clone() } else { Vec::new() };
        if is_wanted && self.config.depth != Depth::Quick {
            self.warm_ups += 1;
            let creators = self.tools.iter().enumerate().filter(|(_, tool)| tool.failures == 0 && makes_state(tool));
            calls.extend(creators.filter_map(|(id, tool)| Some((id, tool.working_spec()?.clone()))));
        }
        for (id, spec) in calls {
            Box::pin(self.call(id, &spec)).await;
        }
    }
}
