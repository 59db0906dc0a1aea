//! `init --output`.
