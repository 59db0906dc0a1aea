//! Types and single objects: `enable`, `disable`, `federate` and `orphaning-deletion`.

mod disable;
mod enable;
mod federate;
mod orphaning;

use anyhow::Result;

use crate::{client::Session, commands::ui::Ui};

#[derive(clap::Subcommand)]
pub enum Command {
    Enable(enable::Args),
    Disable(disable::Args),
    Federate(federate::Args),
    OrphaningDeletion(orphaning::Args),
}

impl Command {
    pub async fn run(self, session: &Session, ui: &Ui) -> Result<()> {
        match self {
            Self::Enable(args) => enable::run(args, session, ui).await,
            Self::Disable(args) => disable::run(args, session, ui).await,
            Self::Federate(args) => federate::run(args, session, ui).await,
            Self::OrphaningDeletion(args) => orphaning::run(args, session, ui).await,
        }
    }
}
