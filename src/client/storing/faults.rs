//! What is wrong with an input, gathered so that one run names it all.

use anyhow::{Error, Result, anyhow};

/// The faults found so far, and how many are worth finding.
pub struct Faults {
    all: Vec<Error>,
    most: usize,
}

impl Faults {
    pub fn first_only() -> Self {
        Self {
            all: Vec::new(),
            most: 1,
        }
    }

    /// With a limit, so that an input that is wrong all over is still refused quickly.
    pub fn many() -> Self {
        Self {
            all: Vec::new(),
            most: 50,
        }
    }

    /// Fails once there is no point in looking further.
    pub fn add(&mut self, fault: Error) -> Result<()> {
        let is_outage = fault
            .downcast_ref()
            .is_some_and(crate::cluster::Error::is_unreachable);
        self.all.push(fault);
        if is_outage || self.all.len() >= self.most {
            self.check()
        } else {
            Ok(())
        }
    }

    /// Fails if there is any.
    pub fn check(&mut self) -> Result<()> {
        if self.all.len() < 2 {
            return self.all.pop().map_or(Ok(()), Err);
        }
        let count = self.all.len();
        let lines: String = self
            .all
            .drain(..)
            .map(|fault| format!("\n  {fault:#}"))
            .collect();
        let at_least = if count >= self.most { "at least " } else { "" };
        Err(anyhow!(
            "nothing was changed, since the input has {at_least}{count} faults:{lines}"
        ))
    }
}
