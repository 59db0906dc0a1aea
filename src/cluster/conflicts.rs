//! Trying a write again when someone else has written first.

use crate::api::error::Error;

/// The controller writes an object's status while a command edits it, so several attempts in a row can lose.
const ATTEMPTS: usize = 20;

/// An error that may say that the object was changed, or created, after it was read.
pub trait MayConflict {
    fn lost_a_race(&self) -> bool;
}

impl MayConflict for Error {
    fn lost_a_race(&self) -> bool {
        self.code() == Some(409)
    }
}

impl MayConflict for anyhow::Error {
    fn lost_a_race(&self) -> bool {
        self.downcast_ref().is_some_and(Error::lost_a_race)
    }
}

/// The races that one write has lost. It is for a loop that carries state from one attempt to the next.
#[derive(Default)]
pub struct Conflicts {
    lost: usize,
}

impl Conflicts {
    /// Whether the error is a conflict, and there are attempts left.
    pub fn allow_retry(&mut self, error: &impl MayConflict) -> bool {
        self.lost += 1;
        error.lost_a_race() && self.lost < ATTEMPTS
    }
}

/// Repeats a read and the write that follows from it, while the server answers that write with 409.
///
/// Pass `|| async { .. }`. The bound is not `AsyncFnMut`, whose futures cannot be shown to be `Send`.
pub async fn retry_on_conflict<T, E: MayConflict, Attempt: Future<Output = Result<T, E>>>(
    mut attempt: impl FnMut() -> Attempt,
) -> Result<T, E> {
    let mut conflicts = Conflicts::default();
    loop {
        match attempt().await {
            Err(error) if conflicts.allow_retry(&error) => {}
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::api::error::Cause;

    #[tokio::test]
    async fn only_a_conflict_is_tried_again_and_not_for_ever() {
        for (code, expected) in [(409, ATTEMPTS), (500, 1)] {
            let mut attempts = 0;
            let outcome: anyhow::Result<()> = retry_on_conflict(|| {
                attempts += 1;
                let refusal = Error {
                    cluster: "host".into(),
                    cause: Cause::refused(code, b""),
                };
                std::future::ready(Err(refusal).context("cannot write"))
            })
            .await;
            assert!(outcome.is_err());
            assert_eq!(attempts, expected);
        }
    }
}
