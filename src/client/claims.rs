//! The claims that a workload has left in a member. The host knows where it has been, and the member what is still there.

use std::fmt;

use serde::Serialize;

use super::members::Link;
use crate::{
    api::{Partial, data::ClaimNames, kinds, mark::Mark},
    plan::preview::Planned,
};

/// What remains of a workload's claims in a member that it has left.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum LeftBehind {
    Claims(Vec<String>),
    /// They hold no older data of their own: a standby's copy, or a move, fills them.
    Reserved(Vec<String>),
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
        let Ok(mut claims) = listed.await else {
            return Some(Self::Unknown);
        };
        claims.retain(|claim| former.has(&claim.metadata.name));
        let is_reserved =
            |claim: &Partial| Mark::on(&claim.metadata).is_some_and(|mark| mark.is_reserved());
        let are_reserved = claims.iter().all(is_reserved);
        let names = Vec::from_iter(claims.into_iter().map(|claim| claim.metadata.name));
        if names.is_empty() {
            None
        } else if are_reserved {
            Some(Self::Reserved(names))
        } else {
            Some(Self::Claims(names))
        }
    }
}

impl fmt::Display for LeftBehind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claims(names) => write!(f, "claims left behind: {}", names.join(", ")),
            Self::Reserved(names) => {
                write!(f, "claims for a standby or a move: {}", names.join(", "))
            }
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
