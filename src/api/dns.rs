//! `multiclusterdns.kubefed.io`: the names that users ask for, and the DNS records that answer them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Labels, Meta, Object, ObjectKey, Resource, condition::Condition, config::Gate, kinds,
    or_default,
};

/// On a DNSEndpoint: the names that its record holds, comma-separated, including those with no address now.
pub const HELD_NAMES: &str = "kubefed.io/dns-names";
/// On a DNSEndpoint: what each load balancer's host name last resolved to, as a JSON object.
pub const RESOLVED_HOSTS: &str = "kubefed.io/dns-resolved";

/// A ServiceDNSRecord or an IngressDNSRecord. Each uses its own part of the spec.
pub type Record = Object<RecordSpec, RecordStatus>;
/// Ours or external-dns's: the two kinds have one shape.
pub type DnsEndpoint = Object<DnsEndpointSpec, Value>;

/// What a record takes its addresses from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Service,
    Ingress,
}

impl Source {
    pub const ALL: [Self; 2] = [Self::Service, Self::Ingress];

    pub fn record_kind(self) -> Resource {
        match self {
            Self::Service => kinds::SERVICE_DNS_RECORD,
            Self::Ingress => kinds::INGRESS_DNS_RECORD,
        }
    }

    pub fn gate(self) -> Gate {
        match self {
            Self::Service => Gate::CrossClusterServiceDiscovery,
            Self::Ingress => Gate::FederatedIngress,
        }
    }

    /// The DNSEndpoint that a record yields.
    pub fn endpoint_key(self, record: &ObjectKey) -> ObjectKey {
        let prefix = match self {
            Self::Service => "service",
            Self::Ingress => "ingress",
        };
        ObjectKey::new(&record.namespace, &format!("{prefix}-{}", record.name))
    }

    /// The record that owns a DNSEndpoint, if one of this kind does.
    pub fn owner_of(self, endpoint: &Meta) -> Option<ObjectKey> {
        let kind = self.record_kind();
        let owners = endpoint.owner_references.iter();
        owners
            .filter(|owner| owner.kind == kind.kind && owner.api_version == kind.api_version())
            .map(|owner| ObjectKey::new(&endpoint.namespace, &owner.name))
            .find(|record| self.endpoint_key(record).name == endpoint.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Domain {
    pub metadata: Meta,
    pub domain: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordSpec {
    #[serde(rename = "recordTTL")]
    pub record_ttl: i64,
    pub domain_ref: String,
    pub dns_prefix: String,
    pub external_name: String,
    pub allow_service_without_endpoints: bool,
    /// The one field, beside the TTL, that an IngressDNSRecord has.
    #[serde(deserialize_with = "or_default")]
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordStatus {
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub domain: String,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub dns: Vec<MemberAddresses>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberAddresses {
    pub cluster: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub region: String,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub zones: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub load_balancer: LoadBalancer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadBalancer {
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub ingress: Vec<Address>,
}

/// The order of the fields is the order in which addresses are listed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ip: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hostname: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DnsEndpointSpec {
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub endpoints: Vec<Endpoint>,
}

/// One DNS record set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Endpoint {
    pub dns_name: String,
    pub record_type: String,
    #[serde(deserialize_with = "or_default")]
    pub targets: Vec<String>,
    #[serde(rename = "recordTTL")]
    pub record_ttl: i64,
    #[serde(
        skip_serializing_if = "Labels::is_empty",
        deserialize_with = "or_default"
    )]
    pub labels: Labels,
    /// Such as external-dns's `setIdentifier`; read so that adding one counts as an edit.
    #[serde(flatten)]
    pub other: BTreeMap<String, Value>,
}
