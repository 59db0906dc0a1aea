//! Keeping a standby's volume a whole copy at every moment.
//!
//! A round changes none of the standby's files. It leaves two things in the staging folder: a listing, which is an index
//! of the source, and what the volume lacks of its blocks. The controller commits a pass by the listing's digest.
//!
//! Settling makes the volume like the listing. It works from what the volume holds, not from a record of how far it has
//! come, and never destroys a page that is wanted and not staged. So it can be cut off at any byte and begun again.
//!
//! The listing has the stamps of the source's files, and stays with the copy. From it, the next source mover learns what
//! it need not read.

mod fetch;
mod folder;
mod listing;
mod lookup;
mod name_trial;
mod needs;
mod pages;
mod settle;
mod source;
mod stage;
mod store;
#[cfg(test)]
mod tests;
mod wire;

pub use settle::{release, settle};
pub use source::Source;
pub use stage::stage;
