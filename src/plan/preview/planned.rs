//! One federated object of a preview, and what its plan means in each member.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use super::{
    outlook::Outlook,
    snapshot::Snapshot,
    usages::{Looking, Usages},
};
use crate::{
    api::{
        Meta, ObjectKey,
        federated::{FederatedObject, FederatedSpec, Share},
        member::Member,
        packed::Uid,
        type_config::FederatedType,
        version::Version,
    },
    plan::{
        copy::ran_unseen,
        hold::{Hold, SettingsWait},
        holds::{History, PlannedCopy, Want},
        host::Stored,
        ids::ObjectId,
        key::{Key, Name},
        planner::{ObjectPlan, Observer},
        proof::{MetadataDigest, Proof, WantedDigest},
        removal::{Removal, replacements::starts_without_data},
        rollout::View,
        scheduling::Evaluation,
        subject::Subject,
        verdict::{Plan, Verdict},
        wanted::Wanted,
        why::Why,
        world::World,
    },
};

/// A federated object with its plan. The spec is parsed again when needed, since a parsed one is many times larger.
pub struct Planned<'a> {
    pub snapshot: &'a Snapshot,
    pub kind: &'a FederatedType,
    /// As it is once its ReplicaSchedulingPreference, if any, has acted.
    pub object: Cow<'a, FederatedObject>,
    pub plan: Arc<Plan>,
    /// The name of that preference, and what it made of the object.
    pub preference: Option<(String, Evaluation)>,
    /// What the plan depends on that is not known here.
    pub doubt: Option<String>,
    outlook: Arc<Outlook<'a>>,
    id: ObjectId,
    key: Key,
    planned: Arc<ObjectPlan>,
    /// The deselected members whose copies have ready replicas.
    serving: BTreeSet<String>,
    without_data: BTreeSet<String>,
}

/// What the controller does about one object in one member.
pub enum Goal {
    Copy(Wanted),
    /// A copy there is not wanted, for this reason. [`Removal::fate`] says what becomes of it.
    Remove(String, Box<Removal>),
    /// A copy there stays as it is, on purpose.
    Keep(String),
    /// No copy can be planned; one that is there stays as it is.
    Fail(String),
}

impl Snapshot {
    /// The plans of all objects that are propagated, by type and then by name.
    pub fn plans(&self, usages: &Usages) -> Vec<Planned<'_>> {
        let mut plans = self.all_plans(usages);
        plans.retain(Planned::is_propagated);
        plans
    }

    /// The same with the FederatedNamespaces that get no copies.
    pub fn all_plans(&self, usages: &Usages) -> Vec<Planned<'_>> {
        let (outlook, mut evaluations) = Outlook::of(self, usages);
        let outlook = Arc::new(outlook);
        let looking = Looking {
            snapshot: self,
            usages,
        };
        let mut plans = Vec::new();
        for collection in self.followed() {
            let kind = Name::from(collection.kind.name());
            for object in collection.objects.values() {
                let key = Key::new(&kind, &object.metadata.namespace, &object.metadata.name);
                let preference = evaluations.remove(&key);
                plans.extend(Planned::new(
                    &outlook,
                    &key,
                    &collection.kind,
                    object,
                    preference,
                    looking,
                ));
            }
        }
        plans.sort_by_key(|planned| (!planned.kind.is_namespaces(), &planned.kind.target.kind));
        plans
    }
}

impl<'a> Planned<'a> {
    fn new(
        outlook: &Arc<Outlook<'a>>,
        key: &Key,
        kind: &'a FederatedType,
        as_read: &'a FederatedObject,
        preference: Option<(String, Evaluation)>,
        looking: Looking,
    ) -> Option<Self> {
        let stored = outlook.host.find(key)?;
        let planned = outlook.planner.shared(stored.id)?;
        let plan = &planned.plan;
        let members_where = |holds: &dyn Fn(&str) -> bool| {
            plan.members
                .keys()
                .filter(|member| holds(member))
                .cloned()
                .collect()
        };
        let running = |member: &str| looking.running(stored, member);
        Some(Self {
            snapshot: outlook.snapshot,
            kind,
            object: match preference {
                Some(_) => Cow::Owned(stored.object.clone()),
                None => Cow::Borrowed(as_read),
            },
            plan: plan.clone(),
            preference,
            doubt: doubt(stored.object, plan, looking),
            outlook: outlook.clone(),
            id: stored.id,
            key: stored.key.clone(),
            serving: members_where(&|member| !plan.selects(member) && running(member).serves()),
            without_data: members_where(&|member| {
                plan.mounts_claims
                    && starts_without_data(stored.object, plan, member, running(member))
            }),
            planned: planned.clone(),
        })
    }

    fn stored(&self) -> Stored<'_> {
        Stored {
            id: self.id,
            key: &self.key,
            kind: self.kind,
            object: &self.object,
        }
    }

    fn copy_in<'b>(&'b self, member: &'b Member) -> PlannedCopy<'b> {
        PlannedCopy {
            stored: self.stored(),
            planned: &self.planned,
            member,
        }
    }

    pub(in crate::plan) fn world(&self) -> World<'_> {
        self.outlook.host.world()
    }

    pub(in crate::plan) fn subject<'b>(&'b self, spec: &'b FederatedSpec) -> Subject<'b> {
        self.outlook
            .planner
            .subject(&self.outlook.host, self.stored(), spec)
    }

    /// Whether it gets copies at all.
    pub fn is_propagated(&self) -> bool {
        let host = &self.outlook.host;
        host.get(self.id)
            .is_some_and(|stored| host.propagates(stored))
    }

    pub fn key(&self) -> ObjectKey {
        self.object.metadata.key()
    }

    /// The namespace and name of its copies.
    pub fn copy_key(&self) -> ObjectKey {
        let Meta {
            namespace, name, ..
        } = &self.object.metadata;
        let name = self.object.copy_name().unwrap_or(name.into());
        ObjectKey::new(
            if self.kind.target.namespaced {
                namespace
            } else {
                ""
            },
            &name,
        )
    }

    /// Such as `FederatedDeployment shop/web`.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind.federated.kind, self.copy_key())
    }

    /// How a preference or a policy divides it, if one does.
    pub fn shares(&self) -> &[Share] {
        match (&self.preference, &self.plan.ruling.decision) {
            (Some((_, evaluation)), _) => &evaluation.status.clusters,
            (None, Some(decision)) => &decision.clusters,
            (None, None) => &[],
        }
    }

    /// Whether what is in the members may change the plan: it has claims, or a policy or a preference is at work on it.
    pub fn is_in_motion(&self) -> bool {
        let decision = &self.plan.ruling.decision;
        self.preference.is_some()
            || self.plan.data.is_some()
            || self.outlook.holds.is_leaving(self.id)
            || self.shares().iter().any(|share| share.arriving)
            || (decision.is_some() && *decision != self.object.status.scheduling)
    }

    pub fn goal(&self, member: &Member) -> Goal {
        let name = &member.metadata.name;
        let copy = self.copy_in(member);
        let wanted = || self.wanted(member).map_or_else(Goal::Fail, Goal::Copy);
        // What a failover has left is stopped and out of date on purpose.
        if let Some(hold) = self.failover_hold(name) {
            return Goal::Keep(hold.to_string());
        }
        match self.outlook.holds.want(self.outlook.known(), copy) {
            // Without a status, as in files, nothing is known of the rollout but where it ends.
            Some(Want::Copy(_, _, Some(hold @ Hold::Rollout { .. }))) if copy.entry().is_some() => {
                Goal::Keep(hold.to_string())
            }
            Some(Want::Unbuildable(refusal)) => Goal::Fail(refusal.message.clone()),
            Some(Want::Held(Hold::Kept(why))) => match &self.plan.problem {
                Some(problem) if why == Why::Undecided => Goal::Fail(problem.message.clone()),
                _ => Goal::Keep(self.why(name)),
            },
            Some(Want::Stopped {
                hold: hold @ Hold::Stopped(_),
                ..
            }) => Goal::Keep(hold.to_string()),
            Some(Want::Stopped {
                hold,
                is_selected: false,
                ..
            }) => Goal::Keep(hold.to_string()),
            Some(Want::Undecided) if self.plan.waits_for_data(name) => wanted(),
            Some(Want::Copy(..) | Want::Held(_) | Want::Stopped { .. }) | None => wanted(),
            Some(Want::NoCopy(_) | Want::Orphan | Want::Undecided) => {
                let why = if self.object.metadata.is_terminating() {
                    "the federated object is being deleted".to_owned()
                } else {
                    self.why(name)
                };
                Goal::Remove(why, Box::new(self.removal(copy)))
            }
        }
    }

    /// That the member waits for a move back, since a failover has put another in its place.
    pub fn failover_hold(&self, member: &str) -> Option<Hold> {
        self.plan.successor_of(member)?;
        self.plan.data_hold(member)
    }

    /// Of a copy that is taken to be there.
    fn removal(&self, copy: PlannedCopy) -> Removal {
        let holds = &self.outlook.holds;
        let known = self.outlook.known();
        let guard_state = holds.guard_state_if_present(known, copy, self.snapshot.taken);
        Removal {
            delay: guard_state.delay(&self.snapshot.config.deletion_guard),
            ..holds.removal(known, copy, self.serving.contains(copy.member_name()))
        }
    }

    pub fn wanted(&self, member: &Member) -> Result<Wanted, String> {
        self.outlook
            .planner
            .wanted(&self.outlook.host, self.stored(), member)
    }

    /// What a write to the member waits for, or would wait for once the snapshot is stored.
    pub fn hold(&self, member: &Member) -> Option<Hold> {
        let copy = self.copy_in(member);
        let hold = self.outlook.holds.hold(self.outlook.known(), copy)?;
        // That the key for restarts was not read does not mean that there is none.
        let is_a_guess = hold == Hold::Settings(SettingsWait::NoKey)
            && copy
                .entry()
                .is_none_or(|entry| !entry.has_code(hold.code()));
        (!is_a_guess).then_some(hold)
    }

    /// What holds back every write of this object to the member.
    pub fn pause(&self, member: &Member) -> Option<Hold> {
        Hold::pause(&self.object.metadata, &member.metadata)
    }

    pub fn starts_without_data(&self, member: &str) -> bool {
        self.without_data.contains(member)
    }

    /// That a rollout keeps the member at an older revision, or will stage a change, if it does.
    pub fn staging_remark(&self, member: &str) -> Option<String> {
        let staging = self.plan.staging.as_ref()?;
        match self.snapshot.rollouts.view {
            View::Due => staging.remark(member),
            View::Finished | View::Hidden => {
                Some(format!("{} rolls it out in stages", staging.title()))
            }
        }
    }

    /// The recipients of the variant that the member is due, if the object has any.
    pub fn variant_in(&self, member: &Member) -> Option<String> {
        self.plan.variation.as_ref()?;
        let spec = self.object.read_spec().ok()?;
        let name = &member.metadata.name;
        let former = self
            .plan
            .former_content(&self.world(), &self.subject(&spec), name);
        // Revisions leave out variants that differ only in their counts.
        let former = former.ok()?.map(|content| content.variants);
        let variants = former
            .filter(|all| !all.is_empty())
            .unwrap_or(spec.variants);
        if variants.is_empty() {
            return None;
        }
        let profile = self.plan.profile(&self.object, member);
        let variant = profile.variant(&variants).ok()?.cloned();
        Some(variant.unwrap_or_default().recipients.to_string())
    }

    /// A preference or a policy as `Kind/name`, or in words what else places it.
    pub fn placed_by(&self) -> String {
        let follows =
            |verdict: &Verdict| matches!(verdict.why(), Why::Dependency | Why::FollowsWorkload);
        match (&self.preference, &self.plan.ruling.decision) {
            (Some((name, _)), _) => format!("ReplicaSchedulingPreference/{name}"),
            (None, Some(decision)) => decision.policy.clone(),
            (None, None) if self.plan.members.any(follows) => "its workload".to_owned(),
            (None, None) => "its own spec".to_owned(),
        }
    }

    /// Why the member is in or out.
    pub fn why(&self, member: &str) -> String {
        let verdict = self.plan.members.get(member);
        let why = verdict.map_or(Why::Undecided, Verdict::why);
        let is_by_preference = self.preference.is_some() && !self.shares().is_empty();
        match (why, self.plan.ruling.left_out.get(member)) {
            (Why::Listed, _) if is_by_preference => "the preference gives it a share".to_owned(),
            (Why::NotListed, _) if is_by_preference => {
                "the preference gives it no share".to_owned()
            }
            (Why::NotChosenByPolicy, Some(reason)) => reason.clone(),
            _ => why.to_string(),
        }
    }

    /// Whether the member should hold a copy or, by the object's status, may.
    pub fn concerns(&self, member: &str) -> bool {
        self.plan.selects(member) || self.object.status.entry(member).is_some()
    }

    /// Whether it is a Job that has already run in the member, just as it is wanted.
    pub fn has_finished(&self, member: &str, wanted: &Wanted) -> bool {
        let wanted_digest = WantedDigest::of(wanted);
        let (proof, _) = self.proof(member, wanted, &Meta::default());
        let entry = self.object.status.entry(member);
        entry.is_some_and(|entry| wanted_digest.is_run(&entry.finished))
            || self.planned.has_run_on_the_data(member)
            || (wanted.hook.is_none() && ran_unseen(&self.object, member, &wanted_digest, proof))
    }

    /// Whether a hook has yet to run in the member, and how it stands there. `None` if its copy is judged like any other.
    pub fn hook_remark(&self, member: &str, wanted: &Wanted) -> Option<(bool, String)> {
        let hook = wanted.hook.as_ref()?;
        if let Some(why) = hook.why_dormant() {
            return Some((false, why.to_owned()));
        }
        let entry = self.object.status.entry(member);
        if self.has_finished(member, wanted) {
            let passed_over = entry.filter(|entry| entry.is_passed_over());
            let remark = passed_over.map_or("the hook has run", |entry| &entry.message);
            return Some((false, remark.to_owned()));
        }
        let (proof, _) = self.proof(member, wanted, &Meta::default());
        if hook.is_lasting() || proof != Proof::None {
            return None;
        }
        let condition = match (hook.spec.runs_at_installs(), hook.spec.runs_at_upgrades()) {
            (true, false) => ", unless the member already runs the application",
            (false, true) => ", if the member already runs the application",
            _ => "",
        };
        Some((true, format!("the hook would run{condition}")))
    }

    /// The record of the last write, and whether it proves that this copy needs no other.
    pub fn proof(&self, member: &str, wanted: &Wanted, copy: &Meta) -> (Proof<'a>, bool) {
        let wanted_digest = WantedDigest::of(wanted);
        let record = History::versions(self.snapshot, self.stored());
        let proof = Proof::find(record, member, &self.planned.versions, &wanted_digest);
        let version = Version::of(&self.kind.target, copy);
        let holds = proof.holds(
            &wanted_digest,
            &Uid::new(&copy.uid),
            &version,
            &MetadataDigest::of(copy),
        );
        (proof, holds)
    }
}

/// What a plan depends on that a preview does not know.
fn doubt(object: &FederatedObject, plan: &Plan, looking: Looking) -> Option<String> {
    let ruling = &plan.ruling;
    if let Some(question) = &ruling.ask {
        let scheduler = &question.scheduler;
        return Some(format!(
            "the scheduler {scheduler:?} has yet to divide the replicas"
        ));
    }
    let [planned, recorded] = [&ruling.decision, &object.status.scheduling]
        .map(|decision| decision.as_ref().map(|decision| &decision.basis));
    if ruling.wants_capacity && looking.usages.capacity.is_empty() && planned != recorded {
        return Some("the division of the replicas depends on the members' free room".to_owned());
    }
    let staging = plan.staging.as_ref()?;
    let is_hidden = looking.snapshot.rollouts.hides(&staging.unit);
    is_hidden.then(|| format!("{} holds revisions that you may not read", staging.title()))
}
