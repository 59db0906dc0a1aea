//! The time, by the host's clock. Ages and tolerations are stored there, and read on machines whose clocks may be off.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::{SignedDuration, Timestamp};

/// A `Date` header has whole seconds, and takes time to arrive.
const NOISE_SECONDS: i64 = 5;

static SECONDS_BEHIND: AtomicI64 = AtomicI64::new(0);

pub fn now() -> Timestamp {
    #[cfg(test)]
    if let Some(simulated) = Simulation::now() {
        return simulated;
    }
    let own = Timestamp::now();
    let behind = SignedDuration::from_secs(SECONDS_BEHIND.load(Ordering::Relaxed));
    own.checked_add(behind).unwrap_or(own)
}

/// Takes in what the host has just said the time is.
pub fn follow(host: Timestamp) {
    let error = host.as_second() - now().as_second();
    if error.abs() > NOISE_SECONDS {
        let behind = host.as_second() - Timestamp::now().as_second();
        SECONDS_BEHIND.store(behind, Ordering::Relaxed);
    }
}

#[cfg(test)]
thread_local! {
    /// A date, and what the runtime's clock showed then.
    static SIMULATED_START: std::cell::Cell<Option<(Timestamp, tokio::time::Instant)>> =
        const { std::cell::Cell::new(None) };
}

/// While it lives, the time on this thread follows the runtime's clock, which a test can pause.
#[cfg(test)]
pub struct Simulation(());

#[cfg(test)]
impl Simulation {
    pub fn starting_at(date: Timestamp) -> Self {
        SIMULATED_START.set(Some((date, tokio::time::Instant::now())));
        Self(())
    }

    fn now() -> Option<Timestamp> {
        let (date, instant) = SIMULATED_START.get()?;
        Some(date + instant.elapsed())
    }
}

#[cfg(test)]
impl Drop for Simulation {
    fn drop(&mut self) {
        SIMULATED_START.set(None);
    }
}
