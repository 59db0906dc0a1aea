//! What each member is to do about each object, and what a visit needs to know for that.

use super::{
    state::Fleet,
    tracked::{Phase, Propagating, Tracked},
};
use crate::{
    api::{config::Switch, kinds, names},
    engine::{
        basis::{Basis, Fact},
        goal::{DueVisit, Goal, Owner, Want},
        key::{Key, Name},
        member::{MemberSync, Members},
        settings::Mode,
        visit::{Action, Purpose, Replace, Visit, Write},
    },
    plan::{
        Hold, Proof, Verdict,
        copy::{Aim, aim},
        is_synced,
        removal::{
            FederatedNamespace, Removal,
            brake::Brake,
            departure::Departure,
            obstacle_to_replacing,
            replacements::{self, Running},
        },
        rollout::Tombstone,
        services::backend_is_leaving,
    },
};

impl Fleet {
    /// Works out where a planned object is in its life. All its members must then be given their goals.
    pub fn enter_phase(&mut self, key: &Key, members: &Members) {
        let phase = self
            .objects
            .get(key)
            .map(|tracked| self.phase_of(key, tracked, members));
        let (Some(phase), Some(tracked)) = (phase, self.objects.get_mut(key)) else {
            return;
        };
        if let (Phase::Propagating(_), Some(planned)) = (&phase, &tracked.planned) {
            tracked.records.align(&tracked.object, planned);
        }
        tracked.phase = phase;
    }

    fn phase_of(&self, key: &Key, tracked: &Tracked, members: &Members) -> Phase {
        let object = &tracked.object;
        let (Some(kind), Some(plan)) = (self.running_type(key), tracked.plan()) else {
            return Phase::Unplanned;
        };
        // A dependency's plan is not whole before the workloads that took it along have been planned.
        let mut needing = object
            .status
            .clusters
            .iter()
            .flat_map(|entry| &entry.needed_by);
        if !self.can_plan(&key.kind)
            || self.awaits_settings(key)
            || self.awaits_autoscalers(key, plan)
            || needing.any(|name| self.kinds.get(name).is_some_and(|it| it.is_loading()))
        {
            return Phase::Unplanned;
        }
        if !kind.spec.enabled
            || !is_synced(&kind.spec, &key.object(), &self.settings.system_namespace)
        {
            return Phase::Idle;
        }
        let decisions = object
            .status
            .scheduling
            .as_ref()
            .zip(plan.ruling.decision.as_ref());
        let is_redecided = decisions
            .is_some_and(|(old, new)| old.clusters != new.clusters && !old.clusters.is_empty());
        match (
            object.metadata.has_finalizer(names::SYNC_FINALIZER),
            object.metadata.is_terminating(),
        ) {
            (false, true) => return Phase::Idle,
            (false, false) => return Phase::NeedsFinalizer,
            (true, false) if is_redecided => return Phase::StoringDecision,
            (true, _) => {}
        }
        let running = |name: &str| {
            members
                .get(name)
                .map_or(Running::Unknown, |member| member.running(key))
        };
        let mut excluded = plan
            .members
            .iter()
            .filter(|(_, verdict)| matches!(verdict, Verdict::Excluded(_)));
        Phase::Propagating(Propagating {
            awaited: replacements::awaited(object, plan, running),
            is_leaving: excluded.any(|(name, _)| {
                object.status.entry(name).is_some() || matches!(running(name), Running::Copy { .. })
            }),
            status_is_stale: true,
            ..Propagating::default()
        })
    }

    pub fn goal<'a>(&'a self, key: &Key, member: &'a str) -> Goal<'a> {
        let Some(tracked) = self.objects.get(key) else {
            let grace = self.settings.grace_for_the_missing();
            return match self.settings.mode {
                Mode::Continuous if self.can_plan(&key.kind) => Goal::Ownerless(grace),
                _ => Goal::None,
            };
        };
        let owner = Owner {
            object: &tracked.object,
            urgency: tracked.urgency,
            is_recorded: tracked
                .records
                .versions()
                .is_some_and(|it| it.entry(member).is_some()),
        };
        self.want(key, tracked, member)
            .map_or(Goal::None, |want| Goal::Owned(owner, want))
    }

    fn want<'a>(&'a self, key: &Key, tracked: &'a Tracked, member: &'a str) -> Option<Want<'a>> {
        let (Phase::Propagating(propagating), Some(planned)) = (&tracked.phase, &tracked.planned)
        else {
            return None;
        };
        let brake = self.brakes.of(key, member).unwrap_or(Brake::Off);
        Some(match aim(&tracked.object, &planned.plan, member) {
            Aim::Write => match planned.wanted_digest(member)? {
                Ok(wanted_digest) => {
                    let versions = tracked.records.versions();
                    let proof = Proof::find(versions, member, &planned.versions, wanted_digest);
                    let hold = (proof == Proof::None).then(|| self.hold(key, member));
                    Want::Copy(wanted_digest, proof, hold.flatten())
                }
                Err(refusal) => Want::Unbuildable(refusal),
            },
            Aim::AwaitData => Want::Held(planned.plan.data_hold(&tracked.object, member)?),
            Aim::Keep(why) => Want::Held(Hold::Kept(why)),
            Aim::Orphan => Want::Orphan,
            Aim::Remove if brake == Brake::Uncounted => Want::Undecided,
            Aim::Remove => Want::NoCopy(Departure {
                target: &self.running_type(key)?.spec.target,
                object: &tracked.object,
                plan: &planned.plan,
                member,
                // It bears on a copy's fate only together with what a visit finds.
                namespace: FederatedNamespace::Ordinary,
                guard: &self.settings.config.deletion_guard,
                brake,
                awaited: &propagating.awaited,
                known_types: self.kinds.known(),
                hidden_workloads: self.kinds.hidden_workloads(),
            }),
        })
    }

    /// What keeps new content from a member.
    fn hold(&self, key: &Key, member: &str) -> Option<Hold> {
        let staging = self.objects.get(key)?.plan()?.staging.as_ref();
        // A rollback must not wait for what failed.
        let is_going_back = staging.is_some_and(|it| it.going_back.contains(member));
        let of_waves = || {
            self.wait_for_waves(key, member)
                .filter(|_| !is_going_back)
                .map(Hold::Wave)
        };
        let of_rollout = staging.and_then(|it| it.hold(member));
        of_rollout
            .or_else(of_waves)
            .or_else(|| self.wait_for_settings(key, member))
    }

    /// Puts together a visit that a member has room for.
    pub fn visit(&self, due: DueVisit, name: &Name, member: &MemberSync) -> Option<Visit> {
        let key = &due.key;
        let purpose = match due.action {
            Action::Write => Purpose::Write(Box::new(self.write(&due, name, member)?)),
            Action::Delete => {
                Purpose::Delete(Box::new(self.removal(key, name)?), self.basis(key, member)?)
            }
            Action::Unlabel => Purpose::Unlabel(self.basis(key, member)?),
        };
        let of_owner = || Some(self.object(key)?.copy_name()?.into_owned());
        let copy_name = match &purpose {
            Purpose::Write(write) => write.wanted.name().to_owned(),
            _ => due
                .name
                .or_else(of_owner)
                .unwrap_or_else(|| key.name.to_string()),
        };
        Some(Visit {
            kind: self.running_type(key)?.clone(),
            key: due.key,
            member: name.clone(),
            name: copy_name,
            purpose,
        })
    }

    fn write(&self, due: &DueVisit, name: &Name, member: &MemberSync) -> Option<Write> {
        let tracked = self.objects.get(&due.key)?;
        let Want::Copy(wanted_digest, proof, hold) = self.want(&due.key, tracked, name)? else {
            return None;
        };
        let wanted = self.wanted(&due.key, member.record())?;
        Some(Write {
            digest: wanted_digest.digest.clone(),
            versions: tracked.planned.as_ref()?.versions.clone(),
            last: proof.entry().cloned(),
            is_last_write: due.is_last_write,
            may_exist: due.may_exist,
            hold,
            adopts: self.settings.config.sync_controller.adopt_resources == Switch::Enabled,
            replace: match obstacle_to_replacing(&wanted.resource, &tracked.object.metadata) {
                Some(advice) => Replace::Never(advice),
                None => Replace::While(self.basis(&due.key, member)?),
            },
            wanted,
        })
    }

    /// What holds a copy back without a look at the member was settled before the visit was queued.
    fn removal(&self, key: &Key, member: &str) -> Option<Removal> {
        let tracked = self.objects.get(key)?;
        let (plan, target) = (tracked.plan()?, &self.running_type(key)?.spec.target);
        let namespace = self
            .object(&key.federated_namespace())
            .map(|it| &it.metadata);
        let is_leaving = || {
            self.kinds.hidden_workloads().is_some()
                || backend_is_leaving(plan, &self.backends(key, &plan.pod_selector), member)
        };
        Some(Removal {
            namespace: match FederatedNamespace::of(target, self.settings.config.scope, namespace) {
                FederatedNamespace::Missing
                    if self.orphaned_namespaces.contains(&key.namespace) =>
                {
                    FederatedNamespace::Orphaned
                }
                found => found,
            },
            backend_is_leaving: target.is(&kinds::SERVICE) && is_leaving(),
            ..Removal::planned(target, &tracked.object, plan, member)
        })
    }

    fn basis(&self, key: &Key, member: &MemberSync) -> Option<Basis> {
        let of_object = |key: &Key| {
            let cached = self
                .object(key)
                .filter(|it| !Tombstone::is_ghost(it))
                .map(|object| &object.metadata);
            Some(Fact::new(
                &self.running_type(key)?.spec.federated,
                &key.namespace,
                Some(&key.name),
                cached,
            ))
        };
        let record = &member.record().metadata;
        let name = record.name.as_str().into();
        let mut basis = vec![Fact::new(
            &kinds::MEMBER,
            &record.namespace,
            Some(&name),
            [record],
        )];
        let owner = self.object(key);
        if owner.is_some() && self.running_type(key)?.spec.target.namespaced {
            basis.push(of_object(&key.federated_namespace())?);
        }
        if owner.is_some_and(|object| !object.metadata.is_terminating()) {
            if self
                .settings
                .config
                .confinement(&self.settings.system_namespace)
                .is_none()
            {
                basis.push(self.policies.fact(""));
            }
            if !key.namespace.is_empty() {
                basis.push(self.policies.fact(&key.namespace));
            }
        }
        basis.push(of_object(key)?);
        Some(basis)
    }
}
