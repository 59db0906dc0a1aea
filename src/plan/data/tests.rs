//! The decision, and handing over.
