//! Which policies apply to an object.

use std::cmp::Reverse;

use crate::api::{
    Meta,
    federated::FederatedObject,
    policy::{OverridePolicy, PropagationPolicy, ResourceSelector},
    selector::LabelSelector,
};

/// The propagation and override policies of a host, cluster-wide and namespaced.
#[derive(Clone, Default)]
pub struct Policies {
    pub propagation: Vec<PropagationPolicy>,
    pub overrides: Vec<OverridePolicy>,
    /// The kind and metadata of each policy that exists and could not be read.
    pub unreadable: Vec<(String, Meta)>,
}

impl Policies {
    /// A policy, as `Kind/name`, whose selectors are unknown and could reach this object.
    pub fn unreadable_over(&self, object: &FederatedObject) -> Option<String> {
        let (kind, policy) = self
            .unreadable
            .iter()
            .find(|(_, policy)| reaches(policy, object))?;
        Some(format!("{kind}/{}", policy.name))
    }

    /// The one propagation policy that wins.
    pub fn governing(&self, object: &FederatedObject) -> Option<&PropagationPolicy> {
        let ranked = self.propagation.iter().filter_map(|policy| {
            let Meta {
                namespace, name, ..
            } = &policy.metadata;
            let precision = best_match(&policy.metadata, &policy.spec.resource_selectors, object)?;
            Some((
                (
                    !namespace.is_empty(),
                    policy.spec.priority,
                    precision,
                    Reverse(name),
                ),
                policy,
            ))
        });
        ranked
            .max_by_key(|(rank, _)| *rank)
            .map(|(_, policy)| policy)
    }

    /// The override policies in the order in which they apply, so that the last has the last word.
    pub fn overriding(&self, object: &FederatedObject) -> Vec<&OverridePolicy> {
        let matches = |policy: &&OverridePolicy| {
            selects(&policy.metadata, &policy.spec.resource_selectors, object)
        };
        let mut policies: Vec<_> = self.overrides.iter().filter(matches).collect();
        policies.sort_by_key(|policy| {
            (
                !policy.metadata.namespace.is_empty(),
                policy.spec.priority,
                policy.metadata.name.as_str(),
            )
        });
        policies
    }
}

/// `Kind/name`.
pub fn override_title(policy: &OverridePolicy) -> String {
    let scope = if policy.metadata.namespace.is_empty() {
        "Cluster"
    } else {
        ""
    };
    format!("{scope}OverridePolicy/{}", policy.metadata.name)
}

pub fn selects(policy: &Meta, selectors: &[ResourceSelector], object: &FederatedObject) -> bool {
    best_match(policy, selectors, object).is_some()
}

/// How a selector picks an object, the most precise last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MatchedBy {
    Kind,
    Labels,
    Name,
}

fn reaches(policy: &Meta, object: &FederatedObject) -> bool {
    policy.namespace.is_empty() || policy.namespace == object.metadata.namespace
}

fn best_match(
    policy: &Meta,
    selectors: &[ResourceSelector],
    object: &FederatedObject,
) -> Option<MatchedBy> {
    if !reaches(policy, object) {
        return None;
    }
    selectors
        .iter()
        .filter_map(|selector| matched_by(selector, object))
        .max()
}

fn matched_by(selector: &ResourceSelector, object: &FederatedObject) -> Option<MatchedBy> {
    let namespace = selector
        .namespace
        .as_deref()
        .filter(|namespace| !namespace.is_empty());
    let name = selector.name.as_deref().filter(|name| !name.is_empty());
    let labels = selector
        .label_selector
        .as_ref()
        .filter(|labels| **labels != LabelSelector::default());
    let matches = selector.kind == object.kind
        && namespace.is_none_or(|namespace| namespace == object.metadata.namespace)
        && name.is_none_or(|name| name == object.metadata.name)
        && labels.is_none_or(|labels| {
            labels.matches(&object.metadata.labels) && labels.validate().is_ok()
        });
    matches.then_some(match (name, labels) {
        (Some(_), _) => MatchedBy::Name,
        (None, Some(_)) => MatchedBy::Labels,
        (None, None) => MatchedBy::Kind,
    })
}
