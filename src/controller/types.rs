//! FederatedTypeConfigs: which types run, and their finalizers and status.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::context::Context;

use crate::{
    api::{
        cache::{Cache, Update},
        config::{ConfigSpec, Gate, Scope},
        kinds, names,
        type_config::{ControllerState, FederatedType, TypeConfig, TypeConfigStatus},
    },
    cluster::{Api, Error, Ignored, Watched},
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
    let mut configs = Watched::<TypeConfig>::start(api.clone());
    let mut current = None;
    let mut must_retry = false;
    loop {
        tokio::select! {
            update = configs.changed() => if let (Update::Failed, Some(error)) = (update, configs.failure()) {
                tracing::warn!("cannot follow the FederatedTypeConfigs: {error}");
            },
            () = tokio::time::sleep(RETRY), if must_retry => {}
        }
        configs.catch_up();
        if !configs.loaded {
            continue;
        }
        let mut running = running(&configs, context.config.scope);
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
        let reports = configs.objects.values().map(|config| {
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

fn running(configs: &Cache<TypeConfig>, scope: Scope) -> Running {
    let live = configs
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
    let metadata = &config.metadata;
    let running = running.filter(|kind| kind.enabled);
    let may_run =
        config.spec.target_type.scope == Scope::Namespaced || settings.scope == Scope::Cluster;
    let has_finalizer = metadata.has_finalizer(names::TYPE_CONFIG_FINALIZER);
    let wants_finalizer = may_run && !metadata.is_terminating();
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
