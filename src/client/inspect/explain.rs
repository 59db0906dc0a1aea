//! `explain`: why an object is where it is, and as it is.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    api::{code::Reason, member::Member, names},
    client::Session,
    cluster::Cluster,
    commands::Ui,
    plan::{
        Source, Wanted, Why,
        preview::{Goal, Planned, Sightings, masked},
        removal::{Evidence, Fate, replacements::WITHOUT_DATA},
        waves::Order,
    },
};
use crate::{
    client::{
        host,
        inspect::{claims::left_behind, sightings},
        members::{Link, Members},
        selection::{Query, find},
    },
    commands::{
        member_flags::MemberFlags,
        table::{Table, heading, paragraph},
    },
};

const HELP: &str = "\
Examples:
  # Why is there no copy in one member, and who set that image?
  kubefedctl explain deployment web -n shop";

/// Say why an object is in or out of each member, and what shaped its copies
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A type, such as deploy or federateddeployments
    #[arg(value_name = "TYPE")]
    kind: String,
    /// The federated object
    name: String,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    members: MemberFlags,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let Args {
        kind,
        name,
        namespace,
        members,
    } = args;
    let host = session.host().await?;
    let flags = Query {
        kind: Some(kind),
        name: Some(name),
        namespace,
        all_namespaces: false,
        selector: None,
        app: None,
    };
    let selection = flags.resolve(session, &host).await?;
    let (kind, key) = selection.object().context("name one object")?;
    let snapshot = host::load(session, &host, selection.namespace.as_deref()).await?;
    let members = members
        .contexts()
        .connect(session, &host, &snapshot)
        .await?;
    let plans = snapshot.plans(&Sightings::default());
    let planned = find(&snapshot, &plans, kind, &key)?;
    if planned.is_in_motion() || planned.plan.ruling.wants_capacity {
        let plans = snapshot.plans(&sightings::look(&[planned], &members).await);
        print(&session.ui, find(&snapshot, &plans, kind, &key)?, &members).await?;
    } else {
        print(&session.ui, planned, &members).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn print(ui: &Ui, planned: &Planned<'_>, links: &Members) -> Result<()> {
    let placed_by = planned.placed_by();
    let arithmetic = planned
        .preference
        .as_ref()
        .map_or(&planned.plan.ruling.explanation, |(_, it)| &it.explanation);
    paragraph(
        ui,
        &format!("{} is placed by {placed_by}.", planned.title()),
    )?;
    for remark in planned.remarks().iter().chain(&planned.doubt) {
        paragraph(ui, &format!("Note: {remark}"))?;
    }
    if let Some(Order { app, wave, .. }) = Order::of(&planned.object.metadata) {
        paragraph(
            ui,
            &format!("It is in wave {wave} of the application {}.", app.name),
        )?;
    }
    if let Some(staging) = &planned.plan.staging {
        let trial = staging.unproven.as_ref().map(|it| it.message.clone());
        paragraph(
            ui,
            &trial.unwrap_or_else(|| {
                format!("Its changes roll out in stages, under {}.", staging.title())
            }),
        )?;
    }
    if let Some(stall) = planned
        .object
        .stall()
        .filter(|it| it.reason == Reason::CopiesFailed)
    {
        paragraph(ui, &format!("It has failed in {}", stall.message))?;
    }
    let rules = &planned.kind.health;
    for (verdict, rule) in [("is ready", &rules.ready), ("has failed", &rules.failed)] {
        if !rule.is_empty() {
            paragraph(ui, &format!("A copy {verdict} when {rule}"))?;
        }
    }
    let mut members = Table::new(["MEMBER", "COPY", "REPLICAS", "WHY"]);
    let mut fields = Table::new(["MEMBER", "FIELD", "SET BY"]);
    for (member, link) in planned.snapshot.members.iter().zip(&links.links) {
        let (name, goal) = (&member.metadata.name, planned.goal(member));
        let fate = fate(planned, link, &goal).await;
        let left = left_behind(planned, link).await;
        members.row(member_row(planned, member, &goal, fate, left));
        if let Goal::Copy(wanted) = &goal {
            edits(wanted, &placed_by, planned.preference.is_some())
                .for_each(|[field, by]| fields.row([name, &field, &by]));
        }
    }
    ui.result("")?;
    members.print(ui)?;
    if !arithmetic.is_empty() {
        heading(ui, "Scheduling")?;
        arithmetic.iter().try_for_each(|line| paragraph(ui, line))?;
    }
    if !fields.is_empty() {
        heading(ui, "Fields that differ from the template")?;
        fields.print(ui)?;
    }
    Ok(())
}

/// What becomes of a copy that is not wanted, if there is one. Where the member cannot be asked, the host's word stands.
async fn fate(planned: &Planned<'_>, link: &Link, goal: &Goal) -> Option<Fate> {
    let Goal::Remove(_, removal) = goal else {
        return None;
    };
    planned.object.status.entry(&link.name)?;
    let key = planned.copy_key();
    let read = async |member: &Cluster| {
        member
            .api(&planned.kind.target, key.namespace.as_str())
            .get::<Value>(&key.name)
            .await
    };
    let evidence = match link.call(read).await {
        Ok(copy) => {
            let copy = copy.filter(|copy| copy["metadata"]["labels"][names::MANAGED] == "true")?;
            link.evidence(planned.kind, removal, &copy)
                .await
                .unwrap_or_default()
        }
        Err(_) => Evidence::default(),
    };
    Some(removal.fate(&evidence))
}

fn member_row(
    planned: &Planned,
    member: &Member,
    goal: &Goal,
    fate: Option<Fate>,
    left_behind: Option<String>,
) -> [String; 4] {
    let name = &member.metadata.name;
    let entry = planned.object.status.entry(name);
    let (copy, mut why) = match goal {
        Goal::Copy(_) if planned.plan.waits_for_data(name) => ("waiting", vec![planned.why(name)]),
        Goal::Copy(_) => ("yes", vec![planned.why(name)]),
        Goal::Fail(cause) => ("fails", vec![planned.why(name), cause.clone()]),
        Goal::Keep(why) if entry.is_some() => ("kept", vec![why.clone()]),
        Goal::Keep(why) => ("no", vec![why.clone()]),
        Goal::Remove(why, _) => match fate.clone() {
            None | Some(Fate::Delete) => ("no", vec![why.clone()]),
            Some(Fate::Release(release)) => ("kept", vec![why.clone(), release.to_string()]),
            Some(Fate::Held(hold)) if hold.is_lasting() => {
                ("kept", vec![why.clone(), hold.to_string()])
            }
            Some(Fate::Held(hold)) if hold.says_why() => ("leaving", vec![hold.to_string()]),
            Some(Fate::Held(hold)) => ("leaving", vec![why.clone(), hold.to_string()]),
        },
    };
    if planned
        .plan
        .members
        .get(name)
        .is_some_and(|verdict| verdict.why() == Why::DoesNotMatch)
    {
        let labels: Vec<_> = member
            .metadata
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        why.push(if labels.is_empty() {
            "it has no labels".into()
        } else {
            format!("it has {}", labels.join(", "))
        });
    }
    if planned.concerns(name) {
        why.extend(planned.staging_remark(name));
        why.extend(
            planned
                .starts_without_data(name)
                .then(|| WITHOUT_DATA.to_owned()),
        );
        let is_held = fate.is_some_and(|fate| fate.hold().is_some());
        let failed =
            entry.filter(|entry| !entry.is_ok() && !matches!(goal, Goal::Fail(_)) && !is_held);
        let failure = failed.map(|entry| format!("{} {}", entry.status, entry.message));
        let not_ready = (!member.is_ready()).then(|| "the member is not ready".to_owned());
        why.extend(
            planned
                .pause(member)
                .map(|pause| pause.to_string())
                .or(not_ready)
                .or(failure)
                .or_else(|| planned.hold(member).map(|hold| hold.to_string()))
                .map(|hold| format!("but: {hold}")),
        );
    }
    why.extend(left_behind);
    let replicas = match goal {
        Goal::Copy(wanted) => {
            why.extend(
                wanted
                    .handed_over
                    .iter()
                    .filter(|path| !wanted.is_pinned(path))
                    .map(|path| format!("{path} is left to the member")),
            );
            wanted
                .object
                .pointer("/spec/replicas")
                .and_then(Value::as_i64)
        }
        _ => None,
    };
    [
        name.clone(),
        copy.to_owned(),
        replicas.map(|count| count.to_string()).unwrap_or_default(),
        why.join("\n"),
    ]
}

/// Each changed field with its value, and what set it, in the order in which they apply.
fn edits(
    wanted: &Wanted,
    placed_by: &str,
    has_preference: bool,
) -> impl Iterator<Item = [String; 2]> {
    let copy = masked(&wanted.resource, &wanted.object);
    wanted.edits.iter().enumerate().map(move |(index, edit)| {
        let source = match &edit.source {
            Source::Division => placed_by,
            Source::Restart => "a restart of its Pods",
            Source::Bounds => "the division of its workload",
            Source::Override if has_preference && edit.path == "/spec/replicas" => placed_by,
            Source::Override => "spec.overrides",
            Source::PolicyRule(policy) | Source::PolicyPatch(policy) => policy,
        };
        let parent = edit
            .path
            .rsplit_once('/')
            .and_then(|(parent, _)| copy.pointer(parent));
        let value = match copy.pointer(&edit.path) {
            _ if wanted
                .edits
                .iter()
                .skip(index + 1)
                .any(|later| later.path == edit.path) =>
            {
                "(overridden below)".into()
            }
            // An insertion or a removal shifts the items, so only the list as a whole can be told.
            _ if parent.is_some_and(Value::is_array) => "(an item of the list)".into(),
            Some(value) => format!("= {value}"),
            None => "(removed)".into(),
        };
        [format!("{} {value}", edit.path), source.to_owned()]
    })
}
