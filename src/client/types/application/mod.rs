//! An application in the host: finding it, and working out an apply. `apply` carries that out, and `diff` shows it.

mod inventory;
mod prepare;
mod record;

pub use inventory::take_inventory;
pub use prepare::{ApplyFlags, Prepared, open_store};
pub use record::{app_name, application, find_record, require_record};
