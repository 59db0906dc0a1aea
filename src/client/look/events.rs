//! `events`: the Events of every member, oldest first.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::value::RawValue;

use super::{
    fleet::{FleetFlags, resolve, type_and_name},
    listing::{ListFlags, Listing},
};
use crate::{
    api::{Partial, kinds},
    client::Session,
    cluster::Cluster,
};

/// List the Events in the members, oldest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # What has gone wrong in a namespace
  kubefedctl events -n shop --types Warning

  # All that happens to one workload and its Pods
  kubefedctl events -n shop --for deployment/web --watch")]
pub struct Args {
    /// Only those of this object, and of the ReplicaSets, Jobs and Pods that it makes
    #[arg(long = "for", value_name = "TYPE/NAME")]
    about: Option<String>,
    /// Only those of these types
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = ["Normal", "Warning"], ignore_case = true)]
    types: Vec<String>,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    fleet: FleetFlags,
}

/// An object and what it makes. Those are told by their names, since their Events outlive them.
struct Family {
    kind: String,
    name: String,
    /// The ReplicaSets or Jobs that share its name's beginning, and that it did not make.
    strangers: BTreeSet<String>,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let about = args
        .about
        .as_deref()
        .map(|it| type_and_name(it, ""))
        .transpose()?;
    let fleet = args.fleet.open(session).await?;
    let listing = Listing::new(&fleet, &args.list, false);
    let answers = fleet.ask(async |name, member| {
        let family = match about {
            Some((kind, name)) => Some(Family::of(member, listing.namespace(), kind, name).await?),
            None => None,
        };
        let types = args.types.clone();
        let sieve = move |json: &RawValue| {
            let event: Event = serde_json::from_str(json.get()).ok()?;
            let has_type = types.is_empty()
                || types
                    .iter()
                    .any(|it| it.eq_ignore_ascii_case(event.type_.as_deref().unwrap_or_default()));
            (has_type && family.as_ref().is_none_or(|it| it.has(&event))).then(|| last_seen(&event))
        };
        let mut source = listing.source(
            name,
            kinds::EVENT,
            member.api(&kinds::EVENT, listing.namespace()),
            Some(Box::new(sieve)),
        );
        listing.read(&mut source).await?;
        Ok(source)
    });
    let sources = answers
        .await
        .into_iter()
        .map(|(_, source)| source)
        .collect();
    if !listing.print(sources).await? && !fleet.has_failed() && !args.list.watch {
        session
            .ui
            .note("No member has such an Event. They are kept for about an hour.");
    }
    Ok(fleet.exit_code())
}

impl Family {
    async fn of(member: &Cluster, namespace: Option<&str>, kind: &str, name: &str) -> Result<Self> {
        let mut family = Self {
            kind: String::new(),
            name: name.to_owned(),
            strangers: BTreeSet::new(),
        };
        for resolved in resolve(member, &[kind]).await? {
            family.kind = resolved?.kind.into_owned();
        }
        let Some(middle) = family.middle() else {
            return Ok(family);
        };
        let all: Vec<Partial> = member
            .api(&middle, namespace)
            .metadata_only()
            .list()
            .await?;
        let strangers = all
            .into_iter()
            .filter(|it| it.metadata.controller().is_none_or(|it| it.name != name));
        family.strangers = strangers.map(|it| it.metadata.name).collect();
        Ok(family)
    }

    /// What it makes in order to have Pods.
    fn middle(&self) -> Option<crate::api::Resource> {
        match self.kind.as_str() {
            "Deployment" => Some(kinds::REPLICA_SET),
            "CronJob" => Some(kinds::JOB),
            _ => None,
        }
    }

    fn has(&self, event: &Event) -> bool {
        let about = &event.involved_object;
        let (kind, name) = (
            about.kind.as_deref().unwrap_or_default(),
            about.name.as_deref().unwrap_or_default(),
        );
        let is_its = |made: &str| stem(made) == self.name && !self.strangers.contains(made);
        match self.middle() {
            _ if kind == self.kind => name == self.name,
            Some(middle) if kind == middle.kind => is_its(name),
            Some(_) => kind == "Pod" && is_its(stem(name)),
            None => {
                kind == "Pod"
                    && matches!(
                        self.kind.as_str(),
                        "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job"
                    )
                    && is_its(name)
            }
        }
    }
}

/// The name of what made an object of this name.
fn stem(name: &str) -> &str {
    name.rsplit_once('-').map_or("", |(stem, _)| stem)
}

fn last_seen(event: &Event) -> Timestamp {
    let of_series = event
        .series
        .as_ref()
        .and_then(|it| it.last_observed_time.as_ref())
        .map(|it| it.0);
    let others = [
        event.last_timestamp.as_ref().map(|it| it.0),
        event.event_time.as_ref().map(|it| it.0),
        event.metadata.creation_timestamp.as_ref().map(|it| it.0),
    ];
    of_series
        .or(others.into_iter().flatten().next())
        .unwrap_or_default()
}
