//! Feeding the planner, and marking the objects whose plans follow from a new one.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    planned::{Built, Planned},
    state::Fleet,
    tracked::Tracked,
};
use crate::{
    api::{
        code::Reason,
        federated::{FederatedObject, FederatedSpec},
        kinds,
        member::Member,
    },
    engine::{
        agenda::{Agenda, Item},
        event::Event,
        key::{Key, Name, keys_of},
        member::{MemberSync, Members},
        settings::Mode,
        task::Task,
        time::Now,
    },
    plan::{
        self, Dependency, LabelSet, Observed, Plan, SpecVersions, Subject, Verdict, Wanted,
        WantedDigest, outage::Outage, services::Backend,
    },
};

const PROBES_PER_CAPACITY: u32 = 3;

/// What the members must hear of a new plan.
pub struct Replanned {
    pub key: Key,
    /// Those whose wanted copy is another now.
    pub changed: Vec<Name>,
    /// How often to measure their free room, if the plan depends on it.
    pub measure_every: Option<Duration>,
}

impl Fleet {
    /// Brings an object's plan up to date, and first that of its FederatedNamespace.
    pub fn plan(&mut self, key: &Key, members: &Members, agenda: &mut Agenda) -> Vec<Replanned> {
        if !self.can_plan(&key.kind) {
            return Vec::new();
        }
        let is_inside = self
            .running_type(key)
            .is_some_and(|kind| kind.spec.target.namespaced);
        let namespace =
            is_inside.then(|| self.plan_one(&key.federated_namespace(), members, agenda));
        let own = self.plan_one(key, members, agenda);
        namespace.flatten().into_iter().chain(own).collect()
    }

    fn plan_one(&mut self, key: &Key, members: &Members, agenda: &mut Agenda) -> Option<Replanned> {
        let tracked = self.objects.get_mut(key)?;
        let expires = tracked.planned.as_ref().and_then(|planned| planned.expires);
        if !std::mem::take(&mut tracked.plan_is_stale)
            && expires.is_none_or(|time| time > agenda.now.instant)
        {
            return None;
        }
        let old = tracked.planned.take();

        // A first decision is acted on before it is stored, and must hold from then on.
        let stored = &mut tracked.object.status.scheduling;
        let is_lent = stored.is_none();
        if is_lent {
            *stored = old
                .as_ref()
                .and_then(|old| old.plan.ruling.decision.clone());
        }
        let (mut planned, dependencies) = self.make_plan(key, members, agenda.now)?;
        let tracked = self.objects.get_mut(key)?;
        if is_lent {
            tracked.object.status.scheduling = None;
        }

        if let Some(question) = &planned.plan.ruling.ask {
            let scheduler = self
                .policies
                .scheduler(&self.settings.system_namespace, &question.scheduler);
            let now = agenda.now.instant;
            let start =
                || agenda.start(Task::AskScheduler(key.clone(), question.clone(), scheduler));
            let retry = tracked
                .scheduler
                .get_or_insert_default()
                .ask(question, now, start);
            planned.expires = planned.expires.into_iter().chain(retry).min();
        } else if let Some(request) = &mut tracked.scheduler {
            request.withdraw();
        }
        if let Some(time) = planned.expires {
            agenda.add_at(time, Item::Object(key.clone()));
        }
        if let Some(warning) = warning_of_what_is_ignored(key, &tracked.object) {
            tracked.records.note(warning);
        }

        let is_another = |name: &&Name| {
            old.as_ref().and_then(|old| old.wanted_digest(name)) != planned.wanted_digest(name)
        };
        let period = self.settings.config.cluster_health_check.period.0;
        let replanned = Replanned {
            key: key.clone(),
            changed: members.keys().filter(is_another).cloned().collect(),
            measure_every: planned
                .plan
                .ruling
                .wants_capacity
                .then(|| period * PROBES_PER_CAPACITY),
        };
        match planned.plan.stamps.is_empty() {
            true => self.restarting.remove(key),
            false => self.restarting.insert(key.clone()),
        };
        tracked.planned = Some(Box::new(planned));
        self.staging_changed(
            old.as_ref().and_then(|it| it.plan.staging.as_deref()),
            key,
            agenda,
        );
        self.replan_what_follows(key, old.as_ref().map(|old| &old.plan), dependencies, agenda);
        Some(replanned)
    }

    /// Marks the contents of a namespace, what follows a workload, and the workloads that a setting restarts.
    pub(super) fn replan_what_follows(
        &mut self,
        key: &Key,
        old: Option<&Plan>,
        dependencies: Vec<Dependency>,
        agenda: &mut Agenda,
    ) {
        let mut followers = self.dependencies.set(key, dependencies);
        let new = self.objects.get(key).and_then(|tracked| tracked.plan());
        let [were, are] = [old, new].map(|plan| plan.map(|plan| (&plan.members, &plan.problem)));
        if key.is_of_namespaces() && were != are {
            followers.extend(self.contents_of(&key.namespace));
        }
        followers.extend(self.services_following(key, [old, new]));
        followers.extend(self.autoscalers_of(key).map(|(key, _)| key.clone()));
        followers.extend(self.restarted_by(key));
        for key in followers {
            self.replan(key, agenda);
        }
    }

    fn services_following(&self, workload: &Key, plans: [Option<&Plan>; 2]) -> Vec<Key> {
        // A Service also stays while its workload is leaving, whether or not a policy sends it along.
        let has_moved = matches!(plans, [Some(old), Some(new)] if old.members != new.members);
        let leading =
            plans.map(|plan| plan.filter(|plan| has_moved || plan.takes_along_under.is_some()));
        let [was, is] =
            leading.map(|plan| plan.map(|it| (&it.members, &it.takes_along_under, &it.pod_labels)));
        if was == is {
            return Vec::new();
        }
        let selects_it = |service: &Plan| {
            leading
                .iter()
                .flatten()
                .any(|it| service.pod_selector.selects(&it.pod_labels))
        };
        let mut services = keys_of(
            &self.objects,
            &kinds::SERVICE.to_string().into(),
            Some(&workload.namespace),
        );
        services.retain(|key| {
            self.objects
                .get(key)
                .and_then(|it| it.plan())
                .is_some_and(selects_it)
        });
        services
    }

    /// The workloads that a Service selects.
    pub(super) fn backends(&self, service: &Key, selector: &LabelSet) -> Vec<Backend<'_>> {
        let neighbours = self
            .contents_of(&service.namespace)
            .into_iter()
            .filter_map(|key| {
                let tracked = self.objects.get(&key)?;
                Some(Backend {
                    object: &tracked.object,
                    plan: tracked.plan()?,
                })
            });
        neighbours
            .filter(|it| selector.selects(&it.plan.pod_labels))
            .collect()
    }

    fn with_subject<T>(
        &self,
        key: &Key,
        object: &FederatedObject,
        spec: &FederatedSpec,
        work: impl FnOnce(&Subject) -> T,
    ) -> Option<T> {
        let kind = &self.running_type(key)?.spec;
        let namespace = kind
            .target
            .namespaced
            .then(|| self.objects.get(&key.federated_namespace()));
        Some(work(&Subject {
            kind,
            object,
            spec,
            namespace: namespace.flatten().and_then(|tracked| tracked.plan()),
            has_preference: self.policies.has_preference(object),
            needed_in: &self.dependencies.members_needing(key),
            autoscaled_from: self
                .autoscalers_of(key)
                .next()
                .map(|(_, it)| it.min_replicas),
            backends: &[],
        }))
    }

    fn make_plan(
        &self,
        key: &Key,
        members: &Members,
        now: Now,
    ) -> Option<(Planned, Vec<Dependency>)> {
        let tracked = self.objects.get(key)?;
        let (world, object) = (self.world(), &tracked.object);
        let (spec, unreadable) = match object.read_spec() {
            Ok(spec) => (spec, None),
            Err(error) => (FederatedSpec::default(), Some(error.to_string())),
        };
        self.with_subject(key, object, &spec, |subject| {
            let mut plan = match unreadable {
                Some(cause) => Plan::failed(&world, object, cause),
                None => {
                    let backends = &self.followed_backends(key, subject);
                    plan::plan(
                        &world,
                        &Subject {
                            backends,
                            ..*subject
                        },
                        &self.observed(key, tracked, members, now),
                    )
                }
            };
            plan.stamps = plan.stamps(&world, subject, |target, name, member| {
                self.setting(key, target, name, member)
            });
            let dependencies = plan.dependencies(&world, subject);
            let recheck = plan.ruling.recheck_in.map(|wait| now.instant + wait);
            let awaited = members.values().filter(|_| plan.ruling.awaits_members);
            let patience = awaited
                .filter_map(|member| self.patience_ends(member))
                .filter(|end| *end > now.instant);
            let expires = patience.chain(recheck).min();
            // Only `explain` shows these.
            plan.ruling.explanation = Vec::new();
            plan.ruling.left_out.clear();
            let digests = self.digests(&plan, subject, members);
            let versions = SpecVersions::of(object, &spec);
            (
                Planned {
                    plan,
                    versions,
                    digests,
                    expires,
                },
                dependencies,
            )
        })
    }

    fn digests(&self, plan: &Plan, subject: &Subject, members: &Members) -> Vec<(Name, Built)> {
        let world = self.world();
        // Most members get the template as it is, but for their share of the replicas.
        let mut plain: BTreeMap<Option<i64>, Built> = BTreeMap::new();
        let mut digests = Vec::with_capacity(plan.selected().count());
        for (name, member) in members {
            let Some(Verdict::Selected { replicas, .. }) = plan.members.get(&**name) else {
                continue;
            };
            let build = || match plan.wanted(&world, subject, member.record()) {
                Ok(wanted) => Ok(Arc::new(WantedDigest::of(&wanted))),
                Err(refusal) => Err(Box::new(refusal)),
            };
            let built = match plan.is_plain_in(&world, subject, member.record()) {
                true => plain.entry(*replicas).or_insert_with(build).clone(),
                false => build(),
            };
            digests.push((name.clone(), built));
        }
        digests
    }

    /// An autoscaler's workload. Only a policy that takes dependencies along makes a Service's plan depend on its own.
    fn followed_backends(&self, key: &Key, subject: &Subject) -> Vec<Backend<'_>> {
        let policy = || self.policies.current().governing(subject.object);
        if subject.kind.target.is(&kinds::SERVICE)
            && policy().is_some_and(|it| it.spec.propagate_dependencies)
        {
            self.backends(key, &plan::pod_selector(subject.kind, subject.spec))
        } else {
            Vec::from_iter(self.followed_workload(key))
        }
    }

    /// When a first decision stops waiting for a member that is neither ready nor known to be lost.
    pub(super) fn patience_ends(&self, member: &MemberSync) -> Option<Instant> {
        let is_in_doubt = member.connection().is_none() && member.record().lost_since().is_none();
        if !is_in_doubt || self.settings.mode == Mode::Once {
            return None;
        }
        let check = &self.settings.config.cluster_health_check;
        let probes = u32::try_from(check.failure_threshold).unwrap_or(u32::MAX);
        member
            .since()
            .checked_add((check.period.0 + check.timeout.0).saturating_mul(probes))
    }

    fn observed<'a>(
        &self,
        key: &Key,
        tracked: &'a Tracked,
        members: &'a Members,
        now: Now,
    ) -> Observed<'a> {
        let answer = tracked
            .scheduler
            .as_ref()
            .and_then(|request| request.answer());
        let mut observed = Observed {
            answer,
            ..Observed::default()
        };
        for (name, member) in members {
            if member.connection().is_none() {
                observed
                    .outages
                    .insert(name, Outage::of(member.record(), now.date));
            }
            if member.is_listing(&key.kind)
                || self
                    .patience_ends(member)
                    .is_some_and(|end| now.instant < end)
            {
                observed.unheard.insert(name);
            }
            if let Some(sighting) = member.sighting(key) {
                let replicas = sighting.health.replicas;
                observed
                    .asked_replicas
                    .insert(name, replicas.map_or(0, |it| it.wanted));
                observed
                    .ready_replicas
                    .extend(replicas.map(|it| (&**name, it.ready)));
            }
            observed
                .capacity
                .extend(member.capacity().map(|capacity| (&**name, capacity)));
        }
        observed
    }

    /// Builds again the copy that the current plan wants in a member.
    pub(super) fn wanted(&self, key: &Key, member: &Member) -> Option<Wanted> {
        let tracked = self.objects.get(key)?;
        let (plan, spec) = (tracked.plan()?, tracked.object.read_spec().ok()?);
        let build = |subject: &Subject| plan.wanted(&self.world(), subject, member).ok();
        self.with_subject(key, &tracked.object, &spec, build)?
    }
}

fn warning_of_what_is_ignored(key: &Key, object: &FederatedObject) -> Option<Event> {
    if key.is_of_namespaces() && key.name != key.namespace {
        let rule = "a FederatedNamespace must have the name of the namespace that it is in";
        return Some(Event::warning(Reason::InvalidName, rule));
    }
    let is_new = object.status.observed_generation != object.metadata.generation;
    (is_new && has_template_finalizers(object)).then(|| {
        Event::warning(
            Reason::FinalizersNotSupported,
            "the finalizers of spec.template are not propagated",
        )
    })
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
