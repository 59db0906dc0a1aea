//! A placement that may be mistyped: worth a warning, and never worth a copy.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::api::{Meta, decode, federated::FederatedStatus, selector::Placement};

/// A placement that names a stranger, or selects nothing.
pub struct DoubtfulPlacement<'a> {
    pub what: String,
    /// The members that it does not select.
    left_out: Vec<&'a Meta>,
}

impl<'a> DoubtfulPlacement<'a> {
    /// `{}`, an empty list and a list of members are taken as meant.
    pub fn find(stated: &Value, members: &'a [Meta], selector_name: &str) -> Option<Self> {
        let placement: Placement = decode(stated).ok()?;
        let (selected, left_out): (Vec<_>, _) = members
            .iter()
            .partition(|member| placement.selects(member) == Some(true));
        let what = match (&placement.clusters, &placement.cluster_selector) {
            (Some(listed), _) => {
                let stranger = listed
                    .iter()
                    .find(|cluster| selected.iter().all(|member| member.name != cluster.name))?;
                format!(
                    "{:?} is not a member, so it gets no copies until it is joined",
                    stranger.name
                )
            }
            (None, Some(_)) if selected.is_empty() => format!("{selector_name} matches no member"),
            (None, None) if stated.as_object().is_some_and(|fields| !fields.is_empty()) => {
                "spec.placement is not empty, yet sets neither clusters nor clusterSelector"
                    .to_owned()
            }
            (None, _) => return None,
        };
        Some(Self { what, left_out })
    }

    pub fn refuse_to_take_copies_from(&self, stored: &Value) -> Result<()> {
        let status: FederatedStatus = decode::<Option<_>>(&stored["status"])?.unwrap_or_default();
        // The FederatedNamespace `default` has no copies and no status, but its contents do.
        let placement: Placement =
            decode::<Option<_>>(&stored["spec"]["placement"])?.unwrap_or_default();
        let holds = |member: &&&Meta| {
            status.entry(&member.name).is_some() || placement.selects(member) == Some(true)
        };
        match self.left_out.iter().find(holds) {
            Some(member) => bail!(
                "{}, and the copy in {:?} would be deleted; correct that, or edit spec.placement with kubectl if it is meant",
                self.what,
                member.name
            ),
            None => Ok(()),
        }
    }
}
