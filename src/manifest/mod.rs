//! YAML and JSON streams in and out, as kubectl reads them.

mod parse;
mod read;
mod value;
mod write;

pub use read::{Document, MAX_INPUT, Origin, read, read_each};
pub use write::{Format, Writer, steers_a_terminal};
