//! Installing, taking over and uninstalling.
