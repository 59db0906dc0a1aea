//! FederatedTypeConfigs: which types run, and their finalizers and status.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::context::Context;
use crate::cluster::Task;
use crate::{
    api::{
        config::{ConfigSpec, Gate, Scope},
        kinds, names,
        type_config::{ControllerState, FederatedType, TypeConfig, TypeConfigStatus},
    },
    cluster::{Api, Error, Ignored},
    engine::store::Store,
    plan::{is_propagated, scheduling::can_be_divided},
};

const RETRY: Duration = Duration::from_secs(2);

/// The types to follow, by name. One that is not `enabled` is the FederatedNamespace type, followed only
/// for the placement of other objects.
pub type Running = BTreeMap<String, FederatedType>;

/// Calls `switch_to` for each new set of types, and reports on them once that has been acknowledged.
pub async fn run(context: Context, switch_to: impl Fn(Running, oneshot::Sender<()>)) {
    let api = context
        .host
        .api(&kinds::TYPE_CONFIG, context.system_namespace.as_str());
    let (post, mut changes) = mpsc::unbounded_channel();
    let _watch = Task::spawn(api.clone().watch(move |change| drop(post.send(change))));
    let (mut store, mut current, mut must_retry) = (Store::<TypeConfig>::default(), None, false);
    loop {
        tokio::select! {
            Some(change) = changes.recv() => if store.apply(change) && let Some(error) = store.failure() {
                tracing::warn!("cannot follow the FederatedTypeConfigs: {error}");
            },
            () = tokio::time::sleep(RETRY), if must_retry => {}
            else => return,
        }
        if !store.loaded || !changes.is_empty() {
            continue;
        }
        let mut running = running(&store, context.config.scope);
        let propagates = context.config.enabled(Gate::PushReconciler);
        if !propagates {
            running.retain(|_, kind| can_be_divided(kind) || kind.is_namespaces());
        }
        if current.as_ref() != Some(&running) {
            let (acknowledge, acknowledged) = oneshot::channel();
            switch_to(running.clone(), acknowledge);
            drop(acknowledged.await);
        }
        if !propagates {
            current = Some(running);
            continue;
        }
        let reports = store.objects.values().map(|config| {
            report(
                &api,
                config,
                running.get(&config.metadata.name),
                &context.config,
            )
        });
        must_retry = false;
        for error in futures::future::join_all(reports)
            .await
            .into_iter()
            .filter_map(Result::err)
        {
            if !error.is_conflict() && !error.is_not_found() {
                tracing::warn!("cannot update a FederatedTypeConfig: {error}");
                must_retry = true;
            }
        }
        current = Some(running);
    }
}

fn running(store: &Store<TypeConfig>, scope: Scope) -> Running {
    let live = store
        .objects
        .values()
        .filter(|config| !config.metadata.is_terminating());
    let mut types: Running = live
        .map(|config| (config.metadata.name.clone(), config.into()))
        .collect();
    let has_namespaces = types.contains_key(names::NAMESPACES_TYPE);
    types.retain(|name, kind| {
        kind.enabled = is_propagated(kind, scope, has_namespaces);
        kind.enabled || name == names::NAMESPACES_TYPE
    });
    types
}

async fn report(
    api: &Api,
    config: &TypeConfig,
    running: Option<&FederatedType>,
    settings: &ConfigSpec,
) -> Result<(), Error> {
    let (metadata, running) = (&config.metadata, running.filter(|kind| kind.enabled));
    let may_run =
        config.spec.target_type.scope == Scope::Namespaced || settings.scope == Scope::Cluster;
    let (has_finalizer, wants_finalizer) = (
        metadata.has_finalizer(names::TYPE_CONFIG_FINALIZER),
        may_run && !metadata.is_terminating(),
    );
    if has_finalizer != wants_finalizer {
        // Read again as plain JSON, so that the PUT keeps the fields that a fork added.
        let mut object: Value = api.require(&metadata.name).await?;
        let others = metadata
            .finalizers
            .iter()
            .map(String::as_str)
            .filter(|name| *name != names::TYPE_CONFIG_FINALIZER);
        let finalizers: Vec<_> = others
            .chain(wants_finalizer.then_some(names::TYPE_CONFIG_FINALIZER))
            .collect();
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"finalizers": finalizers, "resourceVersion": metadata.resource_version}}),
        );
        return api
            .replace::<Ignored>(&metadata.name, &object)
            .await
            .map(drop);
    }
    let state = |runs| {
        if runs {
            ControllerState::Running
        } else {
            ControllerState::NotRunning
        }
    };
    let status = TypeConfigStatus {
        observed_generation: metadata.generation,
        propagation_controller: state(running.is_some()),
        status_controller: state(running.is_some_and(|kind| kind.has_status_objects(settings))),
    };
    if config.status.as_ref() != Some(&status) {
        api.replace_status::<Ignored>(&kinds::TYPE_CONFIG, metadata, &status)
            .await?;
    }
    Ok(())
}
