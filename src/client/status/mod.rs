//! How the federation, some of its objects or one object is doing, and waiting until they are ready.

mod application;
pub mod controller_pods;
mod copies;
mod delayed;
mod in_member;
mod leader;
mod objects;
mod overview;
mod pins;
mod report;
mod summary;
mod version;
mod wait;

pub use application::{ApplicationWait, Applied, readiness_of, wait_until_observed};
pub use copies::{Copies, CopyState};
pub use delayed::Delayed;
pub use objects::Objects;
pub use overview::{MemberState, Overview, Trouble};
pub use report::{StatusOptions, View, status};
pub use summary::Summary;
pub use wait::{WAIT, Wait, WaitState};
