//! A member's Services, Ingresses and EndpointSlices, cut down as they are read to what DNS needs.

use serde::Deserialize;

use crate::api::{
    Labels, ObjectKey,
    cache::Cached,
    dns::{Address, LoadBalancer},
    or_default,
};

/// The label by which an EndpointSlice names its Service.
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// Where a Service or an Ingress takes traffic.
#[derive(PartialEq, Deserialize)]
#[serde(from = "StoredBalanced")]
pub struct Balanced {
    key: ObjectKey,
    pub addresses: Vec<Address>,
}

/// An EndpointSlice.
#[derive(PartialEq, Deserialize)]
#[serde(from = "StoredSlice")]
pub struct Slice {
    key: ObjectKey,
    /// Its Service, if it has a ready endpoint.
    pub ready_service: Option<ObjectKey>,
}

impl Cached for Balanced {
    fn key(&self) -> ObjectKey {
        self.key.clone()
    }
}

impl Cached for Slice {
    fn key(&self) -> ObjectKey {
        self.key.clone()
    }
}

impl From<StoredBalanced> for Balanced {
    fn from(StoredBalanced { metadata, status }: StoredBalanced) -> Self {
        Self {
            key: ObjectKey::new(&metadata.namespace, &metadata.name),
            addresses: status.load_balancer.ingress,
        }
    }
}

impl From<StoredSlice> for Slice {
    fn from(
        StoredSlice {
            metadata,
            endpoints,
        }: StoredSlice,
    ) -> Self {
        let is_ready = endpoints
            .iter()
            .any(|endpoint| endpoint.conditions.ready != Some(false));
        let ready_service = match metadata.labels.get(SERVICE_NAME) {
            Some(service) if is_ready => Some(ObjectKey::new(&metadata.namespace, service)),
            _ => None,
        };
        Self {
            key: ObjectKey::new(&metadata.namespace, &metadata.name),
            ready_service,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    name: String,
    namespace: String,
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredBalanced {
    metadata: Identity,
    status: BalancedStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct BalancedStatus {
    load_balancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredSlice {
    metadata: Identity,
    #[serde(deserialize_with = "or_default")]
    endpoints: Vec<SliceEndpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SliceEndpoint {
    conditions: SliceConditions,
}

#[derive(Default, Deserialize)]
struct SliceConditions {
    /// Absent means ready.
    ready: Option<bool>,
}
