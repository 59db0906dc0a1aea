//! Comparing plans with what the members hold, for `diff` and `audit`.

mod comparison;
mod dry_run;
mod finding;
mod live;
mod survey;

pub use comparison::{Comparison, Gap};
pub use finding::{Finding, State, reasons_to_go, unified};
pub use survey::{Extras, compare};
