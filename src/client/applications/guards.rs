//! The rollout policies that an apply is under. What they could not guard is refused before the first write.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};

use super::policies::{overrides_after, rollout_policies_during};
use crate::{
    api::{
        ObjectKey,
        application::Application,
        clock,
        code::Reason,
        decode,
        federated::FederatedObject,
        kinds,
        rollout::{Phase, RolloutPolicy, kind_in},
        type_config::FederatedType,
    },
    client::storing::{Outcome, Store, Write},
    plan::{
        application::{Fate, Leftover, Request, WhyKept},
        rollout::{Rollouts, check_fits, freeze, holds_every_release, lacks_a_canary, selects},
        scheduling::Policies,
    },
};

/// Whether a rollout policy governs an apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Guarded {
    No,
    /// The user may not read all policies, and no status tells of one.
    Perhaps,
    Yes,
}

/// A federated object of the application, as it is once the apply has written.
struct Part<'a> {
    kind: &'a FederatedType,
    object: FederatedObject,
    is_pruned: bool,
}

/// A policy that is to be pruned, and that this apply still needs, is kept among the `leftovers`.
pub async fn check(
    store: &Store<'_>,
    request: &Request<'_>,
    writes: &[Write],
    leftovers: &mut [Leftover],
) -> Result<Guarded> {
    let (policies, sees_all) = rollout_policies_during(store.host, request.objects).await?;
    if policies.is_empty() && sees_all {
        return Ok(Guarded::No);
    }
    let rollouts = Rollouts {
        policies,
        ..Rollouts::default()
    };
    let parts = parts(request, writes, leftovers)?;
    let guards = |policy: &RolloutPolicy| parts.iter().any(|part| selects(policy, &part.object));
    let of_input = writes
        .iter()
        .filter(|write| write.object.is_rollout_policy());
    let of_input: Vec<_> = of_input
        .filter_map(|write| Some((write, rollouts.policy(&write.object.key())?)))
        .collect();
    for (write, policy) in of_input.iter().filter(|(_, policy)| !guards(policy)) {
        let title = write.object.location();
        match fault_of(policy, &request.record.app, &parts) {
            Some(fault) => bail!("{title} {fault}, and so would guard nothing of this release"),
            None if policy.spec.app.is_empty() => {
                (store.session).warn(format_args!("{title} selects nothing of this application"));
            }
            None => {}
        }
    }
    for (write, policy) in &of_input {
        if let Err(fault) = freeze(&policy.spec.windows, clock::now()) {
            bail!("{}: {fault}; nothing was stored", write.object.location());
        }
    }
    let has_writes = writes
        .iter()
        .any(|write| write.outcome != Outcome::Unchanged);
    for policy in rollouts.policies.iter().filter(|policy| guards(policy)) {
        let members = store.members.as_ref();
        let of_stages = members.and_then(|members| lacks_a_canary(&policy.spec, members.iter()));
        let of_windows = match freeze(&policy.spec.windows, clock::now()) {
            Err(fault) => Some(holds_every_release(&fault)),
            Ok(Some(freeze)) if has_writes => Some(freeze.to_string()),
            Ok(_) => None,
        };
        for why in of_stages.into_iter().chain(of_windows) {
            let key = policy.metadata.key();
            let kind = kind_in(&key.namespace).kind;
            store.session.warn(format_args!("{kind} {key}: {why}"));
        }
    }

    let units = units(&rollouts, &parts, sees_all);
    if has_writes && !units.is_empty() {
        // A revision holds the rules of the override policies too.
        let policies = Policies {
            overrides: overrides_after(store.host, request.objects, leftovers).await?,
            ..Policies::default()
        };
        for (unit, objects) in &units {
            let kind = kind_in(&unit.namespace).kind;
            check_fits(unit, objects, &policies)
                .map_err(|why| anyhow!("{kind} {unit}: {why}; nothing was stored"))?;
        }
    }
    let is_a_release = has_writes
        || Leftover::pruned(leftovers).any(|stored| !stored.is_rollout_policy())
        || parts.iter().any(|part| has_unrecorded_edit(&part.object));
    let successors: Vec<_> = of_input.iter().map(|(_, policy)| *policy).collect();
    for leftover in leftovers.iter_mut() {
        if leftover.fate == Fate::Pruned
            && leftover.stored.is_rollout_policy()
            && let Some(policy) = rollouts.policy(&leftover.stored.metadata.key())
            && (is_a_release || !is_complete(policy))
            && is_the_only_guard(policy, &successors, &parts)
        {
            leftover.fate = Fate::Kept(WhyKept::GovernsTheRelease);
        }
    }

    let is_staged = parts
        .iter()
        .any(|part| !part.object.status.rollout.is_empty());
    // An override policy can change what is no part of the application.
    let overrides = |write: &Write| write.object.resource.kind.ends_with("OverridePolicy");
    Ok(if is_staged || rollouts.policies.iter().any(guards) {
        Guarded::Yes
    } else if !sees_all || writes.iter().any(overrides) {
        Guarded::Perhaps
    } else {
        Guarded::No
    })
}

fn parts<'a>(
    request: &Request<'a>,
    writes: &[Write],
    leftovers: &[Leftover],
) -> Result<Vec<Part<'a>>> {
    let written = writes
        .iter()
        .map(|write| (&write.object.resource, &write.merged, false));
    let left = leftovers
        .iter()
        .map(|Leftover { stored, fate }| (&stored.resource, &stored.object, *fate == Fate::Pruned));
    let mut parts = Vec::new();
    for (resource, object, is_pruned) in written.chain(left) {
        if let Some(kind) = request
            .types
            .iter()
            .find(|kind| kind.federated.is(resource))
        {
            parts.push(Part {
                kind,
                object: decode(object)?,
                is_pruned,
            });
        }
    }
    Ok(parts)
}

/// What is wrong with a policy of the input that selects nothing of the application, if anything surely is.
fn fault_of(policy: &RolloutPolicy, app: &Application, parts: &[Part]) -> Option<String> {
    let named = &policy.spec.app;
    let namespace = &policy.metadata.namespace;
    let is_ours = *named == app.name || *named == format!("{}/{}", app.namespace, app.name);
    let runs_something = parts.iter().any(|part| !part.kind.is_namespaces());
    // An administrator may keep the policies for other applications in one of their own.
    let is_for_others = namespace.is_empty() && !runs_something;
    if named.is_empty() || is_for_others {
        None
    } else if !is_ours {
        Some(format!(
            "names the application {named:?}, not {:?}",
            app.name
        ))
    } else if runs_something {
        Some(format!(
            "is in {namespace:?}, where the application has no object"
        ))
    } else {
        None
    }
}

/// What each rollout policy will have of the application, by the policy's key.
fn units<'a>(
    rollouts: &Rollouts,
    parts: &'a [Part<'a>],
    sees_all: bool,
) -> BTreeMap<ObjectKey, Vec<(&'a FederatedType, &'a FederatedObject)>> {
    // A tenant learns of an administrator's policy from the statuses, and takes new objects to be under it too.
    let of_the_cluster = format!("{}/", kinds::CLUSTER_ROLLOUT_POLICY.kind);
    let hidden = |part: &Part| {
        let name = part.object.status.rollout.strip_prefix(&of_the_cluster)?;
        (!sees_all).then(|| ObjectKey::new("", name))
    };
    let of_new_objects = parts.iter().find_map(hidden);
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for part in parts.iter().filter(|part| !part.is_pruned) {
        let is_new = part.object.metadata.uid.is_empty();
        let unseen = if is_new {
            of_new_objects.clone()
        } else {
            hidden(part)
        };
        let selecting = rollouts.selecting(&part.kind.target, &part.object);
        if let Some(unit) = unseen.or(selecting.map(|policy| policy.metadata.key())) {
            units
                .entry(unit)
                .or_default()
                .push((part.kind, &part.object));
        }
    }
    units
}

fn is_complete(policy: &RolloutPolicy) -> bool {
    let status = policy.status.as_ref();
    status.is_some_and(|status| status.phase == Phase::Complete)
}

fn has_unrecorded_edit(object: &FederatedObject) -> bool {
    let ready = object.readiness();
    ready.is_none_or(|ready| ready.reason == Reason::RolloutPending)
}

/// Whether it selects an object that no policy of the input does. One that is merely renamed hands its rollout on.
fn is_the_only_guard(policy: &RolloutPolicy, others: &[&RolloutPolicy], parts: &[Part]) -> bool {
    let mut guarded = parts.iter().filter(|part| selects(policy, &part.object));
    guarded.any(|part| !others.iter().any(|other| selects(other, &part.object)))
}
