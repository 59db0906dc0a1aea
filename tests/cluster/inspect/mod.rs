//! The commands that only read.

mod audit;
