//! The requests behind each of the engine's tasks.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use serde_json::json;

use super::{
    data, ledgers, preferences, records, removal, rollouts, scheduler::ask, standbys, stopping,
    visitor::Visitor,
};
use crate::{
    api::{
        Meta, Partial, Resource, kinds, names, policy::PolicyStatus, rollout::kind_in,
        version::PropagatedVersion,
    },
    cluster::{Cluster, Error, Ignored},
    controller::{metrics, moves, providers::Providers},
    copies::{capacity::capacity, diagnose::diagnose, evidence::EvidenceReader, movers::Files},
    engine::{
        RunningType, VISITS_AT_ONCE,
        task::{ObjectWrite, Reply, Task},
        visit::{Operation, Purpose, Visit, VisitResult},
    },
    plan::{health::Finding, key::Key, scheduling::Answer},
};

const LIST_AGAIN: Duration = Duration::from_secs(2);

/// The way to one ready member.
#[derive(Clone)]
pub struct MemberClient {
    pub cluster: Cluster,
    pub evidence_reader: EvidenceReader,
}

/// What one task may talk to.
pub struct Clusters {
    pub host: Cluster,
    /// Present if the task names a member.
    pub member: Option<MemberClient>,
    /// Present if the task is a move's, and that member is ready.
    pub destination: Option<Cluster>,
    /// The way to the files of volumes.
    pub files: Arc<dyn Files>,
    pub providers: Arc<dyn Providers>,
    /// The namespace that every list is confined to, if any.
    pub confinement: Option<String>,
}

/// Each kind of task is boxed apart, so that a small one is not as large as the largest.
pub fn perform(
    task: Task,
    clusters: Clusters,
    reply: impl Fn(Reply) + Send + Sync + 'static,
) -> BoxFuture<'static, ()> {
    let Clusters {
        host,
        member,
        destination,
        files,
        providers,
        confinement,
    } = clusters;
    match (task, member) {
        (Task::WatchObjects(kind), _) => {
            let api = host.api(&kind.spec.federated, confinement.as_deref());
            api.watch(move |change| reply(Reply::Objects(kind.name.clone(), change)))
                .boxed()
        }
        (Task::WatchCopies(name, kind), Some(member)) => {
            let api = member
                .cluster
                .api(&kind.spec.target, confinement.as_deref())
                .labelled(names::MANAGED_SELECTOR);
            let kind_name = kind.name.clone();
            let report =
                move |change| reply(Reply::Copies(name.clone(), kind_name.clone(), change));
            api.watch_reduced(move |copy| kind.reduce_with_key(copy), report)
                .boxed()
        }
        (Task::WatchCapacity(name, period), Some(member)) => Box::pin(async move {
            loop {
                reply(Reply::Capacity(
                    name.clone(),
                    capacity(&member.cluster).await,
                ));
                tokio::time::sleep(period).await;
            }
        }),
        (Task::WatchClaims(name), Some(member)) => Box::pin(async move {
            let report = move |change| reply(Reply::Claims(name.clone(), change));
            data::watch_claims(&member.cluster, confinement.as_deref(), report).await;
        }),
        (Task::WatchDataRecords(namespace), _) => Box::pin(async move {
            data::watch_records(&host, &namespace, |change| {
                reply(Reply::DataRecords(change))
            })
            .await;
        }),
        (Task::WriteDataRecord(write), _) => Box::pin(async move {
            let key = write.key.clone();
            reply(Reply::DataRecordWritten(
                key,
                data::store_record(&host, *write).await,
            ));
        }),
        (Task::WriteMarks(_, key, writes), member) => Box::pin(async move {
            if let Some(member) = member {
                data::write_marks(&member.cluster, &writes).await;
            }
            reply(Reply::MarksWritten(key));
        }),
        (Task::ListRecords(kinds), _) => Box::pin(async move {
            reply(Reply::Records(
                list_records(&host, &kinds, confinement.as_deref()).await,
            ));
        }),
        (Task::ListWaves(app, selector, places), _) => Box::pin(async move {
            reply(Reply::Waves(
                app,
                list_waves(&host, &selector, &places).await,
            ));
        }),
        (Task::Visit(visit), Some(member)) => Box::pin(async move {
            let result = measured_visit(&host, &member, &visit).await;
            reply(Reply::Visited(visit.member, visit.key, result));
        }),
        (Task::Diagnose(name, key, symptom), Some(member)) => Box::pin(async move {
            let finding = diagnose(&symptom, &member.cluster)
                .await
                .unwrap_or_else(|error| {
                    tracing::debug!("cannot tell why {} is not ready: {error}", symptom.copy);
                    Finding::Nothing
                });
            reply(Reply::Diagnosed(name, key, finding));
        }),
        (Task::AskScheduler(key, question, scheduler), _) => Box::pin(async move {
            let shares = async { ask(&scheduler?, &question).await }.await;
            reply(Reply::SchedulerAnswered(
                key,
                Answer {
                    question,
                    reply: shares,
                },
            ));
        }),
        (Task::WriteObject(key, kind, write), _) => Box::pin(async move {
            let stored = write_object(&host, &key, &kind.spec.federated, write).await;
            reply(Reply::ObjectWritten(key, stored));
        }),
        (Task::WriteRecords(write), _) => Box::pin(async move {
            reply(Reply::RecordsWritten(
                write.key.clone(),
                records::write(&host, *write).await,
            ));
        }),
        (Task::WritePolicyStatuses(writes), _) => Box::pin(async move {
            reply(Reply::PolicyStatusesWritten {
                all: write_policy_statuses(&host, writes).await,
            });
        }),
        (
            Task::ReadLedgers {
                namespace,
                selector,
                unit,
                makes_key,
            },
            _,
        ) => Box::pin(async move {
            let archive =
                ledgers::read(&host, &namespace, unit.as_ref(), &selector, makes_key).await;
            reply(Reply::Ledgers(unit, archive));
        }),
        (Task::WriteLedger(write), _) => Box::pin(async move {
            let stored = ledgers::write(&host, &write).await;
            reply(Reply::LedgerWritten(write.unit, stored));
        }),
        (
            Task::ListRelease {
                unit,
                namespace,
                applications,
            },
            _,
        ) => Box::pin(async move {
            let own = Some(unit.namespace.as_str()).filter(|own| !own.is_empty());
            let reach = own.or(confinement.as_deref());
            let listed = rollouts::list_release(&host, &namespace, reach, &applications).await;
            reply(Reply::Release(unit, listed));
        }),
        (Task::ReplaceStuckPods(name, key), member) => Box::pin(async move {
            if let Some(member) = member
                && let Err(error) = rollouts::replace_stuck_pods(&member.cluster, &key).await
            {
                tracing::warn!(
                    "cannot replace the Pods of {} in {name}: {error}",
                    key.object()
                );
            }
            reply(Reply::StuckPodsReplaced);
        }),
        (Task::WriteRolloutStatus(policy, status), _) => Box::pin(async move {
            let kind = kind_in(&policy.namespace);
            let api = host.api(&kind, policy.namespace.as_str());
            let is_stored = api
                .replace_status::<Ignored>(&kind, &policy, &status)
                .await
                .is_ok();
            reply(Reply::RolloutReported {
                unit: policy.key(),
                is_stored,
            });
        }),
        (Task::CallProvider(unit, call), _) => Box::pin(async move {
            reply(Reply::ProviderAnswered(unit, providers.call(*call).await));
        }),
        (Task::AcknowledgePause(member, paused_at), _) => Box::pin(async move {
            let patch =
                json!({"metadata": {"annotations": {names::PAUSE_ACKNOWLEDGED: paused_at}}});
            let records = host.api(&kinds::MEMBER, member.namespace.as_str());
            let result = records.merge::<Ignored>(&member.name, &patch).await;
            reply(Reply::PauseAcknowledged(
                member.name.into(),
                result.map(drop),
            ));
        }),
        (Task::Preference(key, request), member) => Box::pin(async move {
            let member = member.as_ref().map(|member| &member.cluster);
            let response = preferences::perform(request, &host, member).await;
            reply(Reply::Preference(key, response));
        }),
        (Task::Move(request), source) => Box::pin(async move {
            let reach = moves::Reach {
                host,
                source: source.map(|source| source.cluster),
                destination,
                files,
            };
            let key = request.stored.metadata.key();
            let respond = |response| reply(Reply::Move(key.clone(), response));
            moves::perform(*request, reach, &respond).await;
        }),
        (Task::Standby(request), _) => Box::pin(async move {
            let key = request.policy.key();
            let response = standbys::perform(&host, &*providers, *request).await;
            reply(Reply::Standby(key, response));
        }),
        (Task::SweepMovers(name, system_namespace), Some(member)) => Box::pin(async move {
            let confinement = confinement.as_deref();
            let swept = moves::sweep(
                &host,
                &system_namespace,
                &name,
                &member.cluster,
                confinement,
            );
            let is_done = swept.await;
            reply(Reply::MoversSwept {
                member: name,
                is_done,
            });
        }),
        // The engine asks nothing of a member that has no connection.
        (
            Task::WatchCopies(..)
            | Task::WatchClaims(_)
            | Task::WatchCapacity(..)
            | Task::Visit(_)
            | Task::SweepMovers(..)
            | Task::Diagnose(..),
            None,
        ) => Box::pin(async {}),
    }
}

async fn list_records(
    host: &Cluster,
    kinds: &[Arc<RunningType>],
    namespace: Option<&str>,
) -> Vec<PropagatedVersion> {
    let Some(resource) = kinds.first().map(|kind| kind.spec.version_kind()) else {
        return Vec::new();
    };
    loop {
        match host.api(&resource, namespace).list().await {
            Ok(records) => return records,
            Err(error) => tracing::warn!("cannot list {resource}: {error}"),
        }
        tokio::time::sleep(LIST_AGAIN).await;
    }
}

async fn list_waves(
    host: &Cluster,
    selector: &str,
    places: &[(Arc<RunningType>, String)],
) -> Result<Vec<(Key, Meta)>, Error> {
    let mut all = Vec::new();
    for (kind, namespace) in places {
        let api = host.api(&kind.spec.federated, namespace.as_str());
        let objects: Vec<Partial> = api.metadata_only().labelled(selector).list_served().await?;
        all.extend(objects.into_iter().map(|Partial { metadata, .. }| {
            (
                Key::new(&kind.name, &metadata.namespace, &metadata.name),
                metadata,
            )
        }));
    }
    Ok(all)
}

async fn measured_visit(host: &Cluster, member: &MemberClient, visit: &Visit) -> VisitResult {
    let began = std::time::Instant::now();
    let measured = metrics::get().visit(&visit.kind.spec.federated.kind, VISITS_AT_ONCE);
    let target = match &visit.purpose {
        Purpose::Write(write) => &write.wanted.resource,
        _ => &visit.kind.spec.target,
    };
    let api = member.cluster.api(target, &*visit.key.namespace);
    let visitor = Visitor {
        host,
        member: &member.cluster,
        api: &api,
        kind: &visit.kind,
        name: &visit.name,
    };
    let result = match &visit.purpose {
        Purpose::Write(write) => visitor.write(write).await,
        Purpose::Stop(reason) => stopping::stop(&visitor, reason).boxed().await,
        Purpose::Start => stopping::start(&visitor).boxed().await,
        Purpose::Conclude(conclusion) => visitor.conclude(conclusion).boxed().await,
        Purpose::Delete(removal, basis, part) => {
            let deletion = Some((&**removal, &member.evidence_reader));
            let removed = removal::remove(&visitor, deletion, basis).boxed().await;
            visitor.leave(part.as_deref(), removed).boxed().await
        }
        Purpose::Unlabel(basis) => removal::remove(&visitor, None, basis).boxed().await,
    };
    measured.end(
        !matches!(result, VisitResult::Failed { .. }),
        began.elapsed(),
    );
    if let Some(operation) = result.operation() {
        let action = match operation {
            Operation::Create => "create",
            Operation::Adopt | Operation::Update | Operation::Stop | Operation::Unlabel => "update",
            Operation::Delete => "delete",
        };
        metrics::get().operated(action, began.elapsed());
    }
    result
}

async fn write_object(
    host: &Cluster,
    key: &Key,
    kind: &Resource,
    write: ObjectWrite,
) -> Result<Meta, Error> {
    let api = host.api(kind, &*key.namespace).metadata_only();
    let stored: Partial = match write {
        ObjectWrite::Finalizers(object) => api.replace(&key.name, &object).await?,
        ObjectWrite::Status(write) => api.replace_status(kind, &write.0, &write.1).await?,
    };
    Ok(stored.metadata)
}

/// Says whether all were stored.
async fn write_policy_statuses(
    host: &Cluster,
    writes: Vec<(Resource, Meta, PolicyStatus)>,
) -> bool {
    let mut all = true;
    for (kind, policy, status) in writes {
        let api = host.api(&kind, policy.namespace.as_str());
        if let Err(error) = api.replace_status::<Ignored>(&kind, &policy, &status).await {
            tracing::debug!(
                "cannot store the status of {} {}: {error}",
                kind.kind,
                policy.key()
            );
            all = false;
        }
    }
    all
}
