//! Types and objects: `enable`, `disable`, `federate` and `orphaning-deletion`.

pub mod lookup;

use std::process::ExitCode;

use anyhow::Result;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _session: &Session) -> Result<ExitCode> {
        match self {}
    }
}
