//! Shares the time budget among the tools' turns.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::TimeBudget;

const MIN_CALLS: u32 = 6;

pub(super) struct Turns<'a> {
    budget: &'a TimeBudget,
    /// When the current turn is over.
    ends: Instant,
    /// The time that varying and probing must leave for first calls.
    pub reserve: Duration,
    /// The items that lost calls for want of time.
    pub cut: BTreeSet<String>,
}

impl<'a> Turns<'a> {
    pub fn new(budget: &'a TimeBudget) -> Self {
        Self { budget, ends: budget.deadline(), reserve: Duration::ZERO, cut: BTreeSet::new() }
    }

    fn left(&self) -> Duration {
        self.budget.left().saturating_sub(self.reserve)
    }

    /// Retries of slow tools must leave time for probes.
    pub fn begin_retries(&mut self, turns_left: usize) {
        let share = (self.left() / (2 * turns_left as u32).max(1)).max(self.budget.total / 40);
        self.ends = (Instant::now() + share).min(self.budget.deadline());
    }

    /// Most tools need far less than an even share, so a slow one may take several.
    pub fn begin_share(&mut self, turns_left: usize) {
        self.ends = Instant::now() + self.left().mul_f64(4.0 / (turns_left as f64 + 12.0)).min(self.budget.total / 20);
    }

    /// Outside a turn, only the budget limits a call.
    pub fn end(&mut self) {
        self.ends = self.budget.deadline();
    }

    pub fn is_over(&self) -> bool {
        Instant::now() > self.ends || super::is_interrupted()
    }

    /// Lets the current turn go on for at least this long, within the budget.
    pub fn extend(&mut self, by: Duration) {
        self.ends = self.ends.max((Instant::now() + by).min(self.budget.deadline()));
    }

    pub fn has_room_for(&self, calls: Duration) -> bool {
        Instant::now() + calls <= self.ends
    }

    /// Takes at most a quarter of what is left.
    pub fn make_room_for_a_few(&mut self, call: Duration) {
        self.extend((call * MIN_CALLS).min(self.left() / 4));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn a_slow_tool_gets_a_few_calls_unless_they_would_starve_the_others() {
        let budget = TimeBudget::new(HOUR * 300);
        let mut turns = Turns::new(&budget);
        turns.begin_share(200);
        assert!(turns.has_room_for(HOUR * 3) && !turns.has_room_for(HOUR * 12));
        turns.make_room_for_a_few(HOUR * 3);
        assert!(turns.has_room_for(HOUR * 12));
        turns.make_room_for_a_few(HOUR * 40);
        assert!(turns.has_room_for(HOUR * 74) && !turns.has_room_for(HOUR * 76));
    }

    #[test]
    fn retries_leave_half_of_the_time_and_the_reserve() {
        let budget = TimeBudget::new(HOUR * 300);
        let mut turns = Turns { reserve: HOUR * 60, ..Turns::new(&budget) };
        turns.begin_retries(2);
        assert!(turns.has_room_for(HOUR * 59) && !turns.has_room_for(HOUR * 61));
    }
}
