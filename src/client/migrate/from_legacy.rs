//! `migrate -f`: legacy objects in, today's out.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow, bail, ensure};

use crate::{
    client::Session,
    manifest::{self, Format},
    plan::legacy,
};

pub fn run(session: &Session, sources: &[PathBuf], format: Format) -> Result<ExitCode> {
    let (ui, documents) = (&session.ui, manifest::read(sources)?);
    ensure!(
        !documents.is_empty(),
        "the input holds no objects; check the files given to -f"
    );
    let objects = documents
        .into_iter()
        .map(|document| (document.origin.to_string(), document.object))
        .collect();
    let conversion = legacy::convert(objects, session.system_namespace());
    if !conversion.errors.is_empty() {
        conversion
            .errors
            .iter()
            .for_each(|error| ui.error(&anyhow!("{error}")));
        bail!("nothing was converted; correct the input and run the command again");
    }
    let text = format.objects(&conversion.objects)?;
    conversion
        .warnings
        .iter()
        .for_each(|warning| ui.warn(warning));
    if conversion.passed_through > 0 {
        ui.note(format!(
            "Passed through, being in no legacy form: {}",
            conversion.passed_through
        ));
    }
    ui.document(text)?;
    Ok(ExitCode::SUCCESS)
}
