//! Members: `join` and `unjoin`.

mod account;
mod changes;
mod copies;
mod forecast;
mod join;
mod namespace;
mod registration;
mod unjoin;

use std::process::ExitCode;

use anyhow::Result;

use super::{Session, waiting::poll};
use crate::commands::arguments::given;

#[derive(clap::Subcommand)]
pub enum Command {
    Join(join::Join),
    Unjoin(unjoin::Unjoin),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Join(join) => join.run(session).await?,
            Self::Unjoin(unjoin) => unjoin.run(session).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The flags that say which cluster is meant, and what the objects in it are called.
#[derive(clap::Args)]
struct MemberFlags {
    /// The member's context [default: CLUSTER_NAME]
    #[arg(long, value_name = "CONTEXT")]
    cluster_context: Option<String>,
    /// What the names of objects in the member call the host [default: from the host's context]
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    host_cluster_name: Option<String>,
}

impl MemberFlags {
    fn context<'a>(&'a self, member: &'a str) -> &'a str {
        given(&self.cluster_context).unwrap_or(member)
    }

    /// The name of a new ServiceAccount for `member`.
    fn account_name(&self, member: &str, host_context: &str) -> String {
        format!(
            "{member}-{}",
            account::valid_name(given(&self.host_cluster_name).unwrap_or(host_context))
        )
    }
}

fn host_name(text: &str) -> Result<String, &'static str> {
    if text.contains([':', '/']) {
        Err("it may not contain : or /")
    } else {
        Ok(text.to_owned())
    }
}
