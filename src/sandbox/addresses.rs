//! Where the servers listen.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

/// Sockets in the private folder: etcd has no authentication, so it gets no port. It insists on the `:0`.
pub const ETCD: &str = "unix://etcd.sock:0";
pub const ETCD_PEER: &str = "unix://etcd-peer.sock:0";

/// A loopback port that is free now. It lies below those that the system gives to outgoing connections,
/// so that a stopped server finds it free again.
pub fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .take(100)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("cannot listen on 127.0.0.1")
}
