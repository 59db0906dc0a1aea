//! The names that completion offers, from the kubeconfig and the host.

use std::{ffi::OsString, time::Duration};

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use futures::future::try_join_all;
use heck::ToShoutySnakeCase;

use super::{
    PROGRAM,
    arguments::Arguments,
    common_flags::CommonFlags,
    ui::{Ui, printable},
};
use crate::{
    api::{Meta, Partial, Resource, application::Application, kinds, names},
    client::{Session, control_plane::ControlPlane, types::lookup::configured_type},
    cluster::Cluster,
    plan::wrapping::Catalog,
};

/// A key press must not hang on a server.
const PATIENCE: Duration = Duration::from_millis(800);
/// These take any type that a cluster serves. For the others it must be enabled.
const TAKE_ANY_TYPE: [&str; 3] = ["enable", "federate", "get"];

#[derive(Clone, Copy)]
enum Names {
    Contexts,
    Members,
    ServedTypes,
    EnabledTypes,
    Namespaces,
    Applications,
    /// Of the TYPE that has been typed.
    Objects,
    /// As `deployment/web`.
    Workloads,
}

/// What has been typed so far.
#[derive(Clone, Default)]
struct Line {
    flags: CommonFlags,
    command: String,
    kind: Option<String>,
    namespace: Option<String>,
}

/// The commands, with names offered for each argument whose placeholder says what it takes.
pub fn with_names(tree: &Command, words: Vec<OsString>) -> Command {
    let mut root = tree.clone();
    root.build();
    let words: Vec<_> = [PROGRAM.into()]
        .into_iter()
        .chain(Arguments::read(&root, words).words())
        .collect();
    let matches = tree.clone().ignore_errors(true).try_get_matches_from(words);
    offering_names(
        tree.clone(),
        &matches
            .map(|matches| Line::read(&root, &matches))
            .unwrap_or_default(),
    )
}

fn placeholder(argument: &Arg) -> String {
    let stated = argument.get_value_names().and_then(<[_]>::first);
    stated.map_or_else(
        || argument.get_id().as_str().to_shouty_snake_case(),
        ToString::to_string,
    )
}

fn offering_names(command: Command, line: &Line) -> Command {
    let name = command.get_name().to_owned();
    let offering = |argument: Arg| {
        let names = match placeholder(&argument).as_str() {
            "CONTEXT" => Names::Contexts,
            "CLUSTER_NAME" if name == "join" => Names::Contexts,
            "CLUSTER_NAME" | "MEMBER" | "MEMBERS" => Names::Members,
            "TYPE" | "TYPES" if TAKE_ANY_TYPE.contains(&name.as_str()) => Names::ServedTypes,
            "TYPE" => Names::EnabledTypes,
            "NAMESPACE" => Names::Namespaces,
            "APP" => Names::Applications,
            "NAME" if argument.is_positional() && line.kind.is_some() => Names::Objects,
            "TYPE/NAME" => Names::Workloads,
            _ => return argument,
        };
        let line = line.clone();
        argument.add(ArgValueCandidates::new(move || line.candidates(names)))
    };
    command
        .mut_args(offering)
        .mut_subcommands(|inner| offering_names(inner, line))
}

impl Line {
    fn read(mut command: &Command, mut matches: &ArgMatches) -> Self {
        let flags = CommonFlags::from_arg_matches(matches).unwrap_or_default();
        while let Some((name, inner)) = matches.subcommand() {
            (command, matches) = (command.find_subcommand(name).unwrap_or(command), inner);
        }
        let typed = |id: &str| Some(matches.try_get_raw(id).ok()??.next()?.to_str()?.to_owned());
        let kind = command
            .get_positionals()
            .find(|argument| placeholder(argument) == "TYPE");
        Self {
            flags,
            command: command.get_name().to_owned(),
            kind: kind.and_then(|argument| typed(argument.get_id().as_str())),
            namespace: typed("namespace"),
        }
    }

    /// None, if they cannot be had at once.
    fn candidates(&self, names: Names) -> Vec<CompletionCandidate> {
        let session = self.flags.session(&Ui::default());
        let found = super::runtime::block_on(async {
            tokio::time::timeout(PATIENCE, self.list(names, &session)).await?
        });
        let mut names = found.unwrap_or_default();
        names.retain(|name| printable(name) == *name && !name.contains(['\n', '\t']));
        names.sort();
        names.dedup();
        names.into_iter().map(CompletionCandidate::new).collect()
    }

    async fn list(&self, names: Names, session: &Session) -> Result<Vec<String>> {
        if let Names::Contexts = names {
            return Ok(session
                .kubeconfig()?
                .contexts()
                .map(str::to_owned)
                .collect());
        }
        let host = &session.host().await?.on_warning(|_| ());
        let types =
            async || anyhow::Ok(ControlPlane::as_far_as_allowed(session, host).await?.types);
        let named = |all: Vec<Meta>| all.into_iter().map(|object| object.name).collect();
        Ok(match names {
            Names::Contexts => Vec::new(),
            Names::Members => session
                .members(host)
                .await?
                .into_iter()
                .map(|member| member.metadata.name)
                .collect(),
            Names::ServedTypes => Catalog::served(host.discover().await?.types)
                .preferred()
                .iter()
                .map(|served| served.resource.to_string())
                .collect(),
            Names::EnabledTypes => types()
                .await?
                .iter()
                .map(|kind| kind.target.to_string())
                .collect(),
            Names::Namespaces => named(self.objects(host, &kinds::NAMESPACE, "").await?),
            Names::Applications => {
                let records = self.objects(host, &kinds::CONFIG_MAP, names::APP).await?;
                records
                    .iter()
                    .filter_map(Application::recorded_by)
                    .map(|app| app.name)
                    .collect()
            }
            Names::Objects => {
                let (discovery, types) =
                    futures::try_join!(async { Ok(host.discover().await?) }, types())?;
                let catalog = Catalog::served(discovery.types);
                let kind = self.kind.as_deref().unwrap_or_default();
                // It would ask about an ambiguous name.
                let served = catalog.resolve(kind, None)?.resource.clone();
                let resource = match self.command.as_str() {
                    "federate" => served,
                    _ => {
                        configured_type(session, &catalog, &types, kind)?
                            .context("it is not enabled")?
                            .federated
                    }
                };
                named(self.objects(host, &resource, "").await?)
            }
            Names::Workloads => {
                let mut types = types().await?;
                types.retain(|kind| kind.target.group == "apps" || kind.target.is(&kinds::JOB));
                let lists = types.iter().map(async |kind| {
                    let objects = self.objects(host, &kind.federated, "").await?.into_iter();
                    anyhow::Ok(objects.map(|object| {
                        format!("{}/{}", kind.target.kind.to_lowercase(), object.name)
                    }))
                });
                try_join_all(lists).await?.into_iter().flatten().collect()
            }
        })
    }

    async fn objects(
        &self,
        host: &Cluster,
        resource: &Resource,
        selector: &str,
    ) -> Result<Vec<Meta>> {
        let api = host.api(
            resource,
            self.namespace
                .as_deref()
                .unwrap_or(host.default_namespace()),
        );
        let objects = api
            .labelled(selector)
            .metadata_only()
            .list::<Partial>()
            .await?;
        Ok(objects.into_iter().map(|object| object.metadata).collect())
    }
}
