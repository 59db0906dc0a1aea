//! One pass over one preference: look at the Pods if need be, evaluate, and write what differs.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    api::{
        Meta, Resource, clock, federated::FederatedObject, kinds, member::Member, names,
        preference::Preference,
    },
    cluster::{Cluster, Error, Ignored},
    controller::context::Context,
    plan::{
        outage::Absences,
        scheduling::{Evaluation, Running, Situation, Usage, evaluate_preference},
    },
};

const POD_DEADLINE: Duration = Duration::from_secs(5);
/// A Pod that finds no Node changes nothing in its workload's status, so no watch tells of it.
const POD_RECHECK: Duration = Duration::from_secs(10);

pub enum Sight {
    Unknown,
    Absent,
    Present(Arc<Running>, Cluster),
}

pub struct Job {
    context: Context,
    preference: Arc<Preference>,
    rivals: Vec<Preference>,
    /// The target's type, if it is enabled.
    pub kind: Option<Resource>,
    /// The target, or else its would-be neighbours.
    pub objects: Vec<Arc<FederatedObject>>,
    pub namespace: Option<Arc<FederatedObject>>,
    pub members: Vec<(Arc<Member>, Sight)>,
    pub absences: Absences,
}

/// An object with every field kept.
#[derive(Serialize, Deserialize)]
struct Whole {
    metadata: Meta,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Job {
    pub fn new(context: Context, preference: Arc<Preference>, rivals: Vec<Preference>) -> Self {
        Self {
            context,
            preference,
            rivals,
            kind: None,
            objects: Vec::new(),
            namespace: None,
            members: Vec::new(),
            absences: Absences::default(),
        }
    }

    /// Says when to run again even if nothing changes.
    pub async fn run(self, failover: bool) -> Result<Option<Duration>, Error> {
        let usages = join_all(self.members.iter().map(|(_, sight)| sight.usage())).await;
        let members: Vec<_> = self
            .members
            .iter()
            .map(|(member, _)| &**member)
            .zip(usages)
            .collect();
        let objects: Vec<_> = self.objects.iter().map(|object| &**object).collect();
        let namespace = self
            .namespace
            .as_ref()
            .and_then(|it| it.read_spec().ok())
            .map(|it| it.placement.unwrap_or_default());
        let mut evaluation = evaluate_preference(&Situation {
            preference: &self.preference,
            preferences: &self.rivals,
            objects: self.kind.as_ref().map(|_| objects.as_slice()),
            namespace: namespace.as_ref(),
            members: &members,
            absences: &self.absences,
            delays: failover.then_some(&self.context.config.controller_duration),
            now: clock::now(),
        });
        if self.write_target(&mut evaluation).await? {
            self.write_status(&evaluation).await?;
        }
        let unsettled = |(_, sight): &(_, Sight)| matches!(sight, Sight::Present(copy, _) if !copy.usage().is_settled());
        let pods = self.members.iter().any(unsettled).then_some(POD_RECHECK);
        Ok(evaluation.recheck_in.into_iter().chain(pods).min())
    }

    /// Says whether the target now has the split. If it was edited meanwhile, its watch brings another pass.
    async fn write_target(&self, evaluation: &mut Evaluation) -> Result<bool, Error> {
        let (Some(spec), Some(kind), [target]) =
            (evaluation.spec.take(), &self.kind, self.objects.as_slice())
        else {
            return Ok(true);
        };
        let read = &target.metadata;
        let api = self.context.host.api(kind, read.namespace.as_str());
        let is_same =
            |it: &Whole| (&it.metadata.uid, it.metadata.generation) == (&read.uid, read.generation);
        let Some(mut whole) = api.get(&read.name).await?.filter(is_same) else {
            return Ok(false);
        };
        whole.rest.insert("spec".to_owned(), spec);
        let replaced = whole
            .metadata
            .annotations
            .entry(names::REPLACED_BY_PREFERENCE.to_owned());
        replaced.or_insert_with(|| evaluation.replaced.clone());
        api.replace::<Ignored>(&read.name, &whole).await?;
        let split = evaluation
            .status
            .conditions
            .first()
            .map_or("", |verdict| &verdict.message);
        tracing::info!("{} {} is divided: {split}", kind.kind, read.key());
        Ok(true)
    }

    async fn write_status(&self, evaluation: &Evaluation) -> Result<(), Error> {
        if self.preference.status.as_ref() == Some(&evaluation.status) {
            return Ok(());
        }
        let read = &self.preference.metadata;
        let api = self
            .context
            .host
            .api(&kinds::PREFERENCE, read.namespace.as_str());
        match api
            .replace_status::<Ignored>(&kinds::PREFERENCE, read, &evaluation.status)
            .await
        {
            // KubeFed's own CRD has no status.
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}

impl Sight {
    async fn usage(&self) -> Option<Usage> {
        match self {
            Self::Unknown => None,
            Self::Absent => Some(Usage::default()),
            Self::Present(copy, cluster) => {
                let usage = usage(&cluster.within(POD_DEADLINE), copy).await;
                usage
                    .inspect_err(|error| {
                        tracing::warn!("the Pods of {}: {error}", copy.metadata.key())
                    })
                    .ok()
            }
        }
    }
}

/// What a copy runs. Its Pods are read only if some replica is not ready.
pub async fn usage(cluster: &Cluster, copy: &Running) -> Result<Usage, Error> {
    let mut usage = copy.usage();
    if usage.ready < usage.asked {
        let pods = cluster
            .api(&kinds::POD, copy.metadata.namespace.as_str())
            .labelled(&copy.selector().to_string());
        let count = |page: Vec<Pod>| page.iter().for_each(|pod| usage.count(pod, clock::now()));
        pods.with_fields("status.phase=Pending")
            .list_pages(count)
            .await?;
    }
    Ok(usage)
}
