//! The watches of policies, schedulers, preferences and Moves.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    api::{Resource, config::Gate, kinds, standby::StandbyPolicy},
    cluster::{Change, Task},
    controller::{context::Context, metrics},
    engine::Input,
    plan::host::{PolicyChange, Reach},
};

const LOOK_FOR_TYPE: Duration = Duration::from_secs(3);

pub fn watch_all(context: &Context, post: &UnboundedSender<Input>) -> Vec<Task> {
    let confinement = context.confinement();
    let system = Some(context.system_namespace.as_str());
    let has_preferences = context.config.enabled(Gate::SchedulerPreferences);
    let mut watches = vec![
        watch(
            context,
            post,
            kinds::SCHEDULER,
            system,
            true,
            PolicyChange::Schedulers,
        ),
        watch(
            context,
            post,
            kinds::PREFERENCE,
            confinement,
            has_preferences,
            PolicyChange::Preferences,
        ),
        watch(
            context,
            post,
            kinds::MOVE,
            confinement,
            true,
            PolicyChange::Moves,
        ),
        watch(
            context,
            post,
            kinds::STANDBY_POLICY,
            confinement,
            true,
            |change: Change<StandbyPolicy>| {
                metrics::get().standbys.follow(change.clone());
                PolicyChange::Standbys(change)
            },
        ),
    ];
    for reach in Reach::BOTH {
        let counts = reach == Reach::Namespace || confinement.is_none();
        let propagation = move |change| PolicyChange::Propagation(reach, change);
        watches.push(watch(
            context,
            post,
            reach.propagation_kind(),
            confinement,
            counts,
            propagation,
        ));
        let rollouts = move |change| PolicyChange::Rollouts(reach, change);
        watches.push(watch(
            context,
            post,
            reach.rollout_kind(),
            confinement,
            counts,
            rollouts,
        ));
        let overrides = move |change| PolicyChange::Overrides(reach, change);
        watches.push(watch(
            context,
            post,
            reach.override_kind(),
            confinement,
            counts,
            overrides,
        ));
    }
    watches
}

/// Follows a kind. It is empty if it does not count, and until the host serves it: KubeFed's CRDs have no policies.
fn watch<T: DeserializeOwned + Send + 'static>(
    context: &Context,
    post: &UnboundedSender<Input>,
    kind: Resource,
    namespace: Option<&str>,
    counts: bool,
    wrap: impl Fn(Change<T>) -> PolicyChange + Send + Sync + 'static,
) -> Task {
    let host = context.host.clone();
    let post = post.clone();
    let api = host.api(&kind, namespace);
    Task::spawn(async move {
        let report = |change| drop(post.send(Input::Policies(Box::new(wrap(change)))));
        let report_none = || {
            report(Change::Listed {
                objects: Vec::new(),
                unreadable: Vec::new(),
            })
        };
        if !counts {
            return report_none();
        }
        loop {
            match host.serves(&kind).await {
                Ok(true) => break,
                Ok(false) => report_none(),
                Err(error) => tracing::warn!("cannot tell whether {kind} is served: {error}"),
            }
            tokio::time::sleep(LOOK_FOR_TYPE).await;
        }
        let mut failing = false;
        api.watch(|change| {
            if let Change::Failed(error) = &change
                && !failing
            {
                tracing::warn!("cannot follow {kind}: {error}");
            }
            failing = matches!(change, Change::Failed(_));
            report(change);
        })
        .await;
    })
}
