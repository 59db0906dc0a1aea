//! The mover's work on files, which it does only on Linux.

mod attributes;
mod background;
mod blocks;
mod difference;
mod found;
mod index;
mod links;
mod names;
mod patch;
mod probe;
mod program;
mod receive;
mod records;
mod remove;
mod rights;
mod send;
mod stamp;
mod standby;
mod stat;
mod survey;
#[cfg(test)]
mod tests;
mod volume;
mod walk;
mod xattrs;

pub use program::run;
