//! Everything that one apply would do, worked out and checked before the first write.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use serde_json::{Map, Value};

use super::{
    guards::{self, Guarded},
    inventory::take_inventory,
    policies::policies_after,
    recovery::recover,
    slips, variants,
};
use crate::{
    api::{
        Meta, Resource,
        application::{MovedWithApp, Record},
        kinds,
        type_config::FederatedType,
    },
    client::rendering::{self, PipeGuard, Surroundings, render_chart},
    client::storing::{
        Converter, Faults, Input, Outcome, Prerequisites, Store, Write, Writer, last_of_each,
    },
    plan::{
        application::{
            Fate, Inventory, Leftover, Pruning, Release, Request, Stated, Stored, WhyKept,
            add_second_runs, check_namespace, keep_dropped, leftovers,
        },
        wrapping::{InputObject, wrap},
    },
};

/// An application must not join, unjoin or reconfigure, least of all by a prune.
const CONTROL_PLANE_KINDS: [Resource; 3] = [kinds::MEMBER, kinds::CONFIG, kinds::TYPE_CONFIG];

/// What the user has chosen for an apply, or for its preview.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub placement: Stated,
    pub pruning: Pruning,
    /// Whether the user has agreed beforehand to a prune that replaces the whole application.
    pub yes: bool,
    /// Whether objects are meant to lie outside the application's namespace.
    pub other_namespaces: bool,
    pub rendering: rendering::Options,
}

/// One apply, ready to be carried out or shown.
pub struct Prepared {
    pub prerequisites: Prerequisites,
    /// The FederatedNamespaces that the input needs and lacks. They belong to no application, since others may come to
    /// share them.
    pub namespaces: Vec<Write>,
    pub release: Release,
    /// In the order of their turns.
    pub writes: Vec<Write>,
    pub leftovers: Vec<Leftover>,
    /// What an earlier prune has deleted, and may still have copies. Empty unless this apply prunes too.
    pub going: Vec<Stored>,
    /// Whether what is pruned takes its data along.
    pub deletes_data: bool,
    /// Those that are enabled, and those that will be.
    pub types: Vec<FederatedType>,
    pub(super) guarded: Guarded,
    /// What it leaves on the objects that it changes, if a rollout is to know who has applied them.
    pub(super) signature: Option<String>,
    /// It covers all that the application has, and all that it is to get.
    pub record: Record,
}

impl Prepared {
    /// `faults` are those that were found in reading the input.
    pub async fn new(
        store: &mut Store<'_>,
        input: &Input,
        choices: &Choices,
        record: &Record,
        mut faults: Faults,
    ) -> Result<Self> {
        let surroundings = Surroundings {
            session: store.session,
            host: Some(store.host),
            members: &[],
            types: &store.types,
            record,
            placement: choices.placement.or_remembered(record),
        };
        let rendered = render_chart(&surroundings, &choices.rendering, input)
            .boxed()
            .await?;
        let input = rendered.as_ref().map_or(input, |rendered| &rendered.input);
        store.types.learn(store.session, store.host, input).await?;
        let store = &*store;
        let mut objects = convert(store, input, &record.app.namespace, &mut faults)?;
        let namespaces = new_federated_namespaces(store, &objects).await?;
        let all = [&objects[..], &namespaces].concat();
        let mut needed = InputObject::namespaces(all.iter());
        needed.insert(record.app.namespace.clone());
        let missing = Prerequisites::missing_namespaces(store.host, needed).await;
        let prerequisites = Prerequisites::rehearse(store, &all, missing, &input.crds).await?;
        let mut types = store.types.configured.clone();
        types.extend(prerequisites.types().cloned());

        add_second_runs(&mut objects, &types);
        let record = &recover(store, record, &objects, &choices.placement).await?;
        let inventory = take_inventory(store, record, &objects).await?;
        let mut record = record.clone();
        let parts = inventory.owned_by(&record);
        let moves = Vec::from_iter(parts.filter_map(|part| MovedWithApp::on(&part.metadata)));
        record.memory.follow_moves(moves);
        let record = &record;
        variants::check_recipients(store, input, &mut faults)?;
        variants::require_room(store, &objects).await?;
        let pipe_guard = PipeGuard {
            store,
            app: &record.app,
            placement: choices.placement.or_remembered(record),
            options: &choices.rendering,
        };
        let checked = pipe_guard.check(input, &mut objects, &inventory, &mut faults);
        checked.boxed().await?;
        let members = store.members.as_deref();
        let dropped = keep_dropped(
            &mut objects,
            record,
            &inventory,
            &types,
            members,
            choices.pruning,
        )?;
        let mut leftovers = leftovers(record, &inventory, &objects, &types, choices.pruning);
        let (policies, sees_all_policies) =
            policies_after(store.host, &objects, &leftovers).await?;
        let request = Request {
            record,
            stated: &choices.placement,
            objects: &objects,
            types: &types,
            inventory: &inventory,
            policies: &policies,
            sees_all_policies,
            members: store.members.as_deref().unwrap_or_default(),
            changes_secrets: choices.rendering.change_secrets,
            pending_prunes: &Leftover::digest_of_pruned(&leftovers),
            now: crate::api::clock::now(),
        };
        let mut release = Release::plan(&request);
        if let Some(rendered) = &rendered {
            release.memory.capabilities = rendered.capabilities.clone();
        }
        for fault in std::mem::take(&mut release.faults) {
            faults.add(fault)?;
        }

        let writes = rehearse(store, &request, &release, &prerequisites, &mut faults).await?;
        ensure!(
            !writes.is_empty(),
            "the input holds nothing but hooks that do not run now"
        );
        let namespaces = Vec::from_iter(namespaces.into_iter().map(|object| (object, None)));
        let namespaces = Self::namespace_writer(store)
            .rehearse(namespaces, &prerequisites, &mut faults)
            .await?;
        rehearse_prunes(store, &leftovers).await?;
        if !choices.other_namespaces {
            slips::refuse_stray_namespaces(store, &request)?;
        }
        slips::warn_of_members_left(store, &request, &writes);
        let guarded = guards::check(store, &request, &writes, &mut leftovers).await?;
        slips::confirm_replacement(store, &request, &leftovers, choices.yes)?;
        store.warn_of_what_will_not_arrive(&all).await;
        variants::tell_of_changes(store, input, &objects, record, &inventory, &dropped);
        for (object, reason) in &release.skipped {
            store
                .session
                .note(format_args!("{object} is skipped: {reason}"));
        }
        Ok(Self {
            record: covering(record, &inventory, &writes),
            going: still_going(&request, choices.pruning),
            guarded,
            signature: None,
            prerequisites,
            namespaces,
            release,
            writes,
            leftovers,
            deletes_data: choices.pruning == Pruning::All,
            types,
        })
    }

    /// For [`Self::namespaces`]: one that someone else has made meanwhile stays as it is.
    pub fn namespace_writer<'a>(store: &'a Store<'a>) -> Writer<'a> {
        fn keep(object: &InputObject, stored: Option<&Value>) -> Result<Value> {
            Ok(stored.cloned().unwrap_or_else(|| object.as_new()))
        }
        Writer {
            store,
            merge: &keep,
        }
    }

    pub fn pruned(&self) -> impl Iterator<Item = &Stored> {
        Leftover::pruned(&self.leftovers)
    }

    /// The input is given the placements that it is to have once these are gone.
    pub fn pruned_propagation_policies(&self) -> impl Iterator<Item = &Stored> {
        self.pruned()
            .filter(|stored| places_objects(&stored.resource))
    }

    /// The rollout policies that have left the input, and go only once the release is through.
    pub fn governing(&self) -> impl Iterator<Item = &Stored> {
        let all = self.leftovers.iter();
        all.filter(|leftover| leftover.fate == Fate::Kept(WhyKept::GovernsTheRelease))
            .map(|leftover| &leftover.stored)
    }

    /// The leftovers that the input would otherwise wait for.
    pub fn to_retire(&self) -> impl Iterator<Item = &Stored> {
        self.leftovers
            .iter()
            .map(|leftover| &leftover.stored)
            .filter(|stored| self.release.would_wait_for(stored))
    }

    /// Whether anything is to be written before the prunes.
    pub fn has_writes(&self) -> bool {
        let mut writes = self.namespaces.iter().chain(&self.writes);
        writes.any(|write| write.outcome != Outcome::Unchanged)
            || self.to_retire().next().is_some()
            || !self.prerequisites.is_empty()
    }
}

fn convert(
    store: &Store,
    input: &Input,
    namespace: &str,
    faults: &mut Faults,
) -> Result<Vec<InputObject>> {
    let mut objects = Vec::new();
    let converter = Converter::new(store.session, &store.types, Some(namespace), None);
    converter
        .for_an_application()
        .each(input, faults, &mut |object| {
            ensure!(
                !CONTROL_PLANE_KINDS
                    .iter()
                    .any(|kind| kind.is(&object.resource)),
                "{} is part of the control plane, and of no application; apply it with kubectl",
                object.label()
            );
            object.metadata()?;
            store.types.to_enable_for(&object)?;
            objects.push(object);
            Ok(())
        })?;
    Ok(last_of_each(objects))
}

/// A FederatedNamespace, in all members, for each namespace of the input that has none.
async fn new_federated_namespaces(
    store: &Store<'_>,
    objects: &[InputObject],
) -> Result<Vec<InputObject>> {
    if store.confinement().is_some() {
        return Ok(Vec::new());
    }
    let kind = store.namespace_type();
    let mut namespaces = Vec::new();
    for name in store.unfederated_namespaces(objects).await {
        let body = wrap(&kind, &Meta::named("", &name), Map::new(), None)?;
        namespaces.push(InputObject::wrapped(&kind, body));
    }
    Ok(namespaces)
}

fn still_going(request: &Request, pruning: Pruning) -> Vec<Stored> {
    if pruning == Pruning::Nothing {
        return Vec::new();
    }
    let comes_back = |stored: &Stored| request.objects.iter().any(|new| new.id() == stored.id());
    let all = request.inventory.going(request.record);
    all.filter(|stored| !comes_back(stored)).cloned().collect()
}

fn places_objects(resource: &Resource) -> bool {
    resource.is(&kinds::PROPAGATED_POLICY) || resource.is(&kinds::CLUSTER_PROPAGATED_POLICY)
}

async fn rehearse(
    store: &Store<'_>,
    request: &Request<'_>,
    release: &Release,
    prerequisites: &Prerequisites,
    faults: &mut Faults,
) -> Result<Vec<Write>> {
    let merge = |object: &InputObject, stored: Option<&Value>| {
        let merged = release.merge(object, stored)?;
        let placement = &merged["spec"]["placement"];
        let is_moved = stored.is_some_and(|stored| stored["spec"]["placement"] != *placement);
        if object.is_namespace() && is_moved {
            let name = object.key().name;
            check_namespace(
                &name,
                placement,
                request.members,
                request.record,
                request.inventory,
                request.objects,
            )?;
        }
        Ok(merged)
    };
    let with_stored =
        |object: &InputObject| (object.clone(), request.inventory.get(object).cloned());
    let objects = Vec::from_iter(release.objects.iter().map(with_stored));
    let writer = Writer {
        store,
        merge: &merge,
    };
    writer.rehearse(objects, prerequisites, faults).await
}

async fn rehearse_prunes(store: &Store<'_>, leftovers: &[Leftover]) -> Result<()> {
    let pruned = Vec::from_iter(Leftover::pruned(leftovers));
    let mut seen = BTreeSet::new();
    for stored in pruned {
        let namespace = stored.metadata.namespace.as_str();
        // Rights are given by type and namespace.
        if seen.insert((&stored.resource, namespace)) {
            let api = store.host.api(&stored.resource, namespace).dry_run(true);
            let deleted = api.delete(&stored.metadata).await.map(drop);
            store.excused(deleted.with_context(|| format!("cannot prune {}", stored.title())))?;
        }
    }
    Ok(())
}

fn covering(record: &Record, inventory: &Inventory, writes: &[Write]) -> Record {
    let keys: Vec<_> = writes
        .iter()
        .map(|write| (&write.object.resource, write.object.key()))
        .collect();
    let coming = keys
        .iter()
        .map(|(resource, key)| (*resource, key.namespace.as_str()));
    let owned = inventory
        .owned_by(record)
        .map(|stored| (&stored.resource, stored.metadata.namespace.as_str()));
    let mut covering = record.clone();
    covering.cover(coming.chain(owned));
    covering
}
