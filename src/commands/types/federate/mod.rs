//! `federate`: turns ordinary objects, from the host or from files, into federated ones.

mod doubtful_placement;
mod from_files;
mod from_host;
mod store;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::lookup;
use crate::{
    api::{
        Resource, names,
        selector::{LabelSelector, Placement, is_dns_subdomain},
        type_config::FederatedType,
    },
    cluster::Cluster,
    commands::{Session, arguments::given},
    manifest::Format,
    plan::wrapping::{Catalog, labels, parse_selector},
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
    /// Place the objects in these members, instead of in all
    #[arg(long, value_name = "MEMBERS", value_delimiter = ',', value_parser = member_name)]
    clusters: Vec<String>,
    /// Place the objects in the members whose labels match, such as region=eu,tier!=edge
    #[arg(long, value_name = "SELECTOR", value_parser = parse_selector, conflicts_with = "clusters")]
    cluster_selector: Option<LabelSelector>,
    /// Give each federated object the labels of its template, so that -l and policies can select it by them
    #[arg(long)]
    copy_labels: bool,
}

/// An unset variable in a script must not become a placement in no member, which deletes every copy.
fn member_name(name: &str) -> Result<String, &'static str> {
    is_dns_subdomain(name.trim())
        .then(|| name.trim().to_owned())
        .ok_or("not the name of a member")
}

impl Args {
    pub async fn run(self, session: &Session) -> Result<()> {
        if let Some(namespace) = self.namespace() {
            ensure!(
                is_dns_subdomain(namespace),
                "--namespace {namespace:?} is not the name of a namespace"
            );
        }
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

    /// The placement that the flags ask for, if they do.
    fn placement(&self) -> Option<Placement> {
        match &self.cluster_selector {
            Some(selector) => Some(Placement {
                clusters: None,
                cluster_selector: Some(selector.clone()),
            }),
            None => (!self.clusters.is_empty()).then(|| Placement::named(&self.clusters)),
        }
    }
}

/// What is known of the types: their names, and how the host federates them.
struct Types {
    catalog: Catalog,
    configured: Vec<FederatedType>,
}

impl Types {
    async fn of_host(session: &Session, host: &Cluster) -> Result<Self> {
        let (catalog, configured) = futures::try_join!(
            lookup::catalog(&session.ui, host),
            lookup::readable_types(session, host)
        )?;
        Ok(Self {
            catalog,
            configured,
        })
    }

    fn config_of(&self, target: &Resource) -> Option<&FederatedType> {
        self.configured.iter().find(|kind| kind.target.is(target))
    }

    /// How a target is federated, or would be once enabled.
    fn wrapping(&self, target: &Resource) -> Result<FederatedType> {
        if let Some(configured) = self.config_of(target) {
            return Ok(configured.clone());
        }
        let kind = by_default(target);
        crate::plan::wrapping::enabling::check(&kind, &self.configured)?;
        Ok(kind)
    }
}

fn by_default(target: &Resource) -> FederatedType {
    FederatedType::wrapping(
        target,
        names::DEFAULT_FEDERATED_GROUP,
        names::DEFAULT_FEDERATED_VERSION,
    )
}

/// An object to print, or to store in the host.
struct Product {
    resource: Resource,
    /// The type that it was wrapped as; none if it came in as one of the federation's own objects.
    wrapped_as: Option<FederatedType>,
    object: Value,
}

impl Product {
    fn labelled_as_asked(mut self, args: &Args) -> Self {
        if args.copy_labels && self.is_federated() {
            labels::copy(&mut self.object);
        }
        self
    }

    /// Whether it is a federated object, and not a policy or the like.
    fn is_federated(&self) -> bool {
        self.wrapped_as.is_some() || self.resource.kind.starts_with("Federated")
    }

    fn wrapped(kind: &FederatedType, object: Value) -> Self {
        Self {
            resource: kind.federated.clone(),
            wrapped_as: Some(kind.clone()),
            object,
        }
    }
}
