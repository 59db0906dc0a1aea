//! `enable`: makes a type one that can be federated.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{enabling::Enabling, lookup};
use crate::{
    api::{
        names, or_default,
        type_config::{FederatedType, HealthRules},
    },
    client::Session,
    commands::arguments::given,
    manifest::Format,
    plan::{health::check_rule, wrapping::enabling},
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

impl Args {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Directive {
            metadata: DirectiveName { name },
            spec: shape,
        } = match &self.filename {
            Some(file) => Directive::read(file)
                .with_context(|| format!("cannot read the directive {}", file.display()))?,
            None => Directive {
                metadata: DirectiveName {
                    name: self.name.unwrap_or_default(),
                },
                spec: Shape {
                    target_version: self.version,
                    federated_group: Some(self.federated_group),
                    federated_version: Some(self.federated_version),
                },
            },
        };
        let group = given(&shape.federated_group).unwrap_or(names::DEFAULT_FEDERATED_GROUP);
        let version = given(&shape.federated_version).unwrap_or(names::DEFAULT_FEDERATED_VERSION);
        ensure!(
            group.contains('.') && crate::api::selector::is_dns_subdomain(group),
            "the federated group {group:?} is not a domain name; use one such as kubefed.example.com"
        );

        let host = session.host().await?;
        let catalog = lookup::catalog(&session.ui, &host).await?;
        let mut target =
            lookup::served_type(&session.ui, &catalog, &name, given(&shape.target_version))?;
        ensure!(
            target.stored,
            "{} cannot be federated: its objects cannot be created, listed and watched",
            target.resource
        );
        let health = |current: HealthRules| HealthRules {
            ready: self.ready_when.unwrap_or(current.ready),
            failed: self.failed_when.unwrap_or(current.failed),
        };
        if let Some(format) = self.output {
            let kind = FederatedType {
                health: health(HealthRules::default()),
                ..FederatedType::wrapping(&target.resource, group, version)
            };
            let enabling = Enabling::new(&host, &catalog, kind, &target, None).await?;
            return session.ui.document(format.objects(enabling.objects())?);
        }

        let config = session.config(&host).await?;
        let configured = session.federated_types(&host).await?;
        // Enabling again must not move the objects to a version that their templates were not written for.
        let current = configured
            .iter()
            .find(|kind| kind.target.is(&target.resource));
        if let Some(current) = current
            && given(&shape.target_version).is_none()
            && catalog
                .matching(&name)
                .any(|served| served.resource == current.target)
        {
            target.resource = current.target.clone();
        }
        let kind = FederatedType {
            health: health(current.map(|it| it.health.clone()).unwrap_or_default()),
            ..FederatedType::wrapping(&target.resource, group, version)
        };
        enabling::check(&kind, &configured)?;
        let enabling = Enabling::new(&host, &catalog, kind, &target, None)
            .await?
            .with_health();
        enabling.rehearse(session, &host, &config).await?;
        enabling.carry_out(session, &host, &config).await?;
        enabling.warn_of_members_without_it(session, &host).await;
        // KubeFed's lines on stdout are the same either way.
        if session.options.dry_run {
            session.ui.note("This was a dry run: nothing was written.");
        }
        Ok(())
    }
}

fn health_rule(text: &str) -> Result<String, String> {
    if !text.is_empty() {
        check_rule(text)?;
    }
    Ok(text.to_owned())
}
