//! Workloads with claims: one true copy of their data, wherever they run.
//!
//! The marks on the claims and the host's records say where the data is (`locate`). From that and from the placement,
//! `decide` says who runs, waits or is stopped, and [`guard`] puts it into the plan. [`hand_over`] makes other claims the
//! current ones. The other files are about stopping a copy, retaining its claims, and what a Move does.

pub mod arrival;
mod case;
mod claim_names;
pub mod claims;
pub mod company;
mod decide;
pub mod edit;
mod guard;
pub mod hand_over;
mod hook_runs;
pub mod lists;
mod locate;
mod locations;
mod lookup;
mod marking;
pub mod mover_pod;
pub mod mover_user;
pub mod object_name;
pub mod pass;
pub mod records;
pub mod refusals;
pub mod relocation;
pub mod reported;
pub mod retention;
pub mod sight;
pub mod source;
pub mod standby_copy;
pub mod stop;
#[cfg(test)]
mod tests;
pub mod together;
pub mod under_way;
pub mod wait;
pub mod whereabouts;

pub(super) use guard::guard;
