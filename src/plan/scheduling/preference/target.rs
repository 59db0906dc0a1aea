//! Which object a preference drives.

use super::situation::Situation;
use crate::{
    api::{
        code::Reason, federated::FederatedObject, preference::Preference,
        type_config::FederatedType,
    },
    plan::scheduling::case::Flag,
};

const TARGET_KINDS: [&str; 3] = [
    "FederatedDeployment",
    "FederatedReplicaSet",
    "FederatedStatefulSet",
];

/// The preference that drives an object. Of several, the object's namesake wins, then the lower name.
pub fn driving<'a>(
    preferences: impl IntoIterator<Item = &'a Preference>,
    object: &FederatedObject,
) -> Option<&'a Preference> {
    let aimed = preferences.into_iter().filter(|preference| {
        preference.target_name() == object.metadata.name
            && preference.metadata.namespace == object.metadata.namespace
            && preference.spec.target_kind == object.kind
            && TARGET_KINDS.contains(&object.kind.as_str())
    });
    aimed.min_by_key(|preference| {
        (
            preference.metadata.name != object.metadata.name,
            &preference.metadata.name,
        )
    })
}

/// Whether this is an enabled type that preferences can drive.
pub fn can_be_divided(kind: &FederatedType) -> bool {
    kind.enabled && kind.target.group == "apps" && TARGET_KINDS.contains(&&*kind.federated.kind)
}

/// Its target, or why it has none.
pub(super) fn target<'a>(situation: &Situation<'a>) -> Result<&'a FederatedObject, Flag> {
    let preference = situation.preference;
    let kind = preference.spec.target_kind.as_str();
    let name = preference.target_name();
    if !TARGET_KINDS.contains(&kind) {
        let message = format!(
            "spec.targetKind is {kind:?}; use one of {}",
            TARGET_KINDS.join(", ")
        );
        return Err(Flag::new(Reason::UnsupportedKind, message));
    }
    let Some(objects) = situation.objects else {
        let plural = kind.trim_start_matches("Federated").to_lowercase();
        return Err(Flag::new(
            Reason::TypeNotEnabled,
            format!("{kind} is not enabled; run `kubefedctl enable {plural}s.apps`"),
        ));
    };
    let neighbours = objects.iter().filter(|object| {
        object.kind == kind && object.metadata.namespace == preference.metadata.namespace
    });
    let Some(target) = neighbours
        .clone()
        .find(|object| object.metadata.name == name)
    else {
        let likeness = |other: &str| strsim::jaro_winkler(name, other);
        let nearest = neighbours
            .map(|object| &object.metadata.name)
            .max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
        let advice = nearest.map_or(String::new(), |nearest| {
            format!("; did you mean `targetName: {nearest}`?")
        });
        return Err(Flag::new(
            Reason::TargetNotFound,
            format!("no {kind} {name:?} exists in this namespace{advice}"),
        ));
    };
    match driving(situation.preferences.iter().chain([preference]), target)
        .map(|winner| &winner.metadata.name)
    {
        Some(winner) if *winner != preference.metadata.name => Err(Flag::new(
            Reason::TargetTaken,
            format!("the preference {winner:?} drives {kind} {name:?}; delete one of the two"),
        )),
        _ => Ok(target),
    }
}
