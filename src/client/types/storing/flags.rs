//! The flags that `federate`, `apply` and `diff` share.

use anyhow::{Result, bail};

use crate::{
    api::selector::{LabelSelector, Placement, is_dns_subdomain},
    plan::wrapping::parse_selector,
};

#[derive(clap::Args)]
pub struct PlacementFlags {
    /// Place the objects in these members, instead of in all
    #[arg(long, value_name = "MEMBERS", value_delimiter = ',', value_parser = member_name)]
    clusters: Vec<String>,
    /// Place the objects in the members whose labels match, such as region=eu,tier!=edge
    #[arg(long, value_name = "SELECTOR", value_parser = parse_selector, conflicts_with = "clusters")]
    cluster_selector: Option<LabelSelector>,
}

/// An unset variable in a script must not become a placement in no member, which deletes every copy.
fn member_name(name: &str) -> Result<String, &'static str> {
    is_dns_subdomain(name.trim())
        .then(|| name.trim().to_owned())
        .ok_or("not the name of a member")
}

impl PlacementFlags {
    /// The placement that the flags ask for, if they do.
    pub fn stated(&self) -> Option<Placement> {
        match &self.cluster_selector {
            Some(selector) => Some(Placement {
                clusters: None,
                cluster_selector: Some(selector.clone()),
            }),
            None => (!self.clusters.is_empty()).then(|| Placement::named(&self.clusters)),
        }
    }
}

pub fn check_namespace_flag(namespace: Option<&str>) -> Result<()> {
    match namespace {
        Some(name) if !is_dns_subdomain(name) => {
            bail!("--namespace {name:?} is not the name of a namespace")
        }
        _ => Ok(()),
    }
}
