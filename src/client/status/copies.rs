//! One federated object, member by member.

use anyhow::Result;
use futures::future::join_all;
use serde::Serialize;

use super::{Report, fraction, in_member, objects::Summary};
use crate::{
    api::{
        ObjectKey,
        code::{Code, Reason},
        federated::{ClusterEntry, FederatedObject},
        member::Member,
        type_config::FederatedType,
    },
    client::{
        Session, host,
        inspect::claims::left_behind,
        members::{Link, MemberContexts},
        selection::find,
    },
    cluster::{self, Cluster},
    commands::{
        Ui,
        table::{Table, paragraph},
    },
    plan::{
        health::{Judge, LiveCopy, Replicas, State},
        preview::{Planned, Sightings},
        removal::replacements::WITHOUT_DATA,
        scheduling::is_workload,
    },
};

#[derive(Serialize)]
pub struct Copies {
    #[serde(flatten)]
    object: Summary,
    clusters: Vec<Copy>,
    #[serde(skip)]
    is_explained_by_rows: bool,
    /// The words that name it to `logs` and `events`, if it has Pods.
    #[serde(skip)]
    pods: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Copy {
    name: String,
    selected: bool,
    /// `Ready`, `NotReady`, `Failed`, `Missing`, `Pending`, `Finished`, `NotSelected`, `Unknown`, or the controller's code.
    state: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ready_replicas: Option<i64>,
}

pub async fn read(
    session: &Session,
    host: &Cluster,
    flags: &MemberContexts,
    only: &[String],
    kind: &FederatedType,
    key: &ObjectKey,
) -> Result<Copies> {
    let snapshot = host::load(
        session,
        host,
        Some(key.namespace.as_str()).filter(|name| !name.is_empty()),
    )
    .await?;
    let plans = snapshot.plans(&Sightings::default());
    let planned = find(&snapshot, &plans, kind, key)?;
    let members = flags
        .connect(session, host, &snapshot)
        .await?
        .only(&snapshot, only)?;
    let copies = members
        .links
        .iter()
        .filter_map(|link| Some((snapshot.member(&link.name)?, link)))
        .map(async |(member, link)| {
            let (mut copy, left) =
                futures::join!(copy(planned, member, link), left_behind(planned, link));
            let remarks = [copy.message]
                .into_iter()
                .chain(left)
                .filter(|it| !it.is_empty());
            copy.message = Vec::from_iter(remarks).join("; ");
            copy
        });
    Ok(Copies {
        object: Summary::of(&planned.object, true),
        clusters: join_all(copies).await,
        is_explained_by_rows: true,
        pods: is_workload(kind, &planned.object).then(|| {
            format!(
                "{}/{} -n {}",
                kind.target.kind.to_lowercase(),
                key.name,
                key.namespace
            )
        }),
    })
}

/// The same from the object's status alone, for a user who may not read the members.
pub async fn as_recorded(host: &Cluster, kind: &FederatedType, key: &ObjectKey) -> Result<Copies> {
    let object: FederatedObject = host
        .api(&kind.federated, key.namespace.as_str())
        .require(&key.name)
        .await?;
    let summary = Summary::of(&object, true);
    let row = |entry: &ClusterEntry| {
        let (state, message) = match entry.status.as_str() {
            "" if summary.ready => ("Ready", ""),
            "" => ("Unknown", "you may not ask the member"),
            code => (code, entry.message.as_str()),
        };
        Copy {
            name: entry.name.clone(),
            selected: !entry.is_deselected(),
            state: state.into(),
            message: message.into(),
            ..Copy::default()
        }
    };
    let clusters = object.status.clusters.iter().map(row).collect();
    // The rows cannot say why it is not ready.
    Ok(Copies {
        is_explained_by_rows: false,
        pods: None,
        object: summary,
        clusters,
    })
}

/// The controller's entry says what went wrong; the member itself, what runs.
async fn copy(planned: &Planned<'_>, member: &Member, link: &Link) -> Copy {
    let name = &member.metadata.name;
    let copy = Copy {
        name: name.clone(),
        selected: planned.plan.selects(name),
        ..Copy::default()
    };
    if !planned.concerns(name) {
        return Copy {
            state: "NotSelected".into(),
            message: planned.why(name),
            ..copy
        };
    }
    // The controller has found it down, and asking would cost a timeout.
    let is_down = !member.is_ready()
        && planned
            .object
            .status
            .entry(name)
            .is_some_and(|it| it.has_code(Code::ClusterNotReady));
    let live = if is_down {
        Ok(None)
    } else {
        link.call(async |member| examine(planned, member).await)
            .await
    };
    let replicas = live.as_ref().ok().and_then(|live| live.as_ref()?.1);
    let entry = planned
        .object
        .status
        .entry(name)
        .cloned()
        .unwrap_or_default();
    let (state, message) = match live {
        _ if !entry.is_ok() => (entry.status.as_str(), entry.message),
        Err(error) => ("Unknown", error.cause.to_string()),
        Ok(None) if !entry.failure.is_empty() => ("Failed", entry.failure),
        Ok(None) if !entry.finished.is_empty() => {
            ("Finished", "the Job finished and was removed".into())
        }
        Ok(None) if !copy.selected => ("NotSelected", planned.why(name)),
        Ok(None) => ("Missing", "the member has no copy".into()),
        Ok(Some(_)) if planned.object.propagation().is_none() => {
            ("Pending", "the copy may lack the latest change".into())
        }
        Ok(Some((State::Failed(cause), _))) => ("Failed", cause),
        Ok(Some(_)) if entry.without_data => ("NotReady", WITHOUT_DATA.into()),
        Ok(Some((State::Progressing(cause), _))) => ("NotReady", cause),
        Ok(Some((State::Ready, _))) => ("Ready", planned.staging_remark(name).unwrap_or_default()),
    };
    Copy {
        state: state.into(),
        message,
        replicas: replicas.map(|it| it.wanted),
        ready_replicas: replicas.map(|it| it.ready),
        ..copy
    }
}

/// How the member's copy is doing, if it has one.
async fn examine(
    planned: &Planned<'_>,
    member: &Cluster,
) -> Result<Option<(State, Option<Replicas>)>, cluster::Error> {
    let key = planned.copy_key();
    let api = member.api(&planned.kind.target, key.namespace.as_str());
    let live = api.get::<LiveCopy>(&key.name).await?;
    let Some(live) = live.filter(|live| live.metadata.is_managed()) else {
        return Ok(None);
    };
    Ok(Some(
        in_member::examine(&Judge::new(planned.kind), &live, member).await,
    ))
}

impl Report for Copies {
    fn print_tables(&self, ui: &Ui) -> Result<()> {
        let object = &self.object;
        let verdict = match (object.ready, object.failed) {
            (true, _) => "is ready",
            (false, true) => "has failed",
            (false, false) => "is not ready",
        };
        // The rows repeat what these reasons say.
        let is_in_rows = matches!(
            object.reason,
            Reason::CheckClusters | Reason::CopiesNotHealthy
        );
        let cause = if object.reason.is_none() || (is_in_rows && self.is_explained_by_rows) {
            ".".to_owned()
        } else {
            format!(": {}", object.cause())
        };
        paragraph(
            ui,
            &format!("{} {} {verdict}{cause}", object.kind, object.key()),
        )?;
        let mut table = Table::new(["MEMBER", "STATE", "REPLICAS", "DETAIL"]);
        for copy in &self.clusters {
            table.row([
                &copy.name,
                &copy.state,
                &fraction(copy.ready_replicas, copy.replicas),
                &copy.message,
            ]);
        }
        ui.result("")?;
        table.print(ui)?;
        let unhealthy = self
            .clusters
            .iter()
            .find(|it| it.state == "NotReady" || it.state == "Failed");
        if let Some((pods, Copy { name, .. })) = self.pods.as_ref().zip(unhealthy) {
            ui.note(format_args!("\nLook closer:\n  kubefedctl events --for {pods} --cluster {name}\n  kubefedctl logs {pods} --cluster {name} --previous"));
        }
        Ok(())
    }
}
