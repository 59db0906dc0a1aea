//! The claims that a workload has left in a member. The host knows where it has been, and the member what is still there.

use std::fmt;

use serde::Serialize;

use super::members::Link;
use crate::{
    api::{Partial, data::ClaimNames, kinds},
    plan::preview::Planned,
};

/// What remains of a workload's claims in a member that it has left.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum LeftBehind {
    Claims(Vec<String>),
    /// The member would not tell.
    Unknown,
}

impl LeftBehind {
    /// `None` if nothing remains.
    pub async fn find(planned: &Planned<'_>, link: &Link) -> Option<Self> {
        let former = former_claims(planned, &link.name)?;
        let namespace = planned.object.metadata.namespace.as_str();
        let listed = link.call(|member| async move {
            let api = member.api(&kinds::PERSISTENT_VOLUME_CLAIM, namespace);
            api.metadata_only().list::<Partial>().await
        });
        let Ok(claims) = listed.await else {
            return Some(Self::Unknown);
        };
        let names: Vec<_> = claims
            .into_iter()
            .map(|claim| claim.metadata.name)
            .filter(|name| former.has(name))
            .collect();
        (!names.is_empty()).then_some(Self::Claims(names))
    }
}

impl fmt::Display for LeftBehind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claims(names) => write!(f, "claims left behind: {}", names.join(", ")),
            Self::Unknown => f.write_str("claims left behind, unless they were deleted since"),
        }
    }
}

/// Its claims in a member, if it has left that member.
pub fn former_claims<'a>(planned: &'a Planned, member: &str) -> Option<&'a ClaimNames> {
    let data = planned.plan.data.as_ref()?;
    data.status
        .left_behind
        .contains(member)
        .then_some(&data.claims)
}
