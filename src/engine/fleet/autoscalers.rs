//! Autoscalers that follow their workload. Each of the two is planned from the other.

use super::state::Fleet;
use crate::{
    api::kinds,
    engine::{agenda::Agenda, key::Key},
    plan::{Plan, autoscaling::Following, services::Backend},
};

impl Fleet {
    /// Takes in an object that is new, edited or gone, if it is an autoscaler.
    pub(super) fn follow_autoscaler(&mut self, key: &Key, agenda: &mut Agenda) {
        let object = self.object(key).filter(|it| !it.metadata.is_terminating());
        let new = object
            .zip(self.running_type(key))
            .and_then(|(object, kind)| Following::of(&kind.spec.target, object));
        let old = match &new {
            Some(new) => self.autoscalers.insert(key.clone(), new.clone()),
            None => self.autoscalers.remove(key),
        };
        for following in old.iter().chain(&new).filter(|_| old != new) {
            if let Some(workload) = self.workload_of(key, following) {
                self.replan(workload, agenda);
            }
        }
    }

    fn workload_of(&self, autoscaler: &Key, following: &Following) -> Option<Key> {
        let kind = self
            .kinds
            .iter()
            .map(|it| &it.running)
            .find(|it| following.is_of_type(&it.spec.target))?;
        Some(Key::new(&kind.name, &autoscaler.namespace, &following.name))
    }

    pub(super) fn autoscalers_of<'a>(
        &'a self,
        workload: &'a Key,
    ) -> impl Iterator<Item = (&'a Key, &'a Following)> {
        self.autoscalers.iter().filter(move |(key, following)| {
            key.namespace == workload.namespace
                && *following.name == *workload.name
                && self.workload_of(key, following).as_ref() == Some(workload)
        })
    }

    pub(super) fn followed_workload(&self, autoscaler: &Key) -> Option<Backend<'_>> {
        let tracked = self
            .objects
            .get(&self.workload_of(autoscaler, self.autoscalers.get(autoscaler)?)?)?;
        Some(Backend {
            object: &tracked.object,
            plan: tracked.plan()?,
        })
    }

    /// Whether an object's plan could be wrong only because autoscalers, or the workload of one, have yet to load.
    /// A workload would have its count put back.
    pub(super) fn awaits_autoscalers(&self, key: &Key, plan: &Plan) -> bool {
        let is_workload = !plan.scale_selector.is_empty();
        let mut loading = self
            .kinds
            .iter()
            .filter(|it| it.is_loading())
            .map(|it| &it.running.spec.target);
        loading.any(|target| {
            (is_workload && target.is(&kinds::AUTOSCALER))
                || self
                    .autoscalers
                    .get(key)
                    .is_some_and(|it| it.is_of_type(target))
        })
    }
}
