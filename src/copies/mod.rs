//! Reading and writing one copy in a member. The controller and the previews both go through here.

pub mod capacity;
pub mod diagnose;
pub mod epoch;
pub mod epoch_guard;
pub mod evidence;
pub mod host;
pub mod installation;
pub mod listed;
pub mod marks;
pub mod movers;
pub mod overwrite;
pub mod placement;
pub mod retention;
pub mod snapshots;
pub mod standby;
pub mod stopped;
pub mod survey;
pub mod usage;
