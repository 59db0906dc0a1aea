//! The requests behind the steps of a Move. `engine/moves` says which step is due.

mod back;
mod carry;
mod check;
mod failover;
mod give_up;
mod pass;
mod perform;
mod prepare;
mod start;
mod sweep;
mod thread;
mod work;

pub use perform::perform;
pub use sweep::sweep;
pub use thread::spawn_apart;
pub use work::Reach;
