//! The HTTP and TLS stack under a client.
//!
//! kube's own stack cannot leave out a single TLS check, trust a server's own certificate, or set socket
//! options; it retries writes for minutes, and runs a credential plugin three times.

mod address;
mod connector;
mod stack;
mod tls;

pub use address::proxy_url;
pub(super) use address::{server_url, with_scheme};
pub(super) use connector::proxy_in_use;
pub use stack::{ReplyBody, Transport, fixed};
pub(super) use tls::inline_or_file;
pub use tls::{certificates, tls_builder};
