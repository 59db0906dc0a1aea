//! The host: its objects, policies, decisions and records. It gives each member a goal for each copy.
//!
//! [`Fleet`] is declared in `state`. What it does is in the order of an edit's way: `observe`, `planning`, `guard`,
//! `goals`, `status`. The other files are its parts, each with fields of its own.

mod autoscalers;
mod brakes;
mod dependencies;
mod ghosts;
mod goals;
mod guard;
mod host_cache;
mod kinds;
mod observe;
mod ordering;
mod planned;
mod planning;
mod policies;
mod policy_status;
mod records;
mod restarts;
mod rollout_steps;
mod rollout_view;
mod rollouts;
mod scheduler;
mod state;
mod status;
mod summary;
mod tracked;
mod units;
mod wave_check;
mod waves;

pub use observe::Gone;
pub use state::Fleet;
pub use summary::{Counts, Summary};
