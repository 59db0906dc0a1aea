//! Comparing plans with what members hold, for the commands that only read.
