//! What a move would take and carry, and all the reasons to refuse it that a look at the clusters gives.
//!
//! It changes nothing. The controller asks it before each phase that writes, and `move --dry-run` asks it too.

mod consent;
mod failover;
mod needs;
mod old_claims;
mod plan;
mod subjects;
mod volumes;

pub use consent::{Outdated, version_of};
pub use failover::{Standby, rewind};
pub use needs::Needs;
pub use old_claims::OldClaims;
pub use plan::rehearse;
pub use subjects::{already_there, namespaces_of, relocation};
pub use volumes::Survey;
