//! `apply`: from manifests to a running application.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use serde_json::Value;

use super::{
    lock::{self, Lock},
    marks::Change,
    prepare::{Choices, Prepared},
    prune::prune,
    record::application,
    report::{Failure, ObjectReport, Report, Reporter},
    staging,
    waiting::{self, Ending},
    waits::warn_of_waits,
};
use crate::{
    api::{
        application::{Application, Memory, Record, Stage},
        clock, names,
    },
    client::{
        Session,
        status::{WAIT, Wait, WaitState, wait_until_observed},
        steps::OnStep,
        storing::{Faults, Input, Outcome, Store, Write, Writer},
        types::enabling,
    },
    cluster::Cluster,
    plan::{
        application::{Fate, Stored, WhyKept},
        wrapping::InputObject,
    },
};

/// The application to create or update, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub app: String,
    /// The application's, and that of manifests that name none, in place of the context's.
    pub namespace: Option<String>,
    pub choices: Choices,
    /// For the history of a rollout.
    pub message: String,
    /// Whether to wait until the input is ready in its members, and prune only then.
    pub wait: bool,
    /// How many members may be down when the wait ends.
    pub tolerate_down: usize,
    /// Whether the wait ends well once only an approval or a window holds the rollout.
    pub until_approval: bool,
}

/// `faults` are those that were found in reading the input. `on_object` hears what became of each object.
pub async fn apply(
    session: &Session,
    options: &Options,
    input: &Input,
    faults: Faults,
    on_object: &mut OnStep<'_, ObjectReport>,
) -> Result<Report, Failure> {
    let patience = session.timeout_or(WAIT);
    let session = &session.for_a_long_wait();
    let host = session.host().await?;
    let app = application(&host, options.namespace.as_deref(), &options.app)?;
    let mut apply = Apply {
        session,
        options,
        host: &host,
        app: &app,
        patience,
        reporter: Reporter::new(&app, session.options.dry_run, on_object),
    };
    let outcome = apply.all(input, faults).boxed().await;
    apply.reporter.conclude(outcome)
}

/// One run of `apply`.
struct Apply<'a> {
    session: &'a Session,
    options: &'a Options,
    host: &'a Cluster,
    app: &'a Application,
    patience: Duration,
    reporter: Reporter<'a>,
}

impl Apply<'_> {
    async fn all(&mut self, input: &Input, mut faults: Faults) -> Result<()> {
        let (prepared, record) = loop {
            let read =
                lock::wait_until_free(self.session, self.host, self.app, self.patience).await?;
            let mut store = Store::open(self.session, self.host).await?;
            let choices = &self.options.choices;
            let mut prepared = Prepared::new(&mut store, input, choices, &read, faults).await?;
            if let Some(record) = self.store(&store, &mut prepared, read).await? {
                break (prepared, record);
            }
            faults = Faults::many();
        };

        if prepared.release.has_claims {
            warn_of_waits(self.session, self.host, &prepared).await;
        }
        if !self.options.wait || self.session.options.dry_run {
            self.report_kept(&prepared, |_| true)?;
            return self.prune(&prepared, record).await;
        }
        let outcome = self.wait_and_prune(&prepared, record).await;
        self.reporter.report.ready = Some(matches!(outcome, Ok(Ending::Through)));
        self.reporter.report.held = matches!(outcome, Ok(Ending::Held));
        outcome.map(drop)
    }

    fn report_kept(&mut self, prepared: &Prepared, is_final: fn(&WhyKept) -> bool) -> Result<()> {
        for leftover in &prepared.leftovers {
            if let Fate::Kept(reason) = &leftover.fate
                && is_final(reason)
            {
                self.reporter.kept(&leftover.stored, reason)?;
            }
        }
        Ok(())
    }

    async fn wait_and_prune(&mut self, prepared: &Prepared, record: Record) -> Result<Ending> {
        let terms = Wait {
            limit: self.patience,
            tolerate_down: self.options.tolerate_down,
            until_approval: self.options.until_approval,
        };
        let wait = waiting::wait_for(self.session, self.host, prepared, &record, terms)?;
        let readiness = wait.until_ready().await;
        self.report_kept(prepared, |reason| *reason != WhyKept::GovernsTheRelease)?;
        let Ok(WaitState::Ready { down }) = readiness else {
            for stored in prepared.pruned().chain(prepared.governing()) {
                self.reporter.kept(stored, &WhyKept::RestNotReady)?;
            }
            return readiness.map(|_| Ending::Held);
        };
        self.prune(prepared, record.clone()).await?;
        let ending = match waiting::until_pruned(&wait, prepared, down).await? {
            Ending::Through => {
                waiting::prune_governing(&wait, prepared, &mut self.reporter).await?
            }
            Ending::Held => Ending::Held,
        };
        if ending == Ending::Held {
            for policy in prepared.governing() {
                self.reporter.kept(policy, &WhyKept::GovernsTheRelease)?;
            }
        }
        Ok(ending)
    }

    /// Writes the input, and returns the record as it then is. `None` if another command came between.
    async fn store(
        &mut self,
        store: &Store<'_>,
        prepared: &mut Prepared,
        read: Record,
    ) -> Result<Option<Record>> {
        let session = self.session;
        let mut note = |step: &enabling::Step| {
            session.note(step);
            Ok(())
        };
        prepared.prerequisites.carry_out(store, &mut note).await?;
        staging::sign(session, self.host, prepared, &self.options.message).await;
        let is_recorded = read.is_stored()
            && read.locked_at.is_none()
            && read.memory == prepared.release.memory
            && staging::left_marked(prepared, self.options.wait).is_empty();
        if session.options.dry_run || (is_recorded && !prepared.has_writes()) {
            self.write_input(store, self.host, prepared).await?;
            return Ok(Some(read));
        }

        // The record covers every object before the first is written, so a kill loses track of none.
        let memory = Memory {
            applied_at: Some(clock::now()),
            ..prepared.release.memory.clone()
        };
        let mut record = prepared.record.clone();
        record.memory = memory.clone();
        if prepared.record.memory.stage == Stage::Installing {
            record.memory.stage = Stage::Installing;
        }
        let Some(mut lock) = Lock::take(self.host, record).await? else {
            return Ok(None);
        };
        let host = lock.host();
        let written = lock.hold(self.write(store, &host, prepared).boxed()).await;
        if written.is_ok() {
            *lock.memory() = memory;
        }
        let released = lock.release().await;
        written.and(released).map(Some)
    }

    async fn write(
        &mut self,
        store: &Store<'_>,
        host: &Cluster,
        prepared: &mut Prepared,
    ) -> Result<()> {
        staging::begin(prepared);
        for (stored, annotation) in self.marks(prepared) {
            Change::Mark(annotation)
                .make(host, self.app, stored)
                .await?;
        }
        self.write_input(store, host, prepared).await?;
        let waits = self.options.wait;
        staging::end(self.session, host, prepared, waits, &mut self.reporter).await
    }

    async fn write_input(
        &mut self,
        store: &Store<'_>,
        host: &Cluster,
        prepared: &mut Prepared,
    ) -> Result<()> {
        let dry_run = self.session.options.dry_run;
        let reporter = &mut self.reporter;
        let mut report = |write: &Write| reporter.written(write);
        Prepared::namespace_writer(store)
            .write(host, &mut prepared.namespaces, &mut report)
            .await?;

        let release = &prepared.release;
        let guarded = prepared.guarded;
        let merge = |object: &InputObject, stored: Option<&Value>| {
            let mut merged = release.merge(object, stored)?;
            staging::mark(guarded, &object.resource, &mut merged, stored);
            Ok(merged)
        };
        let writer = Writer {
            store,
            merge: &merge,
        };
        let turns: Vec<_> = prepared
            .writes
            .chunk_by_mut(|one, next| release.turn(&one.object) == release.turn(&next.object))
            .collect();
        for turn in turns {
            writer.write(host, turn, &mut report).await?;
            for Write {
                object, outcome, ..
            } in &*turn
            {
                if object.is_rollout_policy() && *outcome != Outcome::Unchanged && !dry_run {
                    wait_until_observed(host, &object.resource, &object.key(), self.patience)
                        .await
                        .context(
                            "nothing was written after it, since that could roll out unguarded",
                        )?;
                }
            }
        }
        Ok(())
    }

    /// The annotations that leftovers get before the input is written.
    fn marks<'a>(&self, prepared: &'a Prepared) -> Vec<(&'a Stored, &'static str)> {
        // An apply that wants a policy back has to take the mark off, and so overtakes the one that waits.
        let pruned = (prepared.pruned_propagation_policies()).chain(prepared.governing());
        let retired = prepared.to_retire().map(|stored| (stored, names::RETIRED));
        let pruned = pruned.map(|stored| (stored, names::PRUNED));
        retired.chain(pruned).collect()
    }

    async fn prune(&mut self, prepared: &Prepared, record: Record) -> Result<()> {
        prune(
            self.session,
            self.host,
            prepared,
            record,
            self.options.wait,
            &mut self.reporter,
        )
        .await
    }
}
