//! Telling whether a copy has stopped, so that nothing writes to its claims.

use jiff::Timestamp;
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
    /// When the last Pod on the claims was made. Another's Job may have come and ended between two looks.
    pub last_pod: Option<Timestamp>,
}

impl Halt {
    /// Whether nothing has run since that earlier look. A Pod that had ended may have been removed.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.uid == earlier.uid
            && self.generation == earlier.generation
            && self.last_pod <= earlier.last_pod
    }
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
            last_pod: None,
        };
    }
    let mut is_used = false;
    let judge = |page: Vec<Pod>| {
        for pod in &page {
            if claims::mounted_by(pod).any(|name| claims.iter().any(|claim| claim == name)) {
                is_used |= !claims::has_ended(pod);
                let made = pod.metadata.creation_timestamp.as_ref().map(|time| time.0);
                halt.last_pod = halt.last_pod.max(made);
            }
        }
    };
    let pods = member.api(&kinds::POD, namespace);
    pods.list_pages(judge).await?;
    Ok((!is_used).then_some(halt))
}
