//! `init`: installs or upgrades the control plane.

use anyhow::{Result, bail};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};

use super::Ui;
use crate::{
    api::{config::Scope, crds::deployment},
    client::{
        Session,
        install::{
            self, InitOptions, InitOutcome, InitStep, Rehearsal, TakeoverAction, TakeoverReport,
            kubefed::OLD_CONTROLLER,
        },
    },
    manifest::Format,
};

/// Install or upgrade the control plane in the host
///
/// Writes the namespace, the CRDs, the settings, the default types and the controller's account. Run
/// again, it upgrades them, and keeps your settings and whatever others added.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Prepare the current context's cluster as a host
  kubefedctl init

  # Also run the controller there
  kubefedctl init --image registry.example.com/kubefedctl:0.12.0

  # Print the objects, with no cluster
  kubefedctl init --output yaml

  # Replace KubeFed, keeping all that it stored
  kubefedctl init --take-over --image registry.example.com/kubefedctl:0.12.0")]
pub struct Args {
    /// Federate every namespace, or only the control plane's own; fixed once installed [default: Cluster]
    #[arg(long, value_parser = PossibleValuesParser::new(["Cluster", "Namespaced"]).map(scope_named))]
    scope: Option<Scope>,
    /// Run the controller in the host, from this image
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// A Secret in the control plane's namespace to pull the image with; may be repeated
    #[arg(long, value_name = "SECRET", requires = "image", value_parser = NonEmptyStringValueParser::new())]
    image_pull_secret: Vec<String>,
    /// Turn on multi-cluster DNS for Services and Ingresses
    #[arg(long)]
    dns: bool,
    /// Replace the KubeFed that runs in the host
    #[arg(long, conflicts_with = "output")]
    take_over: bool,
    /// Print the objects of a new installation, and contact no cluster
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn scope_named(name: String) -> Scope {
    if name == "Namespaced" {
        Scope::Namespaced
    } else {
        Scope::Cluster
    }
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let namespace = session.system_namespace();
    let options = InitOptions {
        scope: args.scope,
        image: args.image,
        pull_secrets: args.image_pull_secret,
        dns: args.dns,
        take_over: args.take_over,
    };
    if let Some(format) = args.output {
        return ui.document(format.objects(install::manifests(namespace, &options)?)?);
    }
    let mut print_step = |step: &InitStep| match step {
        InitStep::Takeover(action) => ui.result(done(action)),
        InitStep::Part(part, outcome) => ui.result(format_args!("{part} {outcome}")),
    };
    let report = install::init(session, &options, &mut print_step).await?;
    let host = report.host;
    match report.outcome {
        InitOutcome::Rehearsed(rehearsal) => {
            print_rehearsal(&rehearsal, ui)?;
            ui.note("Dry run: nothing was changed.");
        }
        InitOutcome::NeedsTakeover(rehearsal) => {
            print_rehearsal(&rehearsal, ui)?;
            bail!(
                "cluster {host:?} runs KubeFed, so nothing was changed; add --take-over to do the above"
            );
        }
        InitOutcome::Installed {
            was_up_to_date,
            is_deployed,
            takeover,
        } => {
            if let Some(takeover) = &takeover {
                print_dormant_annotations(takeover, ui)?;
            }
            let state = if was_up_to_date {
                "already up to date"
            } else {
                "installed"
            };
            ui.result(format_args!(
                "The control plane in namespace {namespace:?} of cluster {host:?} is {state}."
            ))?;
            ui.note(next_step(session, is_deployed));
            if let Some(takeover) = &takeover {
                advise_on_kubefed(takeover, ui);
            }
        }
    }
    Ok(())
}

fn done(action: &TakeoverAction) -> String {
    match action {
        TakeoverAction::TrimRelease(name) => {
            format!("Helm release {name} gave up the settings, types and RBAC")
        }
        TakeoverAction::DeleteWebhook(webhook) => format!("{webhook} deleted"),
        TakeoverAction::StopController(name) => format!("Deployment {name} scaled to 0"),
    }
}

fn planned(action: &TakeoverAction) -> String {
    match action {
        TakeoverAction::TrimRelease(name) => {
            format!("Helm release {name} would give up the settings, types and RBAC")
        }
        TakeoverAction::DeleteWebhook(webhook) => format!("{webhook} would be deleted"),
        TakeoverAction::StopController(name) => format!("Deployment {name} would be scaled to 0"),
    }
}

fn print_rehearsal(rehearsal: &Rehearsal, ui: &Ui) -> Result<()> {
    if let Some(takeover) = &rehearsal.takeover {
        ui.result("A takeover keeps every stored object and setting, and changes no workload.")?;
        for action in &takeover.actions {
            ui.result(planned(action))?;
        }
        print_dormant_annotations(takeover, ui)?;
    }
    for (part, outcome) in &rehearsal.changes {
        ui.result(format_args!("{part} would be {outcome}"))?;
    }
    Ok(())
}

fn print_dormant_annotations(takeover: &TakeoverReport, ui: &Ui) -> Result<()> {
    if !takeover.dormant.is_empty() {
        ui.result("KubeFed dropped these template annotations. They reach the copies at each object's next edit:")?;
    }
    for dormant in &takeover.dormant {
        let keys = dormant.keys.join(", ");
        ui.result(format_args!(
            "  {} {}: {keys}",
            dormant.kind, dormant.object
        ))?;
    }
    Ok(())
}

fn next_step(session: &Session, is_deployed: bool) -> String {
    let namespace = session.system_namespace();
    if is_deployed {
        return format!(
            "Follow the controller: kubectl -n {namespace} rollout status deployment/{}",
            deployment::NAME
        );
    }
    let flag = match &session.options.system_namespace {
        Some(namespace) => format!(" --kubefed-namespace {namespace}"),
        None => String::new(),
    };
    format!(
        "Nothing propagates without a controller. Unless one runs, start `kubefedctl controller{flag}` against this host, or deploy one with `kubefedctl init{flag} --image IMAGE`."
    )
}

fn advise_on_kubefed(takeover: &TakeoverReport, ui: &Ui) {
    ui.note("Once the controller runs, check the fleet with `kubefedctl status` and `kubefedctl audit`.");
    match &takeover.release {
        Some(release) => ui.note(format_args!(
            "Then remove what is left of KubeFed: helm uninstall {} --namespace {}",
            release.name, release.namespace
        )),
        None => ui.warn(format_args!(
            "no Secret holds Helm's record of this KubeFed, so the tool that installed it may still delete the settings, types and RBAC; \
             remove the Deployments {OLD_CONTROLLER} and kubefed-admission-webhook by hand instead"
        )),
    }
}
