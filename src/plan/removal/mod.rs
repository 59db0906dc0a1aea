//! May this copy go, and if not, why?
//!
//! [`Removal::fate`] is the one answer, for the controller, the previews, `drain` and `unjoin`. Asked with
//! no [`Evidence`], it says what the host alone can tell. Nothing is deleted without asking it again with
//! what the member holds.

pub mod brake;
pub mod departure;
mod evidence;
pub mod replacements;
#[cfg(test)]
mod tests;

pub use evidence::{Content, Evidence, MemberNamespace, Owner, User};

use serde_json::{Value, json};

use super::{Plan, Verdict, Why, scheduling::can_follow};
use crate::api::{
    Meta, Resource,
    config::Scope,
    federated::{Code, FederatedObject},
    kinds, names,
};

/// A copy that its member should no longer hold.
#[derive(Clone)]
pub struct Removal {
    /// The type of the copy.
    pub target: Resource,
    /// Its federated object.
    pub owner: Meta,
    pub cause: Cause,
    pub namespace: FederatedNamespace,
    /// Until when the deletion guard holds it, in words.
    pub delay: Option<String>,
    /// The members whose replicas it waits for.
    pub replacements: Vec<String>,
    /// A type of workloads that may need it, and whose objects are not known.
    pub unknown_users: Option<String>,
    /// Whether it is a Service, and a workload that it selects may be leaving too.
    pub backend_is_leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// Its federated object is being deleted.
    Deleted,
    Deselected(Why),
    /// `unjoin --delete-copies`.
    Unjoined,
}

/// How it stands with the FederatedNamespace that the object lives in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FederatedNamespace {
    /// It exists, or none is needed.
    Ordinary,
    /// It exists, and asks for its copies to be orphaned.
    Orphaning,
    /// It asked for that, and has been deleted.
    Orphaned,
    Missing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Delete,
    /// It loses the managed label, and stays.
    Release(Release),
    /// It stays until somebody changes something.
    Keep(String),
    /// It goes once something else has happened.
    Wait(String),
    /// The deletion guard holds it.
    Delay(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Release {
    /// It is marked as an orphan, so that its Namespace is not deleted around it later.
    Orphan(&'static str),
    /// It is a Namespace or a CRD that holds this.
    Holds(String),
    HostsNamespace,
}

impl Release {
    /// The merge patch that releases a copy.
    pub fn patch(&self) -> Value {
        let mut patch = json!({"metadata": {"labels": {names::MANAGED: null}}});
        if matches!(self, Self::Orphan(_)) {
            patch["metadata"]["annotations"] = json!({names::ORPHANED: "true"});
        }
        patch
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Orphan(why) => f.write_str(why),
            Self::Holds(content) => write!(f, "it holds {content}, so it is only unlabelled"),
            Self::HostsNamespace => f.write_str("the host's own Namespace is only unlabelled"),
        }
    }
}

impl Fate {
    /// The code and message of the member's entry, if the copy stays as it is.
    pub fn hold(&self) -> Option<(Code, &str)> {
        match self {
            Self::Delete | Self::Release(_) => None,
            Self::Keep(why) => Some((Code::KeptWhenDeselected, why)),
            Self::Wait(why) => Some((Code::WaitingForRemoval, why)),
            Self::Delay(why) => Some((Code::DeletionDelayed, why)),
        }
    }
}

impl FederatedNamespace {
    /// Of an object of this type, given the FederatedNamespace that it lives in.
    pub fn of(target: &Resource, scope: Scope, namespace: Option<&Meta>) -> Self {
        match namespace {
            _ if !target.namespaced || scope == Scope::Namespaced => Self::Ordinary,
            None => Self::Missing,
            Some(it) if !it.flag(names::ORPHAN) => Self::Ordinary,
            Some(it) if it.is_terminating() => Self::Orphaned,
            Some(_) => Self::Orphaning,
        }
    }
}

/// Whether a copy holds data of its own, and its owner has not opted out of keeping that.
pub fn guards_data(target: &Resource, owner: &Meta, takes_its_volumes: bool) -> bool {
    let is_volume =
        target.is(&kinds::PERSISTENT_VOLUME_CLAIM) || target.is(&kinds::PERSISTENT_VOLUME);
    (is_volume || takes_its_volumes)
        && owner.annotation(names::KEEP_WHEN_DESELECTED) != Some("false")
}

/// Why a copy whose change is refused may not be deleted and made again, if it may not.
pub fn obstacle_to_replacing(target: &Resource, owner: &Meta) -> Option<String> {
    let keeps_data =
        kinds::holds_data(target) && owner.annotation(names::KEEP_WHEN_DESELECTED) != Some("false");
    let allow = format!("annotate the federated object with {}=true", names::REPLACE);
    if keeps_data {
        Some(format!(
            "to delete the copy with all its data and recreate it, {allow} and {}=false",
            names::KEEP_WHEN_DESELECTED
        ))
    } else {
        (!owner.flag(names::REPLACE)).then(|| format!("to delete and recreate the copy, {allow}"))
    }
}

impl Removal {
    pub fn new(target: &Resource, owner: &Meta, cause: Cause) -> Self {
        Self {
            target: target.clone(),
            owner: owner.clone(),
            cause,
            namespace: FederatedNamespace::Ordinary,
            delay: None,
            replacements: Vec::new(),
            unknown_users: None,
            backend_is_leaving: false,
        }
    }

    /// Of a copy in a member that the plan leaves out, or in any member once the object is deleted.
    pub fn planned(target: &Resource, object: &FederatedObject, plan: &Plan, member: &str) -> Self {
        let cause = match plan.members.get(member) {
            _ if object.metadata.is_terminating() => Cause::Deleted,
            verdict => Cause::Deselected(verdict.map_or(Why::Undecided, Verdict::why)),
        };
        Self::new(target, &object.metadata, cause)
    }

    /// Whether its fate depends on [`Evidence::users`].
    pub fn depends_on_users(&self) -> bool {
        let is_service = self.target.is(&kinds::SERVICE);
        match self.cause {
            Cause::Deleted => can_follow(&self.target) && self.owner.flag(names::PRUNED),
            Cause::Deselected(_) => {
                can_follow(&self.target) || (is_service && self.backend_is_leaving)
            }
            Cause::Unjoined => can_follow(&self.target) || is_service,
        }
    }

    pub fn fate(&self, evidence: &Evidence) -> Fate {
        let spared = match self.cause {
            Cause::Deleted => self.spared_when_deleted(evidence),
            Cause::Deselected(why) => self.spared_when_deselected(why, evidence),
            Cause::Unjoined => self.spared_when_unjoined(evidence),
        };
        spared.unwrap_or(Fate::Delete)
    }

    fn spared_when_deleted(&self, evidence: &Evidence) -> Option<Fate> {
        let release = if self.owner.flag(names::ORPHAN) {
            Release::Orphan("its federated object asks for it to be orphaned")
        } else if evidence.type_is_being_deleted {
            Release::Orphan("its federated object goes only because its CRD is being deleted")
        } else if self.namespace_is_orphaned(evidence) {
            NAMESPACE_ORPHANED
        } else if evidence.is_hosts_namespace {
            Release::HostsNamespace
        } else if let Some(user) = evidence.users.first() {
            return Some(Fate::Wait(format!("it stays while {}", uses(user))));
        } else {
            let outlives = |content: &&Content| {
                content.outlives_a_deletion(evidence.host_namespace_is_terminating)
            };
            Release::Holds(evidence.contents.iter().find(outlives)?.title.clone())
        };
        Some(Fate::Release(release))
    }

    fn spared_when_deselected(&self, why: Why, evidence: &Evidence) -> Option<Fate> {
        if let Some(delay) = &self.delay {
            return Some(Fate::Delay(format!("{why}; {delay}")));
        }
        if !self.replacements.is_empty() {
            let members = self.replacements.join(", ");
            return Some(Fate::Wait(format!(
                "it stays until its replacements are ready in {members}"
            )));
        }
        if let Some(kind) = &self.unknown_users {
            return Some(Fate::Wait(format!(
                "{kind} may still need it, and are not loaded; set spec.placement.clusters to remove it"
            )));
        }
        if evidence.is_hosts_namespace {
            return Some(Fate::Release(Release::HostsNamespace));
        }
        if why == Why::NotInRevision && evidence.was_adopted {
            return Some(Fate::Release(Release::Orphan(
                "it was there before the revision that adopted it",
            )));
        }
        if why == Why::NamespaceNotFederated {
            if evidence.namespaces_are_being_deleted {
                return Some(Fate::Keep(
                    "its FederatedNamespace went with its CRD".into(),
                ));
            }
            if self.namespace_is_orphaned(evidence) {
                return Some(Fate::Release(NAMESPACE_ORPHANED));
            }
            if evidence.member_namespace == MemberNamespace::Managed {
                return Some(Fate::Keep(
                    "its FederatedNamespace is missing, but was not seen to be deleted".into(),
                ));
            }
        }
        self.spared_for_volumes(evidence)
            .or_else(|| spared_for_users(&evidence.users))
            .or_else(|| spared_for_contents(&evidence.contents))
    }

    fn spared_when_unjoined(&self, evidence: &Evidence) -> Option<Fate> {
        let why = if kinds::holds_data(&self.target) {
            "it may hold data"
        } else if self.owner.paused().is_some() {
            "its federated object is paused"
        } else if self.owner.flag(names::ORPHAN) || self.owner.flag(names::KEEP_WHEN_DESELECTED) {
            "its federated object asks for it to be kept"
        } else {
            let used = evidence.users.first().map(|user| Fate::Keep(uses(user)));
            return self.spared_for_volumes(evidence).or(used);
        };
        Some(Fate::Keep(why.to_owned()))
    }

    fn spared_for_volumes(&self, evidence: &Evidence) -> Option<Fate> {
        let stays = evidence.takes_its_volumes && guards_data(&self.target, &self.owner, true);
        stays.then(|| Fate::Keep("deleting it would delete its claims".into()))
    }

    fn namespace_is_orphaned(&self, evidence: &Evidence) -> bool {
        let all_goes = evidence.host_namespace_is_terminating;
        match (self.namespace, evidence.member_namespace) {
            (FederatedNamespace::Orphaned, _)
            | (FederatedNamespace::Missing, MemberNamespace::Orphaned) => true,
            // A host namespace deletes its objects in any order, and orphaning waits for no member.
            (FederatedNamespace::Orphaning, _)
            | (FederatedNamespace::Missing, MemberNamespace::Managed) => all_goes,
            _ => false,
        }
    }
}

const NAMESPACE_ORPHANED: Release = Release::Orphan("its namespace is orphaned");

fn uses(user: &User) -> String {
    format!("{} uses it", user.title)
}

fn spared_for_users(users: &[User]) -> Option<Fate> {
    match users.iter().find(|user| user.is_there_to_stay) {
        Some(user) => Some(Fate::Keep(uses(user))),
        None => Some(Fate::Wait(format!(
            "it stays while {}",
            uses(users.first()?)
        ))),
    }
}

/// The contents go first, each by its own rules, and only then what would take them along.
fn spared_for_contents(contents: &[Content]) -> Option<Fate> {
    match contents
        .iter()
        .find(|content| content.outlives_deselection())
    {
        Some(content) => Some(Fate::Keep(format!("it holds {}", content.title))),
        None => Some(Fate::Wait(format!(
            "it stays until {} is gone",
            contents.first()?.title
        ))),
    }
}
