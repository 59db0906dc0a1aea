//! How a standby's copy gets the files of one moment.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Files that are read one by one from a running database are of no one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Consistency {
    /// From a snapshot where there is one; otherwise until a round finds that nothing has changed.
    #[default]
    Auto,
    /// The workload is stopped for the last round.
    Stop,
    /// A command in its container holds writes for the last round.
    Hold,
}
