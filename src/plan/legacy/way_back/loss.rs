//! What KubeFed has no way to say.

use std::fmt;

use super::flatten::template_of;
use crate::{
    api::{
        federated::{Decision, FederatedObject, FederatedSpec, Patch},
        member::Member,
        names,
        preference::Preference,
    },
    plan::{Plan, Subject, pause::Pause},
};

/// One way in which the fleet would fare differently under KubeFed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    NotWritten,
    DataElsewhere,
    KeptCopy,
    Hook,
    Unsettled,
    Paused,
    Drained,
    NoToken,
    TokenLifetime,
    ControllerProxy,
    Preference,
    FinishedJob,
    TemplateAnnotations,
    MissingMap,
    Annotation,
    Policy,
    Standby,
    Variants,
    Dns,
}

impl Loss {
    /// Whether KubeFed could destroy something if it were started now.
    pub fn is_dangerous(self) -> bool {
        matches!(
            self,
            Self::NotWritten | Self::DataElsewhere | Self::KeptCopy | Self::Hook
        )
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotWritten => "These cannot be carried back until they are corrected",
            Self::DataElsewhere => {
                "KubeFed goes by placements alone, and would run these away from their data. Move them, or place them where it is"
            }
            Self::KeptCopy => {
                "KubeFed would delete these kept copies. Place each there, or remove its kubefed.io/managed label"
            }
            Self::Hook => "KubeFed would run these hooks at once, wherever they have no copy. Delete them first",
            Self::Unsettled => "These decisions are still changing, and are written as they stand now",
            Self::Paused => "KubeFed does not pause, and will apply whatever is held back for these",
            Self::Drained => "KubeFed does not drain, and its preferences will give these members replicas",
            Self::NoToken => "KubeFed reads only a token, which these members' Secrets lack. Join them again",
            Self::TokenLifetime => "KubeFed does not renew these members' tokens. Join them again with --token-lifetime 0",
            Self::ControllerProxy => "KubeFed does not know --controller-proxy. Put it in these members' spec.proxyURL",
            Self::Preference => {
                "KubeFed drives only a Deployment or ReplicaSet named like the preference, unlike these"
            }
            Self::FinishedJob => "KubeFed runs a finished Job again once its copy is gone",
            Self::TemplateAnnotations => "KubeFed drops a template's annotations, so only existing copies have them",
            Self::MissingMap => "KubeFed fails an override of one label or annotation where the copy has none yet",
            Self::Annotation => "KubeFed ignores these annotations",
            Self::Policy => "KubeFed knows no policies, so these will not reach new objects or members, or fail over",
            Self::Standby => "KubeFed keeps no standby, so these copies will age, and nothing will fail over to them",
            Self::Variants => "KubeFed knows no variants or variables, so these will not reach new members, or follow labels",
            Self::Dns => "KubeFed has no DNS, so these records keep their last addresses until they are deleted",
        })
    }
}

pub fn of_object(subject: &Subject, plan: &Plan) -> Vec<(Loss, String)> {
    let FederatedObject {
        metadata, status, ..
    } = subject.object;
    let shares =
        |decision: &Option<Decision>| decision.as_ref().map(|decision| decision.clusters.clone());
    let mut current = plan
        .ruling
        .decision
        .iter()
        .flat_map(|decision| &decision.clusters);
    let is_moving = current.any(|share| share.leaving || share.target.is_some());
    let is_unseen = status.observed_generation != 0
        && shares(&plan.ruling.decision) != shares(&status.scheduling);
    let annotations = &template_of(subject.spec)["metadata"]["annotations"];
    let plain = [
        (Loss::Unsettled, is_moving || is_unseen),
        (Loss::Hook, metadata.annotation(names::HOOK).is_some()),
        (Loss::Paused, Pause::of_object(metadata).is_some()),
        (Loss::Variants, plan.variation.is_some()),
        (
            Loss::FinishedJob,
            status
                .clusters
                .iter()
                .any(|entry| !entry.finished.is_empty()),
        ),
        (
            Loss::TemplateAnnotations,
            annotations.as_object().is_some_and(|map| !map.is_empty()),
        ),
    ];
    let ignored = [
        names::IGNORE_FIELDS,
        names::KEEP_WHEN_DESELECTED,
        names::REPLACE,
    ];
    let ignored = ignored
        .into_iter()
        .filter(|name| metadata.annotation(name).is_some());
    let plain = plain
        .into_iter()
        .filter(|(_, applies)| *applies)
        .map(|(loss, _)| (loss, String::new()));
    plain
        .chain(ignored.map(|name| (Loss::Annotation, name.to_owned())))
        .collect()
}

/// Whether only its data, or a Move, keeps it from running as it is placed.
pub fn is_placed_apart_from_its_data(plan: &Plan) -> bool {
    plan.members.iter().any(|(member, verdict)| {
        let waits = || plan.data.iter().any(|data| data.wait(member).is_some());
        verdict.is_selected()
            && (verdict.why().overrules_placement() || plan.stops.contains_key(member) || waits())
    })
}

pub fn of_member(member: &Member, has_token: bool) -> impl Iterator<Item = Loss> {
    let all = [
        (Loss::Paused, Pause::of_member(&member.metadata).is_some()),
        (
            Loss::Drained,
            member.metadata.flag(names::UNSCHEDULABLE) || member.metadata.flag(names::CORDONED),
        ),
        (Loss::NoToken, !has_token),
        (Loss::TokenLifetime, member.token_lifetime().is_some()),
        (
            Loss::ControllerProxy,
            member
                .metadata
                .annotation(names::CONTROLLER_PROXY)
                .is_some(),
        ),
    ];
    all.into_iter()
        .filter_map(|(loss, applies)| applies.then_some(loss))
}

pub fn of_preference(preference: &Preference) -> impl Iterator<Item = Loss> {
    let is_ours = preference.target_name() != preference.metadata.name
        || preference.spec.target_kind == "FederatedStatefulSet";
    let all = [
        (
            Loss::Paused,
            Pause::of_object(&preference.metadata).is_some(),
        ),
        (Loss::Preference, is_ours),
    ];
    all.into_iter()
        .filter_map(|(loss, applies)| applies.then_some(loss))
}

/// Whether the patch counts on a labels or annotations map being made for it.
pub fn needs_missing_map(spec: &FederatedSpec, patch: &Patch) -> bool {
    let parent = patch.path.rsplit_once('/').map_or("", |(parent, _)| parent);
    let is_map = parent.ends_with("/metadata/labels") || parent.ends_with("/metadata/annotations");
    is_map && (parent == "/metadata/annotations" || template_of(spec).pointer(parent).is_none())
}
