//! Whether a copy holds data. Placement, removal, pruning, rollbacks and moves all take their answer from here.

use serde_json::Value;

use crate::api::{Meta, Resource, kinds, names};

const WHEN_DELETED: &str = "/persistentVolumeClaimRetentionPolicy/whenDeleted";

/// What would be lost with a copy, beyond the copy itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum HeldData {
    #[default]
    None,
    /// It is a Namespace or a CRD, which may hold objects that are not copies.
    Contents,
    /// It is a claim or a volume.
    Volume,
    /// It is a StatefulSet whose claims are deleted with it.
    Claims,
}

impl HeldData {
    /// What every object of a type holds.
    pub fn of_kind(target: &Resource) -> Self {
        Self::of(target, None)
    }

    pub fn of_copy(target: &Resource, copy: &Value) -> Self {
        Self::of(target, copy.get("spec"))
    }

    fn of(target: &Resource, spec: Option<&Value>) -> Self {
        let when_deleted = spec.and_then(|spec| spec.pointer(WHEN_DELETED));
        if target.is(&kinds::NAMESPACE) || target.is(&kinds::CRD) {
            Self::Contents
        } else if target.is(&kinds::PERSISTENT_VOLUME_CLAIM) || target.is(&kinds::PERSISTENT_VOLUME)
        {
            Self::Volume
        } else if when_deleted.is_some_and(|policy| policy == "Delete") {
            Self::Claims
        } else {
            Self::None
        }
    }

    pub fn is_any(self) -> bool {
        self != Self::None
    }

    /// Whether there is data, and the federated object has not opted out of keeping it.
    pub fn is_valued(self, owner: &Meta) -> bool {
        self.is_any() && owner.annotation(names::KEEP_WHEN_DESELECTED) != Some("false")
    }

    /// Whether that alone keeps the copy in a deselected member. Contents are judged one by one instead.
    pub fn is_guarded(self, owner: &Meta) -> bool {
        self != Self::Contents && self.is_valued(owner)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_holds_data_by_its_kind_or_by_its_retention_policy() {
        let retention = |policy| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}}});
        let mut opted_out = Meta::default();
        opted_out
            .annotations
            .insert(names::KEEP_WHEN_DESELECTED.into(), "false".into());
        for (target, copy, data, is_guarded) in [
            (kinds::CONFIG_MAP, json!({}), HeldData::None, false),
            (kinds::NAMESPACE, json!({}), HeldData::Contents, false),
            (
                kinds::PERSISTENT_VOLUME_CLAIM,
                json!({}),
                HeldData::Volume,
                true,
            ),
            (
                kinds::STATEFUL_SET,
                retention("Retain"),
                HeldData::None,
                false,
            ),
            (
                kinds::STATEFUL_SET,
                retention("Delete"),
                HeldData::Claims,
                true,
            ),
        ] {
            assert_eq!(HeldData::of_copy(&target, &copy), data, "{target} {copy}");
            assert_eq!(
                data.is_guarded(&Meta::default()),
                is_guarded,
                "{target} {copy}"
            );
            assert!(!data.is_guarded(&opted_out), "{target} {copy}");
        }
    }
}
