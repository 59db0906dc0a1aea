//! The types that a cluster serves.
