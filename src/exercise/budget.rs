//! The time for all the calls of an audit, which Ctrl-C ends at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

/// Set by the command line's handler of SIGINT.
pub static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// All of an audit's sandboxes share it. It runs from its first use.
#[derive(Clone, Default)]
pub struct TimeBudget {
    pub total: Duration,
    deadline: Arc<OnceLock<Instant>>,
}

impl TimeBudget {
    pub fn new(total: Duration) -> Self {
        Self { total, deadline: Arc::default() }
    }

    pub fn deadline(&self) -> Instant {
        if is_interrupted() { Instant::now() } else { *self.deadline.get_or_init(|| Instant::now() + self.total) }
    }

    pub fn left(&self) -> Duration {
        self.deadline().saturating_duration_since(Instant::now())
    }
}
