//! How far the calls have got, and how long the rest may take.

use std::time::{Duration, Instant};

use crate::model::manifest::Subject;

/// Before this, the pace says little.
const MIN_ELAPSED: Duration = Duration::from_secs(3);

/// One item's turn in one round.
pub struct Turn<'a> {
    pub verb: &'static str,
    pub subject: &'a Subject,
    pub number: usize,
    pub total: usize,
    pub time_left: Option<Duration>,
}

/// Work is counted in the calls that a turn usually makes.
pub(super) struct Estimate {
    began: Instant,
    pub planned: u32,
    pub done: u32,
}

impl Estimate {
    pub fn new() -> Self {
        Self { began: Instant::now(), planned: 0, done: 0 }
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.after(self.began.elapsed())
    }

    fn after(&self, elapsed: Duration) -> Option<Duration> {
        // The first calls are the slowest, since the server loads its code in them.
        let has_a_pace = elapsed >= MIN_ELAPSED && self.done * 10 >= self.planned;
        elapsed.checked_div(self.done).filter(|_| has_a_pace).map(|each| each * self.planned.saturating_sub(self.done))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_takes_as_long_as_the_pace_so_far_says() {
        let after =
            |done, seconds| Estimate { planned: 100, done, ..Estimate::new() }.after(Duration::from_secs(seconds));
        assert_eq!([after(25, 10), after(25, 1), after(5, 10)], [Some(Duration::from_secs(30)), None, None]);
    }
}
