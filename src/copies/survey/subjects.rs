//! Which objects a Move takes, and whether its author may ask for that.

use anyhow::{Context, Result, bail, ensure};

use crate::{
    api::{
        application::{Application, Record},
        kinds,
        moves::{Move, ObjectName},
    },
    cluster::Cluster,
    plan::{
        data::{mover_pod, relocation::Relocation},
        preview::{Planned, Snapshot, Usages},
    },
};

/// The record of the application that it names, if it names one.
pub async fn application(host: &Cluster, asked: &Move) -> Result<Option<Record>> {
    let Some(key) = asked.app() else {
        return Ok(None);
    };
    let app = Application::new(&key.namespace, &key.name);
    let records = host.api(&kinds::CONFIG_MAP, key.namespace.as_str());
    match records.get(&app.record_name()).await? {
        Some(stored) => Record::read(stored).map(Some),
        None => bail!("there is no {app}; `kubefedctl apps -A` lists them"),
    }
}

/// `None` if all is in the destination already.
pub fn relocation(
    snapshot: &Snapshot,
    asked: &Move,
    app: Option<&Record>,
) -> Result<Option<Relocation>> {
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
    let chosen = chosen(&plans, asked, app)?;
    let relocation = Relocation::of(&plans, &chosen, &asked.spec)?;
    if !is_trusted
        && let Some(relocation) = &relocation
        && snapshot.member(&relocation.from).is_some()
    {
        check_reach(snapshot, asked, &relocation.from)?;
    }
    Ok(relocation)
}

fn chosen<'a>(
    plans: &'a [Planned<'a>],
    asked: &Move,
    app: Option<&Record>,
) -> Result<Vec<&'a Planned<'a>>> {
    let is_of_the_app = |planned: &&Planned| {
        app.is_some_and(|app| app.owns(&planned.kind.federated, &planned.object.metadata))
    };
    let mut chosen: Vec<_> = plans.iter().filter(is_of_the_app).collect();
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
fn check_reach(snapshot: &Snapshot, asked: &Move, member: &str) -> Result<()> {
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
