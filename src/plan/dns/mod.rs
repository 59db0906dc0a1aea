//! The DNS records that a Service or an Ingress should have.
//!
//! What is known of the members gives a record's entries (`collect`). The entries give the names that it
//! wants (`names`). Those that it may hold (`claims`) get the addresses of the members behind them.

mod claims;
mod collect;
mod names;
mod problems;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

pub use claims::{Claims, Holders};
pub use collect::{Sight, collect};
use names::Name;
pub use names::Request;
pub use problems::{Fault, Problems};

use crate::api::{
    Labels,
    dns::{
        Address, DnsEndpoint, Endpoint, HELD_NAMES, MemberAddresses, RESOLVED_HOSTS, Record, Source,
    },
};

const DEFAULT_TTL: i64 = 180;

/// The latest answer for each load balancer's host name. A name is absent until its first lookup ends.
pub type Lookups = BTreeMap<String, Result<BTreeSet<IpAddr>, String>>;
type Resolved = BTreeMap<String, BTreeSet<IpAddr>>;

/// The content of a record's DNSEndpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Publication {
    pub endpoints: Vec<Endpoint>,
    held: BTreeSet<String>,
    resolved: Resolved,
}

impl Publication {
    /// Puts this into a DNSEndpoint, leaving other programs' annotations alone.
    pub fn write_into(&self, object: &mut DnsEndpoint) {
        object.spec.endpoints.clone_from(&self.endpoints);
        let annotations = &mut object.metadata.annotations;
        annotations.retain(|key, _| key != HELD_NAMES && key != RESOLVED_HOSTS);
        if !self.held.is_empty() {
            annotations.insert(
                HELD_NAMES.to_owned(),
                Vec::from_iter(self.held.iter().map(String::as_str)).join(","),
            );
        }
        if !self.resolved.is_empty() {
            annotations.insert(
                RESOLVED_HOSTS.to_owned(),
                serde_json::json!(self.resolved).to_string(),
            );
        }
    }
}

/// The host names that must be looked up for these entries.
pub fn host_names(entries: &[MemberAddresses]) -> impl Iterator<Item = &str> {
    addresses_of(entries)
        .map(|address| address.hostname.as_str())
        .filter(|name| !name.is_empty())
}

fn addresses_of<'a>(
    entries: impl IntoIterator<Item = &'a MemberAddresses>,
) -> impl Iterator<Item = &'a Address> {
    entries
        .into_iter()
        .flat_map(|entry| &entry.load_balancer.ingress)
}

/// What to publish for a record; `None` while a host name still awaits its first lookup.
pub fn publication(
    request: &Request,
    lookups: &Lookups,
    claims: &mut Claims,
    problems: &mut Problems,
) -> Option<Publication> {
    let key = request.source.endpoint_key(&request.record.metadata.key());
    let names = claims.grant(&key, names::wanted(request, problems), problems);
    let resolved = resolve(request, lookups, problems)?;
    if addresses_of(request.entries).next().is_none() {
        problems.add(Fault::NoAddresses, no_addresses(request));
    }
    let held: BTreeSet<_> = names.iter().map(Name::key).collect();
    let mut endpoints = Vec::new();
    for name in &names {
        endpoints.extend(answers(request, name, &resolved, &held));
    }
    endpoints.sort_by(|one, other| {
        (&one.dns_name, &one.record_type).cmp(&(&other.dns_name, &other.record_type))
    });
    Some(Publication {
        endpoints,
        held,
        resolved,
    })
}

fn no_addresses(Request { source, record, .. }: &Request) -> String {
    let needs_endpoints =
        *source == Source::Service && !record.spec.allow_service_without_endpoints;
    let endpoints = if needs_endpoints {
        " and a ready endpoint"
    } else {
        ""
    };
    format!(
        "No ready member has {source:?} {} with a load balancer address{endpoints}",
        record.metadata.key()
    )
}

/// The addresses of each host name. Where a lookup fails, those that were last published stay.
fn resolve(request: &Request, lookups: &Lookups, problems: &mut Problems) -> Option<Resolved> {
    for Address { ip, .. } in addresses_of(request.entries) {
        if !ip.is_empty() && ip.parse::<IpAddr>().is_err() {
            problems.add(
                Fault::AddressUnusable,
                format!("The load balancer address {ip:?} is not an IP address"),
            );
        }
    }
    let remembered = request
        .published
        .and_then(|published| published.annotation(RESOLVED_HOSTS));
    let remembered: Resolved = remembered
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default();
    let mut resolved = Resolved::new();
    for host in host_names(request.entries) {
        let addresses = match (lookups.get(host), remembered.get(host)) {
            (Some(Ok(addresses)), _) | (None, Some(addresses)) => Some(addresses),
            (None, None) => return None,
            (Some(Err(cause)), last) => {
                let outcome = if last.is_some() {
                    "its last addresses stay"
                } else {
                    "it is left out"
                };
                problems.add(
                    Fault::AddressUnusable,
                    format!("{host} does not resolve ({cause}), so {outcome}"),
                );
                last
            }
        };
        resolved.extend(addresses.map(|addresses| (host.to_owned(), addresses.clone())));
    }
    Some(resolved)
}

/// The A and AAAA records of a name, or else its CNAME.
fn answers(
    request: &Request,
    name: &Name,
    resolved: &Resolved,
    held: &BTreeSet<String>,
) -> Vec<Endpoint> {
    let mut targets = BTreeMap::<&str, BTreeSet<String>>::new();
    for address in addresses_of(name.behind.iter().copied()) {
        let looked_up = resolved
            .get(&address.hostname)
            .into_iter()
            .flatten()
            .copied();
        for ip in looked_up
            .chain(address.ip.parse().ok())
            .map(|ip| ip.to_canonical())
        {
            targets
                .entry(if ip.is_ipv4() { "A" } else { "AAAA" })
                .or_default()
                .insert(ip.to_string());
        }
    }
    if targets.is_empty() {
        // A name that another record holds would lead our users to its servers.
        let fallback = name
            .fallbacks
            .iter()
            .find(|wider| held.contains(&wider.to_ascii_lowercase()));
        targets.extend(fallback.map(|wider| ("CNAME", BTreeSet::from([wider.clone()]))));
    }
    let Record { metadata, spec, .. } = request.record;
    let renamed = !spec.external_name.is_empty() && !name.is_alias;
    let labels =
        Labels::from_iter(renamed.then(|| ("serviceName".to_owned(), metadata.name.clone())));
    let record_set = |(record_type, targets): (&str, BTreeSet<String>)| Endpoint {
        dns_name: name.text.clone(),
        record_type: record_type.to_owned(),
        targets: targets.into_iter().collect(),
        record_ttl: if spec.record_ttl > 0 {
            spec.record_ttl
        } else {
            DEFAULT_TTL
        },
        labels: labels.clone(),
        ..Endpoint::default()
    };
    targets.into_iter().map(record_set).collect()
}
