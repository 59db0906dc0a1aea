//! Puts objects in the host, once the host has checked them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::{
    doubtful_placement::DoubtfulPlacement, faults::Faults, groundwork::Groundwork,
    known_types::Types,
};
use crate::{
    api::{Meta, config::Config, decode, names},
    client::{Session, session::is_forbidden},
    cluster::{self, Api, Cluster, Ignored},
    commands::Ui,
    plan::wrapping::{Product, everywhere, same_content},
};

const AT_ONCE: usize = 8;
const ATTEMPTS: usize = 5;

/// What to store, given what is stored. It is asked again if that changes meanwhile.
pub type Merge<'a> = dyn Fn(&Product, Option<&Value>) -> Result<Value> + 'a;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Created,
    Configured,
    Unchanged,
}

/// One object, before and after.
pub struct Write {
    pub product: Product,
    pub stored: Option<Value>,
    pub merged: Value,
    pub outcome: Outcome,
}

pub struct Store<'a> {
    pub session: &'a Session,
    pub host: &'a Cluster,
    pub config: Config,
    pub types: Types,
    /// Absent if the user may not list them.
    pub members: Option<Vec<Meta>>,
    /// A preview may be run by someone who can only read, and so cannot have a write checked.
    pub is_preview: bool,
}

impl Store<'_> {
    /// Works out each write, and has the host check it where it can.
    pub async fn rehearse(
        &self,
        objects: Vec<(Product, Option<Value>)>,
        groundwork: &Groundwork,
        merge: &Merge<'_>,
        faults: &mut Faults,
    ) -> Result<Vec<Write>> {
        let rehearsals = objects.into_iter().map(async |(product, stored)| {
            let mut write = self.plan(product, stored, merge)?;
            if groundwork.can_do_without(&write.product) {
                let api = self.api(self.host, &write).dry_run(true);
                self.excused(self.put(&api, &mut write, merge, true).await)?;
            }
            Ok(write)
        });
        let mut writes = Vec::new();
        in_parallel(
            &self.session.ui,
            "Checking",
            rehearsals,
            |write| match write {
                Ok(write) => {
                    writes.push(write);
                    Ok(())
                }
                Err(fault) => faults.add(fault),
            },
        )
        .await?;
        faults.check()?;

        let doubts = writes.iter().filter_map(|write| self.doubt(&write.product));
        for doubt in BTreeSet::from_iter(doubts.map(|doubt| doubt.what)) {
            self.session.ui.warn(doubt);
        }
        Ok(writes)
    }

    /// Carries out these writes, in no order. `done` hears of each, in theirs.
    pub async fn write(
        &self,
        host: &Cluster,
        writes: &mut [Write],
        merge: &Merge<'_>,
        mut done: impl FnMut(&Write) -> Result<()>,
    ) -> Result<()> {
        let work = writes.iter_mut().map(async |write| {
            if !self.session.options.dry_run {
                self.put(&self.api(host, write), write, merge, false)
                    .await?;
            }
            Ok(&*write)
        });
        let written = in_parallel(&self.session.ui, "Storing", work, |write| done(write?)).await;
        written.context("stopped part of the way; the same command will do the rest")
    }

    /// Passes over the refusal of a rehearsal that a preview has no right to.
    pub fn excused(&self, rehearsal: Result<()>) -> Result<()> {
        match rehearsal {
            Err(error) if self.is_preview && is_forbidden(&error) => Ok(()),
            other => other,
        }
    }

    fn api(&self, host: &Cluster, write: &Write) -> Api {
        host.api(
            &write.product.resource,
            write.product.key().namespace.as_str(),
        )
    }

    fn plan(&self, product: Product, stored: Option<Value>, merge: &Merge<'_>) -> Result<Write> {
        let checked = merge(&product, stored.as_ref()).and_then(|merged| {
            let moved = stored
                .as_ref()
                .filter(|it| it["spec"]["placement"] != merged["spec"]["placement"]);
            if let Some((stored, doubt)) = moved.zip(self.doubt(&product)) {
                doubt.refuse_to_take_copies_from(stored)?;
            }
            Ok(merged)
        });
        let merged = checked.with_context(|| cannot_store(&product))?;
        let outcome = match &stored {
            Some(stored) if *stored == merged => Outcome::Unchanged,
            _ if merged["metadata"]["resourceVersion"].is_null() => Outcome::Created,
            _ => Outcome::Configured,
        };
        Ok(Write {
            product,
            stored,
            merged,
            outcome,
        })
    }

    /// What looks mistyped in the placement that the flags or a file state for an object.
    fn doubt(&self, product: &Product) -> Option<DoubtfulPlacement<'_>> {
        let placement = &product.object["spec"]["placement"];
        let selector_name = match product.wrapped_as {
            _ if !product.is_federated() => return None,
            Some(_) if *placement == everywhere() => return None,
            Some(_) => "--cluster-selector",
            None => "spec.placement.clusterSelector",
        };
        DoubtfulPlacement::find(placement, self.members.as_deref()?, selector_name)
    }

    /// Sends a write, and plans it anew if the object has changed meanwhile.
    async fn put(
        &self,
        api: &Api,
        write: &mut Write,
        merge: &Merge<'_>,
        is_rehearsal: bool,
    ) -> Result<()> {
        let mut retries = 1..ATTEMPTS;
        loop {
            match send(api, write, is_rehearsal).await {
                Err(error) if is_overtaken(&error, write) && retries.next().is_some() => {
                    let stored = api.get(&write.product.key().name).await?;
                    *write = self.plan(write.product.clone(), stored, merge)?;
                }
                sent => return sent.with_context(|| cannot_store(&write.product)),
            }
        }
    }
}

fn cannot_store(product: &Product) -> String {
    match &product.origin {
        Some(origin) => format!("{origin}: cannot store {}", product.label()),
        None => format!("cannot store {}", product.label()),
    }
}

fn is_overtaken(error: &cluster::Error, write: &Write) -> bool {
    error.code() == Some(409) || (error.is_not_found() && write.stored.is_some())
}

async fn send(api: &Api, write: &mut Write, is_rehearsal: bool) -> Result<(), cluster::Error> {
    let name = write.product.key().name;
    match (write.outcome, &write.stored) {
        (Outcome::Unchanged, _) => {}
        (Outcome::Configured, Some(stored)) => {
            // The server may default or prune the update into what it already has.
            if same_content(&api.replace(&name, &write.merged).await?, stored) {
                write.outcome = Outcome::Unchanged;
            }
        }
        // It was pruned, and waits for its copies to go. They stay, for the object that takes its place.
        (_, Some(pruned)) => {
            let mut metadata: Meta = decode(&pruned["metadata"]).unwrap_or_default();
            metadata.finalizers.retain(|it| it != names::SYNC_FINALIZER);
            let release = json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": metadata.finalizers}});
            api.merge::<Ignored>(&name, &release).await?;
            if !is_rehearsal {
                api.create::<Ignored>(&write.merged).await?;
            }
        }
        (_, None) => drop(api.create::<Ignored>(&write.merged).await?),
    }
    Ok(())
}

/// Runs a few at a time under a progress bar, and hands over the results in order.
pub async fn in_parallel<T>(
    ui: &Ui,
    doing: &str,
    work: impl ExactSizeIterator<Item = impl Future<Output = Result<T>>>,
    mut done: impl FnMut(Result<T>) -> Result<()>,
) -> Result<()> {
    let progress = ui.progress(doing, Some(work.len() as u64));
    let mut results = stream::iter(work).buffered(AT_ONCE);
    while let Some(result) = results.next().await {
        done(result)?;
        progress.inc(1);
    }
    Ok(())
}

/// Of an object that is given twice the last counts, as with kubectl.
pub fn last_of_each(mut products: Vec<Product>) -> Vec<Product> {
    let mut seen = BTreeSet::new();
    products.reverse();
    products.retain(|product| seen.insert(product.id()));
    products.reverse();
    products
}
