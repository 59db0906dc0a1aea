//! `join`: makes a cluster a member.

use anyhow::{Context, Result};

use super::{Ui, arguments::given, cluster_flags::ClusterFlags};
use crate::{
    api::duration::GoDuration,
    client::{
        Session,
        membership::{
            self, ClusterName, Existing, JoinOptions, JoinOutcome, JoinReport, valid_name,
        },
    },
    manifest::Format,
};

/// Make a cluster a member of the federation
///
/// Makes an account for the controller in the member, tries its token, and registers the member in the host.
/// It checks everything first, undoes its work if it fails, and is safe to repeat.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Join the cluster of the context eu-west to the host of the current context
  kubefedctl join eu-west

  # Name both contexts, label the member, and wait until the controller finds it ready
  kubefedctl join eu-west --cluster-context admin@eu --host-cluster-context hub --labels region=eu --wait

  # Replace the member's token
  kubefedctl join eu-west --rotate-token")]
pub struct Args {
    /// The member's name; on a terminal, leave it out to choose from your contexts
    #[arg(value_name = "CLUSTER_NAME")]
    name: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// The name of the member's Secret in the host [default: generated]
    #[arg(long, value_name = "NAME")]
    secret_name: Option<String>,
    /// Fail on any object that exists, or with =false reuse it [default: reuse only this member's own]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    error_on_existing: Option<bool>,
    /// Labels for the member, which cluster selectors match
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    labels: Vec<(String, String)>,
    /// The address that the controller is to use, if it differs from the context's
    #[arg(long, value_name = "URL")]
    api_endpoint: Option<String>,
    /// An http, https or socks5 proxy that only the controller uses; empty to stop using one
    #[arg(long, value_name = "URL", value_parser = proxy)]
    controller_proxy: Option<String>,
    /// Use a token of this life, such as 24h, which the controller renews; 0 for one that lasts [default: as before]
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    token_lifetime: Option<GoDuration>,
    /// Wait until the controller finds the member ready
    #[arg(long)]
    wait: bool,
    /// Issue a new token, and revoke the old one once the new one works
    #[arg(long)]
    rotate_token: bool,
    /// Join it paused, so that nothing is written to it until `resume`
    #[arg(long)]
    paused: bool,
    /// Why it is paused
    #[arg(long, value_name = "TEXT", requires = "paused")]
    reason: Option<String>,
    /// Print the objects, without the token, in place of making them
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("expected KEY=VALUE")
}

fn lifetime(text: &str) -> Result<GoDuration, String> {
    let lifetime: GoDuration = text.parse()?;
    if lifetime.0.is_zero() || (600..=u64::from(u32::MAX)).contains(&lifetime.0.as_secs()) {
        return Ok(lifetime);
    }
    Err("Kubernetes grants no less than 10m, and no more than a century".to_owned())
}

fn proxy(text: &str) -> Result<String> {
    if !text.is_empty() {
        crate::cluster::proxy_url(text)?;
    }
    Ok(text.to_owned())
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let owned = |flag| given(flag).map(str::to_owned);
    let options = JoinOptions {
        cluster: cluster(&args, session, ui).await?,
        secret_name: owned(&args.secret_name),
        existing: match args.error_on_existing {
            None => Existing::ReuseOwn,
            Some(false) => Existing::Reuse,
            Some(true) => Existing::Refuse,
        },
        labels: args.labels.iter().cloned().collect(),
        api_endpoint: owned(&args.api_endpoint),
        controller_proxy: args.controller_proxy.clone(),
        token_lifetime: args.token_lifetime,
        rotate_token: args.rotate_token,
        paused: args.paused,
        reason: owned(&args.reason),
    };
    if let Some(format) = args.output {
        let objects = membership::manifests(session, &options).await?;
        return ui.document(format.objects(objects)?);
    }
    let report = membership::join(session, &options).await?;
    print(&report, ui);
    if args.wait && !session.options.dry_run {
        membership::wait_until_ready(session, &report).await?;
        ui.note(format_args!("Member {:?} is ready.", report.member));
    }
    Ok(())
}

/// The one that is named, or else that a person picks.
async fn cluster(args: &Args, session: &Session, ui: &Ui) -> Result<ClusterName> {
    if let Some(name) = given(&args.name) {
        return Ok(args.cluster.named(name));
    }
    let contexts = match args.cluster.context() {
        Some(context) => vec![context.to_owned()],
        None if ui.is_interactive() => membership::unjoined_contexts(session).await?,
        None => Vec::new(),
    };
    let context = ui
        .choose("Join which cluster?", &contexts)?
        .and_then(|index| contexts.get(index))
        .context("CLUSTER_NAME is required; run `kubefedctl join CLUSTER_NAME`")?;
    Ok(ClusterName {
        context: Some(context.clone()),
        ..args.cluster.named(&valid_name(context))
    })
}

fn print(report: &JoinReport, ui: &Ui) {
    let name = &report.member;
    match &report.outcome {
        JoinOutcome::Rehearsed(steps) => {
            for step in steps {
                ui.note(format_args!("Would {step}"));
            }
        }
        JoinOutcome::Joined => ui.note(format_args!("Cluster {name:?} has joined.")),
        JoinOutcome::TokenRotated => ui.note(format_args!("Member {name:?} has a new token.")),
        JoinOutcome::Updated => ui.note(format_args!("Member {name:?} was updated.")),
        JoinOutcome::Unchanged => ui.note(format_args!("Cluster {name:?} is already a member.")),
    }
}
