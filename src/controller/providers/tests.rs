//! Calls to servers on loopback.
