//! Autoscalers that follow their workload: where they go, and each member's part of their bounds.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    scheduling::apportion, services::Backend, verdict::Verdict, wanted::pinned_replicas, why::Why,
    world::World, wrapping::split_api_version,
};
use crate::api::{
    Resource, federated::FederatedObject, kinds, names, policy::Strategy, preference::weight_of,
};

/// The workload that an autoscaler follows.
#[derive(Clone, Debug, PartialEq)]
pub struct Following {
    group: String,
    pub kind: String,
    pub name: String,
    pub min_replicas: i64,
}

impl Following {
    /// `None` unless the object is a federated autoscaler that asks to follow.
    pub fn of(target: &Resource, object: &FederatedObject) -> Option<Self> {
        let asks = target.is(&kinds::AUTOSCALER) && object.metadata.flag(names::FOLLOW_WORKLOAD);
        Self::of_template(&asks.then(|| object.read_spec().ok()?.template)??.into())
    }

    pub fn of_template(template: &Value) -> Option<Self> {
        let text = |field: &str| template["spec"]["scaleTargetRef"][field].as_str();
        Some(Self {
            group: split_api_version(text("apiVersion").unwrap_or("apps/v1"))
                .0
                .to_owned(),
            kind: text("kind")?.to_owned(),
            name: text("name")?.to_owned(),
            min_replicas: template["spec"]["minReplicas"].as_i64().unwrap_or(1),
        })
    }

    pub fn is_of_type(&self, target: &Resource) -> bool {
        self.group == target.group && self.kind == target.kind
    }
}

/// An autoscaler's verdict on a member, from that of its workload.
pub fn follow(verdict: &Verdict) -> Verdict {
    match verdict {
        Verdict::Selected { .. } => Verdict::Selected {
            why: Why::FollowsWorkload,
            replicas: None,
        },
        Verdict::Excluded(_) => Verdict::Excluded(Why::WorkloadIsElsewhere),
        Verdict::Kept(_) => Verdict::Kept(Why::WorkloadIsElsewhere),
    }
}

/// How the bounds of an autoscaler are divided.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Division {
    /// Of the members that are to run replicas.
    weights: BTreeMap<String, i64>,
    /// What each of the others still runs while it hands its replicas over.
    leaving: BTreeMap<String, i64>,
}

impl Division {
    /// `None` if the workload is not divided.
    pub fn of(world: &World, workload: &Backend) -> Option<Self> {
        let (plan, mut division) = (workload.plan, Self::default());
        if plan.has_preference {
            let spec = workload.object.read_spec().ok()?;
            let members = world
                .members
                .iter()
                .filter(|it| plan.selects(&it.metadata.name));
            let shares = members.filter_map(|it| {
                Some((it.metadata.name.clone(), pinned_replicas(&spec, &[], it)?))
            });
            division.weights = shares.filter(|(_, share)| *share > 0).collect();
            return Some(division);
        }
        let distribution = world
            .policies
            .governing(workload.object)
            .map(|it| &it.spec.distribution);
        let weighted = distribution
            .filter(|it| it.strategy == Strategy::WeightedDistribution && it.scheduler.is_none());
        for share in plan.shares() {
            let replicas = share.replicas?;
            let goal = if share.leaving {
                0
            } else {
                share.target.unwrap_or(replicas)
            };
            // Any other strategy has no weights but the shares that it gave.
            let weight = weighted.map_or(goal, |it| {
                weight_of(&it.clusters, &share.name)
                    .and_then(|it| it.weight)
                    .unwrap_or(1)
            });
            match goal {
                1.. => division.weights.insert(share.name.clone(), weight),
                _ => division.leaving.insert(share.name.clone(), replicas),
            };
        }
        plan.is_divided().then_some(division)
    }

    /// A member's `minReplicas` and `maxReplicas`, from the autoscaler's own.
    pub fn bounds(&self, member: &str, min: i64, max: i64) -> (i64, i64) {
        let Some(index) = self.weights.keys().position(|name| name == member) else {
            let still = self.leaving.get(member).copied().unwrap_or(0).max(1);
            return (still, still);
        };
        let part = |total: i64| {
            let mut parts = apportion(&self.weights, total);
            // Wherever it runs it needs one, which comes from the member that has most.
            for _ in 0..parts.iter().filter(|part| **part == 0).count() {
                if let Some(most) = parts.iter_mut().filter(|part| **part > 1).max() {
                    *most -= 1;
                }
            }
            parts[index].max(1)
        };
        (part(min), part(max).max(part(min)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_add_up_and_leave_no_member_without_a_replica() {
        let weights =
            [("a", 4), ("b", 3), ("c", 2)].map(|(name, weight)| (name.to_owned(), weight));
        let division = Division {
            weights: weights.into(),
            leaving: [("d".to_owned(), 2)].into(),
        };
        let bounds = |min, max| ["a", "b", "c", "d"].map(|name| division.bounds(name, min, max));
        assert_eq!(bounds(9, 18), [(4, 8), (3, 6), (2, 4), (2, 2)]);
        assert_eq!(bounds(1, 3), [(1, 1), (1, 1), (1, 1), (2, 2)]);
    }
}
