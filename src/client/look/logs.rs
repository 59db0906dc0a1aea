//! `logs`: the logs of Pods in every member.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::{
    fleet::{Fleet, FleetFlags, type_and_name},
    follow,
    pods::{Target, default_container, key_of, statuses},
};
use crate::{
    api::duration::GoDuration,
    client::Session,
    cluster::{Cluster, logs::LogOptions},
    commands::arguments::given,
};

/// Print the logs of a workload's Pods in every member
///
/// Each line starts with its member and its Pod. Characters that would steer a terminal are spelled out.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Follow every Pod, and each new one
  kubefedctl logs deployment/web -n shop --follow --since 10m

  # Why a container keeps crashing in one member
  kubefedctl logs deployment/web -n shop --cluster eu --previous")]
pub struct Args {
    /// A workload or a Service, such as deployment/web, or the name of a Pod
    #[arg(value_name = "TYPE/NAME", required_unless_present = "selector")]
    target: Option<String>,
    /// The Pods with these labels, such as app=web
    #[arg(short = 'l', long, conflicts_with = "target")]
    selector: Option<String>,
    /// This container [default: the Pod's first]
    #[arg(short, long)]
    container: Option<String>,
    /// Every container, with its name on each line
    #[arg(long, conflicts_with = "container")]
    all_containers: bool,
    /// Keep printing, through restarts, new Pods and outages
    #[arg(short, long)]
    follow: bool,
    /// The log of each container's run before this one
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Only lines that are newer than this, such as 10m
    #[arg(long, value_name = "DURATION")]
    since: Option<GoDuration>,
    /// Only lines after this time, in RFC 3339
    #[arg(long, value_name = "TIME", conflicts_with = "since")]
    since_time: Option<Timestamp>,
    /// Only this many of each container's last lines; -1 means all
    #[arg(long, value_name = "LINES", default_value_t = -1, allow_negative_numbers = true)]
    tail: i64,
    /// Give each line its time
    #[arg(long)]
    pub(super) timestamps: bool,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl Args {
    pub(super) fn options(&self) -> LogOptions {
        LogOptions {
            follow: self.follow,
            previous: self.previous,
            timestamps: self.timestamps,
            since: self.since.map(|it| it.0),
            since_time: self.since_time,
            tail: self.tail.try_into().ok(),
        }
    }

    /// The chosen containers of a Pod that have a log.
    pub(super) fn containers<'a>(&self, pod: &'a Pod) -> Vec<&'a str> {
        let chosen = given(&self.container).unwrap_or(default_container(pod));
        let has_log = |it: &&ContainerStatus| {
            let has_run_before = it
                .last_state
                .as_ref()
                .is_some_and(|it| it.terminated.is_some());
            has_run_before
                || (!self.previous && it.state.as_ref().is_some_and(|it| it.waiting.is_none()))
        };
        statuses(pod)
            .filter(|it| self.all_containers || it.name == chosen)
            .filter(has_log)
            .map(|it| it.name.as_str())
            .collect()
    }

    /// What each line starts with.
    pub(super) fn prefix(&self, member: &str, pod: &str, container: &str) -> String {
        match self.all_containers {
            true => format!("{member}/{pod}/{container}"),
            false => format!("{member}/{pod}"),
        }
    }
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let target = match &args.target {
        Some(text) => {
            type_and_name(text, "pod").map(|(kind, name)| Target::Object { kind, name })?
        }
        None => Target::Labels(args.selector.as_deref().unwrap_or_default()),
    };
    let fleet = args.fleet.open(session).await?;
    if args.follow {
        follow::run(&fleet, target, &args).await?;
        return Ok(fleet.exit_code());
    }
    let counts = fleet
        .ask(async |name, member| print_all(&fleet, name, member, target, &args).await)
        .await;
    let (pods, logs) = counts.iter().fold((0, 0), |sum, (_, counts)| {
        (sum.0 + counts.0, sum.1 + counts.1)
    });
    if !counts.is_empty() {
        ensure!(
            pods > 0,
            "no member that answered has a Pod of {target} in namespace {:?}; check the name and -n",
            fleet.namespace
        );
        let lack = if args.previous {
            "has been restarted; leave out --previous"
        } else {
            "has started; see `kubefedctl events`"
        };
        ensure!(
            logs > 0,
            "no such container of {target} {lack}, or check -c"
        );
    }
    Ok(fleet.exit_code())
}

/// Returns how many Pods, and how many logs, the member has.
async fn print_all(
    fleet: &Fleet,
    name: &str,
    member: &Cluster,
    target: Target<'_>,
    args: &Args,
) -> Result<(usize, usize)> {
    let Some(api) = target.pods(member, &fleet.namespace).await? else {
        return Ok((0, 0));
    };
    let (pods, mut logs): (Vec<Pod>, _) = (api.list().await?, 0);
    for (pod, container) in pods.iter().flat_map(|pod| {
        args.containers(pod)
            .into_iter()
            .map(move |it| (key_of(pod), it))
    }) {
        logs += 1;
        let prefix = args.prefix(name, &pod.name, container);
        let mut log = match member.log(&pod, container, args.options()).await {
            // One node that is down does not hide the Pods of the others.
            Err(error) if !error.is_unreachable() => {
                fleet.fail(&prefix, &error.into());
                continue;
            }
            log => log?,
        };
        while let Some(line) = log.next_line().await?.filter(|_| fleet.ui.has_reader()) {
            print_line(fleet, &prefix, &line)?;
        }
    }
    Ok((pods.len(), logs))
}

pub(super) fn print_line(fleet: &Fleet, prefix: &str, line: &[u8]) -> Result<()> {
    fleet.ui.result(format_args!(
        "{prefix} {}",
        String::from_utf8_lossy(line).trim_end_matches(['\r', '\n'])
    ))
}
