//! The engine reads no clock: it is told the time.

use std::time::{Duration, Instant};

use jiff::Timestamp;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// A status waits for a member while that makes progress, and no longer than this without any.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// One moment, on both clocks.
#[derive(Clone, Copy)]
pub struct Now {
    /// For waits, which a change of the date must not disturb.
    pub instant: Instant,
    /// For what is stored.
    pub date: Timestamp,
}

impl Now {
    /// The date as Kubernetes stores it.
    pub fn in_whole_seconds(self) -> Timestamp {
        Timestamp::from_second(self.date.as_second()).unwrap_or(self.date)
    }
}

/// The wait after a failure, which doubles with each.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub attempts: u32,
    pub until: Instant,
}

impl Backoff {
    pub fn after(previous: Option<Backoff>, now: Instant) -> Self {
        let attempts = previous.map_or(0, |previous| previous.attempts);
        let pause = FIRST_RETRY
            .saturating_mul(2_u32.saturating_pow(attempts))
            .min(LONGEST_RETRY);
        Self {
            attempts: attempts.saturating_add(1),
            until: now + pause,
        }
    }
}
