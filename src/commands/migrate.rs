//! `migrate`: the way in from the 2018 forms, and the way back to KubeFed.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};

use super::Ui;
use crate::{
    client::{Session, migrate},
    manifest::{self, Format},
    plan::legacy::{self, way_back::WayBack},
};

const EXAMPLES: &str = "\
Examples:
  # Convert the templates, Placements and Overrides in a folder, and apply the result
  kubefedctl migrate -f old/ | kubectl apply -f -

  # Convert what an old host holds
  kubectl get federateddeployments,federateddeploymentplacements,federateddeploymentoverrides -A -o yaml |
    kubefedctl migrate -f -

  # See what a return to KubeFed would change, then do it
  kubefedctl migrate --to-kubefed --dry-run
  kubefedctl migrate --to-kubefed

--to-kubefed exits 1 for as long as KubeFed, if started, could delete or spoil a copy.";

/// Convert objects of Federation v2 (2018) to today's, or prepare a return to KubeFed
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("direction").required(true).args(["filename", "to_kubefed"]))]
pub struct Args {
    /// Files or folders to convert, or - for stdin; no cluster is contacted
    #[arg(short, long, value_name = "FILE", num_args = 1..)]
    filename: Vec<PathBuf>,
    /// The format of the converted objects
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        default_value = "yaml",
        conflicts_with = "to_kubefed"
    )]
    output: Format,
    /// Write what policies decided into each object, and remove the settings that KubeFed refuses
    #[arg(long)]
    to_kubefed: bool,
    /// With --to-kubefed, do not ask first
    #[arg(short, long, conflicts_with = "filename")]
    yes: bool,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    if args.to_kubefed {
        to_kubefed(&args, session, ui).await
    } else {
        from_legacy(&args, session, ui)
    }
}

fn from_legacy(args: &Args, session: &Session, ui: &Ui) -> Result<()> {
    let documents = manifest::read(&args.filename)?;
    ensure!(
        !documents.is_empty(),
        "the input holds no objects; check the files given to -f"
    );
    let objects = documents
        .into_iter()
        .map(|document| (document.origin.to_string(), document.object))
        .collect();
    let conversion = legacy::convert(objects, session.system_namespace());
    if !conversion.errors.is_empty() {
        for error in &conversion.errors {
            ui.error(&anyhow!("{error}"));
        }
        bail!("nothing was converted; correct the input and run the command again");
    }
    let text = args.output.objects(&conversion.objects)?;
    for warning in &conversion.warnings {
        ui.warn(warning);
    }
    if conversion.passed_through > 0 {
        ui.note(format_args!(
            "Passed through, being in no legacy form: {}",
            conversion.passed_through
        ));
    }
    ui.document(text)
}

async fn to_kubefed(args: &Args, session: &Session, ui: &Ui) -> Result<()> {
    let mut print_plan = |way: &WayBack| {
        for edit in &way.edits {
            ui.result(format_args!("{}: {}", edit.title(), edit.summary))?;
        }
        for (loss, objects) in &way.losses {
            ui.warn(format_args!("{loss}:\n  {}", objects.join("\n  ")));
        }
        Ok(())
    };
    let report = migrate::to_kubefed(session, args.yes, &mut print_plan).await?;
    ui.result(match report.edits {
        0 => "Nothing to change".to_owned(),
        count if session.options.dry_run => {
            format!("Objects that would be changed: {count} (dry run)")
        }
        count => format!("Objects changed: {count}"),
    })?;
    ensure!(
        report.is_safe,
        "KubeFed could delete or spoil the copies named above; see to them and run the command again, \
         before you delete a policy or start KubeFed"
    );
    if !session.options.dry_run {
        ui.note("The policies can now be deleted, and the controller replaced with KubeFed's.");
    }
    Ok(())
}
