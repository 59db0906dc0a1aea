//! Each policy's own status: how many objects it matches.

use super::{
    Engine, Message,
    policies::{OVERRIDE_KINDS, PROPAGATION_KINDS},
};
use crate::{
    api::{
        Meta,
        condition::{Condition, READY},
        federated::FederatedObject,
        now,
        policy::{PolicyStatus, ResourceSelector},
    },
    cluster::Ignored,
    controller::context::Task,
    plan::{
        scheduling::{Policies, selects},
        wrapping::labels,
    },
};

impl Engine {
    /// Starts writing the policies' statuses that are out of date.
    pub(super) fn store_counts(&mut self) {
        self.policies.counts_stale_since = None;
        let Policies {
            propagation,
            overrides,
        } = self.policies.current();
        let propagation = propagation.iter().map(|policy| {
            (
                PROPAGATION_KINDS,
                &policy.metadata,
                &policy.spec.resource_selectors,
                &policy.status,
            )
        });
        let overrides = overrides.iter().map(|policy| {
            (
                OVERRIDE_KINDS,
                &policy.metadata,
                &policy.spec.resource_selectors,
                &policy.status,
            )
        });
        let mut writes = Vec::new();
        for ([cluster_kind, namespaced_kind], metadata, selectors, old) in
            propagation.chain(overrides)
        {
            let objects = self
                .objects
                .values()
                .filter_map(|tracked| tracked.object.as_ref());
            let status = policy_status(metadata, selectors, objects, old.as_ref());
            if old.as_ref() != Some(&status) {
                writes.push((
                    if metadata.namespace.is_empty() {
                        cluster_kind
                    } else {
                        namespaced_kind
                    },
                    metadata.clone(),
                    status,
                ));
            }
        }
        let (host, post) = (self.context.host.clone(), self.post.clone());
        self.policies.storing_counts = Some(Task::spawn(async move {
            let mut all = true;
            for (kind, metadata, status) in writes {
                if let Err(error) = host
                    .api(&kind, metadata.namespace.as_str())
                    .replace_status::<Ignored>(&kind, &metadata, &status)
                    .await
                {
                    tracing::debug!(
                        "cannot store the status of {} {}: {error}",
                        kind.kind,
                        metadata.key()
                    );
                    all = false;
                }
            }
            drop(post.send(Message::PolicyStatusStored { all }));
        }));
    }
}

fn policy_status<'a>(
    policy: &Meta,
    selectors: &[ResourceSelector],
    objects: impl Iterator<Item = &'a FederatedObject> + Clone,
    old: Option<&PolicyStatus>,
) -> PolicyStatus {
    let matched = objects
        .clone()
        .filter(|object| selects(policy, selectors, object))
        .count();
    let invalid = selectors
        .iter()
        .find_map(|selector| selector.label_selector.as_ref()?.validate().err());
    let ready = match (invalid, matched) {
        (Some(cause), _) => Condition::new(READY, false, "InvalidSelector", cause),
        (None, 0) => {
            let hint = labels::hint_for_policy(policy, selectors, objects);
            let hint = hint
                .as_deref()
                .unwrap_or("a kind there is written like FederatedDeployment");
            let message = format!("no federated object matches spec.resourceSelectors; {hint}");
            Condition::new(READY, false, "NothingMatched", message)
        }
        (None, _) => Condition::new(READY, true, "Matched", ""),
    };
    let conditions = vec![ready.since(old.map_or(&[], |old| &old.conditions), now())];
    PolicyStatus {
        observed_generation: policy.generation,
        matched: matched as i64,
        conditions,
    }
}
