//! The verdict on one copy, and its counts.

/// Whether a copy is doing its job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    #[default]
    Ready,
    /// With the cause. It may yet become ready by itself.
    Progressing(String),
    /// With the cause. Its controller has given up.
    Failed(String),
}

impl State {
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::Progressing(cause) | Self::Failed(cause) => Some(cause),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// The same state, with more to say about its cause.
    pub(super) fn because(self, detail: &str) -> Self {
        match self {
            Self::Ready => Self::Ready,
            Self::Progressing(cause) => Self::Progressing(format!("{cause}: {detail}")),
            Self::Failed(cause) => Self::Failed(format!("{cause}: {detail}")),
        }
    }

    /// Progressing with the first cause that applies, or else ready.
    pub(super) fn unless(causes: impl IntoIterator<Item = Option<String>>) -> Self {
        let first = causes.into_iter().flatten().next();
        first.map_or(Self::Ready, Self::Progressing)
    }
}

/// What a workload asks for, and how many of those it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Replicas {
    pub wanted: i64,
    pub ready: i64,
    pub updated: i64,
    pub available: i64,
}
