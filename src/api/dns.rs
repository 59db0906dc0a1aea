//! `multiclusterdns.kubefed.io`: the names that users ask for, and the DNS records that answer them.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Labels, Meta, Object, ObjectKey, Resource,
    cache::Cached,
    condition::Condition,
    config::Gate,
    kinds, or_default,
    schema::{self, add_field, list_of, of, required},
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

/// A DNS domain, under which Services get their names.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Domain {
    #[schemars(skip)]
    pub metadata: Meta,
    /// The suffix of the names, such as example.com.
    #[schemars(transform = required)]
    pub domain: String,
}

/// The names that a record asks for.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordSpec {
    /// The time to live in seconds; 180 if absent or 0.
    #[serde(rename = "recordTTL")]
    pub record_ttl: i64,
    /// The name of a Domain.
    #[schemars(transform = required)]
    pub domain_ref: String,
    /// A short alias directly under the domain.
    pub dns_prefix: String,
    /// Stands in for this object's name in the DNS names.
    pub external_name: String,
    /// Publishes a Service even where no endpoint is ready.
    pub allow_service_without_endpoints: bool,
    /// The complete DNS names to publish.
    #[serde(deserialize_with = "or_default")]
    pub hosts: Vec<String>,
}

/// What the members serve for a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// What holds, and why or why not.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
    /// The Domain's suffix.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub domain: String,
    /// The Service in each member.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub dns: Vec<MemberAddresses>,
}

/// What one member serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberAddresses {
    /// The member.
    pub cluster: String,
    /// Its region.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub region: String,
    /// Its zones.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub zones: Vec<String>,
    /// Its addresses.
    #[serde(deserialize_with = "or_default")]
    pub load_balancer: LoadBalancer,
}

/// Kubernetes' LoadBalancerStatus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LoadBalancer {
    /// Where the load balancer takes traffic.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub ingress: Vec<Address>,
}

/// The order of the fields is the order in which addresses are listed.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
#[schemars(transform = with_unread_fields)]
pub struct Address {
    /// Its address.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ip: String,
    /// Its DNS name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hostname: String,
}

/// What external-dns is to publish.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DnsEndpointSpec {
    /// The records.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub endpoints: Vec<Endpoint>,
}

/// One DNS record set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Endpoint {
    /// The name.
    pub dns_name: String,
    /// A, AAAA or CNAME.
    pub record_type: String,
    /// The addresses, or the name, that it points at.
    #[serde(deserialize_with = "or_default")]
    pub targets: Vec<String>,
    /// The time to live in seconds.
    #[serde(rename = "recordTTL")]
    pub record_ttl: i64,
    /// Labels for the publisher.
    #[serde(
        skip_serializing_if = "Labels::is_empty",
        deserialize_with = "or_default"
    )]
    pub labels: Labels,
    /// Such as external-dns's `setIdentifier`; read so that adding one counts as an edit.
    #[serde(flatten)]
    #[schemars(skip)]
    pub other: BTreeMap<String, Value>,
}

impl Cached for Domain {
    fn key(&self) -> ObjectKey {
        self.metadata.key()
    }
}

/// What Kubernetes has in an [`Address`] beside the fields that are read here. A host stores those too.
fn with_unread_fields(address: &mut Schema) {
    let mut port = schema::object();
    required(add_field(
        &mut port,
        "port",
        "The port number.",
        of::<i32>(),
    ));
    let protocol = add_field(&mut port, "protocol", "TCP, UDP or SCTP.", of::<String>());
    required(protocol);
    schema::stored_default(protocol, "TCP");
    add_field(
        &mut port,
        "error",
        "What is wrong with the port.",
        of::<String>(),
    );
    add_field(address, "ports", "The state of each port.", list_of(port));
    add_field(
        address,
        "ipMode",
        "How traffic to the address is delivered.",
        of::<String>(),
    );
}
