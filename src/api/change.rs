//! What a watch reports.

use super::{Meta, error::Error};

#[derive(Clone)]
pub enum Change<T> {
    /// Everything there is now: whatever is missing from it is gone. Always the first change after a failure.
    /// The `unreadable` objects exist, but do not have the expected shape.
    Listed {
        objects: Vec<T>,
        unreadable: Vec<Meta>,
    },
    Applied(T),
    /// The object's last state. It was deleted, or no longer matches the selector.
    Deleted(T),
    /// Until the next `Listed`, what was seen may be out of date.
    Failed(Error),
}

impl<T> Change<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Change<U> {
        match self {
            Self::Listed {
                objects,
                unreadable,
            } => Change::Listed {
                objects: objects.into_iter().map(convert).collect(),
                unreadable,
            },
            Self::Applied(object) => Change::Applied(convert(object)),
            Self::Deleted(object) => Change::Deleted(convert(object)),
            Self::Failed(error) => Change::Failed(error),
        }
    }
}
