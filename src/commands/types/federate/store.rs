//! Puts federated objects in the host, once everything that can be checked has been.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value, json};

use super::{Args, Product, Types, doubtful_placement::DoubtfulPlacement};
use crate::{
    api::{Meta, Object, ObjectKey, Partial, config::Config, kinds, type_config::FederatedType},
    cluster::{Cluster, Ignored},
    commands::{Session, types::enabling::Enabling},
    plan::wrapping::{KnownType, enabling, labels},
};

const PARALLEL_WRITES: usize = 8;
const ATTEMPTS: usize = 5;

/// What becomes of a federated object that is already there.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    KeepTemplate,
    Update,
}

#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Created,
    Updated,
    Unchanged,
}

pub struct Store<'a> {
    pub args: &'a Args,
    pub session: &'a Session,
    pub host: &'a Cluster,
    pub config: Config,
    pub types: &'a Types,
    pub existing: Existing,
}

impl Product {
    fn key(&self) -> ObjectKey {
        let field = |name: &str| self.object["metadata"][name].as_str().unwrap_or_default();
        ObjectKey::new(
            if self.resource.namespaced {
                field("namespace")
            } else {
                ""
            },
            field("name"),
        )
    }

    fn label(&self) -> String {
        format!("{} \"{}\"", self.resource.kind, self.key())
    }

    fn is_namespace(&self) -> bool {
        self.resource.kind == "FederatedNamespace"
    }
}

impl Store<'_> {
    /// `crds` define types that the host need not serve itself.
    pub async fn all(&self, products: Vec<Product>, crds: &[Value]) -> Result<()> {
        let (session, host) = (self.session, self.host);
        let products = in_writing_order(products);
        let enablings = self.enablings(&products, crds).await?;
        let namespaces = self.missing_namespaces(&products).await?;
        let can_rehearse = |product: &Product| {
            !namespaces.contains(&product.key().namespace)
                && !enablings
                    .iter()
                    .any(|enabling| enabling.kind.federated.is(&product.resource))
        };
        let mut outcomes = Vec::new();
        // No doubt is found if the user may not list the members.
        let members = session.members(host).await.ok();
        let members: Option<Vec<_>> =
            members.map(|all| all.into_iter().map(|it| it.metadata).collect());
        let doubt = |product: &Product| self.doubt(product, members.as_deref()?);
        let rehearse = async |product| {
            if can_rehearse(product) {
                self.put(product, doubt(product).as_ref(), true).await
            } else {
                Ok(Stored::Created)
            }
        };
        self.in_parallel("Checking", products.iter().map(rehearse), |outcome| {
            outcomes.push(outcome)
        })
        .await?;
        let doubts: BTreeSet<_> = products
            .iter()
            .filter_map(doubt)
            .map(|doubt| doubt.what)
            .collect();
        doubts.iter().for_each(|what| session.ui.warn(what));
        self.warn_of_what_will_not_arrive(&products).await;

        for enabling in &enablings {
            enabling.carry_out(session, host, &self.config).await?;
        }
        for name in &namespaces {
            let namespace = Object::<_>::new(&kinds::NAMESPACE, Meta::named("", name), json!({}));
            host.api(&kinds::NAMESPACE, None)
                .dry_run(session.flags.dry_run)
                .create::<Ignored>(&namespace)
                .await?;
            self.tell(format!(
                "Successfully created Namespace {name:?} in the host, to hold its federated objects"
            ));
        }
        let writes = products
            .iter()
            .zip(outcomes)
            .map(async |(product, rehearsed)| {
                let settled = session.flags.dry_run || rehearsed == Stored::Unchanged;
                Ok((
                    product,
                    if settled {
                        rehearsed
                    } else {
                        self.put(product, doubt(product).as_ref(), false).await?
                    },
                ))
            });
        let written = self
            .in_parallel("Federating", writes, |(product, outcome)| {
                self.report(product, outcome)
            })
            .await;
        written.context("stopped part of the way; the same command will do the rest")
    }

    /// What looks mistyped in the placement that the flags or a file state for an object.
    fn doubt<'a>(&self, product: &Product, members: &'a [Meta]) -> Option<DoubtfulPlacement<'a>> {
        let selector_name = match product.wrapped_as {
            Some(_) => self.args.placement().map(|_| "--cluster-selector")?,
            None => product
                .resource
                .kind
                .starts_with("Federated")
                .then_some("spec.placement.clusterSelector")?,
        };
        DoubtfulPlacement::find(&product.object["spec"]["placement"], members, selector_name)
    }

    async fn in_parallel<T>(
        &self,
        doing: &str,
        work: impl ExactSizeIterator<Item = impl Future<Output = Result<T>>>,
        mut done: impl FnMut(T),
    ) -> Result<()> {
        let progress = self.session.ui.progress(doing, Some(work.len() as u64));
        let mut results = stream::iter(work).buffered(PARALLEL_WRITES);
        while let Some(result) = results.try_next().await? {
            done(result);
            progress.inc(1);
        }
        Ok(())
    }

    /// The types that must be enabled first.
    async fn enablings(&self, products: &[Product], crds: &[Value]) -> Result<Vec<Enabling>> {
        let mut missing = BTreeMap::new();
        for product in products {
            missing.extend(
                self.unconfigured_type(product)?
                    .map(|kind| (kind.name(), kind)),
            );
        }
        if !missing.is_empty() && !self.args.enable_type {
            let names: Vec<_> = missing.into_keys().collect();
            let or_skip = if self.args.contents {
                ", or leave types out with --skip-api-resources"
            } else {
                ""
            };
            bail!(
                "not enabled for federation: {}; add --enable-type{or_skip}",
                names.join(", ")
            );
        }
        let (mut enablings, mut configured) = (Vec::new(), self.types.configured.clone());
        for (name, kind) in missing {
            enabling::check(&kind, &configured)?;
            configured.push(kind.clone());
            let target = self
                .types
                .catalog
                .of_kind(&kind.target.group, &kind.target.kind)
                .context("the type is unknown")?;
            let crd = crds.iter().find(|crd| crd["metadata"]["name"] == *name);
            let enabling = Enabling::new(self.host, &self.types.catalog, kind, target, crd).await?;
            enabling
                .rehearse(self.session, self.host, &self.config)
                .await?;
            enablings.push(enabling);
        }
        Ok(enablings)
    }

    fn unconfigured_type(&self, product: &Product) -> Result<Option<FederatedType>> {
        let Types {
            catalog,
            configured,
        } = self.types;
        let resource = &product.resource;
        if configured.iter().any(|kind| kind.federated.is(resource)) {
            return Ok(None);
        }
        if let Some(kind) = &product.wrapped_as {
            return Ok(Some(kind.clone()));
        }
        let target = resource
            .kind
            .strip_prefix("Federated")
            .and_then(|kind| catalog.resolve(kind, None).ok());
        let kind = target.map(
            |KnownType {
                 resource: target, ..
             }| { FederatedType::wrapping(target, &resource.group, &resource.version) },
        );
        ensure!(
            kind.is_some() || catalog.of_kind(&resource.group, &resource.kind).is_some(),
            "the host has no type {} in {}; enable it, or run `kubefedctl init` to upgrade the control plane",
            resource.kind,
            resource.api_version()
        );
        Ok(kind)
    }

    /// A federated object needs its namespace in the host. Those that the input itself federates will be created.
    async fn missing_namespaces(&self, products: &[Product]) -> Result<BTreeSet<String>> {
        let mut missing = BTreeSet::new();
        for name in namespaces_of(products.iter()) {
            // A user who may not read namespaces learns of a missing one from the rehearsal.
            if let Ok(None) = self
                .host
                .api(&kinds::NAMESPACE, None)
                .metadata_only()
                .get::<Ignored>(&name)
                .await
            {
                ensure!(
                    products
                        .iter()
                        .any(|product| product.is_namespace() && product.key().name == name),
                    "the host has no namespace {name:?}; add the Namespace to the input, or run `kubectl create namespace {name}`"
                );
                missing.insert(name);
            }
        }
        Ok(missing)
    }

    async fn warn_of_what_will_not_arrive(&self, products: &[Product]) {
        let (ui, configured) = (&self.session.ui, &self.types.configured);
        for kind in configured.iter().filter(|kind| !kind.enabled) {
            if products
                .iter()
                .any(|product| product.resource.is(&kind.federated))
            {
                ui.warn(format_args!(
                    "propagation of {0} is disabled; run `kubefedctl enable {0}`",
                    kind.name()
                ));
            }
        }
        let namespaces = namespaces_of(
            products
                .iter()
                .filter(|product| product.resource.kind.starts_with("Federated")),
        );
        if let Some(only) = self
            .config
            .spec
            .confinement(self.session.system_namespace())
        {
            for name in namespaces.iter().filter(|name| *name != only) {
                ui.warn(format_args!(
                    "nothing in namespace {name:?} is propagated: this control plane serves only {only:?}"
                ));
            }
            return;
        }
        let wrapper = self
            .types
            .config_of(&kinds::NAMESPACE)
            .cloned()
            .unwrap_or_else(|| super::by_default(&kinds::NAMESPACE));
        for name in namespaces {
            let comes_along = products
                .iter()
                .any(|product| product.is_namespace() && product.key().name == name);
            if !comes_along
                && matches!(
                    self.host
                        .api(&wrapper.federated, name.as_str())
                        .get::<Ignored>(&name)
                        .await,
                    Ok(None)
                )
            {
                ui.warn(format_args!(
                    "namespace {name:?} is not federated, so nothing in it is propagated; run `kubefedctl federate namespace {name}`"
                ));
            }
        }
    }

    async fn put(
        &self,
        product: &Product,
        doubt: Option<&DoubtfulPlacement<'_>>,
        dry_run: bool,
    ) -> Result<Stored> {
        let key = product.key();
        let objects = self
            .host
            .api(&product.resource, key.namespace.as_str())
            .dry_run(dry_run);
        let attempt = async || -> Result<Stored> {
            let Some(stored): Option<Value> = objects.get(&key.name).await? else {
                let mut object = product.object.clone();
                // An export names the object that it was taken from, and owners for whose lack it would be deleted.
                if let Some(metadata) = object["metadata"].as_object_mut() {
                    metadata.remove("resourceVersion");
                    metadata
                        .remove("uid")
                        .and_then(|_| metadata.remove("ownerReferences"));
                }
                objects.create::<Ignored>(&object).await?;
                return Ok(Stored::Created);
            };
            ensure!(
                !crate::api::decode::<Partial>(&stored)?
                    .metadata
                    .is_terminating(),
                "it is being deleted; try again once it is gone"
            );
            let updated = self.updated(&stored, product);
            if let Some(doubt) =
                doubt.filter(|_| updated["spec"]["placement"] != stored["spec"]["placement"])
            {
                doubt.refuse_to_take_copies_from(&stored)?;
            }
            // The server may default or prune the update into what it already has.
            if updated == stored
                || same_content(&objects.replace(&key.name, &updated).await?, &stored)
            {
                return Ok(Stored::Unchanged);
            }
            Ok(Stored::Updated)
        };
        let lost_race = |error: &anyhow::Error| {
            error.downcast_ref().and_then(crate::cluster::Error::code) == Some(409)
        };
        let mut outcome = attempt().await;
        for _ in 1..ATTEMPTS {
            if outcome.as_ref().is_err_and(lost_race) {
                outcome = attempt().await;
            }
        }
        outcome.with_context(|| format!("cannot store {}", product.label()))
    }

    /// The stored object, with what the user has now stated. Its placement and overrides are otherwise its own.
    fn updated(&self, stored: &Value, product: &Product) -> Value {
        let (mut updated, wanted) = (stored.clone(), &product.object);
        let is_wrapped = product.wrapped_as.is_some();
        if !product.is_federated() {
            updated = Map::from_iter(
                content(wanted).map(|(field, value)| (field.clone(), value.clone())),
            )
            .into();
            updated["metadata"] = stored["metadata"].clone();
        }
        for (field, value) in wanted["spec"].as_object().into_iter().flatten() {
            let stated = match field.as_str() {
                "placement" if is_wrapped => self.args.placement().is_some(),
                _ => self.existing == Existing::Update,
            };
            if stated {
                updated["spec"][field] = value.clone();
            }
        }
        if self.args.copy_labels && product.is_federated() {
            labels::follow_template(stored, &mut updated);
        }
        // A wrapped object's labels are its template's, which has not always been replaced.
        let maps: &[_] = if is_wrapped {
            &["annotations"]
        } else {
            &["labels", "annotations"]
        };
        for map in maps {
            for (key, value) in wanted["metadata"][map].as_object().into_iter().flatten() {
                // What wrapping adds is a default, which the user may have overruled.
                if !is_wrapped || stored["metadata"][map].get(key).is_none() {
                    updated["metadata"][map][key] = value.clone();
                }
            }
        }
        updated
    }

    fn report(&self, product: &Product, outcome: Stored) {
        let label = product.label();
        let source = product
            .wrapped_as
            .as_ref()
            .map(|kind| format!(" from {}", kind.target.kind))
            .unwrap_or_default();
        self.tell(match (outcome, self.existing) {
            (Stored::Created, _) => format!("Successfully created {label}{source}"),
            (Stored::Updated, Existing::Update) => format!("Successfully updated {label}{source}"),
            (Stored::Updated, Existing::KeepTemplate) => {
                format!("Successfully updated {label}, but for its template")
            }
            (Stored::Unchanged, Existing::Update) => format!("{label} is unchanged"),
            (Stored::Unchanged, Existing::KeepTemplate) => {
                format!("{label} already exists, and is left as it is")
            }
        });
    }

    fn tell(&self, line: String) {
        self.session.ui.note(format_args!(
            "{line}{}",
            if self.session.flags.dry_run {
                " (dry run)"
            } else {
                ""
            }
        ));
    }
}

/// What is stated beside the metadata: the spec, or for a Domain its own fields.
fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| !["metadata", "status"].contains(&field.as_str()))
}

fn same_content(one: &Value, other: &Value) -> bool {
    content(one).eq(content(other))
        && ["labels", "annotations"]
            .iter()
            .all(|map| one["metadata"][map] == other["metadata"][map])
}

fn namespaces_of<'a>(products: impl Iterator<Item = &'a Product>) -> BTreeSet<String> {
    products
        .map(|product| product.key().namespace)
        .filter(|namespace| !namespace.is_empty())
        .collect()
}

/// Namespaces go first. Of an object that is given twice the last counts, as with kubectl.
fn in_writing_order(mut products: Vec<Product>) -> Vec<Product> {
    let mut seen = BTreeSet::new();
    products.reverse();
    products.retain(|product| seen.insert((product.resource.to_string(), product.key())));
    products.reverse();
    products.sort_by_key(|product| !product.is_namespace());
    products
}
