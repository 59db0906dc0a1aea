//! Telling whether a copy has stopped, so that nothing writes to its claims.

use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    api::{ObjectKey, Resource, kinds},
    cluster::{Cluster, Error},
    plan::{
        data::{claims, retention::is_behind, stop::Activity},
        health::{LiveCopy, activity},
    },
};

/// One stop of one copy. If a later look finds another, the copy may have run in between. The default is that of no copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Halt {
    pub uid: String,
    pub generation: i64,
}

/// `None` until the copy is absent or stopped, and no Pod but a mover uses these claims of its namespace.
pub async fn has_stopped(
    member: &Cluster,
    kind: &Resource,
    copy: &ObjectKey,
    claims: &[String],
) -> Result<Option<Halt>, Error> {
    let namespace = copy.namespace.as_str();
    let api = member.api(kind, namespace);
    let mut halt = Halt::default();
    if let Some(json) = api.get::<Box<RawValue>>(&copy.name).await? {
        let live: LiveCopy = api.parse(&json)?;
        let whole: Value = api.parse(&json)?;
        let has_pods = whole["status"]["replicas"].as_i64() > Some(0);
        // Until its controller has caught up, that may yet make a Pod.
        if activity(kind, &live) != Activity::Stopped || is_behind(&whole) || has_pods {
            return Ok(None);
        }
        halt = Halt {
            uid: live.metadata.uid,
            generation: live.metadata.generation,
        };
    }
    let mut is_used = false;
    let uses_a_claim = |pod: &Pod| claims.iter().any(|claim| claims::uses(pod, claim));
    let pods = member.api(&kinds::POD, namespace);
    pods.list_pages(|page: Vec<Pod>| is_used |= page.iter().any(uses_a_claim))
        .await?;
    Ok((!is_used).then_some(halt))
}
