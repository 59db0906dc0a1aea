//! A placement in the flags that may be mistyped: worth a warning, and never worth a copy.

use anyhow::{Result, bail};
use serde_json::Value;

use super::Args;
use crate::{
    api::{Meta, decode, federated::FederatedStatus, selector::Placement},
    cluster::Cluster,
    commands::Session,
};

pub struct Slip {
    pub what: String,
    /// The members that it does not select.
    left_out: Vec<Meta>,
}

impl Slip {
    /// None is found if the user may not list the members.
    pub async fn find(args: &Args, session: &Session, host: &Cluster) -> Option<Self> {
        let (placement, members) = (args.placement()?, session.members(host).await.ok()?);
        let (selected, left_out): (Vec<_>, _) = members
            .into_iter()
            .map(|member| member.metadata)
            .partition(|member| placement.selects(member) == Some(true));
        let what = match args
            .clusters
            .iter()
            .find(|name| selected.iter().all(|member| member.name != **name))
        {
            Some(name) => {
                format!("{name:?} is not a member, so it gets no copies until it is joined")
            }
            None if selected.is_empty() => "--cluster-selector matches no member".to_owned(),
            None => return None,
        };
        Some(Self { what, left_out })
    }

    pub fn refuse_to_take_copies_from(&self, stored: &Value) -> Result<()> {
        let status: FederatedStatus = decode::<Option<_>>(&stored["status"])?.unwrap_or_default();
        // The FederatedNamespace `default` has no copies and no status, but its contents do.
        let placement: Placement =
            decode::<Option<_>>(&stored["spec"]["placement"])?.unwrap_or_default();
        let holds = |member: &&Meta| {
            status.entry(&member.name).is_some() || placement.selects(member) == Some(true)
        };
        match self.left_out.iter().find(holds) {
            Some(member) => bail!(
                "{}, and the copy in {:?} would be deleted; correct the flag, or edit spec.placement if that is meant",
                self.what,
                member.name
            ),
            None => Ok(()),
        }
    }
}
