//! Starting workloads on their standby's copy, and giving up the claims that this left behind.

use anyhow::{Context, Result, ensure};

use super::{
    execute::{check_that_it_can_begin, execute, find_subject},
    moves::ask_for_the_grant,
    report::MoveReport,
    request::{CarryOptions, Mode, Request},
    subject::{Chosen, Subject},
};
use crate::{
    api::{
        ObjectKey,
        federated::FederatedObject,
        kinds,
        moves::{MovePlan, MoverSpec},
        standby::StandbyPolicy,
    },
    client::{
        Advice, Session,
        selection::{Query, Selection},
        steps::OnStep,
    },
    cluster::Cluster,
    plan::standby::{governing, only_namespace, selects},
};

/// A failover as a user asks for it.
#[derive(Clone, Default)]
pub struct FailoverOptions {
    /// All else that their StandbyPolicy selects goes too.
    pub objects: Query,
    /// The policy's standby if absent.
    pub to: Option<String>,
    pub mode: FailoverMode,
    /// What it leaves out is as in the policy.
    pub carrying: CarryOptions,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum FailoverMode {
    #[default]
    FailOver,
    /// Lets the old claims in the member `to` be overwritten.
    GiveUpClaims,
    Abort,
}

/// `show` gets the plan before the question is asked.
pub async fn fail_over(
    session: &Session,
    options: &FailoverOptions,
    show: &mut OnStep<'_, MovePlan>,
) -> Result<MoveReport> {
    let mode = match options.mode {
        FailoverMode::FailOver => Mode::FailOver,
        FailoverMode::GiveUpClaims => Mode::GiveUpClaims,
        FailoverMode::Abort => Mode::Abort,
    };
    let host = session.for_a_long_wait().host().await?;
    check_that_it_can_begin(session, &host, &options.carrying).await?;
    let selection = options.objects.clone().resolve(session, &host).await?;
    let mut subject = find_subject(session, &host, &selection, options.to.as_deref()).await?;
    let policies = policies_of(session, &host, &subject).await?;
    for policy in &policies {
        add_selected(session, &host, policy, &mut subject).await?;
    }
    let to = match &options.to {
        Some(to) => Some(to.clone()),
        None if mode == Mode::Abort => None,
        None => Some(destination(&policies, &subject)?),
    };
    let mut carrying = options.carrying.clone();
    if mode == Mode::FailOver {
        for policy in &policies {
            take_settings(policy, to.as_deref(), &mut carrying);
        }
    }
    let request = Request {
        from: None,
        to: to.as_deref(),
        mode,
        carrying: &carrying,
    };
    execute(session, &host, &subject, request, show).await
}

/// Those that count for any of its objects, as far as the user may read them.
async fn policies_of(
    session: &Session,
    host: &Cluster,
    subject: &Subject,
) -> Result<Vec<StandbyPolicy>> {
    let system = session.system_namespace();
    let mut namespaces = subject.namespaces();
    namespaces.remove("");
    namespaces.insert(system);
    let mut all: Vec<StandbyPolicy> = Vec::new();
    for namespace in namespaces {
        match host
            .api(&kinds::STANDBY_POLICY, namespace)
            .list_served()
            .await
        {
            Err(error) if error.is_forbidden() && namespace == system => {}
            listed => all.extend(listed.map_err(ask_for_the_grant)?),
        }
    }
    let mut counting: Vec<StandbyPolicy> = Vec::new();
    for object in &subject.objects {
        if let Some(policy) = governing(all.iter(), system, &outline(object))
            && counting
                .iter()
                .all(|known| known.metadata.uid != policy.metadata.uid)
        {
            counting.push(policy.clone());
        }
    }
    Ok(counting)
}

/// The copy is of all that a policy selects, so all of that starts together.
async fn add_selected(
    session: &Session,
    host: &Cluster,
    policy: &StandbyPolicy,
    subject: &mut Subject,
) -> Result<()> {
    let system = session.system_namespace();
    let is_named = |app: &ObjectKey| [&app.name, &app.to_string()].contains(&&policy.spec.app);
    if subject.app.as_ref().is_some_and(is_named) {
        return Ok(());
    }
    let everything = Selection {
        namespace: only_namespace(policy, system),
        ..Selection::default()
    };
    for object in find_subject(session, host, &everything, None)
        .await?
        .objects
    {
        let is_known = subject.names().any(|name| *name == object.name);
        if !is_known && selects(policy, system, &outline(&object)) {
            subject.objects.push(object);
        }
    }
    Ok(())
}

/// As much of an object as a policy selects by.
fn outline(object: &Chosen) -> FederatedObject {
    FederatedObject {
        kind: object.kind.clone(),
        metadata: object.metadata.clone(),
        ..FederatedObject::default()
    }
}

/// Once it has failed over, running the command again only waits, until the other side has a copy.
fn destination(policies: &[StandbyPolicy], subject: &Subject) -> Result<String> {
    let has_a_copy = |policy: &StandbyPolicy| {
        policy
            .status
            .as_ref()
            .is_some_and(|status| status.copy_as_of().is_some())
    };
    let mut data = subject.objects.iter().map(|object| &object.data);
    let failed_over = data.find(|data| !data.failed_over_from.is_empty());
    if let Some(home) = failed_over.and_then(|data| data.members.first())
        && !policies.iter().any(has_a_copy)
    {
        return Ok(home.clone());
    }
    let standby_of = |policy: &StandbyPolicy| {
        let stated = policy.status.as_ref().map(|status| &status.standby);
        stated
            .filter(|member| !member.is_empty())
            .unwrap_or(&policy.spec.cluster)
            .clone()
    };
    let mut standbys = policies.iter().map(standby_of);
    let first = standbys.next().context(Advice::new(
        "no StandbyPolicy that you may read selects it",
        "if a member still has a copy, name that with --to",
    ))?;
    ensure!(
        standbys.all(|other| other == first),
        "its StandbyPolicies name different members; fail over one workload at a time"
    );
    Ok(first)
}

/// The volumes are opened as the passes wrote them.
fn take_settings(policy: &StandbyPolicy, to: Option<&str>, carrying: &mut CarryOptions) {
    if to == Some(&policy.spec.cluster) {
        carrying.classes.extend(policy.spec.storage_classes.clone());
    }
    let own = std::mem::replace(&mut carrying.mover, policy.spec.mover.clone());
    let MoverSpec {
        image,
        as_root,
        run_as,
        ..
    } = own;
    if !image.is_empty() {
        carrying.mover.image = image;
    }
    if as_root || !run_as.is_empty() {
        carrying.mover.as_root = as_root;
        carrying.mover.run_as = run_as;
    }
}
