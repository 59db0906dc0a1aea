//! The CRDs of `multiclusterdns.kubefed.io`.

use super::{CustomResourceDefinition, schema::*};
use crate::api::{condition::READY, kinds};

pub fn all() -> Vec<CustomResourceDefinition> {
    vec![domain(), service_record(), ingress_record(), endpoint()]
}

fn domain() -> CustomResourceDefinition {
    let root = object()
        .required(
            "domain",
            "The suffix of the names, such as example.com.",
            string(),
        )
        .field(
            "nameServer",
            "The domain's name server, for information only.",
            string(),
        );
    Definition::new(
        &kinds::DOMAIN,
        "A DNS domain for Services' names. Counts only in the system namespace.",
        root,
    )
    .column("domain", "string", ".domain")
    .age_column()
    .build()
}

fn record_spec() -> Schema {
    object().field(
        "recordTTL",
        "The time to live in seconds; 180 if absent or 0.",
        int64(),
    )
}

fn member_entry() -> Schema {
    object().field("cluster", "The member.", string()).field(
        "loadBalancer",
        "Its addresses.",
        load_balancer(),
    )
}

fn with_record_columns(definition: Definition) -> CustomResourceDefinition {
    definition
        .condition_column("ready", READY, "status")
        .condition_column("reason", READY, "reason")
        .age_column()
        .build()
}

fn service_record() -> CustomResourceDefinition {
    let spec = record_spec()
        .required("domainRef", "The name of a Domain.", string())
        .field(
            "dnsPrefix",
            "A short alias directly under the domain.",
            string(),
        )
        .field(
            "externalName",
            "Stands in for this object's name in the DNS names.",
            string(),
        )
        .field(
            "allowServiceWithoutEndpoints",
            "Publishes a Service even where no endpoint is ready.",
            boolean(),
        );
    let entry = member_entry()
        .field("region", "Its region.", string())
        .field("zones", "Its zones.", list(string()));
    let status = observed_status(condition())
        .field("domain", "The Domain's suffix.", string())
        .field("dns", "The Service in each member.", list(entry));
    let root =
        object()
            .field("spec", "How to name it.", spec)
            .field("status", "What was found.", status);
    let description =
        "Gives global, region and zone names to the members' Services of this namespace and name.";
    with_record_columns(Definition::new(
        &kinds::SERVICE_DNS_RECORD,
        description,
        root,
    ))
}

fn ingress_record() -> CustomResourceDefinition {
    let spec = record_spec().field(
        "hosts",
        "The complete DNS names to publish.",
        list(string()),
    );
    let status = observed_status(condition()).field(
        "dns",
        "The Ingress in each member.",
        list(member_entry()),
    );
    let root =
        object()
            .field("spec", "How to name it.", spec)
            .field("status", "What was found.", status);
    let description = "Points names at the members' Ingresses of this namespace and name.";
    with_record_columns(Definition::new(
        &kinds::INGRESS_DNS_RECORD,
        description,
        root,
    ))
}

fn endpoint() -> CustomResourceDefinition {
    let record = object()
        .field("dnsName", "The name.", string())
        .field(
            "targets",
            "The addresses, or the name, that it points at.",
            list(string()),
        )
        .field("recordType", "A, AAAA or CNAME.", string())
        .field("recordTTL", "The time to live in seconds.", int64())
        .field("labels", "Labels for the publisher.", map(string()));
    let spec = object().field("endpoints", "The records.", list(record));
    let status = object().field(
        "observedGeneration",
        "The generation that the publisher last read.",
        int64(),
    );
    let root = object().field("spec", "What to publish.", spec).field(
        "status",
        "Written by the publisher.",
        status,
    );
    Definition::new(
        &kinds::DNS_ENDPOINT,
        "DNS records for external-dns to publish.",
        root,
    )
    .build()
}
