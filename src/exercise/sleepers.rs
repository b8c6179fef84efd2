//! A tool that spends its calls asleep is varied and probed last, in a server whose clock can skip the waits.
//! So are the calls on a failing network, once the server is seen to back off.

use std::time::Duration;

use super::scheduler::{Round, Scheduler};
use super::tool::Attempt;
use super::{Depth, Executor};
use crate::model::observation::Outcome;
use crate::model::traffic::Replies;

/// Of a typical call. Over a tool's dozens of calls, that pays for another start.
const MIN_SLEEP: Duration = Duration::from_millis(400);
const SHARE_OF_BUDGET: u32 = 10;

impl<E: Executor> Scheduler<'_, E> {
    pub(super) fn note_waits(&mut self, id: usize) {
        let tool = &self.tools[id];
        if self.config.depth == Depth::Quick {
            return;
        }
        let has_hung = |attempt: &Attempt| attempt.response.outcome == Outcome::TimedOut;
        if !tool.attempts.is_empty() && tool.attempts.iter().all(has_hung) {
            self.config.hanging_tools.lock().insert(tool.name.clone());
        }
        let long =
            || tool.attempts.iter().filter(|it| self.config.may_move_the_clock && it.response.slept >= MIN_SLEEP);
        self.backs_off |= long().any(|attempt| attempt.spec.replies == Replies::Failing);
        if long().filter(|attempt| !attempt.response.crashed_or_hung()).count() * 2 > tool.attempts.len() {
            self.config.sleepers.lock().insert(tool.name.clone());
        }
    }

    /// Returns whether it is put off.
    pub(super) fn put_off(&mut self, round: Round, id: usize) -> bool {
        let would_sleep = match round {
            Round::Reach => false,
            Round::Vary | Round::Probe => self.config.sleepers.lock().contains(&self.tools[id].name),
            Round::Fail => self.backs_off,
        };
        let waiting = self.put_off_turns.as_mut().filter(|_| would_sleep);
        waiting.map(|turns| turns.push((round, id))).is_some()
    }

    pub(super) fn time_for_sleepers(&self) -> Duration {
        let has_any = self.backs_off || !self.config.sleepers.lock().is_empty();
        if has_any { self.config.budget.total / SHARE_OF_BUDGET } else { Duration::ZERO }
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
