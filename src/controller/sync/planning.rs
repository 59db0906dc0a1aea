//! Feeding the planner, and keeping of its result no more than it takes to recognise the wanted copies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    Engine, Name, Until,
    lane::{Lane, Load},
    tracked::{Key, Planned, Tracked},
};
use crate::{
    api::{
        federated::{FederatedObject, FederatedSpec},
        kinds, names,
    },
    controller::events::Event,
    plan::{
        self, Dependency, Intent, Observed, Plan, Refusal, SpecVersions, Subject, Wanted, World,
        outage::Outage, services::Backend,
    },
};
use jiff::Timestamp;

impl Engine {
    /// Brings an object's plan up to date, and marks the objects whose plans follow from it.
    pub(super) fn plan(&mut self, key: &Key, now: Instant) {
        let Some(kind) = self.kind(&key.kind).filter(|kind| self.can_plan(kind)) else {
            return;
        };
        let is_namespace = kind.spec.is_namespaces();
        if kind.spec.target.namespaced
            && let Some(namespace) = self.namespace_of(key)
        {
            self.plan(&namespace, now);
        }

        let Some(tracked) = self.objects.get_mut(key) else {
            return;
        };
        let expired = tracked
            .planned
            .as_ref()
            .and_then(|planned| planned.expires)
            .is_some_and(|expires| expires <= now);
        if !std::mem::take(&mut tracked.plan_is_stale) && !expired {
            return;
        }
        // A first decision is acted on before it is stored, and must hold from then on.
        let first_decision = tracked.plan().and_then(|plan| plan.ruling.decision.clone());
        let lent = tracked
            .object
            .as_mut()
            .filter(|object| object.status.scheduling.is_none())
            .map(|object| object.status.scheduling = first_decision)
            .is_some();
        let (planned, dependencies) = self.make_plan(key, now).unzip();
        let Some(tracked) = self.objects.get_mut(key) else {
            return;
        };
        if let Some(object) = tracked.object.as_mut().filter(|_| lent) {
            object.status.scheduling = None;
        }
        let old = std::mem::replace(&mut tracked.planned, planned);
        forget_trouble_with_old_copies(tracked, old.as_ref());
        self.timers.extend(
            tracked
                .planned
                .as_ref()
                .and_then(|planned| planned.expires)
                .map(|at| (at, key.clone())),
        );

        let limits = |planned: Option<&Planned>| {
            planned.map(|planned| (planned.plan.members.clone(), planned.plan.problem.clone()))
        };
        if is_namespace && limits(old.as_ref()) != limits(tracked.planned.as_ref()) {
            self.contents_of(&key.namespace)
                .into_iter()
                .for_each(|key| self.replan(key));
        }
        self.replan_services(key, old.as_ref().map(|old| &*old.plan));
        self.take_along(
            key,
            old.map(|old| old.takes_along).unwrap_or_default(),
            dependencies.unwrap_or_default(),
        );
        self.consult(key, now);
        self.warn_of_what_is_ignored(key);
    }

    /// When a first decision stops waiting for a member that is neither ready nor known to be lost.
    fn patience_ends(&self, lane: &Lane) -> Option<Instant> {
        let check = &self.context.config.cluster_health_check;
        let probes = u32::try_from(check.failure_threshold).unwrap_or(u32::MAX);
        let is_in_doubt = lane.connection.is_none()
            && lane.member.lost_since().is_none()
            && self.until == Until::Stopped;
        lane.since
            .checked_add((check.period.0 + check.timeout.0).saturating_mul(probes))
            .filter(|_| is_in_doubt)
    }

    /// The Services that go where a workload goes follow its new plan.
    fn replan_services(&mut self, workload: &Key, old: Option<&Plan>) {
        let new = self
            .objects
            .get(workload)
            .and_then(|tracked| tracked.plan());
        let leading = [old, new].map(|plan| plan.filter(|plan| plan.takes_along_under.is_some()));
        let [was, is] =
            leading.map(|plan| plan.map(|it| (&it.members, &it.takes_along_under, &it.pod_labels)));
        if was == is {
            return;
        }
        let selects_it = |key: &Key| {
            let service = self.objects.get(key).and_then(|tracked| tracked.plan());
            service.is_some_and(|service| {
                leading
                    .iter()
                    .flatten()
                    .any(|it| service.pod_selector.selects(&it.pod_labels))
            })
        };
        let mut services = self.keys(
            &kinds::SERVICE.to_string().into(),
            Some(&workload.namespace),
        );
        services.retain(selects_it);
        services.into_iter().for_each(|key| self.replan(key));
    }

    /// Only a policy that takes dependencies along makes a Service's plan depend on its workloads.
    fn followed_backends(&self, key: &Key, subject: &Subject) -> Vec<Backend<'_>> {
        let policy = || self.policies.current().governing(subject.object);
        if subject.kind.target.is(&kinds::SERVICE)
            && policy().is_some_and(|it| it.spec.propagate_dependencies)
        {
            self.backends(key, &plan::pod_selector(subject.kind, subject.spec))
        } else {
            Vec::new()
        }
    }

    pub(super) fn namespace_of(&self, key: &Key) -> Option<Key> {
        let (kind, _) = self.kinds.as_ref()?.get_key_value(names::NAMESPACES_TYPE)?;
        Some(Key {
            kind: kind.clone(),
            namespace: key.namespace.clone(),
            name: key.namespace.clone(),
        })
    }

    fn world(&self) -> World<'_> {
        World {
            scope: self.context.config.scope,
            members: &self.members,
            policies: self.policies.current(),
            absences: &self.absences,
            failover: self.until == Until::Stopped,
        }
    }

    fn with_subject<T>(
        &self,
        key: &Key,
        object: &FederatedObject,
        spec: &FederatedSpec,
        work: impl FnOnce(&Subject) -> T,
    ) -> Option<T> {
        let kind = &self.kind(&key.kind)?.spec;
        let namespace = self
            .namespace_of(key)
            .filter(|_| kind.target.namespaced)
            .and_then(|namespace| self.objects.get(&namespace)?.plan());
        let needed_in: BTreeSet<_> = self
            .needs
            .get(key)
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten()
            .cloned()
            .collect();
        Some(work(&Subject {
            kind,
            object,
            spec,
            namespace,
            has_preference: self.policies.has_preference(object),
            needed_in: &needed_in,
            backends: &[],
        }))
    }

    fn make_plan(&self, key: &Key, now: Instant) -> Option<(Planned, Vec<Dependency>)> {
        let (tracked, world) = (self.objects.get(key)?, self.world());
        let object = tracked.object.as_ref()?;
        let (spec, unreadable) = match object.read_spec() {
            Ok(spec) => (spec, None),
            Err(error) => (
                FederatedSpec::default(),
                Some(Plan::failed(&world, object, error.to_string())),
            ),
        };
        self.with_subject(key, object, &spec, |subject| {
            let plan = unreadable.unwrap_or_else(|| {
                let backends = &self.followed_backends(key, subject);
                plan::plan(
                    &world,
                    &Subject {
                        backends,
                        ..*subject
                    },
                    &self.observed(key, tracked, now),
                )
            });
            let (mut cleans_itself, mut last): (_, Option<(Wanted, Arc<Intent>)>) = (false, None);
            let selected = self.lanes.iter().filter(|(name, _)| plan.selects(name));
            let mut intend = |lane: &Lane| -> Result<_, Refusal> {
                let wanted = plan.wanted(&world, subject, &lane.member)?;
                cleans_itself |= wanted.cleans_itself();
                // Most members get the same copy.
                let same = last
                    .take()
                    .filter(|(last, _)| last.edits == wanted.edits && last.object == wanted.object);
                let intent =
                    same.map_or_else(|| Arc::new(Intent::of(&wanted)), |(_, intent)| intent);
                Ok(last.insert((wanted, intent)).1.clone())
            };
            let intents = selected
                .map(|(name, lane)| (name.clone(), intend(lane)))
                .collect();
            let dependencies = plan.dependencies(&world, subject);
            let expires = plan.ruling.recheck_in.map(|wait| now + wait);
            let patience = self
                .lanes
                .values()
                .filter(|_| plan.ruling.awaits_members)
                .filter_map(|lane| self.patience_ends(lane));
            let expires = patience.filter(|end| *end > now).chain(expires).min();
            let mut plan = plan;
            plan.ruling.explanation = Vec::new();
            plan.ruling.left_out = BTreeMap::new();
            let may_follow =
                plan::scheduling::can_follow(&subject.kind.target) && !spec.lists_members();
            let versions = SpecVersions::of(object, &spec);
            (
                Planned {
                    plan: Arc::new(plan),
                    versions,
                    intents,
                    cleans_itself,
                    may_follow,
                    takes_along: Vec::new(),
                    expires,
                },
                dependencies,
            )
        })
    }

    fn observed<'a>(&'a self, key: &Key, tracked: &'a Tracked, now: Instant) -> Observed<'a> {
        let answer = tracked
            .consultation
            .as_ref()
            .and_then(|consultation| consultation.answer.as_ref());
        let mut observed = Observed {
            answer: answer.map(|(answer, _)| answer),
            ..Observed::default()
        };
        for (name, lane) in &self.lanes {
            if lane.connection.is_none() {
                observed
                    .outages
                    .insert(name, Outage::of(&lane.member, Timestamp::now()));
            }
            let is_listing = lane
                .caches
                .get(&key.kind)
                .is_some_and(|cache| matches!(cache.load, Load::Loading));
            if is_listing || self.patience_ends(lane).is_some_and(|end| now < end) {
                observed.unheard.insert(name);
            }
            let slot = tracked.slot(name).filter(|_| lane.is_loaded(&key.kind));
            if let Some(seen) = slot.and_then(|slot| slot.seen.as_ref()) {
                let replicas = seen.health.replicas;
                observed
                    .asked_replicas
                    .insert(name, replicas.map_or(0, |it| it.wanted));
                observed
                    .ready_replicas
                    .extend(replicas.map(|it| (&**name, it.ready)));
            }
            observed.capacity.extend(
                lane.capacity
                    .iter()
                    .flatten()
                    .map(|capacity| (&**name, capacity)),
            );
        }
        observed
    }

    /// Builds again the copy that the current plan wants in a member.
    pub(super) fn wanted(&self, key: &Key, member: &Name) -> Option<Wanted> {
        let tracked = self.objects.get(key)?;
        let (object, plan, member) = (
            tracked.object.as_ref()?,
            tracked.plan()?,
            &self.lanes.get(member)?.member,
        );
        self.with_subject(key, object, &object.read_spec().ok()?, |subject| {
            plan.wanted(&self.world(), subject, member).ok()
        })?
    }

    fn take_along(&mut self, workload: &Key, before: Vec<Key>, dependencies: Vec<Dependency>) {
        let mut wanted: BTreeMap<Key, Vec<String>> =
            before.into_iter().map(|key| (key, Vec::new())).collect();
        for Dependency {
            target,
            name,
            member,
        } in dependencies
        {
            wanted
                .entry(Key::new(
                    &target.to_string().into(),
                    &workload.namespace,
                    &name,
                ))
                .or_default()
                .push(member);
        }
        for (key, members) in wanted {
            let workloads = self.needs.entry(key.clone()).or_default();
            let old = workloads.remove(workload).unwrap_or_default();
            if !members.is_empty() {
                workloads.insert(workload.clone(), members.clone());
                if let Some(planned) = self
                    .objects
                    .get_mut(workload)
                    .and_then(|tracked| tracked.planned.as_mut())
                {
                    planned.takes_along.push(key.clone());
                }
            } else if workloads.is_empty() {
                self.needs.remove(&key);
            }
            if old != members {
                self.replan(key);
            }
        }
    }

    fn warn_of_what_is_ignored(&mut self, key: &Key) {
        let Some(Tracked {
            object: Some(object),
            books,
            ..
        }) = self.objects.get_mut(key).map(|tracked| &mut **tracked)
        else {
            return;
        };
        if *key.kind == *names::NAMESPACES_TYPE && key.name != key.namespace {
            books.note(Event::warning(
                "InvalidName",
                "a FederatedNamespace must have the name of the namespace that it is in",
            ));
        } else if object.status.observed_generation != object.metadata.generation
            && has_template_finalizers(object)
        {
            books.note(Event::warning(
                "FinalizersNotSupported",
                "the finalizers of spec.template are not propagated",
            ));
        }
    }
}

fn has_template_finalizers(object: &FederatedObject) -> bool {
    let finalizers = || {
        object
            .read_spec()
            .ok()?
            .template?
            .get("metadata")?
            .get("finalizers")?
            .as_array()
            .map(Vec::len)
    };
    object
        .spec
        .as_ref()
        .is_some_and(|spec| spec.get().contains("finalizers"))
        && finalizers().is_some_and(|count| count > 0)
}

/// A new wanted copy gets a fresh start: no backoff, and no fight. A copy that was held is judged anew.
fn forget_trouble_with_old_copies(tracked: &mut Tracked, old: Option<&Planned>) {
    for slot in &mut tracked.slots {
        let [old, new] =
            [old, tracked.planned.as_ref()].map(|planned| planned?.intent(&slot.member));
        if old != new {
            (slot.failure, slot.fight) = (None, None);
        }
        slot.failure.take_if(|failure| failure.is_hold);
    }
}
