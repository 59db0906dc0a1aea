//! All that can be done to a world: users' commands, their edits with kubectl, and faults.

mod edits;
mod faults;
