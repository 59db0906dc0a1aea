//! The steps of a pass, which brings a standby's copy up to date. A move into a standby stages and commits in the same
//! way, so that the standby has a whole copy at every moment of it.

mod baseline;
mod commit;
mod holding;
mod plan;
mod rounds;
mod snapshot;
mod stage;
mod watch;
