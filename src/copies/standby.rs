//! Reading and writing the Secrets in which a member says what its standby claims hold.
//!
//! Each has the committed copy, and the draft of the pass that is under way. Only that pass can commit, and every write
//! is on condition that the Secret is as it was read. So once a draft is replaced, its staged files may be dropped.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::json;

pub use crate::plan::data::standby_copy::StandbyCopy;
use crate::{
    api::{Meta, decode, kinds, moves::StagedClaim, names},
    cluster::{Api, Cluster, Ignored, retry_on_conflict},
    plan::digest,
};

const COPY: &str = "copy.json";
const DRAFT: &str = "draft.json";
const PREFIX: &str = "kubefed-standby-";

#[derive(Deserialize)]
struct Secret {
    metadata: Meta,
    #[serde(default)]
    data: BTreeMap<String, ByteString>,
}

/// One Secret, read.
struct Stored {
    metadata: Meta,
    copy: Option<StandbyCopy>,
    draft: Option<StandbyCopy>,
}

/// The committed copies in a namespace. No claim is in two of them. Whether one is still whole, only its claims tell.
pub async fn read(member: &Cluster, namespace: &str) -> Result<Vec<StandbyCopy>> {
    Ok(committed(list(member, namespace).await?))
}

/// Keeps any pass that has begun on these claims, given by their UIDs, from committing. Returns their copies, by which
/// the volumes may then be settled.
pub async fn fence(member: &Cluster, namespace: &str, claims: &[&str]) -> Result<Vec<StandbyCopy>> {
    retry_on_conflict(|| async {
        let mut all = list(member, namespace).await?;
        all.retain(|stored| stored.names_any(claims));
        for stored in &mut all {
            if stored.draft.take().is_some() {
                stored.write(member).await?;
            }
        }
        anyhow::Ok(committed(all))
    })
    .await
}

/// Does as [`fence`] for the draft's claims, and lets its own pass commit.
pub async fn begin(
    member: &Cluster,
    namespace: &str,
    draft: &StandbyCopy,
) -> Result<Vec<StandbyCopy>> {
    retry_on_conflict(|| async {
        let mut all = list(member, namespace).await?;
        all.retain(|stored| stored.overlaps(draft));
        // A copy stays in its Secret, whichever workloads join it, so that one write replaces it.
        all.sort_by_key(|stored| stored.copy.is_none());
        if all.is_empty() {
            all.push(Stored::new_for(namespace, draft));
        }
        let mut own = Some(draft.clone());
        for stored in &mut all {
            if own.is_some() || stored.draft.is_some() {
                stored.draft = own.take();
                stored.write(member).await?;
            }
        }
        anyhow::Ok(committed(all))
    })
    .await
}

/// Makes the draft of this pass the copy of its claims, by one write. It can be repeated.
pub async fn commit(
    member: &Cluster,
    namespace: &str,
    pass: &str,
    staged: &[StagedClaim],
) -> Result<StandbyCopy> {
    retry_on_conflict(|| try_to_commit(member, namespace, pass, staged)).await
}

async fn try_to_commit(
    member: &Cluster,
    namespace: &str,
    pass: &str,
    staged: &[StagedClaim],
) -> Result<StandbyCopy> {
    let is_own = |copy: &Option<StandbyCopy>| copy.as_ref().is_some_and(|copy| copy.pass == pass);
    let (mut own, others): (Vec<_>, Vec<_>) = (list(member, namespace).await?.into_iter())
        .partition(|stored| is_own(&stored.draft) || is_own(&stored.copy));
    let overtaken = || {
        format!(
            "something else has taken the standby in {} over",
            member.name()
        )
    };
    let mut own = own.pop().with_context(overtaken)?;
    if is_own(&own.copy) {
        return own.copy.with_context(overtaken);
    }
    let mut copy = own.draft.take().with_context(overtaken)?;
    for claim in &mut copy.claims {
        let Some(staged) = staged.iter().find(|staged| staged.name == claim.name) else {
            bail!("nothing has been staged for the claim {}", claim.key());
        };
        claim.digest.clone_from(&staged.digest);
        claim.files = staged.files;
    }
    // There is a rest, or another Secret, only if the workloads that are copied together have changed.
    let rest_of = |old: &StandbyCopy| old.without(&copy.claim_uids(), &copy.workloads);
    let rest = own.copy.as_ref().and_then(rest_of);
    let is_kept = |rest: &StandbyCopy| {
        let mut elsewhere = others.iter().flat_map(|other| &other.copy);
        elsewhere.any(|kept| kept.overlaps(rest) && !kept.overlaps(&copy))
    };
    if let Some(rest) = rest.filter(|rest| !is_kept(rest)) {
        let mut apart = Stored::new_for(namespace, &rest);
        apart.copy = Some(rest);
        apart.write(member).await?;
    }
    for mut other in others {
        if other.overlaps(&copy) {
            other.copy = other.copy.as_ref().and_then(rest_of);
            other.draft = None;
            other.write(member).await?;
        }
    }
    own.copy = Some(copy.clone());
    own.write(member).await?;
    Ok(copy)
}

/// Takes these claims, given by their UIDs, out of their copies, with the workloads that have them.
pub async fn forget(member: &Cluster, namespace: &str, claims: &[&str]) -> Result<()> {
    retry_on_conflict(|| async {
        for mut stored in list(member, namespace).await? {
            if stored.names_any(claims) {
                stored.copy = stored
                    .copy
                    .take()
                    .and_then(|copy| copy.without(claims, &[]));
                stored.draft.take_if(|draft| draft.names_any(claims));
                stored.write(member).await?;
            }
        }
        anyhow::Ok(())
    })
    .await
}

impl Stored {
    /// An empty one, with a name that no other has.
    fn new_for(namespace: &str, copy: &StandbyCopy) -> Self {
        let name = digest::of(&(&copy.pass, copy.claim_uids()));
        Self {
            metadata: Meta::named(namespace, &format!("{PREFIX}{name}")),
            copy: None,
            draft: None,
        }
    }

    fn names_any(&self, claims: &[&str]) -> bool {
        let mut both = self.copy.iter().chain(&self.draft);
        both.any(|copy| copy.names_any(claims))
    }

    fn overlaps(&self, newer: &StandbyCopy) -> bool {
        let mut both = self.copy.iter().chain(&self.draft);
        both.any(|copy| copy.overlaps(newer))
    }

    /// One that is left empty is deleted.
    async fn write(&self, member: &Cluster) -> Result<()> {
        let api = api(member, &self.metadata.namespace);
        if self.copy.is_none() && self.draft.is_none() {
            api.delete_unchanged(&self.metadata).await?;
            return Ok(());
        }
        let mut metadata = self.metadata.clone();
        let labels = &mut metadata.labels;
        labels.insert(names::STANDBY_COPY.into(), "true".into());
        let mut data = BTreeMap::new();
        for (key, copy) in [(COPY, &self.copy), (DRAFT, &self.draft)] {
            if let Some(copy) = copy {
                data.insert(key, ByteString(serde_json::to_vec(copy)?));
            }
        }
        let object = json!({
            "apiVersion": kinds::SECRET.api_version(),
            "kind": kinds::SECRET.kind,
            "metadata": metadata,
            "data": data,
        });
        if metadata.uid.is_empty() {
            api.create::<Ignored>(&object).await?;
        } else {
            api.replace::<Ignored>(&metadata.name, &object).await?;
        }
        Ok(())
    }
}

fn committed(all: Vec<Stored>) -> Vec<StandbyCopy> {
    all.into_iter().filter_map(|stored| stored.copy).collect()
}

fn api(member: &Cluster, namespace: &str) -> Api {
    member.api(&kinds::SECRET, namespace)
}

async fn list(member: &Cluster, namespace: &str) -> Result<Vec<Stored>> {
    let labelled = api(member, namespace).labelled(names::STANDBY_COPY);
    let mut all = Vec::new();
    for Secret { metadata, data } in labelled.list::<Secret>().await? {
        // Whoever may write a FederatedSecret could otherwise say what a failover starts.
        if metadata.is_managed() {
            continue;
        }
        let read = |key: &str| -> Result<Option<StandbyCopy>> {
            let copy = data.get(key).map(|json| decode(json.0.as_slice()));
            copy.transpose().with_context(|| {
                format!(
                    "the Secret {} in {} does not describe a standby's copy; delete it, and the next pass makes another",
                    metadata.key(),
                    member.name()
                )
            })
        };
        let copy = read(COPY)?;
        let draft = read(DRAFT)?;
        all.push(Stored {
            metadata,
            copy,
            draft,
        });
    }
    Ok(all)
}
