//! The claims that a workload has left in a member. The host knows where it has been, and the member what is still there.

use crate::client::members::Link;
use crate::{
    api::{Partial, kinds},
    cluster::Cluster,
    plan::{
        data::{claims::Claims, relocation::copy_in},
        preview::Planned,
    },
};

/// Its claims in a member, if it has left that member.
pub fn former_claims(planned: &Planned, member: &str) -> Option<Claims> {
    planned.plan.data.as_ref()?.left_behind.get(member)?;
    Some(Claims::of(
        &planned.kind.target,
        &copy_in(planned, member).ok()?,
    ))
}

/// A remark that names them, if any remain.
pub async fn left_behind(planned: &Planned<'_>, link: &Link) -> Option<String> {
    let former = former_claims(planned, &link.name)?;
    let namespace = planned.object.metadata.namespace.as_str();
    let list = async |member: &Cluster| {
        member
            .api(&kinds::PERSISTENT_VOLUME_CLAIM, namespace)
            .metadata_only()
            .list::<Partial>()
            .await
    };
    let Ok(claims) = link.call(list).await else {
        return Some("claims left behind, unless they were deleted since".to_owned());
    };
    let names: Vec<_> = claims
        .into_iter()
        .map(|it| it.metadata.name)
        .filter(|it| former.has(it))
        .collect();
    (!names.is_empty()).then(|| format!("claims left behind: {}", names.join(", ")))
}
