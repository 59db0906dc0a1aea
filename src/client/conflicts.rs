//! Trying a write again when someone else has written first.

use anyhow::Result;

use crate::cluster::Error;

/// The controller writes an object's status while a command edits it, so several attempts in a row can lose.
const ATTEMPTS: usize = 20;

/// Repeats a read and the write that follows from it, while the server answers that write with 409.
pub async fn retry_on_conflict<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let is_conflict = |error: &Error| error.code() == Some(409);
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.downcast_ref().is_some_and(is_conflict) => {}
            outcome => return outcome,
        }
    }
    attempt().await
}
