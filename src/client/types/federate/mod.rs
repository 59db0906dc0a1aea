//! `federate`: turns ordinary objects, from the host or from files, into federated ones.

mod from_files;
mod from_host;
mod store;

pub use from_files::convert_for_host;
pub use store::rehearse;

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::storing::{PlacementFlags, check_namespace_flag};
use crate::{
    client::Session,
    commands::arguments::given,
    manifest::Format,
    plan::wrapping::{Existing, Federating},
};

/// Turn ordinary objects into federated ones
///
/// With TYPE and NAME, reads an object of the host and creates its federated form there. With --filename, converts
/// manifests and prints the result, which needs no cluster; --apply stores the result in the host instead.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Federate a namespace of the host and what it holds
  kubefedctl federate namespace shop --contents --enable-type

  # Federate one object to two members
  kubefedctl federate deployment web -n shop --clusters east,west

  # Convert a folder of manifests, with no cluster
  kubefedctl federate -f manifests/ -n shop > federated.yaml

  # Create or update a chart's federated objects in the host
  helm template shop ./chart --include-crds | kubefedctl federate -f - -n shop --apply --enable-type")]
pub struct Args {
    /// The type of the host's object, in any form that kubectl takes
    #[arg(
        value_name = "TYPE",
        required_unless_present = "filename",
        conflicts_with = "filename",
        requires = "name"
    )]
    kind: Option<String>,
    /// The name of the host's object
    name: Option<String>,
    /// The namespace of the host's object, or of manifests that name none
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print the result instead of creating it
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// First enable each type that is not enabled
    #[arg(short = 't', long)]
    enable_type: bool,
    /// With a namespace, also federate what it holds
    #[arg(short, long)]
    contents: bool,
    /// Types, or whole API groups, for --contents to leave out
    #[arg(short, long, value_name = "TYPES", value_delimiter = ',')]
    skip_api_resources: Vec<String>,
    /// A manifest, a folder of them, or - for stdin; may be repeated
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// With --filename, create or update the result in the host instead of printing it
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    placement: PlacementFlags,
    /// Give each federated object the labels of its template, so that -l and policies can select it by them
    #[arg(long)]
    copy_labels: bool,
}

impl Args {
    pub async fn run(self, session: &Session) -> Result<()> {
        check_namespace_flag(self.namespace())?;
        match (&self.kind, &self.name) {
            (Some(_), _) if self.apply => {
                bail!("--apply goes with --filename; an object of the host is federated without it")
            }
            (Some(_), _) if self.enable_type && self.output.is_some() => {
                bail!("--enable-type writes to the host, and --output only prints; use one of them")
            }
            (Some(kind), Some(name)) => from_host::run(&self, session, kind, name).await,
            _ if self.apply && self.output.is_some() => {
                bail!("--apply writes to the host, and --output only prints; use one of them")
            }
            _ if self.apply => from_files::apply(&self, session).await,
            _ => from_files::print(&self, session).await,
        }
    }

    fn namespace(&self) -> Option<&str> {
        given(&self.namespace)
    }

    fn federating(&self, existing: Existing) -> Federating {
        Federating {
            existing,
            states_placement: self.placement.stated().is_some(),
            copies_labels: self.copy_labels,
        }
    }
}
