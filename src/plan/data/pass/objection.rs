//! Why a pass gives no copy.

use crate::api::code::Reason;

/// It ends the pass with this reason. The last copy stays as it is.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Objection {
    pub reason: Reason,
    message: String,
}

impl Objection {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }

    /// For an update or a hook that came between.
    pub fn void(cause: impl Into<String>) -> Self {
        Self::new(Reason::PassVoid, cause)
    }
}
