//! The flags of `join` and `unjoin` that say which cluster is meant, and what the objects in it are called.

use super::arguments::given;
use crate::client::membership::ClusterName;

#[derive(clap::Args)]
pub struct ClusterFlags {
    /// The member's context [default: CLUSTER_NAME]
    #[arg(long, value_name = "CONTEXT")]
    cluster_context: Option<String>,
    /// What the names of objects in the member call the host [default: from the host's context]
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    host_cluster_name: Option<String>,
}

impl ClusterFlags {
    pub fn context(&self) -> Option<&str> {
        given(&self.cluster_context)
    }

    pub fn named(&self, member: &str) -> ClusterName {
        ClusterName {
            member: member.to_owned(),
            context: self.context().map(str::to_owned),
            host_alias: given(&self.host_cluster_name).map(str::to_owned),
        }
    }
}

fn host_name(text: &str) -> Result<String, &'static str> {
    if text.contains([':', '/']) {
        Err("it may not contain : or /")
    } else {
        Ok(text.to_owned())
    }
}
