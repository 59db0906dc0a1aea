//! Waves, from our own annotation or from those of Helm and Argo CD.

use crate::{
    api::{Meta, names},
    plan::{waves::wave_of, wrapping::sources::HELM_HOOK},
};

const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// Hooks are this far below or above wave 0, so that their weights order them only among themselves.
const HOOK_OFFSET: i64 = 1_000_000;

/// What an apply is, as Helm sees it.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Install,
    Upgrade,
}

/// When an object is written.
#[derive(Debug, PartialEq)]
pub struct Timing {
    pub wave: i64,
    pub hook: Hook,
}

/// Whether an object is a hook, and for when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    No,
    Due,
    /// One for the install during an upgrade, or the reverse.
    OfOtherOccasion,
    /// One that no apply runs, such as one for a failed sync.
    Idle,
}

pub fn timing(manifest: &Meta, occasion: Occasion) -> Result<Timing, String> {
    let (own, other) = match occasion {
        Occasion::Install => ("install", "upgrade"),
        Occasion::Upgrade => ("upgrade", "install"),
    };
    let has = |annotation, event: &str| {
        let mut events = manifest
            .annotation(annotation)
            .unwrap_or_default()
            .split(',');
        events.any(|listed| listed.trim() == event)
    };
    let helm_offset = |occasion: &str| {
        [("pre", -HOOK_OFFSET), ("post", HOOK_OFFSET)]
            .into_iter()
            .find(|(when, _)| has(HELM_HOOK, &format!("{when}-{occasion}")))
            .map(|(_, offset)| offset)
    };
    let argo_phases = [
        ("PreSync", -HOOK_OFFSET),
        ("Sync", 0),
        ("PostSync", HOOK_OFFSET),
    ];
    let argo_offset = argo_phases
        .into_iter()
        .find(|(phase, _)| has(ARGO_HOOK, phase));

    let (hook, offset, weight) = match (helm_offset(own), helm_offset(other), argo_offset) {
        (Some(offset), ..) => (Hook::Due, offset, HELM_WEIGHT),
        (_, Some(offset), _) => (Hook::OfOtherOccasion, offset, HELM_WEIGHT),
        (.., Some((_, offset))) => (Hook::Due, offset, ARGO_WAVE),
        _ if manifest.annotation(ARGO_HOOK).is_some() => (Hook::Idle, 0, ARGO_WAVE),
        _ => (Hook::No, 0, ARGO_WAVE),
    };
    if manifest.annotation(names::WAVE).is_some() {
        return Ok(Timing {
            wave: wave_of(manifest)?,
            hook,
        });
    }
    let text = manifest.annotation(weight).unwrap_or("0");
    let number: i32 = text
        .trim()
        .parse()
        .map_err(|_| format!("{weight}: {text:?} is not a whole number"))?;
    let farthest = HOOK_OFFSET / 2 - 1;
    Ok(Timing {
        wave: offset + i64::from(number).clamp(-farthest, farthest),
        hook,
    })
}
