//! Comparing plans with what the members hold: one list for each member and type, and dry runs where needed.

mod finding;
mod judge;

use std::{cell::RefCell, collections::HashMap};

use futures::{StreamExt, future::join_all, stream};
use indicatif::ProgressBar;
use judge::{Judge, Live};
use serde_json::value::RawValue;

use crate::client::{
    host::LISTS_AT_ONCE,
    members::{Link, Members},
};
use crate::{
    api::{Labels, Meta, names},
    cluster,
    commands::Ui,
    plan::{
        health,
        preview::{Collection, Planned, Snapshot},
        wrapping::sources::{Skip, inherits_its_labels, skip},
    },
};

pub use finding::{Finding, Gap, State, unified};

const DRY_RUNS_AT_ONCE: usize = 4;

/// What to report beside the copies of the given objects.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub strays: bool,
    pub unmanaged: bool,
    /// The health, replicas and images of each copy.
    pub runs: bool,
}

#[derive(Default)]
pub struct Comparison<'a> {
    /// By type, object and member. There is none where an object neither is nor should be.
    pub findings: Vec<Finding<'a>>,
    pub gaps: Vec<Gap>,
}

impl Comparison<'_> {
    pub fn sort(&mut self) {
        let order = |it: &Finding| {
            (
                !it.kind.is_namespaces(),
                it.kind.target.kind.clone(),
                it.key.clone(),
                it.member.to_owned(),
            )
        };
        self.findings.sort_by_cached_key(order);
        self.gaps.sort();
        self.gaps.dedup();
    }
}

/// The enabled types whose federated objects the host did not list.
pub fn unlisted(snapshot: &Snapshot) -> Vec<Gap> {
    let collections = snapshot
        .collections
        .iter()
        .filter(|collection| snapshot.propagates(&collection.kind));
    collections
        .filter_map(|it| {
            Some(Gap {
                member: None,
                kind: Some(it.kind.name()),
                cause: it.unlisted.as_ref()?.to_string(),
            })
        })
        .collect()
}

/// Compares `plans`, which are some or all of the snapshot's, with the members, and shows a progress bar meanwhile.
pub async fn compare<'a>(
    ui: &Ui,
    snapshot: &'a Snapshot,
    plans: &'a [Planned<'a>],
    members: &'a Members,
    extras: Extras,
) -> Comparison<'a> {
    let run = Run {
        snapshot,
        extras,
        progress: ui.progress(
            "Comparing",
            Some((plans.len() * members.links.len()) as u64),
        ),
        result: RefCell::new(Comparison {
            findings: Vec::new(),
            gaps: unlisted(snapshot),
        }),
    };
    let in_reach = |it: &&Collection| snapshot.namespace.is_none() || it.kind.federated.namespaced;
    let collections = snapshot
        .collections
        .iter()
        .filter(|it| snapshot.propagates(&it.kind) && it.unlisted.is_none());
    let work: Vec<(_, Vec<_>)> = (collections.filter(in_reach))
        .map(|collection| {
            (
                collection,
                plans
                    .iter()
                    .filter(|planned| *planned.kind == collection.kind)
                    .collect::<Vec<_>>(),
            )
        })
        .filter(|(_, plans)| !plans.is_empty() || extras.strays || extras.unmanaged)
        .collect();
    let lanes = members
        .links
        .iter()
        .filter_map(|link| Some((link, snapshot.member(&link.name)?)));
    join_all(lanes.map(async |(link, member)| {
        let judge = Judge {
            host: &members.host,
            link,
            member,
        };
        stream::iter(&work)
            .for_each_concurrent(LISTS_AT_ONCE, |(kind, plans)| {
                run.collection(judge, kind, plans)
            })
            .await;
    }))
    .await;
    let mut comparison = run.result.into_inner();
    comparison.sort();
    comparison
}

struct Run<'a> {
    snapshot: &'a Snapshot,
    extras: Extras,
    progress: ProgressBar,
    result: RefCell<Comparison<'a>>,
}

impl<'a> Run<'a> {
    /// Copies that are proven to be in sync are dropped page by page; only the others are kept for a closer look.
    async fn collection(
        &self,
        judge: Judge<'a>,
        collection: &'a Collection,
        plans: &[&'a Planned<'a>],
    ) {
        let mut unseen: HashMap<_, _> = plans
            .iter()
            .map(|planned| (planned.copy_key(), *planned))
            .collect();
        let mut doubtful = Vec::new();
        let health = health::Judge::new(&collection.kind);
        let runs = |live: &Live| {
            self.extras
                .runs
                .then(|| live.runs(&collection.kind.target, &health))?
        };
        let listed = self.list(judge.link, collection, plans, |live| {
            match unseen.remove(&live.metadata.key()) {
                Some(planned) => match judge.at_a_glance(planned, &live) {
                    Some(finding) => self.report(Some(Finding {
                        runs: runs(&live),
                        ..finding
                    })),
                    None => doubtful.push((planned, Some(live))),
                },
                None => {
                    let runs = runs(&live);
                    let finding = self.ownerless(judge.link, collection, live);
                    self.result
                        .borrow_mut()
                        .findings
                        .extend(finding.map(|it| Finding { runs, ..it }));
                }
            }
        });
        match listed.await {
            // A type that the member does not serve has no objects there.
            Err(error) if !error.is_not_found() => {
                self.report_gap(judge.link, collection, &error);
                let name = &judge.link.name;
                let unknown = |planned| {
                    Finding::of(planned, name, State::Unknown).noting(error.cause.to_string())
                };
                unseen.drain().for_each(|(_, planned)| {
                    self.report(planned.concerns(name).then(|| unknown(planned)))
                });
            }
            _ => doubtful.extend(unseen.into_values().map(|planned| (planned, None))),
        }
        let examine = async |(planned, live): (_, Option<Live>)| {
            let namesake = live
                .as_ref()
                .and_then(|live| self.unmanaged(judge.link, collection, live));
            let runs = live.as_ref().and_then(runs);
            let finding = judge.examine(planned, live).await.or(namesake);
            self.report(finding.map(|it| Finding { runs, ..it }));
        };
        stream::iter(doubtful)
            .for_each_concurrent(DRY_RUNS_AT_ONCE, examine)
            .await;
    }

    async fn list(
        &self,
        link: &Link,
        collection: &Collection,
        plans: &[&Planned<'_>],
        mut each: impl FnMut(Live),
    ) -> Result<(), cluster::Error> {
        // The narrowest list that has all that is asked for.
        let mut namespaces = plans
            .iter()
            .map(|planned| planned.object.metadata.namespace.as_str());
        let shared = namespaces
            .next()
            .filter(|first| namespaces.all(|other| other == *first));
        let wants_all = self.extras.strays || self.extras.unmanaged;
        let namespace = self
            .snapshot
            .namespace
            .as_deref()
            .or(shared.filter(|_| !wants_all));
        link.call(async |member| {
            let api = member.api(&collection.kind.target, namespace);
            let api = if self.extras.unmanaged {
                api
            } else {
                api.labelled(names::MANAGED_SELECTOR)
            };
            let mut readable = Ok(());
            api.list_pages(|page: Vec<Box<RawValue>>| {
                for item in page {
                    Live::read(member, item).map_or_else(|error| readable = Err(error), &mut each);
                }
            })
            .await?;
            readable
        })
        .await
    }

    fn ownerless(
        &self,
        link: &'a Link,
        collection: &'a Collection,
        live: Live,
    ) -> Option<Finding<'a>> {
        let (kind, owner) = (&collection.kind, collection.kind.owner_of(&live.metadata));
        let in_reach = self
            .snapshot
            .namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == owner.namespace);
        if !in_reach || collection.objects.contains_key(&owner) {
            return None;
        }
        if !live.metadata.is_managed() {
            return self.unmanaged(link, collection, &live);
        }
        let is_stray = self.extras.strays && !inherits_its_labels(&kind.target, &live.metadata);
        let finding =
            is_stray.then(|| Finding::new(kind, live.metadata.key(), &link.name, State::Stray))?;
        Some(Finding {
            metadata: Some(
                Meta {
                    annotations: Labels::new(),
                    ..live.metadata
                }
                .into(),
            ),
            ..finding
        })
    }

    /// What a cluster or a controller makes for itself is no finding.
    fn unmanaged(
        &self,
        link: &'a Link,
        collection: &'a Collection,
        live: &Live,
    ) -> Option<Finding<'a>> {
        let (kind, copy) = (&collection.kind, &live.metadata);
        let confinement = self
            .snapshot
            .config
            .confinement(&self.snapshot.system_namespace);
        let federated =
            self.snapshot.is_federated(&copy.namespace) || confinement == Some(&copy.namespace);
        if !self.extras.unmanaged || !federated || copy.is_managed() {
            return None;
        }
        let generated = matches!(
            skip(&kind.target, copy, live.value().as_object()?),
            Some(Skip::Owned | Skip::Generated)
        );
        (!generated).then(|| Finding::new(kind, copy.key(), &link.name, State::Unmanaged))
    }

    fn report(&self, finding: Option<Finding<'a>>) {
        self.progress.inc(1);
        self.result.borrow_mut().findings.extend(finding);
    }

    fn report_gap(&self, link: &Link, collection: &Collection, error: &cluster::Error) {
        let whole_member = error.is_unreachable() || error.code() == Some(401);
        self.result.borrow_mut().gaps.push(Gap {
            member: Some(link.name.clone()),
            kind: (!whole_member).then(|| collection.kind.name()),
            cause: error.cause.to_string(),
        });
    }
}
