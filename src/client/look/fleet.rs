//! The members that a command looks into. They are asked at once, and one that fails costs only its own answer.

use std::{cell::Cell, process::ExitCode};

use anyhow::{Context, Error, Result, ensure};
use futures::future::join_all;

use crate::{
    api::Resource,
    client::{Session, host, members::Link},
    cluster::Cluster,
    commands::{arguments::given, member_flags::MemberFlags, ui::Ui},
    plan::wrapping::{Catalog, Unresolved},
};

#[derive(clap::Args)]
pub struct FleetFlags {
    /// The namespace in the members [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only this member; repeatable
    #[arg(long, value_name = "MEMBER")]
    cluster: Vec<String>,
    #[command(flatten)]
    members: MemberFlags,
}

pub struct Fleet {
    pub ui: Ui,
    pub namespace: String,
    pub links: Vec<Link>,
    has_failed: Cell<bool>,
}

impl FleetFlags {
    pub async fn open(&self, session: &Session) -> Result<Fleet> {
        let host = session.host().await?;
        let snapshot = host::control_plane(session, &host, None).await?;
        let members = self
            .members
            .contexts()
            .connect(session, &host, &snapshot)
            .await?
            .only(&snapshot, &self.cluster)?;
        ensure!(
            !members.links.is_empty(),
            "there are no members; `kubefedctl join NAME` adds one"
        );
        Ok(Fleet {
            ui: session.ui.clone(),
            namespace: given(&self.namespace)
                .unwrap_or(host.default_namespace())
                .to_owned(),
            links: members.links,
            has_failed: Cell::new(false),
        })
    }
}

impl Fleet {
    /// The answers, by member. A member that gives none is named at once.
    pub async fn ask<'a, T>(
        &'a self,
        question: impl AsyncFn(&'a str, &'a Cluster) -> Result<T>,
    ) -> Vec<(&'a str, T)> {
        let answers = self.links.iter().map(async |link| {
            let answer = async { question(&link.name, link.cluster()?).await };
            match answer.await {
                Ok(answer) => Some((link.name.as_str(), answer)),
                Err(error) => {
                    let error = match error.downcast() {
                        Ok(refusal) => link.with_cure(refusal).into(),
                        Err(other) => other,
                    };
                    self.fail(&link.name, &error);
                    None
                }
            }
        });
        join_all(answers).await.into_iter().flatten().collect()
    }

    pub fn fail(&self, member: &str, error: &Error) {
        self.has_failed.set(true);
        self.ui.warn(format_args!("{member}: {}", cause(error)));
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(self.has_failed()))
    }
}

/// Without the name of the cluster, which may be that of a context.
pub fn cause(error: &Error) -> String {
    error
        .downcast_ref::<crate::cluster::Error>()
        .map_or_else(|| format!("{error:#}"), |it| it.cause.to_string())
}

/// The types that these names mean in a member. It may well lack one that another member has.
pub async fn resolve(
    member: &Cluster,
    names: &[&str],
) -> Result<Vec<Result<Resource, Unresolved>>> {
    let catalog = Catalog::served(member.discover().await?.types);
    Ok(names
        .iter()
        .map(|name| Ok(catalog.resolve(name, None)?.resource.clone()))
        .collect())
}

/// `TYPE/NAME`, or a bare name of the default type.
pub fn type_and_name<'a>(text: &'a str, default: &'a str) -> Result<(&'a str, &'a str)> {
    let pair = text.split_once('/').unwrap_or((default, text));
    Some(pair)
        .filter(|(kind, name)| !kind.is_empty() && !name.is_empty())
        .with_context(|| format!("{text:?} is not TYPE/NAME, such as deployment/web"))
}
