//! How far a move has come. It is an annotation on the first workload, so that any machine can take the move up.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use uuid::Uuid;

use super::{
    objects::Objects,
    request::{Mode, Request},
};
use crate::{
    api::{data::Moved, federated::FederatedObject, names},
    plan::{
        data::{claims::Classes, object_name::ObjectName, relocation::Relocation, stop::Stop},
        digest,
        preview::Planned,
    },
};

/// All that a later run needs to go on with a move, or to undo it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: String,
    /// The run of the command that last wrote it; `None` until it is stored. A later run takes over from an earlier.
    pub run: Option<String>,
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
    pub fn new(relocation: Relocation, request: &Request) -> Self {
        Self {
            id: Uuid::new_v4().to_string(),
            run: None,
            step: Step::Preparing,
            relocation,
            without_data: request.mode == Mode::WithoutData,
            app: request.app.clone(),
            classes: request.carrying.classes.clone(),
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
            .find_map(|planned| planned.object.metadata.annotation(names::MOVING));
        let Some(first) = first.and_then(|name| serde_json::from_str(name).ok()) else {
            return Ok(None);
        };
        match objects.get(&first).await? {
            Some(object) => Self::on(&object),
            None => Ok(None),
        }
    }

    pub fn on(object: &FederatedObject) -> Result<Option<Self>> {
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

    pub fn carries_data(&self) -> bool {
        !self.without_data && !self.relocation.workloads.is_empty()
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
        let is_same = request.to.is_none_or(|asked| asked == to)
            && request.from.is_none_or(|asked| asked == from)
            && (request.mode == Mode::WithoutData) == self.without_data;
        ensure!(
            is_same || request.mode == Mode::Abort,
            "another move has begun, from {from} to {to}; run that one again, or end it with --abort"
        );
        Ok(())
    }
}
