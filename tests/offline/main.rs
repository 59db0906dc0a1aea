//! Tests of the binary that need no cluster.

mod command_line;
mod inspect;
mod install;
mod migrate;
mod structure;
