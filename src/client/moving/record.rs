//! How far a move has come. It is an annotation on the first workload, so that any machine can take the move up.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{Mode, Objects, Request};
use crate::{
    api::{data::Moved, federated::FederatedObject, names},
    plan::{
        data::{
            claims::Classes,
            relocation::{ObjectName, Relocation},
            stop::Stop,
        },
        digest,
        preview::Planned,
    },
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: String,
    /// The run of the command that last wrote it; `None` until it is stored. A later run takes over from an earlier.
    run: Option<String>,
    pub step: Step,
    #[serde(flatten)]
    pub relocation: Relocation,
    pub without_data: bool,
    pub app: Option<(String, String)>,
    pub classes: Classes,
    /// The UIDs of the source's claims that are carried.
    pub copied: BTreeSet<String>,
    /// The UIDs of the destination's claims whose files may be replaced.
    pub overwritten: BTreeSet<String>,
    /// The source's copies, as they were before they were stopped.
    pub stops: Vec<(ObjectName, Stop)>,
    pub stopped_at: Option<Timestamp>,
}

/// Each is stored before it is begun.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Step {
    /// No file has been written.
    Preparing,
    Copying,
    /// The source may be stopped.
    Stopping,
    /// The destination may be running, so there is no way back.
    Starting,
}

impl Record {
    pub fn new(relocation: Relocation, request: &Request, classes: Classes) -> Self {
        Self {
            id: Uuid::new_v4().to_string(),
            run: None,
            step: Step::Preparing,
            relocation,
            without_data: request.mode == Mode::WithoutData,
            app: request.app.clone(),
            classes,
            copied: BTreeSet::new(),
            overwritten: BTreeSet::new(),
            stops: Vec::new(),
            stopped_at: None,
        }
    }

    /// That of the move which any of these objects is part of.
    pub async fn find(objects: &Objects, chosen: &[&Planned<'_>]) -> Result<Option<Self>> {
        let first = chosen
            .iter()
            .find_map(|it| it.object.metadata.annotation(names::MOVING));
        let Some(first) = first.and_then(|it| serde_json::from_str(it).ok()) else {
            return Ok(None);
        };
        objects
            .get(&first)
            .await?
            .map_or(Ok(None), |object| Self::on(&object))
    }

    fn on(object: &FederatedObject) -> Result<Option<Self>> {
        let record = object
            .metadata
            .annotation(names::MOVE_RECORD)
            .map(serde_json::from_str);
        record.transpose().with_context(|| {
            format!(
                "the annotation {} of {} is damaged",
                names::MOVE_RECORD,
                object.metadata.key()
            )
        })
    }

    pub fn is_stored(&self) -> bool {
        self.run.is_some()
    }

    /// The label of its movers. It comes from the workload's name, so a later run finds the movers of one that was killed.
    pub fn label(&self) -> String {
        digest::of(&self.relocation.workloads.first())
    }

    /// What tells the controller that the workload may start, given what its last move has said.
    pub fn conclusion(&self, last: Option<Moved>) -> Moved {
        let Relocation { from, to, .. } = &self.relocation;
        let mut copied_claims = last.unwrap_or_default().copied_claims;
        copied_claims.remove(to);
        copied_claims.insert(from.clone(), self.copied.clone());
        Moved {
            id: self.id.clone(),
            from: from.clone(),
            to: to.clone(),
            without_data: self.without_data,
            copied_claims,
        }
    }

    pub fn check_that_it_is(&self, request: &Request) -> Result<()> {
        let Relocation { from, to, .. } = &self.relocation;
        let is_same = request.to.is_none_or(|it| it == to)
            && request.from.is_none_or(|it| it == from)
            && (request.mode == Mode::WithoutData) == self.without_data;
        ensure!(
            is_same || request.mode == Mode::Abort,
            "another move has begun, from {from} to {to}; run that one again, or end it with --abort"
        );
        Ok(())
    }

    /// Makes the move this run's. One that is still at work then fails at its next step.
    pub async fn take_over(&mut self, objects: &Objects) -> Result<()> {
        let read = self.run.replace(Uuid::new_v4().to_string());
        // The other run may have gone a step further since the record was read.
        let is_as_read = |stored: Option<Self>| {
            stored.map(|it| (it.run, it.step)) == read.clone().map(|run| (Some(run), self.step))
        };
        self.write(objects, is_as_read, Some(self)).await?;
        let first = json!(self.relocation.workloads.first()).to_string();
        for name in self.relocation.workloads.iter().skip(1) {
            objects
                .annotate(
                    name,
                    json!({names::MOVING: first, names::MOVE_DATA: "true"}),
                )
                .await?;
        }
        Ok(())
    }

    /// Fails if another run has taken over.
    pub async fn advance(&mut self, objects: &Objects, step: Step) -> Result<()> {
        self.step = step;
        self.write(objects, |stored| self.is_of_this_run(stored), Some(self))
            .await?;
        // Nothing is stopped unless a record says how to start it again.
        ensure!(
            step != Step::Stopping || self.as_stored(objects).await?.is_some(),
            "a workload of this move has been deleted, or another command has taken it over"
        );
        Ok(())
    }

    pub async fn remove(&self, objects: &Objects) -> Result<()> {
        for name in self.relocation.workloads.iter().skip(1) {
            objects.annotate(name, json!({names::MOVING: null})).await?;
        }
        self.write(objects, |stored| self.is_of_this_run(stored), None)
            .await
    }

    /// The record as the host has it, if it is still this run's. A write that failed may have been stored.
    pub async fn as_stored(&self, objects: &Objects) -> Result<Option<Self>> {
        let Some(first) = self.relocation.workloads.first() else {
            return Ok(None);
        };
        let stored = objects
            .get(first)
            .await?
            .map_or(Ok(None), |it| Self::on(&it))?;
        Ok(stored.filter(|it| it.run == self.run))
    }

    fn is_of_this_run(&self, stored: Option<Self>) -> bool {
        stored.and_then(|it| it.run) == self.run
    }

    async fn write(
        &self,
        objects: &Objects,
        is_expected: impl Fn(Option<Self>) -> bool,
        record: Option<&Self>,
    ) -> Result<()> {
        let Some(first) = self.relocation.workloads.first() else {
            return Ok(());
        };
        let annotations = json!({
            names::MOVE_DATA: "true",
            names::MOVING: record.map(|_| json!(first).to_string()),
            names::MOVE_RECORD: record.map(|it| json!(it).to_string()),
        });
        let patch = |object: &FederatedObject| {
            ensure!(
                is_expected(Self::on(object)?),
                "another command is at work on this move"
            );
            Ok(json!({"metadata": {"annotations": annotations}}))
        };
        objects.edit(first, patch).await
    }
}
