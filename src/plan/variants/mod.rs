//! One application, with other values in other members.
//!
//! [`fold`] makes one federated object of its renderings: a template, and a variant for each that differs. A member's
//! [`Profile`] chooses among those, and fills in the variables.

mod choice;
mod folding;
mod hook_marks;
mod label_use;
mod occasion;
mod parts;
mod patches;
#[cfg(test)]
mod tests;
mod variables;
mod variation;

pub use choice::{Profile, group_of, parse_who, template_of, template_under, templates};
pub use folding::{fold, is_hook};
pub use label_use::LabelUse;
pub use parts::{absences, count_of, only_counts, without_counts};
pub use patches::patches_between;
pub use variables::{Piece, doubt_variables, fill_in, has_variable, has_variables, pieces};
pub use variation::{Lack, Variation};
