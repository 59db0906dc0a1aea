//! Which claims a workload has, and what they must be like in the member that it moves to.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim as Claim, PersistentVolumeClaimSpec, Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::Value;

use crate::{
    api::{Resource, decode, kinds, names},
    plan::scheduling::{dependencies, thousandths},
};

/// New storage classes, by the old ones.
pub type Classes = BTreeMap<String, String>;

/// The claims that a copy's Pods mount.
pub struct Claims {
    named: Vec<String>,
    /// Each with what the names of its claims begin with.
    templates: Vec<(String, Claim)>,
    first_ordinal: u32,
}

impl Claims {
    pub fn of(target: &Resource, copy: &Value) -> Self {
        let named = dependencies(target, copy)
            .into_iter()
            .filter(|(kind, _)| kind.is(&kinds::PERSISTENT_VOLUME_CLAIM));
        let templates: Vec<Claim> =
            decode(&copy["spec"]["volumeClaimTemplates"]).unwrap_or_default();
        let workload = copy["metadata"]["name"].as_str().unwrap_or_default();
        Self {
            first_ordinal: decode(&copy["spec"]["ordinals"]["start"]).unwrap_or_default(),
            named: named.map(|(_, name)| name).collect(),
            templates: templates
                .into_iter()
                .map(|template| (format!("{}-{workload}-", name_of(&template)), template))
                .collect(),
        }
    }

    pub fn has(&self, claim: &str) -> bool {
        self.named.iter().any(|name| name == claim) || self.template_of(claim).is_some()
    }

    /// The claim that the same Pod mounts in another copy, whose ordinals may start elsewhere.
    pub fn counterpart(&self, claim: &str, other: &Self) -> Option<String> {
        let name = match self.template_of(claim) {
            Some((_, ordinal)) => {
                let (prefix, _) = claim.rsplit_once('-')?;
                let shifted = ordinal.checked_add(other.first_ordinal)?;
                format!("{prefix}-{}", shifted.checked_sub(self.first_ordinal)?)
            }
            None => claim.to_owned(),
        };
        other.has(&name).then_some(name)
    }

    /// Whether it is the claim of a StatefulSet's Pod that so many replicas do not reach.
    pub fn is_beyond(&self, claim: &str, replicas: u32) -> bool {
        let end = self.first_ordinal.saturating_add(replicas);
        self.template_of(claim)
            .is_some_and(|(_, ordinal)| ordinal >= end)
    }

    /// The template that a StatefulSet's claim is made from, and the ordinal of its Pod.
    pub fn template_of(&self, claim: &str) -> Option<(&Claim, u32)> {
        self.templates.iter().find_map(|(prefix, template)| {
            Some((template, claim.strip_prefix(prefix)?.parse().ok()?))
        })
    }
}

pub fn name_of(claim: &Claim) -> &str {
    claim.metadata.name.as_deref().unwrap_or_default()
}

/// Empty for a claim that has yet to be made.
pub fn uid_of(claim: &Claim) -> &str {
    claim.metadata.uid.as_deref().unwrap_or_default()
}

pub fn class_of(claim: &Claim) -> Option<&str> {
    claim.spec.as_ref()?.storage_class_name.as_deref()
}

/// A claim without a volume has no data.
pub fn is_bound(claim: &Claim) -> bool {
    claim
        .spec
        .as_ref()
        .is_some_and(|spec| spec.volume_name.is_some())
}

/// Whether no mover can mount it while the workload does.
pub fn is_for_one_pod(claim: &Claim) -> bool {
    access_modes(claim)
        .iter()
        .any(|mode| mode == "ReadWriteOncePod")
}

pub fn is_for_many_nodes(claim: &Claim) -> bool {
    access_modes(claim)
        .iter()
        .any(|mode| mode.ends_with("Many"))
}

pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// Whether the Pod has the claim mounted, or will have.
pub fn uses(pod: &Pod, claim: &str) -> bool {
    !has_ended(pod) && mounted_by(pod).any(|mounted| mounted == claim)
}

/// The claims that a Pod names, unless it is a mover.
pub fn mounted_by(pod: &Pod) -> impl Iterator<Item = &str> {
    let labels = pod.metadata.labels.as_ref();
    let is_mover = labels.is_some_and(|labels| labels.contains_key(names::MOVER));
    let spec = if is_mover { None } else { pod.spec.as_ref() };
    let volumes = spec
        .into_iter()
        .flat_map(|spec| spec.volumes.iter().flatten());
    volumes.filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
}

pub fn check_source(claim: &Claim) -> Result<()> {
    check_file_system(claim)?;
    // A StatefulSet gives its claims up once it is told to retain them.
    let mut owners = claim.metadata.owner_references.iter().flatten();
    if let Some(owner) = owners.find(|owner| !matches!(owner.kind.as_str(), "StatefulSet" | "Pod"))
    {
        bail!(
            "it would be deleted with the {} {:?}; remove its owner reference",
            owner.kind,
            owner.name
        );
    }
    Ok(())
}

/// The claim to make in place of `source`. A StatefulSet's follows its template there, but is no smaller.
pub fn replacement(
    source: &Claim,
    name: &str,
    template: Option<&Claim>,
    classes: &Classes,
) -> Claim {
    let larger = template
        .filter(|template| size_of(template) > size_of(source))
        .unwrap_or(source);
    let model = template.unwrap_or(source);
    let class = class_of(source)
        .and_then(|old| classes.get(old))
        .map(String::as_str)
        .or(class_of(model));
    let mut labels = source.metadata.labels.clone().unwrap_or_default();
    labels.remove(names::MANAGED);
    let attributes = |claim: &Claim| claim.spec.as_ref()?.volume_attributes_class_name.clone();
    let attributes_class = template.and_then(attributes).or(attributes(source));
    Claim {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            namespace: source.metadata.namespace.clone(),
            labels: Some(labels),
            annotations: template.and_then(|template| template.metadata.annotations.clone()),
            ..ObjectMeta::default()
        },
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(access_modes(model).to_vec()),
            storage_class_name: class.map(str::to_owned),
            volume_attributes_class_name: attributes_class,
            resources: larger.spec.as_ref().and_then(|spec| spec.resources.clone()),
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    }
}

pub fn check_destination(claim: &Claim, source: &Claim) -> Result<()> {
    check_file_system(claim)?;
    ensure!(
        size_of(claim) >= size_of(source),
        "it is smaller than the claim that it replaces; enlarge it"
    );
    let modes = access_modes(claim);
    ensure!(
        modes.iter().any(|mode| mode.starts_with("ReadWrite")),
        "its access modes let nothing write to it"
    );
    let is_shared = |claim| {
        access_modes(claim)
            .iter()
            .any(|mode| mode == "ReadWriteMany")
    };
    ensure!(
        is_shared(claim) || !is_shared(source),
        "it lacks ReadWriteMany, which the claim that it replaces has"
    );
    Ok(())
}

fn check_file_system(claim: &Claim) -> Result<()> {
    let mode = claim
        .spec
        .as_ref()
        .and_then(|spec| spec.volume_mode.as_deref());
    ensure!(
        mode != Some("Block"),
        "it is a block volume, which cannot be carried; copy it by other means, and use --without-data"
    );
    ensure!(
        claim.metadata.deletion_timestamp.is_none(),
        "it is being deleted"
    );
    Ok(())
}

fn access_modes(claim: &Claim) -> &[String] {
    claim
        .spec
        .as_ref()
        .and_then(|spec| spec.access_modes.as_deref())
        .unwrap_or_default()
}

pub fn requested_size(claim: &Claim) -> Option<&str> {
    let requests = claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?;
    Some(&requests.get("storage")?.0)
}

fn size_of(claim: &Claim) -> i128 {
    requested_size(claim).map_or(0, thousandths)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_claim_follows_the_ordinal_of_its_pod() {
        let starting_at = |start: Option<u32>| {
            let templates = json!([{"metadata": {"name": "data"}}]);
            let spec = json!({"volumeClaimTemplates": templates, "ordinals": {"start": start}});
            let copy = json!({"metadata": {"name": "db"}, "spec": spec});
            Claims::of(&kinds::STATEFUL_SET, &copy)
        };
        for (old, new, claim, expected) in [
            (None, None, "data-db-1", Some("data-db-1")),
            (None, Some(5), "data-db-1", Some("data-db-6")),
            (Some(5), None, "data-db-6", Some("data-db-1")),
            (Some(5), None, "data-db-4", None),
            (None, None, "other", None),
        ] {
            let found = starting_at(old).counterpart(claim, &starting_at(new));
            assert_eq!(found.as_deref(), expected, "{claim} {old:?} {new:?}");
        }
    }

    #[test]
    fn a_replacement_keeps_the_attributes_class_unless_its_template_has_one() {
        let claim = |class: Option<&str>| -> Claim {
            decode(json!({"spec": {"volumeAttributesClassName": class}})).unwrap()
        };
        for (template, expected) in [
            (None, "fast"),
            (Some(claim(None)), "fast"),
            (Some(claim(Some("gold"))), "gold"),
        ] {
            let source = claim(Some("fast"));
            let made = replacement(&source, "data", template.as_ref(), &Classes::new());
            let class = made.spec.unwrap().volume_attributes_class_name;
            assert_eq!(class.as_deref(), Some(expected));
        }
    }
}
