//! `backup`: saves the federation's state in a file, or to stdout.

use std::{
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::Ui;
use crate::client::{Session, backup};

/// Save all of the federation's state in one file
///
/// The file holds the members' credentials and every FederatedSecret, so guard it as you would those. It appears whole
/// or not at all, and only you can read it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl backup -f federation.backup

  # Encrypted, with nothing in the clear on the disk
  kubefedctl backup -f - | age --recipient \"$KEY\" > federation.backup.age")]
pub struct Args {
    /// The file to write, or - for stdout
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let path = &args.filename;
    let report = if session.options.dry_run {
        backup::save(session, &mut io::sink()).await?
    } else if path == Path::new("-") {
        ensure!(
            ui.width().is_none(),
            "a backup holds credentials, so it is not written to a terminal; name a file, or pipe it"
        );
        backup::save(session, &mut BufWriter::new(ui.strict_stdout())).await?
    } else {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let unwritable = || format!("cannot write {}", path.display());
        let file =
            NamedTempFile::new_in(folder.unwrap_or(Path::new("."))).with_context(unwritable)?;
        let report = backup::save(session, &mut BufWriter::new(file.as_file())).await?;
        file.as_file().sync_all().with_context(unwritable)?;
        file.persist(path).with_context(unwritable)?;
        report
    };
    let outcome = session.outcome("saved");
    ui.note(format_args!(
        "{} objects of cluster {:?} {outcome}",
        report.objects, report.host
    ));
    Ok(())
}
