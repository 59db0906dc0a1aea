//! What is wrong between the clusters and those who talk to them.

use std::collections::BTreeSet;

use super::server::{Clusters, Server};

/// By default, nothing is.
#[derive(Default)]
pub struct Network {
    /// The clusters that no controller and no command reaches.
    pub cut: BTreeSet<&'static str>,
    /// Those that pass their probes, and deal with no request for now.
    pub slow: BTreeSet<&'static str>,
    /// Whether some requests fail, and some replies are lost.
    pub is_flaky: bool,
}

impl Network {
    /// The server, unless it is cut off or refuses the token.
    pub fn reach<'a>(
        &self,
        clusters: &'a Clusters,
        name: &str,
        token: Option<&str>,
    ) -> Option<&'a Server> {
        if self.cut.contains(name) {
            return None;
        }
        let server = &clusters[name];
        let is_let_in = token.is_none_or(|token| server.accepts(token));
        is_let_in.then_some(server)
    }
}
