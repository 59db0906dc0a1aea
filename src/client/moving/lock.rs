//! A move's record is also its lock: only the run that is named in it may write it.
//!
//! It never expires and nobody waits for it. A later run takes it over, and the earlier one fails at its next step.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use anyhow::{Error, Result, anyhow, ensure};
use serde_json::json;
use uuid::Uuid;

use super::{
    objects::Objects,
    record::{Record, Step},
};
use crate::{
    api::{Meta, names},
    cluster::{
        Conflicts,
        lease::{Holder, Lease, Lock, Lost, Rival, Terms},
    },
};

const TAKEN: &str = "another command is at work on this move";

/// This run's record of a move, with the means to store it.
pub struct LockedRecord(Lease<Annotation>);

/// The stored form: an annotation on the first workload.
struct Annotation {
    objects: Objects,
    ours: Record,
    /// The workload as it was last read; `None` if it has been deleted, or if nothing that moves has claims.
    workload: Option<Meta>,
    /// The record that it had.
    stored: Option<Record>,
}

impl LockedRecord {
    pub fn new(record: Record, objects: Objects) -> Self {
        Self(Lease::new(Annotation {
            objects,
            ours: record,
            workload: None,
            stored: None,
        }))
    }

    /// Makes the move this run's, provided that no other run has gone a step further since the record was read.
    pub async fn take_over(&mut self) -> Result<()> {
        let as_read = self.run.clone().map(|run| (run, self.step));
        self.run = Some(Uuid::new_v4().to_string());
        let mut conflicts = Conflicts::default();
        loop {
            let is_absent = matches!(self.0.lock.read().await?, Holder::Absent);
            let stored = self.0.lock.stored.take();
            let progress = stored.and_then(|stored| Some((stored.run?, stored.step)));
            ensure!(is_absent || progress == as_read, TAKEN);
            match self.0.take().await {
                Err(error) if conflicts.allow_retry(&error) => {}
                taken => break taken?,
            }
        }
        let first = json!(self.relocation.workloads.first()).to_string();
        for name in self.relocation.workloads.iter().skip(1) {
            let annotations = json!({names::MOVING: first, names::MOVE_DATA: "true"});
            self.0.lock.objects.annotate(name, annotations).await?;
        }
        Ok(())
    }

    /// Fails if another run has taken over.
    pub async fn advance(&mut self, step: Step) -> Result<()> {
        self.step = step;
        self.0.renew().await.map_err(as_taken)?;
        // Nothing is stopped unless a record says how to start it again.
        ensure!(
            step != Step::Stopping || self.as_stored().await?.is_some(),
            "a workload of this move has been deleted, or another command has taken it over"
        );
        Ok(())
    }

    pub async fn remove(&mut self) -> Result<()> {
        for name in self.relocation.workloads.iter().skip(1) {
            let annotations = json!({names::MOVING: null});
            self.0.lock.objects.annotate(name, annotations).await?;
        }
        self.0.release().await.map_err(as_taken)
    }

    /// The record as the host has it, if it is still this run's. A write that failed may have been stored.
    pub async fn as_stored(&mut self) -> Result<Option<Record>> {
        Ok(match self.0.lock.read().await? {
            Holder::Us => self.0.lock.stored.take(),
            Holder::Nobody | Holder::Absent | Holder::Other(_) => None,
        })
    }
}

fn as_taken(error: Error) -> Error {
    if error.is::<Lost>() {
        anyhow!(TAKEN)
    } else {
        error
    }
}

impl Deref for LockedRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0.lock.ours
    }
}

impl DerefMut for LockedRecord {
    fn deref_mut(&mut self) -> &mut Record {
        &mut self.0.lock.ours
    }
}

impl Annotation {
    async fn write(&self, record: Option<&Record>) -> Result<()> {
        let first = self.ours.relocation.workloads.first();
        let Some((name, workload)) = first.zip(self.workload.as_ref()) else {
            return Ok(());
        };
        let annotations = json!({
            names::MOVE_DATA: "true",
            names::MOVING: record.is_some().then(|| json!(name).to_string()),
            names::MOVE_RECORD: record.map(|record| json!(record).to_string()),
        });
        let patch = json!({"metadata": {"annotations": annotations}});
        self.objects.patch_unchanged(name, workload, patch).await
    }
}

impl Lock for Annotation {
    /// It is only ever taken over, so no time is waited out or vouched for.
    fn terms(&self) -> Terms {
        Terms {
            duration: Duration::MAX,
            good_for: Duration::ZERO,
            renew_every: Duration::MAX,
            retry_every: Duration::MAX,
        }
    }

    async fn read(&mut self) -> Result<Holder> {
        self.workload = None;
        self.stored = None;
        let Some(name) = self.ours.relocation.workloads.first() else {
            return Ok(Holder::Absent);
        };
        let Some(workload) = self.objects.get(name).await? else {
            return Ok(Holder::Absent);
        };
        self.stored = Record::on(&workload)?;
        let renewal = workload.metadata.resource_version.clone();
        self.workload = Some(workload.metadata);
        let run = self.stored.as_ref().and_then(|stored| stored.run.clone());
        if run == self.ours.run {
            return Ok(Holder::Us);
        }
        // A record that is gone was ended by another run, perhaps the other way than this one is going.
        Ok(Holder::Other(Rival {
            name: run.unwrap_or_default(),
            renewal,
            duration: None,
        }))
    }

    async fn claim(&mut self) -> Result<()> {
        self.write(Some(&self.ours)).await
    }

    async fn vacate(&mut self) -> Result<()> {
        self.write(None).await
    }
}
