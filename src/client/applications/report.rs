//! What became of each object, as lines while it happens or as one document at the end.

use anyhow::Result;
use serde::Serialize;

use crate::{
    api::{ObjectKey, Resource, application::Application},
    client::{
        Session,
        types::storing::{Outcome, Write},
    },
    manifest::Format,
    plan::application::Stored,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    #[serde(skip)]
    session: &'a Session,
    #[serde(skip)]
    format: Option<Format>,
    name: String,
    namespace: String,
    dry_run: bool,
    objects: Vec<Line>,
    /// Only after `--wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
struct Line {
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    result: &'static str,
    /// Why it is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl<'a> Report<'a> {
    pub fn new(session: &'a Session, app: &Application, format: Option<Format>) -> Self {
        Self {
            session,
            format,
            name: app.name.clone(),
            namespace: app.namespace.clone(),
            dry_run: session.options.dry_run,
            objects: Vec::new(),
            ready: None,
            error: None,
        }
    }

    pub fn written(&mut self, write: &Write) -> Result<()> {
        let result = match write.outcome {
            Outcome::Created => "created",
            Outcome::Configured => "configured",
            Outcome::Unchanged => "unchanged",
        };
        self.add(&write.product.resource, write.product.key(), result, None)
    }

    /// `result` is `pruned` or `deleted`.
    pub fn removed(&mut self, stored: &Stored, result: &'static str) -> Result<()> {
        self.add(&stored.resource, stored.metadata.key(), result, None)
    }

    pub fn kept(&mut self, stored: &Stored, reason: &str) -> Result<()> {
        self.add(
            &stored.resource,
            stored.metadata.key(),
            "kept",
            Some(reason),
        )
    }

    fn add(
        &mut self,
        resource: &Resource,
        key: ObjectKey,
        result: &'static str,
        reason: Option<&str>,
    ) -> Result<()> {
        let ui = &self.session.ui;
        if self.format.is_none() {
            ui.result(format_args!(
                "{} {key} {}",
                resource.kind,
                self.session.outcome(result)
            ))?;
            reason.inspect(|reason| ui.note(format_args!("  {reason}")));
        }
        let ObjectKey { namespace, name } = key;
        self.objects.push(Line {
            kind: resource.kind.to_string(),
            namespace,
            name,
            result,
            reason: reason.map(str::to_owned),
        });
        Ok(())
    }

    /// Prints the document, so that a script learns how far even a failed command got.
    pub fn conclude(mut self, outcome: Result<()>) -> Result<()> {
        if let Some(format) = self.format {
            self.error = outcome.as_ref().err().map(|error| format!("{error:#}"));
            self.session.ui.document(format.value(&self)?)?;
        }
        outcome
    }
}
