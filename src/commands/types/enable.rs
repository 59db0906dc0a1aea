//! `enable`: makes a type one that can be federated.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::{
    api::{names, or_default},
    client::{
        Session,
        types::enable::{self, Options},
    },
    commands::{arguments::non_empty, ui::Ui},
    manifest::Format,
    plan::health::check_rule,
};

/// Let objects of a type be federated
///
/// Creates the Federated<Kind> CRD and the FederatedTypeConfig in the host, and waits until the new type is served.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Enable a type by its kind, plural or short name
  kubefedctl enable statefulsets

  # Enable a type whose plural another group already uses
  kubefedctl enable deployments.example.com --federated-group kubefed.example.com

  # Say how to tell that a copy of a custom type is ready, or has failed
  kubefedctl enable databases --ready-when 'status.phase == \"Running\"' --failed-when 'status.phase == \"Failed\"'

  # Print the two objects instead of creating them
  kubefedctl enable cronjobs -o yaml")]
pub struct Args {
    /// The type, in any form that kubectl takes
    #[arg(value_name = "TYPE", required_unless_present = "filename")]
    name: Option<String>,
    /// The version to write to members, in place of the host's preferred one
    #[arg(long)]
    version: Option<String>,
    /// The API group of the federated type
    #[arg(long, value_name = "GROUP", default_value = names::DEFAULT_FEDERATED_GROUP)]
    federated_group: String,
    /// The API version of the federated type
    #[arg(long, value_name = "VERSION", default_value = names::DEFAULT_FEDERATED_VERSION)]
    federated_version: String,
    /// When a copy is ready, in CEL over its metadata, spec and status; '' removes the rule
    #[arg(long, value_name = "CEL", value_parser = health_rule)]
    ready_when: Option<String>,
    /// When a copy has failed, so that `status --wait` gives up; '' removes the rule
    #[arg(long, value_name = "CEL", value_parser = health_rule)]
    failed_when: Option<String>,
    /// Print the FederatedTypeConfig and the CRD, and write nothing
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// An EnableTypeDirective file, in place of TYPE and the flags that shape the type
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
}

/// KubeFed's EnableTypeDirective.
#[derive(Deserialize)]
struct Directive {
    metadata: DirectiveName,
    #[serde(default, deserialize_with = "or_default")]
    spec: Shape,
}

#[derive(Deserialize)]
struct DirectiveName {
    name: String,
}

/// An empty field takes its default.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Shape {
    target_version: Option<String>,
    federated_group: Option<String>,
    federated_version: Option<String>,
}

impl Directive {
    fn read(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file)?;
        let first = serde_yaml::Deserializer::from_str(text.trim_start_matches('\u{feff}')).next();
        Ok(Self::deserialize(first.context("the file is empty")?)?)
    }
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let directive = match &args.filename {
        Some(file) => Directive::read(file)
            .with_context(|| format!("cannot read the directive {}", file.display()))?,
        None => Directive {
            metadata: DirectiveName {
                name: args.name.unwrap_or_default(),
            },
            spec: Shape {
                target_version: args.version,
                federated_group: Some(args.federated_group),
                federated_version: Some(args.federated_version),
            },
        },
    };
    let options = Options {
        name: directive.metadata.name,
        version: non_empty(directive.spec.target_version),
        federated_group: non_empty(directive.spec.federated_group),
        federated_version: non_empty(directive.spec.federated_version),
        ready_when: args.ready_when,
        failed_when: args.failed_when,
    };
    if let Some(format) = args.output {
        return ui.document(format.objects(enable::objects(session, &options).await?)?);
    }
    enable::enable(session, &options, &mut |step| ui.result(step)).await?;
    // KubeFed's lines on stdout are the same either way.
    if session.options.dry_run {
        ui.note("This was a dry run: nothing was written.");
    }
    Ok(())
}

fn health_rule(text: &str) -> Result<String, String> {
    if !text.is_empty() {
        check_rule(text)?;
    }
    Ok(text.to_owned())
}
