//! `render` from files.
