//! What became of each object, as lines while it happens or as one document at the end.

use anyhow::Result;
use serde::Serialize;

use crate::{
    api::ObjectKey,
    client::{
        Session,
        applications::report::{Failure, ObjectReport, Report},
    },
    commands::ui::Ui,
    manifest::Format,
};

/// Prints the report of an `apply` or a `delete`.
pub struct Printer<'a> {
    pub session: &'a Session,
    pub ui: &'a Ui,
    pub format: Option<Format>,
}

/// With the error, so that a script learns how far even a failed command got.
#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Printer<'_> {
    pub fn object(&self, object: &ObjectReport) -> Result<()> {
        if self.format.is_some() {
            return Ok(());
        }
        let key = ObjectKey::new(&object.namespace, &object.name);
        let outcome = self.session.outcome(&object.result.to_string());
        self.ui
            .result(format_args!("{} {key} {outcome}", object.kind))?;
        if let Some(reason) = &object.reason {
            self.ui.note(format_args!("  {reason}"));
        }
        Ok(())
    }

    pub fn conclude(&self, outcome: Result<Report, Failure>) -> Result<()> {
        let (report, error) = match outcome {
            Ok(report) => (Some(report), None),
            Err(failure) => (failure.report.map(|report| *report), Some(failure.error)),
        };
        if let (Some(format), Some(report)) = (self.format, &report) {
            let error = error.as_ref().map(|error| format!("{error:#}"));
            self.ui
                .document(format.value(&Document { report, error })?)?;
        }
        error.map_or(Ok(()), Err)
    }
}
