//! Fleets, clients and waits.
