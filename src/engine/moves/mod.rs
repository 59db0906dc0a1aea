//! Carrying out Moves.
//!
//! ```text
//! Checking ─▶ WaitingForConsent ─▶ Preparing ─▶ Copying ─▶ Stopping ─▶ Verifying ─▶ Starting ─▶ Moved
//!    │               │                 └───────────┴───────────┴───────────┤          ▼    ▲
//!    └───────────────┴──────────▶ Failed ◀──────── Aborting ◀──────────────┴──────── Returning
//! ```
//!
//! A move into a standby has `Committing` after `Verifying`. A pass for a standby asks for no consent, stops the source only
//! if it is told to, and ends with `Committing`.
//!
//! A Move's status is all of its state. A step is begun only once the status that calls for it is stored, and can be
//! taken again. The planner stops and starts the copies, by the phase; the steps do the rest.

mod conditions;
mod decision;
mod machine;
mod phases;
pub mod request;
mod situation;
mod sweeps;
#[cfg(test)]
mod tests;
mod turns;

pub use machine::Moves;
