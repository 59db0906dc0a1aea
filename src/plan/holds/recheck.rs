//! The holds that may have begun or ended without a change of their own object.

use jiff::Timestamp;

use crate::plan::key::{Key, Name};

/// What to ask about again.
pub enum Recheck {
    /// In every member.
    Object(Key),
    Copy(Key, Name),
    /// Time alone ends its hold then.
    CopyAt(Timestamp, Key, Name),
}
