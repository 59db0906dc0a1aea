//! What became of each object of an application.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::{
    api::{ObjectKey, Resource, application::Application},
    client::{
        steps::OnStep,
        storing::{self, Write},
    },
    plan::application::{Stored, WhyKept},
};

/// What an `apply` or a `delete` has done, or in a dry run would.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub namespace: String,
    pub dry_run: bool,
    pub objects: Vec<ObjectReport>,
    /// Only after a wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    /// Whether the wait has ended where only an approval or a window holds the rollout.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
}

/// What became of one object.
#[derive(Debug, Serialize)]
pub struct ObjectReport {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub result: Outcome,
    /// Why it is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The one word that an object ends in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Created,
    Configured,
    Unchanged,
    Pruned,
    Deleted,
    Kept,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An `apply` or a `delete` that has failed.
#[derive(Debug)]
pub struct Failure {
    pub error: anyhow::Error,
    /// How far it got, if it got as far as the application.
    pub report: Option<Box<Report>>,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self {
            error,
            report: None,
        }
    }
}

/// A report in the making, whose listener hears of each object at once.
pub(super) struct Reporter<'a> {
    pub report: Report,
    on_object: &'a mut OnStep<'a, ObjectReport>,
}

impl<'a> Reporter<'a> {
    pub fn new(
        app: &Application,
        dry_run: bool,
        on_object: &'a mut OnStep<'a, ObjectReport>,
    ) -> Self {
        let report = Report {
            name: app.name.clone(),
            namespace: app.namespace.clone(),
            dry_run,
            objects: Vec::new(),
            ready: None,
            held: false,
        };
        Self { report, on_object }
    }

    pub fn written(&mut self, write: &Write) -> Result<()> {
        let result = match write.outcome {
            storing::Outcome::Created => Outcome::Created,
            storing::Outcome::Configured => Outcome::Configured,
            storing::Outcome::Unchanged => Outcome::Unchanged,
        };
        self.add(&write.object.resource, write.object.key(), result, None)
    }

    pub fn pruned(&mut self, stored: &Stored) -> Result<()> {
        self.add(
            &stored.resource,
            stored.metadata.key(),
            Outcome::Pruned,
            None,
        )
    }

    pub fn deleted(&mut self, stored: &Stored) -> Result<()> {
        self.add(
            &stored.resource,
            stored.metadata.key(),
            Outcome::Deleted,
            None,
        )
    }

    pub fn kept(&mut self, stored: &Stored, reason: &WhyKept) -> Result<()> {
        let reason = Some(reason.to_string());
        self.add(
            &stored.resource,
            stored.metadata.key(),
            Outcome::Kept,
            reason,
        )
    }

    fn add(
        &mut self,
        resource: &Resource,
        key: ObjectKey,
        result: Outcome,
        reason: Option<String>,
    ) -> Result<()> {
        let object = ObjectReport {
            kind: resource.kind.to_string(),
            namespace: key.namespace,
            name: key.name,
            result,
            reason,
        };
        (self.on_object)(&object)?;
        self.report.objects.push(object);
        Ok(())
    }

    pub fn conclude(self, outcome: Result<()>) -> Result<Report, Failure> {
        match outcome {
            Ok(()) => Ok(self.report),
            Err(error) => Err(Failure {
                error,
                report: Some(Box::new(self.report)),
            }),
        }
    }
}
