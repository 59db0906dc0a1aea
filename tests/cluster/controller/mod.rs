//! Propagation, status and the controller process.
