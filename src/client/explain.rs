//! Why an object is where it is, and as it is.

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use serde::Serialize;
use serde_json::Value;

use super::{
    Session,
    applications::proposal::Proposal,
    claims::LeftBehind,
    compare::reasons_to_go,
    diff::{AfterApply, Varied, after_apply},
    host,
    members::{Link, MemberContexts, Members},
    selection::{Query, find},
    standbys,
    types::lookup,
    usage,
};
use crate::{
    api::{
        ObjectKey, Partial,
        code::{Code, Reason},
        decode,
        derived_name::federated_name,
        member::Member,
        type_config::FederatedType,
    },
    cluster::Cluster,
    plan::{
        Hold, Source, Wanted, Why,
        preview::{Goal, Planned, Snapshot, Usages, masked},
        removal::{Evidence, Fate, replacements::WITHOUT_DATA},
        standby::StandbyState,
        variants::patches_between,
        waves::Order,
    },
};

/// What has placed and shaped one federated object.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// Such as `FederatedDeployment shop/web`.
    pub title: String,
    /// A policy or a preference as `Kind/name`, or in words what else places it.
    pub placed_by: String,
    /// What looks like a mistake, and what the plan depends on that is not known.
    pub remarks: Vec<String>,
    pub wave: Option<Wave>,
    pub rollout: Option<Rollout>,
    /// The policies that keep a copy of its data.
    pub standbys: Vec<StandbyState>,
    /// The members in which a copy has failed, each with the cause.
    pub failures: Option<String>,
    /// The type's own rules of health; empty if it has none.
    pub ready_rule: String,
    pub failed_rule: String,
    pub members: Vec<InMember>,
    /// How the replicas were divided, step by step.
    pub scheduling: Vec<String>,
}

/// An object's place in the order of its application.
#[derive(Serialize)]
pub struct Wave {
    pub app: String,
    pub number: i64,
}

/// The policy that stages the object's changes.
#[derive(Serialize)]
pub struct Rollout {
    pub policy: String,
    /// How a rollout that is under way stands.
    pub progress: Option<String>,
}

/// Why one member is in or out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InMember {
    pub name: String,
    pub presence: Presence,
    pub replicas: Option<i64>,
    /// Who the variant that it gets is for, if the object has variants.
    pub variant: Option<String>,
    pub reasons: Vec<String>,
    /// What keeps the member from being as it is planned.
    pub obstacle: Option<Obstacle>,
    pub left_behind: Option<LeftBehind>,
    /// The fields that the member may set as it likes.
    pub handed_over: Vec<String>,
    /// The fields that differ from the template, in the order in which they apply.
    pub edits: Vec<FieldEdit>,
}

/// Whether a member is to have a copy.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Presence {
    Wanted,
    WaitsForData,
    CannotBeBuilt,
    Kept,
    Leaving,
    Absent,
}

/// A hold, an outage or a failure.
#[derive(Serialize)]
pub struct Obstacle {
    pub code: Code,
    pub message: String,
}

/// One field that something has set.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldEdit {
    pub path: String,
    pub value: EditedValue,
    pub set_by: String,
}

/// What an edit has left at its path. A Secret's values are hidden.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum EditedValue {
    Set(Value),
    Removed,
    /// A later edit has the same path.
    Overridden,
    /// An insertion or a removal shifts the items, so only the list as a whole can be told.
    ListItem,
}

/// `query` names one object.
pub async fn explain(
    session: &Session,
    query: Query,
    contexts: &MemberContexts,
) -> Result<Explanation> {
    let host = session.host().await?;
    let selection = query.resolve(session, &host).await?;
    let (kind, key) = selection.object().context("name one object")?;
    let snapshot = host::load(session, &host, selection.namespace.as_deref()).await?;
    let members = contexts.connect(session, &host, &snapshot).await?;
    explain_in(session, &host, &snapshot, &members, kind, &key).await
}

/// The same as it would be after `apply`. The object is in the application's namespace, if its type has one.
pub async fn explain_apply(
    session: &Session,
    query: Query,
    proposal: Proposal,
    contexts: &MemberContexts,
) -> Result<Explanation> {
    let (Some(kind), Some(name), Some(app)) = (&query.kind, &query.name, &query.app) else {
        bail!("name one object of an application");
    };
    let host = session.host().await?;
    let namespace = query.namespace.as_deref();
    let outcome = after_apply(session, &host, namespace, app, proposal).await?;
    // The apply may be the one that enables the type.
    let types = match &outcome {
        AfterApply::Host(snapshot, _) => {
            Vec::from_iter(snapshot.collections.iter().map(|all| all.kind.clone()))
        }
        AfterApply::Objects(varied) => varied.types.clone(),
    };
    let catalog = lookup::catalog(session, &host).await?;
    let kind = catalog.federated(&types, kind)?;
    let mut key = ObjectKey::new("", &federated_name(name));
    if kind.federated.namespaced {
        key.namespace = namespace.unwrap_or(host.default_namespace()).to_owned();
    }
    match outcome {
        AfterApply::Host(snapshot, _) => {
            let members = contexts.connect(session, &host, &snapshot).await?;
            explain_in(session, &host, &snapshot, &members, kind, &key).await
        }
        AfterApply::Objects(varied) => by_variant(&varied, kind, &key),
    }
}

/// With a row for each variant, in place of each member.
fn by_variant(varied: &Varied, kind: &FederatedType, key: &ObjectKey) -> Result<Explanation> {
    let title = format!("{} {key}", kind.federated.kind);
    let mut all = varied.objects.iter();
    let object = all
        .find(|own| own.kind.federated.is(&kind.federated) && own.object.metadata.key() == *key)
        .with_context(|| format!("the input has no {title}"))?;
    let template = object.copy_of(object.spec.template.clone().unwrap_or_default());
    let mut members = Vec::new();
    for (name, recipients) in varied.groups() {
        let copy = object.copy_for(&recipients)?;
        let shown = masked(&kind.target, copy.as_ref().unwrap_or(&template));
        let patches = copy
            .iter()
            .flat_map(|copy| patches_between(&template, copy));
        let edits = patches.map(|patch| FieldEdit {
            value: (shown.pointer(&patch.path).cloned())
                .map_or(EditedValue::Removed, EditedValue::Set),
            path: patch.path,
            set_by: format!("the variant for {name}"),
        });
        members.push(InMember {
            name: format!("({name})"),
            presence: copy.as_ref().map_or(Presence::Absent, |_| Presence::Wanted),
            replicas: copy
                .as_ref()
                .and_then(|copy| copy["spec"]["replicas"].as_i64()),
            variant: Some(name.clone()),
            reasons: Vec::new(),
            obstacle: None,
            left_behind: None,
            handed_over: Vec::new(),
            edits: edits.collect(),
        });
    }
    Ok(Explanation {
        title,
        placed_by: "its own placement or a policy".to_owned(),
        members,
        ..Explanation::default()
    })
}

async fn explain_in(
    session: &Session,
    host: &Cluster,
    snapshot: &Snapshot,
    members: &Members,
    kind: &FederatedType,
    key: &ObjectKey,
) -> Result<Explanation> {
    let mut plans = snapshot.plans(&Usages::default());
    let planned = find(snapshot, &plans, kind, key)?;
    if planned.is_in_motion() || planned.plan.ruling.wants_capacity {
        plans = snapshot.plans(&usage::ask(&[planned], members).await);
    }
    let planned = find(snapshot, &plans, kind, key)?;
    let mut explanation = Explanation::of(planned, members).await;
    if planned.plan.mounts_claims {
        let all = standbys::read(session, host, Some(&key.namespace)).await?;
        explanation.standbys = standbys::of_plans(all, std::slice::from_ref(planned));
    }
    Ok(explanation)
}

impl Explanation {
    async fn of(planned: &Planned<'_>, members: &Members) -> Self {
        let members = join_all(members.links.iter().map(|link| InMember::of(planned, link))).await;
        let scheduling = match &planned.preference {
            Some((_, evaluation)) => &evaluation.explanation,
            None => &planned.plan.ruling.explanation,
        };
        let stall = planned
            .object
            .stall()
            .filter(|stall| stall.reason == Reason::CopiesFailed);
        Self {
            title: planned.title(),
            placed_by: planned.placed_by(),
            remarks: planned
                .remarks()
                .into_iter()
                .chain(planned.doubt.clone())
                .collect(),
            wave: Order::of(&planned.object.metadata).map(|order| Wave {
                app: order.app.name,
                number: order.wave,
            }),
            rollout: planned.plan.staging.as_ref().map(|staging| Rollout {
                policy: staging.title(),
                progress: staging
                    .unproven
                    .as_ref()
                    .map(|progress| progress.message.clone()),
            }),
            standbys: Vec::new(),
            failures: stall.map(|stall| stall.message.clone()),
            ready_rule: planned.kind.health.ready.clone(),
            failed_rule: planned.kind.health.failed.clone(),
            members,
            scheduling: scheduling.clone(),
        }
    }
}

impl InMember {
    async fn of(planned: &Planned<'_>, link: &Link) -> Self {
        let name = &link.name;
        let goal = planned.goal(&link.member);
        let fate = fate(planned, link, &goal).await;
        let (presence, mut reasons) = presence(planned, name, &goal, fate.as_ref());
        if planned
            .plan
            .members
            .get(name)
            .is_some_and(|verdict| verdict.why() == Why::DoesNotMatch)
        {
            reasons.push(labels_of(&link.member));
        }
        let mut obstacle = None;
        if planned.concerns(name) {
            reasons.extend(planned.staging_remark(name));
            if planned.starts_without_data(name) {
                reasons.push(WITHOUT_DATA.to_owned());
            }
            let is_entry_explained =
                matches!(goal, Goal::Fail(_)) || matches!(fate, Some(Fate::Held(_)));
            obstacle = Obstacle::of(planned, &link.member, is_entry_explained);
        }
        let mut in_member = Self {
            name: name.clone(),
            presence,
            replicas: None,
            variant: planned.variant_in(&link.member),
            reasons,
            obstacle,
            left_behind: LeftBehind::find(planned, link).await,
            handed_over: Vec::new(),
            edits: Vec::new(),
        };
        if let Goal::Copy(wanted) = &goal {
            let handed_over = wanted
                .handed_over
                .iter()
                .filter(|path| !wanted.is_pinned(path));
            in_member.handed_over = handed_over.cloned().collect();
            in_member.replicas = wanted
                .object
                .pointer("/spec/replicas")
                .and_then(Value::as_i64);
            in_member.edits = edits(planned, wanted);
        }
        in_member
    }
}

impl Obstacle {
    /// A pause comes first, since it explains even a member that is left alone while it is down.
    fn of(planned: &Planned, member: &Member, is_entry_explained: bool) -> Option<Self> {
        let held = |hold: Hold| Self {
            code: hold.code(),
            message: hold.to_string(),
        };
        if let Some(pause) = planned.pause(member) {
            return Some(held(pause));
        }
        if !member.is_ready() {
            return Some(Self {
                code: Code::ClusterNotReady,
                message: "the member is not ready".to_owned(),
            });
        }
        match planned.object.status.entry(&member.metadata.name) {
            Some(entry) if !entry.is_ok() && !is_entry_explained => Some(Self {
                code: entry.status.clone(),
                message: format!("{} {}", entry.status, entry.message),
            }),
            _ => planned.hold(member).map(held),
        }
    }
}

/// What becomes of a copy that is not wanted, if there is one. Where the member cannot be asked, the host's word stands.
async fn fate(planned: &Planned<'_>, link: &Link, goal: &Goal) -> Option<Fate> {
    let Goal::Remove(_, removal) = goal else {
        return None;
    };
    planned.object.status.entry(&link.name)?;
    let key = &planned.copy_key();
    let read = link.call(|member| async move {
        member
            .api(&planned.kind.target, key.namespace.as_str())
            .get::<Value>(&key.name)
            .await
    });
    let Ok(copy) = read.await else {
        return Some(removal.fate(&Evidence::default()));
    };
    let copy = copy?;
    let metadata = decode::<Partial>(&copy).ok()?.metadata;
    if !metadata.is_managed() {
        return None;
    }
    let evidence = link.evidence(planned.kind, removal, &metadata, &copy).await;
    Some(removal.fate(&evidence.unwrap_or_default()))
}

fn presence(
    planned: &Planned,
    member: &str,
    goal: &Goal,
    fate: Option<&Fate>,
) -> (Presence, Vec<String>) {
    match goal {
        Goal::Copy(_) if planned.plan.waits_for_data(member) => {
            (Presence::WaitsForData, vec![planned.why(member)])
        }
        Goal::Copy(_) => (Presence::Wanted, vec![planned.why(member)]),
        Goal::Fail(cause) => (
            Presence::CannotBeBuilt,
            vec![planned.why(member), cause.clone()],
        ),
        Goal::Keep(why) if planned.object.status.entry(member).is_some() => {
            (Presence::Kept, vec![why.clone()])
        }
        Goal::Keep(why) => (Presence::Absent, vec![why.clone()]),
        Goal::Remove(why, _) => {
            let fate = fate.unwrap_or(&Fate::Delete);
            let presence = match fate {
                Fate::Delete => Presence::Absent,
                Fate::Held(hold) if !hold.is_lasting() => Presence::Leaving,
                Fate::Held(_) | Fate::Release(_) => Presence::Kept,
            };
            (presence, reasons_to_go(why.clone(), fate))
        }
    }
}

fn labels_of(member: &Member) -> String {
    let labels: Vec<_> = member
        .metadata
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    if labels.is_empty() {
        "it has no labels".into()
    } else {
        format!("it has {}", labels.join(", "))
    }
}

fn edits(planned: &Planned, wanted: &Wanted) -> Vec<FieldEdit> {
    let copy = masked(&wanted.resource, &wanted.object);
    let mut edits = Vec::new();
    for (index, edit) in wanted.edits.iter().enumerate() {
        let path = &edit.path;
        let set_by = match &edit.source {
            Source::Variant(recipients) => format!("the variant for {recipients}"),
            Source::Variable => "a variable".to_owned(),
            Source::Division => planned.placed_by(),
            Source::Restart => "a restart of its Pods".to_owned(),
            Source::Bounds => "the division of its workload".to_owned(),
            Source::Override if planned.preference.is_some() && path == "/spec/replicas" => {
                planned.placed_by()
            }
            Source::Override => "spec.overrides".to_owned(),
            Source::PolicyRule(policy) | Source::PolicyPatch(policy) => policy.to_string(),
        };
        let parent = path
            .rsplit_once('/')
            .and_then(|(parent, _)| copy.pointer(parent));
        let value = if wanted.edits[index + 1..]
            .iter()
            .any(|later| later.path == *path)
        {
            EditedValue::Overridden
        } else if parent.is_some_and(Value::is_array) {
            EditedValue::ListItem
        } else {
            copy.pointer(path)
                .cloned()
                .map_or(EditedValue::Removed, EditedValue::Set)
        };
        edits.push(FieldEdit {
            path: path.clone(),
            value,
            set_by,
        });
    }
    edits
}
