//! Going through the members: one list for each member and type, and dry runs only where the list leaves doubt.

use std::collections::BTreeMap;

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all},
    stream,
};
use serde_json::value::RawValue;

use super::{
    comparison::{Comparison, Gap},
    dry_run::DryRun,
    finding::{Finding, State},
    live::{Live, Runs},
};
use crate::{
    api::names,
    client::{
        Progress, Session,
        host::LISTS_AT_ONCE,
        members::{Link, Members},
    },
    cluster::{self, Cluster},
    plan::{
        health::Judge,
        preview::{Collection, Planned, Snapshot},
        wrapping::sources::{Skip, inherits_its_labels, skip},
    },
};

const DRY_RUNS_AT_ONCE: usize = 4;

/// What to report beside the copies of the given objects.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// The objects that no federated object accounts for: strays, and unmanaged ones.
    pub ownerless: bool,
    /// The health, replicas and images of each copy.
    pub runs: bool,
}

/// One type in one member.
struct Survey<'a, 'b> {
    snapshot: &'a Snapshot,
    host: &'a Cluster,
    link: &'a Link,
    collection: &'a Collection,
    plans: &'b [&'a Planned<'a>],
    extras: Extras,
    progress: &'b dyn Progress,
}

/// Compares `plans`, which are some or all of the snapshot's, with the members.
pub async fn compare<'a>(
    session: &Session,
    snapshot: &'a Snapshot,
    plans: &'a [Planned<'a>],
    members: &'a Members,
    extras: Extras,
) -> Comparison<'a> {
    let progress = session.progress(
        "Comparing",
        Some((plans.len() * members.links.len()) as u64),
    );
    let mut types = Vec::new();
    for collection in &snapshot.collections {
        let kind = &collection.kind;
        let is_in_reach = snapshot.namespace.is_none() || kind.federated.namespaced;
        let is_known = is_in_reach && snapshot.propagates(kind) && collection.unlisted.is_none();
        let plans: Vec<_> = plans
            .iter()
            .filter(|planned| planned.kind == kind)
            .collect();
        if is_known && (extras.ownerless || !plans.is_empty()) {
            types.push((collection, plans));
        }
    }
    let mut lanes = Vec::new();
    for link in &members.links {
        let mut surveys = Vec::new();
        for (collection, plans) in &types {
            let survey = Survey {
                snapshot,
                host: &members.host,
                link,
                collection,
                plans,
                extras,
                progress: &*progress,
            };
            surveys.push(survey.run());
        }
        lanes.push(a_few_at_once(surveys, LISTS_AT_ONCE));
    }
    let parts = join_all(lanes).await;
    Comparison::of(snapshot, parts.into_iter().flatten())
}

/// Boxed, since the compiler cannot otherwise tell that a future which collects borrowed results is `Send`.
fn a_few_at_once<'a, T: Send + 'a>(
    work: Vec<impl Future<Output = T> + Send + 'a>,
    limit: usize,
) -> BoxFuture<'a, Vec<T>> {
    stream::iter(work).buffer_unordered(limit).collect().boxed()
}

impl<'a> Survey<'a, '_> {
    /// Copies that are proven to be in sync are dropped page by page; only the others are kept for a closer look.
    async fn run(self) -> Comparison<'a> {
        let judge = Judge::new(&self.collection.kind);
        let mut result = Comparison::default();
        let mut unseen: BTreeMap<_, _> = self
            .plans
            .iter()
            .map(|planned| (planned.copy_key(), *planned))
            .collect();
        let mut doubtful = Vec::new();
        let mut sort = |live: Live| {
            let Some(planned) = unseen.remove(&live.metadata.key()) else {
                let ownerless = self.ownerless(&live);
                return result.findings.extend(ownerless.map(|finding| Finding {
                    runs: self.runs(&live, &judge),
                    ..finding
                }));
            };
            match self.dry_run(planned).at_a_glance(&live) {
                Some(finding) => {
                    self.progress.advance(1);
                    result.findings.push(Finding {
                        runs: self.runs(&live, &judge),
                        ..finding
                    });
                }
                None => doubtful.push((planned, Some(live))),
            }
        };
        match self.link.call(|member| self.list(member, &mut sort)).await {
            // A type that the member does not serve has no objects there.
            Err(error) if !error.is_not_found() => {
                self.add_gap(&mut result, unseen.into_values().collect(), &error)
            }
            _ => doubtful.extend(unseen.into_values().map(|planned| (planned, None))),
        }
        let examinations: Vec<_> = doubtful
            .into_iter()
            .map(|(planned, live)| self.examine(planned, live, &judge))
            .collect();
        let found = a_few_at_once(examinations, DRY_RUNS_AT_ONCE).await;
        result.findings.extend(found.into_iter().flatten());
        self.settle_health(&mut result.findings, &judge).await;
        result
    }

    async fn list(
        &self,
        member: &Cluster,
        each: &mut (dyn FnMut(Live) + Send),
    ) -> Result<(), cluster::Error> {
        let mut api = member.api(&self.collection.kind.target, self.namespace());
        if !self.extras.ownerless {
            api = api.labelled(names::MANAGED_SELECTOR);
        }
        let mut readable = Ok(());
        api.list_pages(|page: Vec<Box<RawValue>>| {
            for json in page {
                match Live::read(member, json) {
                    Ok(live) => each(live),
                    Err(error) => readable = Err(error),
                }
            }
        })
        .await?;
        readable
    }

    /// That of the narrowest list which has all that is asked for.
    fn namespace(&self) -> Option<&str> {
        if self.snapshot.namespace.is_some() || self.extras.ownerless {
            return self.snapshot.namespace.as_deref();
        }
        let mut namespaces = self
            .plans
            .iter()
            .map(|planned| planned.object.metadata.namespace.as_str());
        let first = namespaces.next()?;
        namespaces.all(|other| other == first).then_some(first)
    }

    fn dry_run(&self, planned: &'a Planned<'a>) -> DryRun<'a> {
        DryRun {
            host: self.host,
            link: self.link,
            planned,
        }
    }

    async fn examine(
        &self,
        planned: &'a Planned<'a>,
        live: Option<Live>,
        judge: &Judge,
    ) -> Option<Finding<'a>> {
        let namesake = live.as_ref().and_then(|live| self.unmanaged(live));
        let runs = live.as_ref().and_then(|live| self.runs(live, judge));
        let finding = Box::pin(self.dry_run(planned).examine(live))
            .await
            .or(namesake);
        self.progress.advance(1);
        Some(Finding { runs, ..finding? })
    }

    fn runs(&self, live: &Live, judge: &Judge) -> Option<Box<Runs>> {
        self.extras
            .runs
            .then(|| live.runs(&self.collection.kind.target, judge))?
    }

    async fn settle_health(&self, findings: &mut [Finding<'a>], judge: &Judge) {
        for finding in findings {
            if let Some(runs) = &mut finding.runs
                && runs.is_doubtful()
            {
                let settled = self.link.call(|member| async move {
                    runs.settle(judge, member).await;
                    Ok(())
                });
                if settled.await.is_err() {
                    return;
                }
            }
        }
    }

    fn ownerless(&self, live: &Live) -> Option<Finding<'a>> {
        let kind = &self.collection.kind;
        let owner = kind.owner_of(&live.metadata);
        let is_in_reach = self
            .snapshot
            .namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == owner.namespace);
        if !self.extras.ownerless || !is_in_reach || self.collection.objects.contains_key(&owner) {
            return None;
        }
        if !live.metadata.is_managed() {
            return self.unmanaged(live);
        }
        if inherits_its_labels(&kind.target, &live.metadata) {
            return None;
        }
        let mut metadata = Box::new(live.metadata.clone());
        metadata.annotations.clear();
        Some(Finding {
            metadata: Some(metadata),
            ..Finding::new(kind, live.metadata.key(), &self.link.name, State::Stray)
        })
    }

    /// What a cluster or a controller makes for itself is no finding.
    fn unmanaged(&self, live: &Live) -> Option<Finding<'a>> {
        let kind = &self.collection.kind;
        let metadata = &live.metadata;
        let confinement = self
            .snapshot
            .config
            .confinement(&self.snapshot.system_namespace);
        let is_federated = self.snapshot.is_federated(&metadata.namespace)
            || confinement == Some(&metadata.namespace);
        if !self.extras.ownerless || !is_federated || metadata.is_managed() {
            return None;
        }
        match skip(&kind.target, metadata, live.value().as_object()?) {
            Some(Skip::Owned | Skip::Generated) => None,
            _ => Some(Finding::new(
                kind,
                metadata.key(),
                &self.link.name,
                State::Unmanaged,
            )),
        }
    }

    fn add_gap(
        &self,
        result: &mut Comparison<'a>,
        unseen: Vec<&'a Planned<'a>>,
        error: &cluster::Error,
    ) {
        let member = &self.link.name;
        let is_whole_member = error.is_unreachable() || error.code() == Some(401);
        result.gaps.push(Gap {
            member: Some(member.clone()),
            kind: (!is_whole_member).then(|| self.collection.kind.name()),
            cause: error.cause.to_string(),
        });
        self.progress.advance(unseen.len() as u64);
        for planned in unseen {
            if planned.concerns(member) {
                let unknown = Finding::of(planned, member, State::Unknown).noting(&error.cause);
                result.findings.push(Finding {
                    is_in_gap: true,
                    ..unknown
                });
            }
        }
    }
}
