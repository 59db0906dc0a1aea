//! One federated object with its plan, and what that means in each member.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use super::{Sightings, Snapshot, moves::Moves};
use crate::{
    api::{
        Meta, ObjectKey, Resource,
        code::Code,
        federated::{FederatedObject, FederatedSpec, Share},
        kinds,
        member::Member,
        type_config::FederatedType,
        version::version_of,
    },
    plan::{
        Dependency, Hold, MetadataDigest, Plan, Proof, SpecVersions, Subject, Verdict, Wanted,
        WantedDigest, Why,
        autoscaling::Following,
        copy::{Aim, aim, ran_unseen},
        plan, pod_selector,
        removal::Removal,
        restart::Stamp,
        rollout::{Due, View},
        scheduling::Evaluation,
        services::Backend,
    },
};

/// A federated object with its plan. The spec is parsed again when needed, since a parsed one is many times larger.
pub struct Planned<'a> {
    pub snapshot: &'a Snapshot,
    pub kind: &'a FederatedType,
    /// As it is once its ReplicaSchedulingPreference, if any, has acted.
    pub object: Cow<'a, FederatedObject>,
    pub plan: Rc<Plan>,
    /// The name of that preference, and what it made of the object.
    pub preference: Option<(&'a str, Evaluation)>,
    /// What the plan depends on that is not known here.
    pub doubt: Option<String>,
    ties: Ties,
    pub(super) moves: Moves,
}

/// What other objects mean for one object's plan; see [`Subject`].
pub(super) struct Ties {
    pub namespace: Option<Rc<Plan>>,
    pub needed_in: BTreeSet<String>,
    pub autoscaled_from: Option<i64>,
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

pub(super) type Needs = HashMap<(String, ObjectKey), BTreeSet<String>>;

impl<'a> Planned<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        kind: &'a FederatedType,
        object: &'a FederatedObject,
        ties: Ties,
        earlier: &[Planned],
        sightings: &Sightings,
    ) -> Self {
        let (world, observed) = (snapshot.world(), sightings.observed(snapshot, kind, object));
        let mut preference = (snapshot.preference_for(object)).map(|it| {
            (
                it.metadata.name.as_str(),
                sightings.evaluate(snapshot, it, kind, object),
            )
        });
        let object = match preference
            .as_mut()
            .and_then(|(_, evaluation)| evaluation.spec.take())
        {
            Some(spec) => Cow::Owned(FederatedObject {
                spec: serde_json::value::to_raw_value(&spec).ok(),
                ..object.clone()
            }),
            None => Cow::Borrowed(object),
        };
        let mut planned = Self {
            snapshot,
            kind,
            object,
            plan: Rc::default(),
            preference,
            doubt: None,
            ties,
            moves: Moves::default(),
        };
        let spec = planned.object.read_spec();
        let backends = spec
            .as_ref()
            .map(|spec| planned.backends_among(earlier, spec))
            .unwrap_or_default();
        planned.plan = Rc::new(match &spec {
            Ok(spec) => plan(
                &world,
                &Subject {
                    backends: &backends,
                    ..planned.subject(spec)
                },
                &observed,
            ),
            Err(error) => Plan::failed(&world, &planned.object, error.to_string()),
        });
        planned.moves = Moves::of(kind, &planned.object, &planned.plan, &backends, sightings);
        let ruling = &planned.plan.ruling;
        if let Some(question) = &ruling.ask {
            planned.doubt = Some(format!(
                "the scheduler {:?} has yet to divide the replicas",
                question.scheduler
            ));
        } else if ruling.wants_capacity
            && sightings.capacity.is_empty()
            && planned.is_decided_anew()
        {
            planned.doubt =
                Some("the division of the replicas depends on the members' free room".to_owned());
        } else if let Some(staging) = planned
            .plan
            .staging
            .as_ref()
            .filter(|it| snapshot.rollouts.hides(&it.unit))
        {
            planned.doubt = Some(format!(
                "{} holds revisions that you may not read",
                staging.title()
            ));
        }
        planned
    }

    fn backends_among<'b>(&self, others: &'b [Planned], spec: &FederatedSpec) -> Vec<Backend<'b>> {
        let following = Following::of(&self.kind.target, &self.object);
        if !self.kind.target.is(&kinds::SERVICE) && following.is_none() {
            return Vec::new();
        }
        let selector = pod_selector(self.kind, spec);
        let neighbours = others
            .iter()
            .filter(|it| it.object.metadata.namespace == self.object.metadata.namespace);
        let selected = neighbours.filter(|it| match &following {
            Some(following) => {
                following.is_of_type(&it.kind.target) && following.name == it.object.metadata.name
            }
            None => selector.selects(&it.plan.pod_labels),
        });
        selected
            .map(|it| Backend {
                object: &it.object,
                plan: &it.plan,
            })
            .collect()
    }

    pub(in crate::plan) fn subject<'b>(&'b self, spec: &'b FederatedSpec) -> Subject<'b> {
        Subject {
            kind: self.kind,
            object: &self.object,
            spec,
            namespace: self.ties.namespace.as_deref(),
            autoscaled_from: self.ties.autoscaled_from,
            has_preference: self.preference.is_some(),
            needed_in: &self.ties.needed_in,
            backends: &[],
        }
    }

    pub(super) fn take_along(&self, needs: &mut Needs) {
        if self.plan.takes_along_under.is_none() {
            return;
        }
        let Ok(spec) = self.object.read_spec() else {
            return;
        };
        for Dependency {
            target,
            name,
            member,
        } in self
            .plan
            .dependencies(&self.snapshot.world(), &self.subject(&spec))
        {
            let key = ObjectKey::new(&self.object.metadata.namespace, &name);
            needs
                .entry((target.to_string(), key))
                .or_default()
                .insert(member);
        }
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

    fn is_decided_anew(&self) -> bool {
        let (planned, recorded) = (&self.plan.ruling.decision, &self.object.status.scheduling);
        planned.as_ref().map(|decision| &decision.basis)
            != recorded.as_ref().map(|decision| &decision.basis)
    }

    /// How a preference or a policy divides it, if one does.
    pub fn shares(&self) -> &[Share] {
        let by_policy = self
            .plan
            .ruling
            .decision
            .as_ref()
            .map(|decision| &decision.clusters);
        self.preference
            .as_ref()
            .map(|(_, it)| &it.status.clusters)
            .or(by_policy)
            .map_or(&[], Vec::as_slice)
    }

    /// Whether a policy or a preference is at work on it, so that what runs in the members may change the plan.
    pub fn is_in_motion(&self) -> bool {
        let decision = &self.plan.ruling.decision;
        self.preference.is_some()
            || self.is_leaving_a_member()
            || self.shares().iter().any(|share| share.arriving)
            || (decision.is_some() && *decision != self.object.status.scheduling)
    }

    pub fn goal(&self, member: &Member) -> Goal {
        let name = &member.metadata.name;
        match (aim(&self.object, &self.plan, name), &self.plan.problem) {
            (Aim::Write, _) => match self
                .object
                .status
                .entry(name)
                .filter(|it| it.has_code(Code::WaitingForRollout))
            {
                // A copy that already has the content is not held, and only the controller knows which do.
                Some(entry) if matches!(self.plan.due(name), Some(Due::AsItIs)) => {
                    Goal::Keep(entry.message.clone())
                }
                _ => self.wanted(member).map_or_else(Goal::Fail, Goal::Copy),
            },
            (Aim::Remove | Aim::Orphan, _) if self.object.metadata.is_terminating() => {
                Goal::Remove(
                    "the federated object is being deleted".into(),
                    self.removal(member),
                )
            }
            (Aim::Remove | Aim::Orphan, _) => Goal::Remove(self.why(name), self.removal(member)),
            (Aim::AwaitData, _) => self.wanted(member).map_or_else(Goal::Fail, Goal::Copy),
            (Aim::Keep(Why::Undecided), Some(problem)) => Goal::Fail(problem.message.clone()),
            (Aim::Keep(_), _) => Goal::Keep(self.why(name)),
        }
    }

    pub fn wanted(&self, member: &Member) -> Result<Wanted, String> {
        let spec = self.object.read_spec().map_err(|error| error.to_string())?;
        self.plan
            .wanted(&self.snapshot.world(), &self.subject(&spec), member)
            .map_err(|refusal| refusal.message)
    }

    /// The copy that a member is to have now, if one is known.
    pub(super) fn due_copy(&self, member: &Member) -> Option<Wanted> {
        self.plan
            .gives_content_to(&self.object, &member.metadata.name)
            .then(|| self.wanted(member).ok())?
    }

    pub(super) fn stamps(
        &self,
        setting: impl Fn(&Resource, &str, &Member) -> Option<Wanted>,
    ) -> BTreeMap<String, Vec<Stamp>> {
        let spec = self
            .plan
            .may_have_stamps(&self.object)
            .then(|| self.object.read_spec().ok())
            .flatten();
        let stamps = spec.map(|spec| {
            self.plan
                .stamps(&self.snapshot.world(), &self.subject(&spec), setting)
        });
        stamps.unwrap_or_default()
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

    /// A preference or a policy as `Kind/name`, or in words what else places it.
    pub fn placed_by(&self) -> String {
        let follows = |it: &Verdict| matches!(it.why(), Why::Dependency | Why::FollowsWorkload);
        match (&self.preference, &self.plan.ruling.decision) {
            (Some((name, _)), _) => format!("ReplicaSchedulingPreference/{name}"),
            (None, Some(decision)) => decision.policy.clone(),
            (None, None) if self.plan.members.values().any(follows) => "its workload".to_owned(),
            (None, None) => "its own spec".to_owned(),
        }
    }

    /// Why the member is in or out.
    pub fn why(&self, member: &str) -> String {
        let why = self
            .plan
            .members
            .get(member)
            .map_or(Why::Undecided, Verdict::why);
        let by_policy = self
            .plan
            .ruling
            .left_out
            .get(member)
            .filter(|_| why == Why::NotChosenByPolicy);
        match (
            why,
            self.preference
                .as_ref()
                .filter(|_| !self.shares().is_empty()),
        ) {
            (Why::Listed, Some(_)) => "the preference gives it a share".to_owned(),
            (Why::NotListed, Some(_)) => "the preference gives it no share".to_owned(),
            _ => by_policy.cloned().unwrap_or_else(|| why.to_string()),
        }
    }

    /// What holds back every write of this object to the member.
    pub fn pause(&self, member: &Member) -> Option<Hold> {
        Hold::pause(&self.object.metadata, &member.metadata)
    }

    /// What new content waits for in the member, as the controller last said.
    pub fn wait(&self, member: &str) -> Option<String> {
        if let Some(hold) = self.plan.data_hold(&self.object, member) {
            return Some(hold.to_string());
        }
        let entry = self.object.status.entry(member)?;
        let is_current = self.object.propagation().is_some();
        (is_current
            && (entry.has_code(Code::WaitingForWave) || entry.has_code(Code::WaitingForSettings)))
        .then(|| entry.message.clone())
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
        entry.is_some_and(|entry| entry.finished == wanted_digest.digest)
            || ran_unseen(&self.object, member, &wanted_digest, proof)
    }

    /// The record of the last write, and whether it proves that this copy needs no other.
    pub fn proof(&self, member: &str, wanted: &Wanted, copy: &Meta) -> (Proof<'a>, bool) {
        let (record, wanted_digest) = (
            self.snapshot.record(self.kind, &self.key()),
            WantedDigest::of(wanted),
        );
        // Only a record of KubeFed's needs the digests of the spec.
        let by_kubefed = record.is_some_and(|record| {
            record
                .cluster_versions
                .iter()
                .any(|it| it.digest.is_empty())
        });
        let spec = by_kubefed.then(|| self.object.read_spec().ok()).flatten();
        let versions = spec
            .map(|spec| SpecVersions::of(&self.object, &spec))
            .unwrap_or_default();
        let proof = Proof::find(record, member, &versions, &wanted_digest);
        (
            proof,
            proof.holds(
                &wanted_digest,
                &copy.uid,
                &version_of(&self.kind.target, copy),
                &MetadataDigest::of(copy),
            ),
        )
    }
}
