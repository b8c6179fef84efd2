//! A tool that spends its calls asleep is varied and probed last, in a server whose clock can skip the waits.

use std::time::Duration;

use super::scheduler::{Round, Scheduler};
use super::{Depth, Executor};

/// Of a typical call. Over a tool's dozens of calls, that pays for another start.
const MIN_SLEEP: Duration = Duration::from_millis(400);
const SHARE_OF_BUDGET: u32 = 10;

impl<E: Executor> Scheduler<'_, E> {
    pub(super) fn note_sleeper(&self, id: usize) {
        let tool = &self.tools[id];
        let answered = tool.attempts.iter().filter(|attempt| !attempt.response.crashed_or_hung());
        let long = answered.filter(|attempt| attempt.response.slept >= MIN_SLEEP).count();
        if long * 2 > tool.attempts.len() && self.config.may_move_the_clock && self.config.depth != Depth::Quick {
            self.config.sleepers.lock().insert(tool.name.clone());
        }
    }

    /// Returns whether it is put off.
    pub(super) fn put_off(&mut self, round: Round, id: usize) -> bool {
        let is_a_sleeper = round != Round::Reach && self.config.sleepers.lock().contains(&self.tools[id].name);
        let waiting = self.put_off_turns.as_mut().filter(|_| is_a_sleeper);
        waiting.map(|turns| turns.push((round, id))).is_some()
    }

    pub(super) fn time_for_sleepers(&self) -> Duration {
        if self.config.sleepers.lock().is_empty() { Duration::ZERO } else { self.config.budget.total / SHARE_OF_BUDGET }
    }

    /// Returns whether there were any.
    pub async fn finish_sleepers(&mut self) -> bool {
        let turns = self.put_off_turns.take().unwrap_or_default();
        if !turns.is_empty() && !self.config.budget.left().is_zero() && self.executor.restart_with_a_clock().await {
            (self.needs_warm_up, self.is_restarted) = (true, true);
        }
        self.turns.reserve = Duration::ZERO;
        for (done, (round, id)) in turns.iter().enumerate() {
            self.turn(*round, *id, turns.len() - done, (done + 1, turns.len())).await;
        }
        !turns.is_empty()
    }
}
