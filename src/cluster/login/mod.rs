//! Making a client from a user's credentials, which a file, a plugin or an OIDC provider may have to issue first.

mod connect;
mod credential;
mod oidc;
mod plugin;
mod renewing;
