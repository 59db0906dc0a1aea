//! Flags, help and `federate -f`.
