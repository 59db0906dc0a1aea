//! Flags, help and `federate -f`.

mod types;
