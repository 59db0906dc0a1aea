//! No pass overlaps an update or a hook: none begins while one is under way, and one that comes later makes it void.

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{
        Resource, consistency::Consistency, decode, installation::Link, kinds, moves::ObjectName,
        names,
    },
    controller::moves::work::Work,
    plan::{
        data::{
            pass::{Fingerprint, Objection},
            refusals,
            relocation::copy_in,
        },
        preview::Planned,
        scheduling::{dependencies, is_workload},
    },
};

/// An object in the source, as it was when the pass began.
#[derive(Serialize, Deserialize)]
struct Watched {
    /// Without a kind, it is the ConfigMap in which the member remembers an application's hooks.
    object: ObjectName,
    was: Fingerprint,
}

impl Work<'_> {
    pub(super) fn check_at_rest(&self, plans: &[Planned]) -> Result<()> {
        let from = &self.status.from;
        let stops = self.standby_request().consistency == Consistency::Stop;
        for planned in self.revision_in(plans) {
            refusals::check_at_rest(planned, from).with_context(|| planned.title())?;
            if stops && is_being_judged(planned, from) {
                bail!(Objection::void(format!(
                    "a rollout is judging {} in {from}, which a stop would upset",
                    planned.title()
                )));
            }
        }
        Ok(())
    }

    pub(super) async fn baseline(&self, plans: &[Planned<'_>]) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for planned in self.revision_in(plans) {
            objects.push(ObjectName::of(planned));
            if let Ok(Some(link)) = Link::of(&planned.object.metadata)
                && link.namespace == planned.key().namespace
            {
                objects.push(ObjectName {
                    kind: String::new(),
                    name: link.config_map_name(),
                    namespace: link.namespace,
                });
            }
        }
        objects.sort();
        objects.dedup();
        let mut looks = Vec::new();
        for object in &objects {
            looks.push(self.fingerprint(object));
        }
        let found = try_join_all(looks).await?;
        let watched = objects.into_iter().zip(found);
        Ok(Vec::from_iter(
            watched.map(|(object, was)| json!(Watched { object, was })),
        ))
    }

    /// Is asked after the last read of the files.
    pub(super) async fn check_the_baseline(&self) -> Result<()> {
        let mut checks = Vec::new();
        for stored in &self.status.memory.baseline {
            let watched = decode(stored).context("status.memory.baseline is damaged")?;
            checks.push(self.check_unchanged(watched));
        }
        try_join_all(checks).await.map(drop)
    }

    async fn check_unchanged(&self, Watched { object, was }: Watched) -> Result<()> {
        let now = self.fingerprint(&object).await?;
        let has_stopped = self.status.memory.stopped_at.is_some();
        let from = &self.status.from;
        if now.continues(&was, &self.kind_of_copy(&object)?, has_stopped) {
            return Ok(());
        }
        bail!(Objection::void(if object.kind.is_empty() {
            format!("a release has reached {from} during the pass")
        } else {
            format!("{object} has changed in {from} during the pass")
        }))
    }

    async fn fingerprint(&self, object: &ObjectName) -> Result<Fingerprint> {
        let kind = self.kind_of_copy(object)?;
        let copies = self.source()?.api(&kind, object.namespace.as_str());
        let live = copies.get::<Value>(&object.name).await?;
        let has_claims = self.status.workloads.contains(object);
        Ok(Fingerprint::of(&kind, live.as_ref(), has_claims))
    }

    fn kind_of_copy(&self, object: &ObjectName) -> Result<Resource> {
        if object.kind.is_empty() {
            return Ok(kinds::CONFIG_MAP);
        }
        Ok(self.kind(object)?.target.clone())
    }

    /// The pass's workloads, the tiers and hooks of their applications, and the settings that any of those name.
    fn revision_in<'p>(&self, plans: &'p [Planned<'p>]) -> Vec<&'p Planned<'p>> {
        let from = &self.status.from;
        let namespaces = self.namespaces();
        let mut beside = Vec::from_iter(plans);
        beside.retain(|planned| namespaces.contains(planned.object.metadata.namespace.as_str()));

        let app_of = |planned: &Planned| planned.object.metadata.labels.get(names::APP).cloned();
        let is_named = |planned: &Planned| {
            let name = ObjectName::of(planned);
            self.status.objects().any(|taken| *taken == name)
        };
        let named = beside.iter().filter(|planned| is_named(planned));
        let apps = Vec::from_iter(named.filter_map(|planned| app_of(planned)));
        let (mut revision, mut rest): (Vec<_>, Vec<_>) = beside.into_iter().partition(|planned| {
            let is_of_the_app = app_of(planned).is_some_and(|app| apps.contains(&app));
            (planned.plan.mounts_claims || is_workload(planned.kind, &planned.object))
                && (is_named(planned) || is_of_the_app)
                && !planned.object.metadata.is_terminating()
        });

        let mut settings = Vec::new();
        for planned in &revision {
            if let Ok(copy) = copy_in(planned, from) {
                settings.extend(dependencies(&planned.kind.target, &copy));
            }
        }
        settings.retain(|(kind, _)| kind.is(&kinds::CONFIG_MAP) || kind.is(&kinds::SECRET));
        rest.retain(|planned| {
            let mut settings = settings.iter();
            settings.any(|(kind, name)| planned.kind.target.is(kind) && planned.key().name == *name)
        });
        revision.extend(rest);
        revision
    }
}

fn is_being_judged(planned: &Planned, member: &str) -> bool {
    let staging = planned.plan.staging.as_ref();
    let ledger = staging.and_then(|staging| planned.snapshot.rollouts.ledgers.get(&staging.unit));
    ledger.is_some_and(|ledger| ledger.state.is_judging(member))
}
