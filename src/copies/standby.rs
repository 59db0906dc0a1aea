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
    plan::data::mover_pod::label_of,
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
    let first = draft.workloads.first().map(|held| &held.workload);
    let name = format!("{PREFIX}{}", label_of(first));
    let claims = draft.claim_uids();
    retry_on_conflict(|| async {
        let mut all = list(member, namespace).await?;
        all.retain(|stored| stored.metadata.name == name || stored.names_any(&claims));
        // A copy stays in its Secret, whichever workloads join it, so that one write replaces it.
        all.sort_by_key(|stored| (!stored.names_any(&claims), stored.copy.is_none()));
        if all.is_empty() {
            all.push(Stored {
                metadata: Meta::named(namespace, &name),
                copy: None,
                draft: None,
            });
        }
        let mut own = Some(draft.clone());
        for stored in &mut all {
            if own.is_some() || stored.draft.is_some() {
                stored.draft = own.take();
                stored.write(member).await?;
            }
        }
        all.retain(|stored| stored.names_any(&claims));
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
    // There are others only if workloads that had copies of their own are now copied together.
    let claims = copy.claim_uids();
    for other in others.iter().filter(|other| other.names_any(&claims)) {
        api(member, namespace).delete(&other.metadata).await?;
    }
    own.copy = Some(copy.clone());
    own.write(member).await?;
    Ok(copy)
}

/// Removes every copy and draft that names one of these claims, given by their UIDs.
pub async fn forget(member: &Cluster, namespace: &str, claims: &[&str]) -> Result<()> {
    for stored in list(member, namespace).await? {
        if stored.names_any(claims) {
            api(member, namespace).delete(&stored.metadata).await?;
        }
    }
    Ok(())
}

impl Stored {
    fn names_any(&self, claims: &[&str]) -> bool {
        let mut both = self.copy.iter().chain(&self.draft);
        both.any(|copy| claims.iter().any(|uid| copy.claim(uid).is_some()))
    }

    async fn write(&self, member: &Cluster) -> Result<()> {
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
        let api = api(member, &metadata.namespace);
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
