//! Waiting for a cluster to get somewhere.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// While a workload is down. A wait that has grown long is not worth so many requests.
const EAGER_PAUSE: Duration = Duration::from_millis(40);
const EAGER_FOR: Duration = Duration::from_secs(10);
const SLOW_PAUSE: Duration = Duration::from_secs(2);
const SLOW_AFTER: Duration = Duration::from_secs(120);

/// The pauses between the looks of one wait, for a loop that keeps what it saw.
pub struct Patience {
    began: Instant,
    limit: Duration,
    pause: Duration,
    is_eager: bool,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self {
            began: Instant::now(),
            limit,
            pause: FIRST_PAUSE,
            is_eager: false,
        }
    }

    /// For a wait that users feel.
    pub fn eager(limit: Duration) -> Self {
        Self {
            is_eager: true,
            ..Self::new(limit)
        }
    }

    /// For something that is overdue already.
    pub fn slow(limit: Duration) -> Self {
        Self {
            pause: SLOW_PAUSE,
            ..Self::new(limit)
        }
    }

    /// Sleeps until the next look. Says no, at once, if the time is up.
    pub async fn allows_another_look(&mut self) -> bool {
        if self.began.elapsed() >= self.limit {
            return false;
        }
        tokio::time::sleep(self.pause).await;
        let longest = match self.began.elapsed() {
            waited if self.is_eager && waited < EAGER_FOR => EAGER_PAUSE,
            waited if self.is_eager && waited > SLOW_AFTER => SLOW_PAUSE,
            _ => LONGEST_PAUSE,
        };
        self.pause = longest.min(self.pause * 2).max(self.pause);
        true
    }
}

/// Asks until there is an answer, or the time is up.
///
/// It takes no `AsyncFnMut`, since the compiler could then not tell that its caller's future is `Send`.
pub async fn until_some<T, Answer>(
    limit: Duration,
    mut ask: impl FnMut() -> Answer,
) -> Result<Option<T>>
where
    Answer: Future<Output = Result<Option<T>>>,
{
    let mut patience = Patience::new(limit);
    loop {
        let answer = ask().await?;
        if answer.is_some() || !patience.allows_another_look().await {
            return Ok(answer);
        }
    }
}

/// Asks until the answer is yes, or the time is up. Says which it was.
pub async fn until<Answer>(limit: Duration, mut ask: impl FnMut() -> Answer) -> Result<bool>
where
    Answer: Future<Output = Result<bool>>,
{
    let mut patience = Patience::new(limit);
    while !ask().await? {
        if !patience.allows_another_look().await {
            return Ok(false);
        }
    }
    Ok(true)
}
