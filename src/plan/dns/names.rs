//! The names that a record wants, and the members behind each.

use std::collections::BTreeMap;

use super::{Fault, Problems};
use crate::api::{
    Meta,
    dns::{MemberAddresses, Record, Source},
};

/// One record, with what has been collected for it.
pub struct Request<'a> {
    pub source: Source,
    pub record: &'a Record,
    /// Empty for an Ingress.
    pub domain: &'a str,
    pub entries: &'a [MemberAddresses],
    /// Its DNSEndpoint as it stands.
    pub published: Option<&'a Meta>,
}

pub struct Name<'a> {
    pub text: String,
    pub behind: Vec<&'a MemberAddresses>,
    /// Where it leads while it has no address, the nearest first.
    pub fallbacks: Vec<String>,
    /// Whether it comes from `dnsPrefix`.
    pub is_alias: bool,
}

impl<'a> Name<'a> {
    fn new(
        text: &str,
        behind: impl IntoIterator<Item = &'a MemberAddresses>,
        fallbacks: &[&str],
    ) -> Self {
        Self {
            text: text.to_owned(),
            behind: behind.into_iter().collect(),
            fallbacks: fallbacks.iter().map(|&wider| wider.to_owned()).collect(),
            is_alias: false,
        }
    }

    pub fn key(&self) -> String {
        key_of(&self.text)
    }
}

/// What makes two spellings one name to DNS.
pub fn key_of(name: &str) -> String {
    undotted(name).to_ascii_lowercase()
}

/// external-dns drops a record whose name ends in a dot.
fn undotted(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

/// Each valid name once.
pub fn wanted<'a>(request: &Request<'a>, problems: &mut Problems) -> Vec<Name<'a>> {
    let hosts = &request.record.spec.hosts;
    let all = match request.source {
        Source::Service => of_service(request),
        Source::Ingress => hosts
            .iter()
            .map(|host| Name::new(undotted(host), request.entries, &[]))
            .collect(),
    };
    if all.is_empty() {
        problems.add(
            Fault::InvalidName,
            "spec.hosts is empty; list the names to publish",
        );
    }
    let mut distinct = BTreeMap::<String, Name>::new();
    for name in all {
        if let Err(cause) = check(&name.text) {
            problems.add(
                Fault::InvalidName,
                format!("{:?} is not published: {cause}", name.text),
            );
        } else if let Some(same) = distinct.get_mut(&name.key()) {
            same.behind.extend(name.behind);
        } else {
            distinct.insert(name.key(), name);
        }
    }
    distinct.into_values().collect()
}

fn of_service<'a>(request: &Request<'a>) -> Vec<Name<'a>> {
    let Record { metadata, spec, .. } = request.record;
    let service = if spec.external_name.is_empty() {
        &metadata.name
    } else {
        &spec.external_name
    };
    let stem = format!("{service}.{}.{}.svc", metadata.namespace, spec.domain_ref);
    let domain = undotted(request.domain);
    let global = format!("{stem}.{domain}");
    let mut names = vec![Name::new(&global, request.entries, &[])];
    for entry in request
        .entries
        .iter()
        .filter(|entry| !entry.region.is_empty())
    {
        let regional = format!("{stem}.{}.{domain}", entry.region);
        names.push(Name::new(&regional, [entry], &[&global]));
        for zone in &entry.zones {
            names.push(Name::new(
                &format!("{stem}.{zone}.{}.{domain}", entry.region),
                [entry],
                &[&regional, &global],
            ));
        }
    }
    if !spec.dns_prefix.is_empty() {
        names.push(Name {
            is_alias: true,
            ..Name::new(&format!("{}.{domain}", spec.dns_prefix), [], &[&global])
        });
    }
    names
}

fn check(name: &str) -> Result<(), &'static str> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|character| {
                character.is_ascii_alphanumeric() || character == '-' || character == '_'
            })
    };
    if name.len() > 253 {
        Err("a DNS name has at most 253 characters")
    } else if !name
        .strip_prefix("*.")
        .unwrap_or(name)
        .split('.')
        .all(is_label)
    {
        Err("each part of a DNS name has 1 to 63 letters, digits, underscores and inner hyphens")
    } else {
        Ok(())
    }
}
