//! The flag of the commands that contact members.

use anyhow::{Result, bail};

use crate::client::members::MemberContexts;

#[derive(clap::Args, Default)]
pub struct MemberFlags {
    /// Reach a member through a context of your kubeconfig, in place of the host's stored credentials; repeatable
    #[arg(long, value_name = "NAME=CONTEXT", value_parser = name_and_context)]
    member_context: Vec<(String, String)>,
}

impl MemberFlags {
    pub fn contexts(&self) -> MemberContexts {
        MemberContexts(self.member_context.clone())
    }
}

fn name_and_context(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((name, context)) if !name.is_empty() && !context.is_empty() => {
            Ok((name.to_owned(), context.to_owned()))
        }
        _ => bail!("expected NAME=CONTEXT"),
    }
}
