//! Workloads that restart when a ConfigMap or Secret changes.

use super::state::Fleet;
use crate::{
    api::{Resource, member::Member},
    engine::{
        agenda::{Agenda, Item},
        key::{Key, Name},
    },
    plan::{Hold, Proof, SettingsWait, Wanted, restart::is_setting},
};

impl Fleet {
    /// What a member is due of a ConfigMap or a Secret beside a workload.
    pub(super) fn setting(
        &self,
        workload: &Key,
        target: &Resource,
        name: &str,
        member: &Member,
    ) -> Option<Wanted> {
        let key = Key::new(&target.to_string().into(), &workload.namespace, name);
        let tracked = self.objects.get(&key)?;
        tracked
            .plan()?
            .gives_content_to(&tracked.object, &member.metadata.name)
            .then(|| self.wanted(&key, member))?
    }

    /// The workloads that a change of this object may restart.
    pub(super) fn restarted_by(&self, setting: &Key) -> Vec<Key> {
        let may_restart = self
            .running_type(setting)
            .is_some_and(|it| is_setting(&it.spec.target));
        let beside = self
            .restarting
            .iter()
            .filter(|it| may_restart && it.namespace == setting.namespace);
        beside.cloned().collect()
    }

    pub fn setting_written(&self, setting: &Key, member: &Name, agenda: &mut Agenda) {
        for workload in self.restarted_by(setting) {
            agenda.add(Item::Copy(workload, member.clone()));
        }
    }

    /// Whether stamps would be missing only because their types have yet to load.
    pub(super) fn awaits_settings(&self, workload: &Key) -> bool {
        self.restarting.contains(workload)
            && self
                .kinds
                .iter()
                .any(|it| is_setting(&it.running.spec.target) && it.is_loading())
    }

    /// Pods that restarted before a new value had arrived would start with the old one.
    pub(super) fn wait_for_settings(&self, workload: &Key, member: &str) -> Option<Hold> {
        let stamps = self.objects.get(workload)?.plan()?.stamps.get(member)?;

        if self.policies.rollouts.restart_key.is_none() {
            return Some(Hold::Settings(SettingsWait::NoKey));
        }
        let late = stamps
            .iter()
            .filter(|it| it.value.is_some())
            .find(|stamp| {
                let key = Key::new(
                    &stamp.target.to_string().into(),
                    &workload.namespace,
                    &stamp.name,
                );
                self.is_written(&key, member) != Some(true)
            })?;
        Some(Hold::Settings(SettingsWait::Late {
            kind: late.target.kind.to_string(),
            name: late.name.clone(),
        }))
    }

    fn is_written(&self, key: &Key, member: &str) -> Option<bool> {
        let tracked = self.objects.get(key)?;
        let planned = tracked.planned.as_ref()?;
        let wanted_digest = planned.wanted_digest(member)?.ok()?;
        Some(
            Proof::find(
                tracked.records.versions(),
                member,
                &planned.versions,
                wanted_digest,
            ) != Proof::None,
        )
    }
}
