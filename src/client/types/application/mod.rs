//! An application in the host: finding it, and working out an apply. `apply` carries that out, and `diff` shows it.

mod inventory;
mod policies;
mod prepare;
mod record;

pub use inventory::take_inventory;
pub use prepare::{Choices, Prepared};
pub use record::{application, find_record, require_record};
