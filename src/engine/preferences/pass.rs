//! One pass over one preference: have the Pods counted if need be, evaluate, and have what differs stored.

use std::{sync::Arc, time::Duration};

use super::{
    cache::{HostCache, Unknown},
    catalog::Catalog,
    request::{Division, PassError, PodCount, PreferenceWrite, Request, Response, TargetVersion},
};
use crate::{
    api::{
        config::ControllerDuration, federated::FederatedObject, member::Member, names,
        preference::Preference, selector::Placement,
    },
    engine::{
        agenda::{Agenda, Running},
        member::{MemberSync, Members},
        running_type::RunningType,
        task::{Task, TaskId},
    },
    plan::{
        key::{Key, Name},
        outage::Absences,
        scheduling::{Evaluation, Situation, Usage, can_be_divided, evaluate_preference},
    },
};

/// A Pod that finds no Node changes nothing in its workload's status, so no watch tells of it.
const POD_RECHECK: Duration = Duration::from_secs(10);

/// All that preferences are judged by.
pub struct Known<'a> {
    pub catalog: &'a Catalog,
    pub host: &'a dyn HostCache,
    pub members: &'a Members,
    pub absences: &'a Absences,
    /// Absent in a single run, in which no member loses its share for being down.
    pub delays: Option<&'a ControllerDuration>,
}

pub enum Pass {
    Counting(Census),
    Writing {
        task: Running,
        /// How it ends if the write succeeds.
        done: Done,
    },
    Ended(End),
}

/// What each member ran when the pass began.
pub struct Census {
    /// Absent if there was nothing to divide.
    target: Option<Key>,
    members: Vec<Share>,
}

/// What one member runs of the target.
struct Share {
    record: Arc<Member>,
    /// Absent if that cannot be told.
    usage: Option<Usage>,
    counting: Option<Running>,
}

pub enum End {
    Done(Done),
    Failed(PassError),
    /// It is about another target than the one that was counted.
    Retargeted,
    Waits(Unknown),
}

#[derive(Default)]
pub struct Done {
    /// When to look again even if nothing changes.
    pub recheck_in: Option<Duration>,
    /// The target and its old spec, if that was replaced.
    pub replaced: Option<(Key, TargetVersion)>,
}

/// A preference's target, as far as there is one.
enum Target<'a> {
    TypeNotEnabled,
    /// With the objects that it could have meant.
    Missing(Vec<&'a FederatedObject>),
    Found {
        key: Key,
        kind: &'a RunningType,
        object: &'a FederatedObject,
        /// That of its FederatedNamespace.
        namespace: Option<Placement>,
    },
}

impl Pass {
    pub fn begin(preference: &Preference, known: &Known, agenda: &mut Agenda) -> Self {
        match Census::take(preference, known, agenda) {
            Ok(census) => Self::Counting(census),
            Err(unknown) => Self::Ended(End::Waits(unknown)),
        }
    }

    /// Takes in an answer, unless it is to a task of an earlier pass.
    pub fn answered(&mut self, id: TaskId, response: &Response) {
        match (&mut *self, response) {
            (Self::Counting(census), Response::Counted(usage)) => {
                for share in &mut census.members {
                    if share.counting.take_if(|task| task.is(id)).is_some() {
                        share.usage = *usage;
                    }
                }
            }
            (Self::Writing { task, done }, Response::Written(result)) if task.is(id) => {
                *self = Self::Ended(match result {
                    Ok(()) => End::Done(std::mem::take(done)),
                    Err(error) => End::Failed(error.clone()),
                });
            }
            _ => {}
        }
    }

    /// Goes on as far as it can without a further answer.
    pub fn advance(self, preference: &Preference, known: &Known, agenda: &mut Agenda) -> Self {
        match self {
            Self::Counting(census) if census.is_complete() => census
                .decide(preference, known, agenda)
                .unwrap_or_else(|unknown| Self::Ended(End::Waits(unknown))),
            unchanged => unchanged,
        }
    }
}

impl Census {
    fn take(preference: &Preference, known: &Known, agenda: &mut Agenda) -> Result<Self, Unknown> {
        let Target::Found { key, kind, .. } = known.target(preference)? else {
            return Ok(Self {
                target: None,
                members: Vec::new(),
            });
        };
        let is_loading = |member: &MemberSync| member.is_listing(&kind.name);
        if known.members.values().any(is_loading) {
            return Err(Unknown::Loading);
        }
        let mut members = Vec::new();
        for member in known.members.values() {
            let usage = member.usage(&key);
            let counting = usage.is_some_and(Usage::lacks_replicas).then(|| {
                let count = PodCount {
                    member: member.name().clone(),
                    kind: kind.spec.target.clone(),
                    workload: key.object(),
                };
                start(preference, Request::CountPods(Box::new(count)), agenda)
            });
            members.push(Share {
                record: member.record().clone(),
                usage,
                counting,
            });
        }
        Ok(Self {
            target: Some(key),
            members,
        })
    }

    fn is_complete(&self) -> bool {
        self.members.iter().all(|share| share.counting.is_none())
    }

    fn decide(
        self,
        preference: &Preference,
        known: &Known,
        agenda: &mut Agenda,
    ) -> Result<Pass, Unknown> {
        let target = known.target(preference)?;
        if target.key() != self.target.as_ref() {
            return Ok(Pass::Ended(End::Retargeted));
        }
        let mut evaluation = self.evaluate(preference, &target, known, agenda);
        let division = target.division(&mut evaluation);
        let is_changing = |share: &Share| share.usage.is_none_or(|usage| !usage.is_settled());
        let mut reachable = self.members.iter().filter(|share| share.record.is_ready());
        let pod_recheck = reachable.any(is_changing).then_some(POD_RECHECK);
        let old_spec = division.as_ref().map(|division| division.target.clone());
        let done = Done {
            recheck_in: evaluation.recheck_in.into_iter().chain(pod_recheck).min(),
            replaced: self.target.zip(old_spec),
        };
        let is_status_new = preference.status.as_ref() != Some(&evaluation.status);
        if division.is_none() && !is_status_new {
            return Ok(Pass::Ended(End::Done(done)));
        }
        let write = PreferenceWrite {
            preference: preference.metadata.clone(),
            division,
            status: is_status_new.then_some(evaluation.status),
        };
        let task = start(preference, Request::Write(Box::new(write)), agenda);
        Ok(Pass::Writing { task, done })
    }

    fn evaluate(
        &self,
        preference: &Preference,
        target: &Target,
        known: &Known,
        agenda: &Agenda,
    ) -> Evaluation {
        let rivals = known.catalog.aimed_at(&preference.target());
        let rivals: Vec<_> = rivals
            .filter_map(|key| known.catalog.get(key).cloned())
            .collect();
        let shares = self.members.iter();
        let members: Vec<_> = shares.map(|share| (&*share.record, share.usage)).collect();
        let (objects, namespace) = match target {
            Target::TypeNotEnabled => (None, None),
            Target::Missing(neighbours) => (Some(neighbours.as_slice()), None),
            Target::Found {
                object, namespace, ..
            } => (Some(std::slice::from_ref(object)), namespace.as_ref()),
        };
        evaluate_preference(&Situation {
            preference,
            preferences: &rivals,
            objects,
            namespace,
            members: &members,
            absences: known.absences,
            delays: known.delays,
            now: agenda.now.date,
        })
    }
}

impl Target<'_> {
    fn key(&self) -> Option<&Key> {
        match self {
            Self::Found { key, .. } => Some(key),
            Self::TypeNotEnabled | Self::Missing(_) => None,
        }
    }

    /// Takes the new spec, if there is one.
    fn division(&self, evaluation: &mut Evaluation) -> Option<Division> {
        let Self::Found { kind, object, .. } = self else {
            return None;
        };
        Some(Division {
            spec: evaluation.spec.take()?,
            kind: kind.spec.federated.clone(),
            target: TargetVersion::of(&object.metadata),
            replaced: std::mem::take(&mut evaluation.replaced),
            summary: evaluation.status.conditions.first()?.message.clone(),
        })
    }
}

impl Known<'_> {
    fn target(&self, preference: &Preference) -> Result<Target<'_>, Unknown> {
        self.catalog.require_current()?;
        let types = self.host.types().ok_or(Unknown::Loading)?;
        let is_meant = |kind: &&RunningType| {
            kind.spec.federated.kind == preference.spec.target_kind && can_be_divided(&kind.spec)
        };
        let Some(kind) = types.into_iter().find(is_meant) else {
            return Ok(Target::TypeNotEnabled);
        };
        self.host.require_listed(&kind.name)?;
        let namespace = &preference.metadata.namespace;
        let key = Key::new(&kind.name, namespace, preference.target_name());
        let Some(object) = self.host.stored(&key) else {
            return Ok(Target::Missing(self.host.stored_in(&kind.name, namespace)));
        };
        // Namespaces that cannot be read hold up only a preference that needs one, and its status says so.
        let namespaces = Name::from(names::NAMESPACES_TYPE);
        if let Err(Unknown::Loading) = self.host.require_listed(&namespaces) {
            return Err(Unknown::Loading);
        }
        let namespace = self.host.stored(&key.federated_namespace());
        let namespace = namespace.and_then(|namespace| namespace.read_spec().ok());
        Ok(Target::Found {
            key,
            kind,
            object,
            namespace: namespace.map(|spec| spec.placement.unwrap_or_default()),
        })
    }
}

fn start(preference: &Preference, request: Request, agenda: &mut Agenda) -> Running {
    agenda.start(Task::Preference(preference.metadata.key(), request))
}
