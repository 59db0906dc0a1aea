//! Which objects a Move takes, and whether its author may ask for that.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use crate::{
    api::moves::{Move, ObjectName},
    plan::{
        data::{
            mover_pod,
            relocation::{Relocation, is_a_tier_in},
        },
        preview::{Planned, Snapshot, Usages},
    },
};

/// `None` if all is in the destination already.
pub fn relocation(snapshot: &Snapshot, asked: &Move) -> Result<Option<Relocation>> {
    let to = &asked.spec.to;
    let is_trusted = asked.metadata.namespace == snapshot.system_namespace;
    mover_pod::check_spec(&asked.spec.mover, is_trusted)?;
    ensure!(
        snapshot.member(to).is_some(),
        "{to} is not a member; `kubefedctl status` lists them"
    );
    if !is_trusted {
        check_reach(snapshot, asked, to)?;
    }
    let plans = snapshot.plans(&Usages::default());
    let chosen = chosen(&plans, asked)?;
    let mut relocation = Relocation::of(&plans, &chosen, &asked.spec)?;
    if !is_trusted && let Some(relocation) = &mut relocation {
        if snapshot.member(&relocation.from).is_some() {
            check_reach(snapshot, asked, &relocation.from)?;
        }
        relocation.hide_cluster_rules();
    }
    Ok(relocation)
}

/// For a Move with nothing to do: the workloads that must be ready in its destination.
pub fn already_there(snapshot: &Snapshot, asked: &Move) -> Result<Vec<ObjectName>> {
    let plans = snapshot.plans(&Usages::default());
    let mut there = chosen(&plans, asked)?;
    there.retain(|planned| {
        (planned.plan.mounts_claims || is_a_tier_in(planned, &asked.spec.to))
            && planned.plan.selects(&asked.spec.to)
            && !planned.object.metadata.is_terminating()
    });
    Ok(there.into_iter().map(ObjectName::of).collect())
}

/// The namespaces that its objects may be in. The empty one stands for the cluster-scoped types.
pub fn namespaces_of(asked: &Move) -> BTreeSet<String> {
    let objects = asked.spec.objects.iter();
    let mut all = BTreeSet::from_iter(objects.map(|name| name.namespace.clone()));
    if all.contains("") {
        all.insert(asked.metadata.namespace.clone());
    }
    all.extend(asked.app().map(|app| app.namespace));
    all
}

pub(super) fn chosen<'a>(plans: &'a [Planned<'a>], asked: &Move) -> Result<Vec<&'a Planned<'a>>> {
    let mut chosen = Vec::new();
    if let Some(app) = asked.app() {
        // Any tenant can set the label, so it counts only in the application's own namespace.
        chosen.extend(plans.iter().filter(|planned| {
            let metadata = &planned.object.metadata;
            metadata.namespace == app.namespace && asked.names_by_app(metadata)
        }));
        ensure!(
            !chosen.is_empty() || !asked.spec.objects.is_empty(),
            "there is no application {app}, or it has no federated object; `kubefedctl apps -A` lists them"
        );
    }
    for name in &asked.spec.objects {
        let in_own_namespace = ObjectName {
            namespace: asked.metadata.namespace.clone(),
            ..name.clone()
        };
        let found = match name.find(plans) {
            Err(_) if name.namespace.is_empty() => in_own_namespace.find(plans),
            found => found,
        };
        chosen.push(found.ok().with_context(|| {
            format!("there is no federated object for {name}, or its type is not enabled")
        })?);
    }
    Ok(chosen)
}

/// A tenant's Move stays where the namespace is placed. The FederatedNamespace itself then has no need to move.
pub(super) fn check_reach(snapshot: &Snapshot, asked: &Move, member: &str) -> Result<()> {
    let namespace = &asked.metadata.namespace;
    let is_placed = |planned: &Planned| {
        planned.kind.is_namespaces()
            && planned.object.metadata.name == *namespace
            && planned.plan.selects(member)
    };
    ensure!(
        snapshot.all_plans(&Usages::default()).iter().any(is_placed),
        "the namespace {namespace} is not placed in {member}; an administrator can add that member to its FederatedNamespace"
    );
    Ok(())
}
