//! `apply`: from manifests to a running application.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    lock::{self, Lock},
    marks,
    report::Report,
};
use crate::{
    api::{
        application::{Application, Memory, Record, Stage},
        names,
    },
    client::{
        Session,
        status::{Applied, WAIT, wait_for_application, wait_until_observed},
        types::{
            application::{ApplyFlags, Prepared, app_name, application, open_store},
            storing::{Faults, Input, Outcome, Store, Write, in_parallel},
        },
    },
    cluster::Cluster,
    commands::arguments::given,
    manifest::Format,
    plan::{application::Fate, wrapping::Product},
};

const HELP: &str = "\
Each object ends as created, configured, unchanged, pruned or kept. The command diff, with the same arguments, shows
what this would do.

Examples:
  # Ship a folder to all members, and wait until it runs
  kubefedctl apply -f manifests/ --app shop -n shop --wait

  # In CI: also remove what has left git, once the rest is ready
  kubectl kustomize prod | kubefedctl apply -f - --app shop -n shop --prune --wait

  # Install or upgrade a chart in some members
  helm template edge ./chart --include-crds | kubefedctl apply -f - --app edge -n edge --cluster-selector tier=edge";

/// Create or update an application from manifests
///
/// Takes plain objects, federated objects and policies. It enables the types that they need, and creates and federates
/// a namespace that is missing. The application remembers its placement for later applies.
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A manifest, a folder of them, or - for stdin; may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// The application's name
    #[arg(long, value_name = "APP", value_parser = app_name)]
    app: String,
    /// The application's namespace, and that of manifests that name none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    flags: ApplyFlags,
    /// Wait until the input is ready in its members, and prune only then; exit 1 if a copy fails or --timeout (5m) passes
    #[arg(long)]
    wait: bool,
    /// With --wait, pass although up to N members are down, if their copies are whole ones and the others are ready
    #[arg(long, value_name = "N", requires = "wait")]
    tolerate_down: Option<usize>,
    /// Print the result for programs
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let mut faults = Faults::many();
    let input = Input::read(&args.filename, &session.ui, &mut faults)?;
    let patience = session.timeout_or(WAIT);
    let session = &session.for_a_long_wait();
    let host = session.host().await?;
    let app = application(&host, given(&args.namespace), &args.app)?;
    let mut apply = Apply {
        args: &args,
        session,
        host: &host,
        patience,
        report: Report::new(session, &app, args.output),
    };
    let outcome = apply.all(&app, &input, faults).await;
    apply.report.conclude(outcome)
}

struct Apply<'a> {
    args: &'a Args,
    session: &'a Session,
    host: &'a Cluster,
    patience: Duration,
    report: Report<'a>,
}

impl Apply<'_> {
    async fn all(&mut self, app: &Application, input: &Input, mut faults: Faults) -> Result<()> {
        let (session, host) = (self.session, self.host);
        let (prepared, record) = loop {
            let record = lock::wait_until_free(&session.ui, host, app, self.patience).await?;
            let mut store = open_store(session, host).await?;
            let faults = std::mem::replace(&mut faults, Faults::many());
            let mut prepared =
                Prepared::new(&mut store, input, &self.args.flags, &record, faults).await?;
            if let Some(record) = self.store(&store, &mut prepared, record).await? {
                break (prepared, record);
            }
        };

        let mut is_ready = Ok(());
        if self.args.wait && !session.options.dry_run {
            let tolerate_down = self.args.tolerate_down.unwrap_or(0);
            let applied = prepared.writes.iter().map(|write| Applied {
                resource: write.product.resource.clone(),
                key: write.product.key(),
                is_changed_policy: write.product.is_policy() && write.outcome != Outcome::Unchanged,
            });
            is_ready = wait_for_application(
                session,
                host,
                &record,
                &applied.collect::<Vec<_>>(),
                self.patience,
                tolerate_down,
            )
            .await;
            self.report.ready = Some(is_ready.is_ok());
        }
        for leftover in &prepared.leftovers {
            match &leftover.fate {
                Fate::Kept(reason) => self.report.kept(&leftover.stored, reason)?,
                Fate::Pruned if is_ready.is_err() => self
                    .report
                    .kept(&leftover.stored, "it is pruned only once the rest is ready")?,
                Fate::Pruned => {}
            }
        }
        is_ready?;
        self.prune(&prepared, record).await
    }

    /// Writes the input, and returns the record as it then is. `None` if another command came between.
    async fn store(
        &mut self,
        store: &Store<'_>,
        prepared: &mut Prepared,
        read: Record,
    ) -> Result<Option<Record>> {
        let side_work = Session {
            ui: self.session.ui.for_side_work(),
            ..self.session.clone()
        };
        store.lay(&prepared.groundwork, &side_work).await?;
        let is_recorded = read.locked_at.is_none() && read.memory == prepared.release.memory;
        if self.session.options.dry_run || (is_recorded && !prepared.has_writes()) {
            self.write(store, self.host, prepared).await?;
            return Ok(Some(read));
        }

        // The record covers every object before the first is written, so a kill loses track of none.
        let memory = Memory {
            applied_at: Some(crate::api::now()),
            ..prepared.release.memory.clone()
        };
        let mut record = prepared.record.clone();
        record.memory = memory.clone();
        if read.memory.stage == Stage::Installing {
            record.memory.stage = Stage::Installing;
        }
        let Some(mut lock) = Lock::take(self.host, record).await? else {
            return Ok(None);
        };
        let written = lock
            .hold(self.host, async |host| {
                self.write(store, host, prepared).await
            })
            .await;
        if written.is_ok() {
            lock.record.memory = memory;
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
        if !self.session.options.dry_run {
            // Marked now, what is pruned after the wait leaves a rollout with this change, and needs none of its own.
            let awaited = prepared
                .pruned()
                .filter(|it| self.args.wait && it.is_federated() && prepared.has_writes());
            let pruned = awaited.chain(prepared.pruned_propagation_policies());
            let marks = prepared
                .to_retire()
                .map(|it| (it, names::RETIRED))
                .chain(pruned.map(|it| (it, names::PRUNED)));
            for (stored, annotation) in marks {
                marks::flag(host, &prepared.record.app, stored, annotation).await?;
            }
        }
        let Prepared {
            namespaces,
            release,
            writes,
            ..
        } = prepared;
        let mut report = |write: &Write| self.report.written(write);
        store
            .write(host, namespaces, &Prepared::keep_namespace, &mut report)
            .await?;
        let merge = |product: &Product, stored: Option<&Value>| release.merge(product, stored);
        for turn in writes.chunk_by_mut(|a, b| release.turn(&a.product) == release.turn(&b.product))
        {
            store.write(host, turn, &merge, &mut report).await?;
            let new_rollouts = turn
                .iter()
                .filter(|it| it.product.is_rollout_policy() && it.outcome != Outcome::Unchanged);
            for write in new_rollouts.filter(|_| !self.session.options.dry_run) {
                let observed = wait_until_observed(
                    host,
                    &write.product.resource,
                    &write.product.key(),
                    self.patience,
                )
                .await;
                observed
                    .context("nothing was written after it, since that could roll out unguarded")?;
            }
        }
        Ok(())
    }

    async fn prune(&mut self, prepared: &Prepared, record: Record) -> Result<()> {
        let (objects, policies): (Vec<_>, Vec<_>) =
            prepared.pruned().partition(|it| it.is_federated());
        if self.session.options.dry_run || prepared.pruned().next().is_none() {
            return objects
                .iter()
                .chain(&policies)
                .try_for_each(|it| self.report.removed(it, "pruned"));
        }
        let app = &prepared.record.app;
        let lock = Lock::take(self.host, record).await?;
        let mut lock = lock.with_context(|| {
            format!("another command has changed {app} meanwhile, so nothing was pruned")
        })?;
        let prune_all = async |host: &Cluster| {
            // Policies go last, so that nothing moves or changes on its way out.
            for group in [objects, policies] {
                let prunes = group
                    .into_iter()
                    .map(async |it| marks::prune(host, app, it).await.map(|()| it));
                in_parallel(&self.session.ui, "Pruning", prunes, |it| {
                    self.report.removed(it?, "pruned")
                })
                .await?;
            }
            Ok(())
        };
        let pruned = lock.hold(self.host, prune_all).await;
        if pruned.is_ok() {
            lock.record.memory.pending_prunes.clear();
        }
        let released = lock.release().await;
        pruned.and(released).map(drop)
    }
}
