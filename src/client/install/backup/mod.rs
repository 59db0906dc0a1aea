//! `backup` and `restore`: all of a federation's state, in one file.

mod file;
pub mod finish;
mod put_back;
pub mod restore;
pub mod save;
