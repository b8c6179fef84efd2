//! Notices a call in which the whole server only waits for a timer, and cuts that wait short if it has a clock of ours.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::session::Session;

const LOOK_PERIOD: Duration = Duration::from_millis(50);
const SKIPPING_PERIOD: Duration = Duration::from_millis(4);
/// A shorter wait is over before skipping it pays.
const MIN_SKIP: Duration = Duration::from_millis(20);

impl Session<'_> {
    /// Runs beside a call, and adds to `slept`. It skips only while the call seems shorter than `skippable`.
    pub(super) async fn watch_sleep(&self, skippable: Duration, limit: Duration, slept: &Cell<Duration>) -> Infallible {
        let (began, skips) = (Instant::now(), !skippable.is_zero() && self.sandbox.has_clock());
        let limit = if skips { skippable } else { limit };
        let period = if skips { SKIPPING_PERIOD } else { LOOK_PERIOD };
        sleep(period).await;
        let Some(mut sleepers) = self.sandbox.sleepers() else { return std::future::pending().await };
        let mut skipped = Duration::ZERO;
        loop {
            let due = sleepers.next_timer().filter(|_| !self.launch.network.is_reply_pending());
            match due.filter(|due| *due < limit.saturating_sub(began.elapsed() + skipped)) {
                Some(due) if skips && due > MIN_SKIP => {
                    self.instance.journal.bring_timers_forward(due);
                    sleepers.skip(due);
                    skipped += due;
                    slept.update(|slept| slept + due);
                }
                Some(_) => slept.update(|slept| slept + period),
                None => {}
            }
            sleep(period).await;
        }
    }
}
