//! Checking a wanted copy against the Go type of its kind, without a server.

use anyhow::Result;
use k8s_openapi::api::{
    admissionregistration::v1 as admission, apps::v1 as apps, autoscaling::v2 as autoscaling,
    batch::v1 as batch, core::v1 as core, networking::v1 as networking, policy::v1 as policy,
    rbac::v1 as rbac, scheduling::v1 as scheduling, storage::v1 as storage,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    api::decode,
    plan::{Wanted, patch::escape},
};

type Reader = fn(&Value) -> Option<Result<Value>>;

const READERS: &[Reader] = &[
    read::<admission::MutatingWebhookConfiguration>,
    read::<admission::ValidatingWebhookConfiguration>,
    read::<apps::DaemonSet>,
    read::<apps::Deployment>,
    read::<apps::ReplicaSet>,
    read::<apps::StatefulSet>,
    read::<autoscaling::HorizontalPodAutoscaler>,
    read::<batch::CronJob>,
    read::<batch::Job>,
    read::<core::ConfigMap>,
    read::<core::LimitRange>,
    read::<core::Namespace>,
    read::<core::PersistentVolumeClaim>,
    read::<core::Pod>,
    read::<core::ResourceQuota>,
    read::<core::Secret>,
    read::<core::Service>,
    read::<core::ServiceAccount>,
    read::<networking::Ingress>,
    read::<networking::IngressClass>,
    read::<networking::NetworkPolicy>,
    read::<policy::PodDisruptionBudget>,
    read::<rbac::ClusterRole>,
    read::<rbac::ClusterRoleBinding>,
    read::<rbac::Role>,
    read::<rbac::RoleBinding>,
    read::<scheduling::PriorityClass>,
    read::<storage::StorageClass>,
];

/// The paths that a server would drop, or an error if the kind cannot parse the copy. Other kinds always pass.
pub fn unknown_fields(wanted: &Wanted) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    if let Some(understood) = READERS
        .iter()
        .find_map(|read| read(&wanted.object))
        .transpose()?
    {
        collect_dropped(&wanted.object, &understood, "", &mut paths);
    }
    Ok(paths)
}

/// What is left of the copy after a round trip through `T`, if that is its type.
fn read<T: k8s_openapi::Resource + DeserializeOwned + Serialize>(
    copy: &Value,
) -> Option<Result<Value>> {
    let is_its_type = copy["apiVersion"] == T::API_VERSION && copy["kind"] == T::KIND;
    is_its_type.then(|| Ok(serde_json::to_value(decode::<T>(copy)?)?))
}

fn collect_dropped(given: &Value, understood: &Value, path: &str, paths: &mut Vec<String>) {
    match (given, understood) {
        (Value::Null, _) => {}
        (_, Value::Null) => paths.push(path.to_owned()),
        (Value::Object(fields), _) => {
            for (name, value) in fields {
                collect_dropped(
                    value,
                    &understood[name],
                    &format!("{path}/{}", escape(name)),
                    paths,
                );
            }
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter().enumerate() {
                collect_dropped(item, &understood[index], &format!("{path}/{index}"), paths);
            }
        }
        _ => {}
    }
}
