//! The volumes that a move carries.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim as Claim, Pod, PodTemplateSpec};

use crate::{
    api::{ObjectKey, moves::Origin},
    mover::Summary,
    plan::data::{
        claims::{self, name_of, uid_of},
        mover_user::{User, names_a_user},
    },
};

const VOLUMES_AT_ONCE: usize = 4;

/// The claims that one Pod mounts. They get one mover on each side, so that they end up on one node.
#[derive(Clone)]
pub struct Group {
    pub namespace: String,
    pub volumes: Vec<Volume>,
    pub source_pod: PodTemplateSpec,
    pub destination_pod: PodTemplateSpec,
    /// The Pod that has them mounted in the source.
    pub live: Option<Pod>,
    /// Who the workload's image runs as. Once the source has stopped, it may be impossible to find again.
    pub user: Option<User>,
    /// A claim in the destination that the Pod mounts too, that only one node can mount, and that an earlier group has.
    pub beside: Option<ObjectKey>,
}

/// A claim in the source, and its counterpart in the destination.
#[derive(Clone)]
pub struct Volume {
    pub key: ObjectKey,
    pub source: Claim,
    pub destination: Claim,
    pub origin: Origin,
}

impl Volume {
    /// The two names differ where the members number their replicas differently.
    pub fn destination_key(&self) -> ObjectKey {
        ObjectKey::new(&self.key.namespace, name_of(&self.destination))
    }
}

impl Group {
    pub fn must_stop_first(&self) -> bool {
        self.volumes
            .iter()
            .any(|volume| claims::is_for_one_pod(&volume.source))
    }

    /// The claim on whose node its new volumes must be made, or the Pod could never have them all.
    pub(super) fn must_be_made_beside(&self) -> Option<&ObjectKey> {
        let mut volumes = self.volumes.iter();
        let has_new_ones = volumes.any(|volume| !claims::is_bound(&volume.destination));
        self.beside.as_ref().filter(|_| has_new_ones)
    }

    pub(super) fn lacks_a_user(&self) -> bool {
        self.user.is_none() && !self.source_pod.spec.as_ref().is_some_and(names_a_user)
    }

    /// Whether a mover with the workload's `fsGroup` could change the files of a claim that is someone else's.
    pub fn could_change_others_files(&self, own: &BTreeSet<String>) -> bool {
        let pod = self.destination_pod.spec.as_ref();
        let context = pod.and_then(|pod| pod.security_context.as_ref());
        let is_unknown = |volume: &Volume| {
            volume.origin == Origin::Existing && !own.contains(uid_of(&volume.destination))
        };
        context.is_some_and(|context| context.fs_group.is_some())
            && self.volumes.iter().any(is_unknown)
    }
}

pub fn volumes<'g>(groups: impl IntoIterator<Item = &'g Group>) -> Vec<&'g Volume> {
    groups
        .into_iter()
        .flat_map(|group| &group.volumes)
        .collect()
}

/// Who the movers of each claim run as, where that has been found out.
pub fn users_of(groups: &[Group]) -> BTreeMap<String, String> {
    let mut users = BTreeMap::new();
    for group in groups {
        if let Some(user) = &group.user {
            let claims = group.volumes.iter().map(|volume| volume.key.to_string());
            users.extend(claims.map(|claim| (claim, user.to_string())));
        }
    }
    users
}

/// Each volume, with what a mover says that it holds.
pub type Summaries<'g> = Vec<(&'g Volume, Summary)>;

/// Does something for each volume, a few at a time.
pub async fn each<'g, Work>(
    volumes: Vec<&'g Volume>,
    work: impl Fn(&'g Volume) -> Work,
) -> Result<Summaries<'g>>
where
    Work: Future<Output = Result<Summary>>,
{
    let mut all = Vec::new();
    for volume in volumes {
        all.push(work(volume).map_ok(move |summary| (volume, summary)));
    }
    stream::iter(all)
        .buffer_unordered(VOLUMES_AT_ONCE)
        .try_collect()
        .await
}
