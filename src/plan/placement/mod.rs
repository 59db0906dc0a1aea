//! Where a federated object belongs, and why.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use super::{
    outage::{Absences, Outage},
    removal::guards_data,
    scheduling::{self, Answer, Candidate, Capacity, Policies, Request, Ruling},
    services::{self, Backend, LabelSet},
    wanted,
};
use crate::api::{
    ObjectKey,
    config::Scope,
    federated::{Code, Decision, FederatedObject, FederatedSpec, Share},
    kinds,
    member::Member,
    names,
    selector::{LabelSelector, Placement},
    type_config::FederatedType,
};

pub const NO_ELIGIBLE_MEMBER: &str = "NoEligibleMember";

/// What all objects are planned against.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub scope: Scope,
    pub members: &'a [Arc<Member>],
    pub policies: &'a Policies,
    pub absences: &'a Absences,
    /// Whether a lost member's replicas may move.
    pub failover: bool,
}

/// One federated object, and the other objects that bear on it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub kind: &'a FederatedType,
    pub object: &'a FederatedObject,
    pub spec: &'a FederatedSpec,
    /// The plan of the FederatedNamespace that it lives in, if there is one.
    pub namespace: Option<&'a Plan>,
    /// Whether a ReplicaSchedulingPreference drives it, which keeps propagation policies away.
    pub has_preference: bool,
    /// The members of the workloads that take it along; see [`Plan::dependencies`].
    pub needed_in: &'a BTreeSet<String>,
    /// For a Service, the workloads that it selects.
    pub backends: &'a [Backend<'a>],
}

/// What is known of the members just now. Only policies look at it; the default knows nothing and takes all as ready.
#[derive(Default)]
pub struct Observed<'a> {
    /// Of the members that are not ready.
    pub outages: BTreeMap<&'a str, Outage>,
    /// The members that have yet to be probed or listed.
    pub unheard: BTreeSet<&'a str>,
    /// Of this object's copies.
    pub ready_replicas: BTreeMap<&'a str, i64>,
    pub asked_replicas: BTreeMap<&'a str, i64>,
    pub capacity: BTreeMap<&'a str, &'a Capacity>,
    pub answer: Option<&'a Answer>,
}

#[derive(Default)]
pub struct Plan {
    /// A verdict for every member.
    pub members: BTreeMap<String, Verdict>,
    pub problem: Option<Problem>,
    pub ruling: Ruling,
    /// Whether a selector, a list with names in it or a policy places it.
    asks_for_members: bool,
    /// Of its own placement; empty if that leaves nobody out.
    pub placement_digest: String,
    /// The policy, as `Kind/name`, if that sends the object's dependencies after it.
    pub takes_along_under: Option<String>,
    /// Whether workloads can take it along.
    pub may_follow: bool,
    pub mounts_claims: bool,
    /// Whether a ReplicaSchedulingPreference divides its replicas.
    pub has_preference: bool,
    pub pod_labels: LabelSet,
    /// Of a Service.
    pub pod_selector: LabelSet,
}

/// What keeps the whole object from being placed.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The reason of its `Propagation` condition.
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The member gets a copy; `replicas` is its share if they are divided.
    Selected { why: Why, replicas: Option<i64> },
    /// It gets none, and one that it has is deleted.
    Excluded(Why),
    /// It gets none, but one that it has stays as it is.
    Kept(Why),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    Listed,
    NotListed,
    Matches,
    DoesNotMatch,
    NothingSelected,
    NoPlacement,
    ChosenByPolicy,
    NotChosenByPolicy,
    Dependency,
    OutsideNamespace,
    NamespaceNotFederated,
    /// Its placement, or that of its namespace, could not be worked out.
    Undecided,
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Listed => "spec.placement.clusters lists it",
            Self::NotListed => "spec.placement.clusters does not list it",
            Self::Matches => "its labels match spec.placement.clusterSelector",
            Self::DoesNotMatch => "its labels do not match spec.placement.clusterSelector",
            Self::NothingSelected => "spec.placement has neither clusters nor clusterSelector",
            Self::NoPlacement => "there is no spec.placement and no policy",
            Self::ChosenByPolicy => "the policy chose it",
            Self::NotChosenByPolicy => "the policy did not choose it",
            Self::Dependency => "a workload there depends on this object",
            Self::OutsideNamespace => "the FederatedNamespace is not placed there",
            Self::NamespaceNotFederated => "the namespace is not federated",
            Self::Undecided => "the placement is undecided",
        })
    }
}

impl Verdict {
    pub fn is_selected(&self) -> bool {
        matches!(self, Self::Selected { .. })
    }

    pub fn why(&self) -> Why {
        match self {
            Self::Selected { why, .. } | Self::Excluded(why) | Self::Kept(why) => *why,
        }
    }
}

/// Whether a configured type is propagated. No namespaced one is unless FederatedNamespaces are configured too.
pub fn is_propagated(kind: &FederatedType, scope: Scope, has_namespaces: bool) -> bool {
    kind.enabled
        && if kind.target.namespaced {
            has_namespaces
        } else {
            scope == Scope::Cluster
        }
}

/// Whether the object is propagated at all. Some FederatedNamespaces only limit the placement of their contents.
pub fn is_synced(kind: &FederatedType, key: &ObjectKey, system_namespace: &str) -> bool {
    let reserved = ["default", "kube-system", "kube-public", system_namespace];
    !kind.is_namespaces() || (key.name == key.namespace && !reserved.contains(&key.name.as_str()))
}

pub fn plan(world: &World, subject: &Subject, observed: &Observed) -> Plan {
    let Subject { kind, spec, .. } = *subject;
    let placed = place(world, subject, observed);
    let own = spec.placement.as_ref();
    let names_members = |own: &Placement| {
        own.clusters
            .as_ref()
            .map_or(own.cluster_selector.is_some(), |list| !list.is_empty())
    };
    let pod_labels = spec
        .template
        .as_ref()
        .and_then(|template| scheduling::pod_labels(&kind.target, template));
    Plan {
        asks_for_members: placed.ruling.decision.is_some() || own.is_some_and(names_members),
        placement_digest: own
            .filter(|own| narrows(own))
            .map(scheduling::digest)
            .unwrap_or_default(),
        takes_along_under: takes_along_under(world, subject, placed.ruling.decision.as_ref()),
        may_follow: scheduling::can_follow(&kind.target) && !spec.lists_members(),
        mounts_claims: scheduling::mounts_claims(&kind.target, spec),
        has_preference: subject.has_preference,
        pod_labels: LabelSet::of(pod_labels),
        pod_selector: pod_selector(kind, spec),
        ..placed
    }
}

/// What a Service selects; nothing for any other kind.
pub fn pod_selector(kind: &FederatedType, spec: &FederatedSpec) -> LabelSet {
    let template = spec
        .template
        .as_ref()
        .filter(|_| kind.target.is(&kinds::SERVICE));
    LabelSet::of(template.and_then(|template| template.get("spec")?.get("selector")))
}

/// Whether a placement says more than "leave it to others" or "anywhere".
fn narrows(placement: &Placement) -> bool {
    placement.clusters.is_some()
        || placement
            .cluster_selector
            .as_ref()
            .is_some_and(|it| *it != LabelSelector::default())
}

fn takes_along_under(
    world: &World,
    subject: &Subject,
    decision: Option<&Decision>,
) -> Option<String> {
    match decision {
        Some(decision) => decision.dependencies.then(|| decision.policy.clone()),
        // A preference takes over the placement, but its Pods still need what they name.
        None if subject.has_preference => {
            let policy = world.policies.governing(subject.object)?;
            policy
                .spec
                .propagate_dependencies
                .then(|| scheduling::title(policy))
        }
        None => None,
    }
}

fn place(world: &World, subject: &Subject, observed: &Observed) -> Plan {
    let Subject {
        kind, object, spec, ..
    } = *subject;
    if let Some(Err(cause)) = spec
        .placement
        .as_ref()
        .map(|placement| placement.validate())
    {
        return Plan::failed(world, object, cause);
    }
    if let Some(policy) = world.policies.unreadable_over(object) {
        return Plan::failed(
            world,
            object,
            format!("{policy} cannot be read, and may apply to it"),
        );
    }
    let namespace = subject.namespace.filter(|_| kind.target.namespaced);
    let name = &object.metadata.namespace;
    if let Some(problem) = namespace.and_then(|namespace| namespace.problem.as_ref()) {
        return Plan::failed(
            world,
            object,
            format!("FederatedNamespace {name:?}: {}", problem.message),
        );
    }
    if kind.target.namespaced && namespace.is_none() && world.scope == Scope::Cluster {
        return without_namespace(world, subject);
    }
    let limit = |member: &Member| {
        namespace.and_then(|namespace| namespace.members.get(&member.metadata.name))
    };
    let ruling = rule(world, subject, observed, |member| {
        limit(member).is_none_or(Verdict::is_selected)
    });
    if let Some(decision) = ruling
        .decision
        .as_ref()
        .filter(|decision| decision.basis.is_empty())
    {
        let undecided = Plan::failed(
            world,
            object,
            format!("{}: {}", decision.policy, decision.message),
        );
        return Plan {
            ruling,
            ..undecided
        };
    }
    let verdict = |member: &Member| {
        let own = own_verdict(subject, ruling.decision.as_ref(), member);
        match (own, limit(member)) {
            (Verdict::Selected { .. }, Some(Verdict::Kept(Why::NoPlacement))) => {
                Verdict::Kept(Why::OutsideNamespace)
            }
            (Verdict::Excluded(Why::NotChosenByPolicy), Some(Verdict::Kept(Why::NoPlacement))) => {
                Verdict::Kept(Why::OutsideNamespace)
            }
            (Verdict::Selected { .. }, Some(limit)) if !limit.is_selected() => deselected(
                subject,
                member,
                Why::OutsideNamespace,
                ruling.decision.is_some() || is_by_policy(limit),
            ),
            (Verdict::Excluded(why), Some(limit))
                if !limit.is_selected() && object.metadata.flag(names::ORPHAN) =>
            {
                Verdict::Kept(why)
            }
            (Verdict::Excluded(why), _) => {
                deselected(subject, member, why, ruling.decision.is_some())
            }
            (own, _) => own,
        }
    };
    let members = world
        .members
        .iter()
        .map(|member| (member.metadata.name.clone(), verdict(member)))
        .collect();
    Plan {
        members,
        ruling,
        ..Plan::default()
    }
}

fn is_by_policy(verdict: &Verdict) -> bool {
    verdict.why() == Why::NotChosenByPolicy
}

fn rule(
    world: &World,
    subject: &Subject,
    observed: &Observed,
    in_namespace: impl Fn(&Member) -> bool,
) -> Ruling {
    let Subject {
        kind, object, spec, ..
    } = *subject;
    let (policy, previous) = (
        world.policies.governing(object),
        object.status.scheduling.as_ref(),
    );
    if subject.has_preference {
        return Ruling {
            decision: scheduling::until_preference_acts(previous, spec),
            ..Ruling::default()
        };
    }
    if policy.is_none() && previous.is_none() {
        return Ruling::default();
    }
    let overriding = world.policies.overriding(object);
    let candidates: Vec<_> = (world.members.iter())
        .map(|member| {
            let name = member.metadata.name.as_str();
            Candidate {
                member,
                in_namespace: in_namespace(member),
                outage: observed.outages.get(name).copied(),
                is_unheard: observed.unheard.contains(name),
                asked_replicas: observed.asked_replicas.get(name).copied(),
                pinned: wanted::pinned_replicas(spec, &overriding, member),
                ready_replicas: observed.ready_replicas.get(name).copied(),
                capacity: observed.capacity.get(name).copied(),
            }
        })
        .collect();
    let follows = match policy.filter(|_| !spec.placement.as_ref().is_some_and(narrows)) {
        Some(policy) if !subject.backends.is_empty() => {
            services::followed_members(subject.backends, &scheduling::title(policy))
        }
        _ => BTreeSet::new(),
    };
    scheduling::decide(&Request {
        object,
        spec,
        target: &kind.target,
        policy,
        previous,
        candidates: &candidates,
        absences: world.absences,
        follows: &follows,
        failover: world.failover,
        answer: observed.answer,
    })
}

/// The verdict before the namespace has its say.
fn own_verdict(subject: &Subject, decision: Option<&Decision>, member: &Member) -> Verdict {
    let (name, placement) = (&member.metadata.name, subject.spec.placement.as_ref());
    let has_list = subject.spec.lists_members();
    let selected = |why| Verdict::Selected {
        why,
        replicas: None,
    };
    let verdict = match (
        decision,
        placement.map(|placement| placement.selects(&member.metadata)),
    ) {
        (Some(decision), _) => match decision.clusters.iter().find(|share| share.name == *name) {
            Some(share) => Verdict::Selected {
                why: Why::ChosenByPolicy,
                replicas: share.replicas,
            },
            None if has_list
                && placement.is_some_and(|own| own.selects(&member.metadata) == Some(false)) =>
            {
                Verdict::Excluded(Why::NotListed)
            }
            None => Verdict::Excluded(Why::NotChosenByPolicy),
        },
        (None, Some(Some(true))) => selected(if has_list { Why::Listed } else { Why::Matches }),
        (None, Some(Some(false))) => Verdict::Excluded(if has_list {
            Why::NotListed
        } else {
            Why::DoesNotMatch
        }),
        (None, Some(None)) => Verdict::Excluded(Why::NothingSelected),
        // An object that only follows workloads leaves with them. Otherwise this is how a restored object looks.
        (None, None) if !subject.needed_in.is_empty() && !holds_data(subject) => {
            Verdict::Excluded(Why::NoPlacement)
        }
        (None, None) => Verdict::Kept(Why::NoPlacement),
    };
    if !verdict.is_selected() && !has_list && subject.needed_in.contains(name) {
        selected(Why::Dependency)
    } else {
        verdict
    }
}

fn deselected(subject: &Subject, member: &Member, why: Why, by_policy: bool) -> Verdict {
    // A claim without a list of its own may have come along with a workload, and that is a policy's doing too.
    let was_needed = subject
        .object
        .status
        .entry(&member.metadata.name)
        .is_some_and(|it| !it.needed_by.is_empty());
    let follows = !subject.spec.lists_members() && (was_needed || !subject.needed_in.is_empty());
    let owner = &subject.object.metadata;
    let leaves_with_namespace = matches!(why, Why::OutsideNamespace | Why::NamespaceNotFederated);
    let keep = owner.flag(names::KEEP_WHEN_DESELECTED)
        || (leaves_with_namespace && owner.flag(names::ORPHAN))
        || guards_data(
            &subject.kind.target,
            owner,
            scheduling::takes_its_volumes(subject.spec),
        )
        || ((by_policy || follows) && holds_data(subject));
    if keep {
        Verdict::Kept(why)
    } else {
        Verdict::Excluded(why)
    }
}

fn holds_data(subject: &Subject) -> bool {
    kinds::holds_data(&subject.kind.target) || scheduling::takes_its_volumes(subject.spec)
}

/// Copies go only from members where this very object put them: a restore may bring it back before its namespace.
fn without_namespace(world: &World, subject: &Subject) -> Plan {
    let object = subject.object;
    let verdict = |member: &Member| match object.status.entry(&member.metadata.name) {
        Some(entry) if !entry.has_code(Code::KeptWhenDeselected) => {
            deselected(subject, member, Why::NamespaceNotFederated, false)
        }
        _ => Verdict::Kept(Why::NamespaceNotFederated),
    };
    let name = &object.metadata.namespace;
    let message = format!(
        "namespace {name:?} has no FederatedNamespace; run `kubefedctl federate namespace {name}`"
    );
    Plan {
        members: world
            .members
            .iter()
            .map(|member| (member.metadata.name.clone(), verdict(member)))
            .collect(),
        problem: Some(Problem {
            reason: "NamespaceNotFederated",
            message,
        }),
        ruling: Ruling {
            decision: object.status.scheduling.clone(),
            ..Ruling::default()
        },
        ..Plan::default()
    }
}

impl Plan {
    /// The plan of an object that cannot be placed, as when its spec cannot be read: every copy stays as it is.
    pub fn failed(world: &World, object: &FederatedObject, message: String) -> Self {
        Self {
            members: world
                .members
                .iter()
                .map(|member| (member.metadata.name.clone(), Verdict::Kept(Why::Undecided)))
                .collect(),
            problem: Some(Problem {
                reason: "ComputePlacementFailed",
                message,
            }),
            ruling: Ruling {
                decision: object.status.scheduling.clone(),
                ..Ruling::default()
            },
            ..Plan::default()
        }
    }

    /// Whether the plan could be another once a member has changed from `before` to `after`.
    pub fn is_affected(
        &self,
        policies: &Policies,
        object: &FederatedObject,
        before: &Member,
        after: &Member,
    ) -> bool {
        if self.ruling.decision.is_some() || policies.governing(object).is_some() {
            return true;
        }
        if before.metadata.labels == after.metadata.labels {
            return false;
        }
        let differs = |placement: &Placement| {
            placement.selects(&before.metadata) != placement.selects(&after.metadata)
        };
        let own = object.read_spec().ok().and_then(|spec| spec.placement);
        let overriding = policies.overriding(object);
        let mut rules = overriding.iter().flat_map(|policy| &policy.spec.rules);
        own.as_ref().is_some_and(differs) || rules.any(|rule| differs(&rule.target_clusters))
    }

    pub fn selected(&self) -> impl Iterator<Item = &str> {
        let selected = self
            .members
            .iter()
            .filter(|(_, verdict)| verdict.is_selected());
        selected.map(|(member, _)| member.as_str())
    }

    /// Whether it asks for members and gets none.
    pub fn gets_no_member(&self) -> bool {
        let is_flagged = self
            .ruling
            .decision
            .as_ref()
            .is_some_and(|it| it.reason == NO_ELIGIBLE_MEMBER);
        self.asks_for_members
            && (self.problem.is_none() || is_flagged)
            && self.selected().next().is_none()
    }

    /// What keeps it from being placed.
    pub fn obstacle(&self) -> Option<&str> {
        let problem = self
            .problem
            .as_ref()
            .map(|problem| problem.message.as_str());
        problem.or(self
            .gets_no_member()
            .then_some("its placement gets no member"))
    }

    pub fn share(&self, member: &str) -> Option<&Share> {
        self.ruling
            .decision
            .as_ref()?
            .clusters
            .iter()
            .find(|share| share.name == member)
    }

    pub fn is_divided(&self) -> bool {
        self.ruling
            .decision
            .iter()
            .flat_map(|it| &it.clusters)
            .any(|share| share.replicas.is_some())
    }

    /// Whether a policy keeps a copy in the member only until its replacements are ready.
    pub fn is_handing_over(&self, member: &str) -> bool {
        self.selects(member) && self.share(member).is_some_and(|share| share.leaving)
    }

    pub fn is_undecided(&self) -> bool {
        self.members
            .values()
            .any(|verdict| verdict.why() == Why::Undecided)
    }

    pub fn selects(&self, member: &str) -> bool {
        self.members.get(member).is_some_and(Verdict::is_selected)
    }
}

#[cfg(test)]
pub(super) mod tests;
