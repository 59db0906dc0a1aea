//! `delete`: removes an application, but for its data.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{
    lock::{self, Lock},
    marks,
    report::Report,
};
use crate::{
    api::{application::Record, duration::GoDuration, federated::FederatedObject},
    client::{
        Session,
        status::WAIT,
        types::{
            application::{app_name, open_store, require_record, take_inventory},
            storing::{Store, in_parallel},
        },
        waiting::wait_until,
    },
    cluster::Cluster,
    commands::arguments::given,
    manifest::Format,
    plan::application::{Fate, Leftover, Pruning, Stored, deletion_order, leftovers},
};

const HELP: &str = "\
It returns once the copies are gone from the members. If --timeout (5m) passes first, it exits 1; run it again to go on.

Examples:
  # See what would go, and what would stay
  kubefedctl delete --app shop -n shop --dry-run

  # In a script, claims and namespace included
  kubefedctl delete --app shop -n shop --delete-data --yes";

/// Delete an application from the host and from every member
///
/// Namespaces, claims, volumes, CRDs and objects with helm.sh/resource-policy: keep stay, as federated objects of no
/// application.
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// The application's name
    #[arg(long, value_name = "APP", value_parser = app_name)]
    app: String,
    /// The application's namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Also delete Namespaces, claims, volumes, CRDs and what asks to be kept
    #[arg(long)]
    delete_data: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Print the result for programs
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let patience = session.timeout_or(WAIT);
    let session = &session.for_a_long_wait();
    let host = session.host().await?;
    let app = require_record(&host, given(&args.namespace), &args.app)
        .await?
        .app;
    let record = lock::wait_until_free(&session.ui, &host, &app, patience).await?;
    let store = open_store(session, &host).await?;
    let inventory = take_inventory(&store, &record, &[]).await?;
    let pruning = if args.delete_data {
        Pruning::All
    } else {
        Pruning::AllButData
    };
    let objects = leftovers(&record, &inventory, &[], &store.types.configured, pruning);
    let going: Vec<_> = inventory
        .owned_by(&record)
        .filter(|it| it.metadata.is_terminating())
        .collect();

    let mut deletion = Deletion {
        store: &store,
        record: &record,
        objects: &objects,
        going,
        patience,
        report: Report::new(session, &app, args.output),
    };
    let outcome = deletion.all(args.yes).await;
    deletion.report.conclude(outcome)
}

struct Deletion<'a> {
    store: &'a Store<'a>,
    record: &'a Record,
    objects: &'a [Leftover],
    /// What has been deleted, and may still have copies.
    going: Vec<&'a Stored>,
    patience: Duration,
    report: Report<'a>,
}

impl Deletion<'_> {
    async fn all(&mut self, yes: bool) -> Result<()> {
        let (Store { session, host, .. }, app) = (self.store, &self.record.app);
        if session.options.dry_run {
            return self.objects.iter().try_for_each(|it| match &it.fate {
                Fate::Pruned => self.report.removed(&it.stored, "deleted"),
                Fate::Kept(reason) => self.report.kept(&it.stored, reason),
            });
        }
        let count = Leftover::pruned(self.objects).count();
        let question = format!(
            "Delete {count} of the {} objects of {app}, with their copies in every member?",
            self.objects.len()
        );
        session.ui.confirm(&question, yes)?;

        let lock = Lock::take(host, self.record.clone()).await?;
        let mut lock = lock.with_context(|| {
            format!("another command has changed {app} meanwhile, so nothing was deleted")
        })?;
        match lock.hold(host, async |host| self.remove(host).await).await {
            Ok(()) => lock.delete().await,
            failed => failed.and(lock.release().await.map(drop)),
        }
    }

    async fn remove(&mut self, host: &Cluster) -> Result<()> {
        let (ui, app) = (&self.store.session.ui, &self.record.app);
        let deadline = Instant::now() + self.patience;
        for group in deletion_order(Leftover::pruned(self.objects), &self.store.types.configured) {
            let deletes = group
                .objects
                .iter()
                .map(async |it| marks::delete(host, app, it).await.map(|()| *it));
            in_parallel(ui, "Deleting", deletes, |it| {
                self.report.removed(it?, "deleted")
            })
            .await?;
            self.going.extend(group.objects);
            if group.is_awaited {
                self.wait_until_gone(deadline).await?;
            }
        }
        self.wait_until_gone(deadline).await?;
        for Leftover { stored, fate } in self.objects {
            if let Fate::Kept(reason) = fate {
                marks::release(host, app, stored).await?;
                self.report.kept(stored, reason)?;
            }
        }
        Ok(())
    }

    async fn wait_until_gone(&mut self, deadline: Instant) -> Result<()> {
        let progress = self.store.session.ui.progress(
            "Waiting for the copies to go",
            Some(self.going.len() as u64),
        );
        let mut cause = String::new();
        let are_gone = wait_until(
            deadline.saturating_duration_since(Instant::now()),
            async || {
                while let Some(last) = self.going.last() {
                    let api = self
                        .store
                        .host
                        .api(&last.resource, last.metadata.namespace.as_str());
                    let found = api.get::<FederatedObject>(&last.metadata.name).await?;
                    if let Some(object) = found.filter(|it| it.metadata.uid == last.metadata.uid) {
                        let why = object
                            .propagation()
                            .map_or("the controller has not removed its copies", |it| {
                                &it.message
                            });
                        cause = format!("{} ({why})", last.title());
                        return Ok(false);
                    }
                    self.going.pop();
                    progress.inc(1);
                }
                Ok(true)
            },
        );
        ensure!(
            are_gone.await?,
            "not gone after {}: {cause}; the same command will do the rest",
            GoDuration(self.patience)
        );
        Ok(())
    }
}
