//! The content that the workloads keep until their move is over.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Relocation;
use crate::{
    api::{Labels, moves::MoveSpec},
    plan::{
        Hold,
        data::{object_name::ObjectName, together::own_content, under_way::Frozen},
        digest,
        preview::{Planned, Usages},
        rollout::{Content, Due},
        scheduling::is_workload,
        subject::Subject,
        variants::LabelUse,
    },
};

impl Frozen {
    fn hide_cluster_rules(&mut self) {
        let hidden = self.content.take_cluster_rules();
        if !hidden.is_empty() {
            self.hidden_rules = Some(digest::of(&hidden));
        }
    }
}

impl Relocation {
    /// `None` for an object without Pods, and for one of which the source is due nothing.
    pub(super) fn freeze(&self, planned: &Planned) -> Result<Option<Frozen>> {
        if !is_workload(planned.kind, &planned.object) && !planned.plan.mounts_claims {
            return Ok(None);
        }
        self.freeze_any(planned)
    }

    /// The same of any kind.
    pub(super) fn freeze_any(&self, planned: &Planned) -> Result<Option<Frozen>> {
        let spec = planned.object.read_spec()?;
        let world = planned.world();
        let subject = planned.subject(&spec);
        let own = own_content(&world, &subject);
        let own_digest = own.digest();
        let source = planned.snapshot.member(&self.from);
        let model = if source.is_some() {
            &self.from
        } else {
            &self.to
        };
        let is_withheld = source
            .and_then(|member| planned.hold(member))
            .is_some_and(|hold| matches!(hold, Hold::Rollout { .. }));
        if is_withheld || matches!(planned.plan.due(model), Some(Due::Withdrawn)) {
            return Ok(None);
        }
        let former = planned.plan.former_content(&world, &subject, model);
        let mut content = former.map_err(anyhow::Error::msg)?.unwrap_or(own);
        self.narrow(planned, &mut content);
        Ok(Some(Frozen {
            object: ObjectName::of(planned),
            labels: self.labels(planned, &subject, &content),
            content,
            own_digest,
            hidden_rules: None,
            count: None,
            stamps: BTreeMap::new(),
        }))
    }

    /// Of both members, and only those that the copies depend on, since a tenant may read them.
    fn labels(
        &self,
        planned: &Planned,
        subject: &Subject,
        content: &Content,
    ) -> BTreeMap<String, Labels> {
        let overriding = planned.snapshot.policies.overriding(subject.object);
        let mut label_use = LabelUse::of(subject.spec, &overriding);
        label_use.add_selectors(subject.autoscaler_absences);
        label_use.add_selectors(&content.variants);
        label_use.add_variables(&json!(content));
        if label_use.is_none() && content.variants.is_empty() {
            return BTreeMap::new();
        }
        let sides = [&self.from, &self.to].map(|name| planned.snapshot.member(name));
        let sides = sides.into_iter().flatten();
        let profiles = sides.map(|member| planned.plan.profile(subject.object, member));
        profiles
            .map(|profile| (profile.name.to_owned(), label_use.narrow(profile.labels)))
            .collect()
    }

    /// Leaves out the rules that are for other members.
    fn narrow(&self, planned: &Planned, content: &mut Content) {
        let sides = [&self.from, &self.to].map(|name| planned.snapshot.member(name));
        content.policies.retain_mut(|(_, rules)| {
            rules.retain(|rule| {
                let mut members = sides.iter().flatten();
                members.any(|member| rule.target_clusters.selects(&member.metadata) != Some(false))
            });
            !rules.is_empty()
        });
    }

    /// For a Move that a tenant may read.
    pub fn hide_cluster_rules(&mut self) {
        self.frozen.iter_mut().for_each(Frozen::hide_cluster_rules);
    }

    /// Rules that are hidden cannot be kept as they were, so the move ends if they change.
    pub(super) fn check_hidden_rules(&self, planned: &Planned) -> Result<()> {
        let name = ObjectName::of(planned);
        let frozen = self.frozen.iter().find(|frozen| frozen.object == name);
        let Some(before) = frozen.and_then(|frozen| frozen.hidden_rules.as_ref()) else {
            return Ok(());
        };
        let spec = planned.object.read_spec()?;
        let plan = &planned.plan;
        let content = plan.former_content(&planned.world(), &planned.subject(&spec), &self.to);
        let mut content = content.map_err(anyhow::Error::msg)?.unwrap_or_default();
        self.narrow(planned, &mut content);
        ensure!(
            digest::of(&content.take_cluster_rules()) == *before,
            "a ClusterOverridePolicy has changed it since the move began; move it again once that has reached {}",
            self.from
        );
        Ok(())
    }

    /// Those of the destination follow from what it is due once the move is under way.
    pub(super) fn freeze_stamps(&mut self, plans: &[Planned], spec: &MoveSpec) -> Result<()> {
        let Some(restarting) = plans.iter().find(|planned| !planned.plan.stamps.is_empty()) else {
            return Ok(());
        };
        let snapshot = self.applied_to(restarting.snapshot, spec)?;
        let plans = snapshot.plans(&Usages::default());
        for frozen in &mut self.frozen {
            let stamps = &frozen.object.find(&plans)?.plan.stamps;
            for member in [&self.from, &self.to] {
                let Some(stamps) = stamps.get(member) else {
                    continue;
                };
                let known = stamps
                    .iter()
                    .filter_map(|stamp| Some((stamp.annotation(), stamp.value.clone()?)));
                frozen.stamps.insert(member.clone(), known.collect());
            }
        }
        Ok(())
    }
}
