//! What is known and what to do next, with no client, clock or task.
//!
//! ```text
//! the host's news ──▶ Fleet ──── Goal ────▶ MemberSync (one for each member) ◀── the member's news
//!                       │  ◀── CopyReport ──    │
//!                       ▼                       ▼
//!                     Effects: tasks to start or cancel, and when to wake ──▶ the driver in `controller`
//! ```
//!
//! [`Engine::handle`] is the whole interface. The same inputs at the same times always give the same effects.

mod agenda;
pub mod basis;
pub mod event;
mod fleet;
mod goal;
pub mod input;
mod member;
pub mod moves;
pub mod preferences;
mod queue;
mod router;
mod running_type;
mod seen;
mod settings;
pub mod standbys;
pub mod task;
mod time;
pub mod visit;

pub use agenda::{Effect, RolloutFigures};
pub use fleet::Summary;
pub use input::Input;
pub use member::VISITS_AT_ONCE;
pub use router::Engine;
pub use running_type::RunningType;
pub use settings::{Mode, Settings};
pub use time::Now;
