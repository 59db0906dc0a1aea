//! The requests behind a pass over a ReplicaSchedulingPreference.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    api::{Meta, kinds, names},
    cluster::{Cluster, Error, Ignored},
    copies::usage::usage,
    engine::preferences::request::{
        Division, PassError, PodCount, PreferenceWrite, Request, Response,
    },
    plan::scheduling::{Running, Usage},
};

const POD_DEADLINE: Duration = Duration::from_secs(5);

/// A federated object with every field kept, also those that a fork added.
#[derive(Serialize, Deserialize)]
struct Whole {
    metadata: Meta,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

pub async fn perform(request: Request, host: &Cluster, member: Option<&Cluster>) -> Response {
    match (request, member) {
        (Request::CountPods(_), None) => Response::Counted(None),
        (Request::CountPods(count), Some(member)) => {
            let counted = count_pods(&member.within(POD_DEADLINE), &count).await;
            if let Err(error) = &counted {
                tracing::warn!("the Pods of {}: {error}", count.workload);
            }
            Response::Counted(counted.ok())
        }
        (Request::Write(write), _) => Response::Written(store(host, *write).await),
    }
}

/// The engine keeps no selector, so the workload is read first.
async fn count_pods(member: &Cluster, count: &PodCount) -> Result<Usage, Error> {
    let workloads = member.api(&count.kind, count.workload.namespace.as_str());
    match workloads.get::<Running>(&count.workload.name).await? {
        Some(workload) => usage(member, &workload).await,
        None => Ok(Usage::default()),
    }
}

async fn store(host: &Cluster, write: PreferenceWrite) -> Result<(), PassError> {
    if let Some(division) = write.division {
        divide(host, division).await?;
    }
    let Some(status) = &write.status else {
        return Ok(());
    };
    let stored = host
        .api(&kinds::PREFERENCE, write.preference.namespace.as_str())
        .replace_status::<Ignored>(&kinds::PREFERENCE, &write.preference, status)
        .await;
    match stored {
        // KubeFed's own CRD has no status.
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(()),
    }
}

async fn divide(host: &Cluster, division: Division) -> Result<(), PassError> {
    let target = &division.target;
    let api = host.api(&division.kind, target.key.namespace.as_str());
    let live = api.get::<Whole>(&target.key.name).await?;
    let Some(mut whole) = live.filter(|live| target.is(&live.metadata)) else {
        return Err(PassError::TargetEdited);
    };
    whole.rest.insert("spec".to_owned(), division.spec);
    let annotations = &mut whole.metadata.annotations;
    annotations
        .entry(names::REPLACED_BY_PREFERENCE.to_owned())
        .or_insert(division.replaced);
    api.replace::<Ignored>(&target.key.name, &whole).await?;
    tracing::info!(
        "{} {} is divided: {}",
        division.kind.kind,
        target.key,
        division.summary
    );
    Ok(())
}
