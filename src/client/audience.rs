//! Whoever started a workflow: a terminal, a page or a test.

use anyhow::Result;

/// Hears how a workflow is going, and answers its questions. Results are returned, not told.
pub trait Audience: Send + Sync {
    /// What is going on, or what to do next.
    fn note(&self, text: &str);

    fn warn(&self, text: &str);

    /// Work that takes a while, in `total` steps if that is known. It ends when the result is dropped.
    fn progress(&self, doing: &str, total: Option<u64>) -> Box<dyn Progress>;

    /// Fails unless the user agrees.
    fn confirm(&self, question: &str) -> Result<()>;

    /// The index of the option that the user picks, if they pick one.
    fn choose(&self, question: &str, options: &[String]) -> Result<Option<usize>>;
}

/// How far one piece of work is.
pub trait Progress: Send + Sync {
    fn advance(&self, steps: u64);

    /// What it is busy with, or waiting for.
    fn describe(&self, text: &str);

    /// Whether anyone sees it. A log does not, and needs notes.
    fn is_shown(&self) -> bool {
        false
    }
}
