//! Installing, taking over and uninstalling.

mod demo;
