//! The time, by the host's clock. Ages and tolerations are stored there, and read on machines whose clocks may be off.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::{SignedDuration, Timestamp};

/// A `Date` header has whole seconds, and takes time to arrive.
const NOISE_SECONDS: i64 = 5;

static SECONDS_BEHIND: AtomicI64 = AtomicI64::new(0);

pub fn now() -> Timestamp {
    let own = Timestamp::now();
    own.checked_add(SignedDuration::from_secs(
        SECONDS_BEHIND.load(Ordering::Relaxed),
    ))
    .unwrap_or(own)
}

/// Takes in what the host has just said the time is.
pub fn follow(host: Timestamp) {
    let error = host.as_second() - now().as_second();
    if error.abs() > NOISE_SECONDS {
        SECONDS_BEHIND.store(
            host.as_second() - Timestamp::now().as_second(),
            Ordering::Relaxed,
        );
    }
}
