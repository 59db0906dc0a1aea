//! Credentials that run out, bad networks, and the loss of the host.

mod backups;
mod credentials;
mod networks;
mod relay;
mod restarts;
mod tokens;
