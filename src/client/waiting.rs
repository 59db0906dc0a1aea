//! Waiting for a cluster to get somewhere.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Asks until there is an answer, or `patience` runs out.
pub async fn poll<T>(
    patience: Duration,
    mut ask: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(20));
    loop {
        let answer = ask().await?;
        if answer.is_some() || start.elapsed() >= patience {
            return Ok(answer);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(250));
    }
}

/// Asks until the answer is yes, or `patience` runs out. Says which it was.
pub async fn wait_until(
    patience: Duration,
    mut done: impl AsyncFnMut() -> Result<bool>,
) -> Result<bool> {
    Ok(poll(patience, async || Ok(done().await?.then_some(())))
        .await?
        .is_some())
}
