//! A failure that says what to do next.

use std::fmt;

/// The context of an error for which a workflow knows the next step, so that no general advice is added to it.
#[derive(Debug)]
pub struct Advice {
    failure: String,
    next_step: String,
}

impl Advice {
    pub fn new(failure: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            failure: failure.into(),
            next_step: next_step.into(),
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}; {}", self.failure, self.next_step)
    }
}
