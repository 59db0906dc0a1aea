//! `demo`, and the sandbox under it.
