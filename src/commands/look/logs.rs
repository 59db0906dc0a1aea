//! `logs`: the logs of Pods in every member.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    flags::{ScopeFlags, exit_code},
    printer::wants_more,
};
use crate::{
    api::duration::GoDuration,
    client::{
        Session,
        look::{LogLine, LogQuery, Target, logs},
    },
    cluster::logs::LogOptions,
    commands::{Ui, arguments::given},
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
    timestamps: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    let query = LogQuery {
        scope: args.scope.scope(),
        target: match &args.target {
            Some(text) => Target::named(text)?,
            None => Target::Labels(args.selector.unwrap_or_default()),
        },
        container: given(&args.container).map(str::to_owned),
        all_containers: args.all_containers,
        options: LogOptions {
            follow: args.follow,
            previous: args.previous,
            timestamps: args.timestamps,
            since: args.since.map(|since| since.0),
            since_time: args.since_time,
            tail: args.tail.try_into().ok(),
        },
    };
    let print = |line: LogLine| {
        let origin = query.origin(line.member, line.pod, line.container);
        ui.result(format_args!("{origin} {}", line.text))?;
        Ok(wants_more(ui))
    };
    Ok(exit_code(logs(session, &query, &print).await?))
}
