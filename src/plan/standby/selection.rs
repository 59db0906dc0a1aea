//! Which objects a StandbyPolicy is about.

use crate::{
    api::{
        Meta, ObjectKey, application::Application, federated::FederatedObject,
        standby::StandbyPolicy,
    },
    plan::scheduling,
};

/// Whether a policy matches an object, be it the one that counts or not.
pub fn selects(policy: &StandbyPolicy, system_namespace: &str, object: &FederatedObject) -> bool {
    let metadata = &object.metadata;
    let only = only_namespace(policy, system_namespace);
    if only.is_some_and(|only| only != metadata.namespace) {
        return false;
    }
    match app_of(policy) {
        // Any tenant can set the label, so it counts only in the application's own namespace.
        Some(app) => {
            app.namespace == metadata.namespace
                && Application::new(&app.namespace, &app.name).owns(metadata)
        }
        None => scheduling::selects(&Meta::default(), &policy.spec.resource_selectors, object),
    }
}

/// The namespace that all its objects are in, unless they may be in any.
pub fn only_namespace(policy: &StandbyPolicy, system_namespace: &str) -> Option<String> {
    let own = &policy.metadata.namespace;
    if own != system_namespace {
        return Some(own.clone());
    }
    app_of(policy).map(|app| app.namespace)
}

/// A workload has one standby: the control plane's policy goes before a tenant's, and then the oldest.
pub fn governing<'a>(
    policies: impl Iterator<Item = &'a StandbyPolicy>,
    system_namespace: &str,
    object: &FederatedObject,
) -> Option<&'a StandbyPolicy> {
    let rank = |policy: &&'a StandbyPolicy| {
        let metadata: &'a Meta = &policy.metadata;
        let is_a_tenants = metadata.namespace != system_namespace;
        (is_a_tenants, metadata.creation_timestamp, &metadata.name)
    };
    policies
        .filter(|policy| selects(policy, system_namespace, object))
        .min_by_key(rank)
}

pub(super) fn app_of(policy: &StandbyPolicy) -> Option<ObjectKey> {
    let app = policy.spec.app.as_str();
    let own = (policy.metadata.namespace.as_str(), app);
    let (namespace, name) = app.split_once('/').unwrap_or(own);
    (!app.is_empty()).then(|| ObjectKey::new(namespace, name))
}
