//! Telling a server that is away, or on its way back, from one that means its refusal.

use std::time::Duration;

use tokio::time::Instant;

use super::Error;

/// A server that starts refuses requests until it has read its roles and CRDs.
const STARTING: Duration = Duration::from_secs(60);

/// What a command that keeps asking one server knows of that server's absence.
#[derive(Default)]
pub struct Outage {
    last_silence: Option<Instant>,
}

impl Outage {
    /// Takes note of an error, and says whether to ask again.
    pub fn explains(&mut self, error: &Error) -> bool {
        if error.is_unreachable() {
            self.last_silence = Some(Instant::now());
        }
        self.last_silence
            .is_some_and(|silence| silence.elapsed() < STARTING)
    }
}
