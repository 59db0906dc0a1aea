//! The types and namespaces that the host needs before it can hold an input.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    known_types::{Types, by_default},
    store::Store,
};
use crate::{
    api::{Meta, Object, kinds, type_config::FederatedType},
    client::{Session, session::is_forbidden, types::enabling::Enabling},
    cluster::Ignored,
    plan::wrapping::{KnownType, Product, enabling},
};

#[derive(Default)]
pub struct Groundwork {
    enablings: Vec<Enabling>,
    namespaces: BTreeSet<String>,
}

impl Groundwork {
    pub fn is_empty(&self) -> bool {
        self.enablings.is_empty() && self.namespaces.is_empty()
    }

    pub fn types(&self) -> impl Iterator<Item = &FederatedType> {
        self.enablings.iter().map(|enabling| &enabling.kind)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.namespaces.iter()
    }

    /// Whether the host can be asked about an object before this is done.
    pub(super) fn can_do_without(&self, product: &Product) -> bool {
        !self.namespaces.contains(&product.key().namespace)
            && !self
                .types()
                .any(|kind| kind.federated.is(&product.resource))
    }
}

impl Store<'_> {
    /// The types that must be enabled first, by name.
    pub fn missing_types(&self, products: &[Product]) -> Result<BTreeMap<String, FederatedType>> {
        let mut missing = BTreeMap::new();
        for product in products {
            missing.extend(
                self.unconfigured_type(product)?
                    .map(|kind| (kind.name(), kind)),
            );
        }
        Ok(missing)
    }

    fn unconfigured_type(&self, product: &Product) -> Result<Option<FederatedType>> {
        let Types {
            catalog,
            configured,
        } = &self.types;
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

    /// Those of these namespaces that the host lacks.
    pub async fn missing_namespaces(&self, mut namespaces: BTreeSet<String>) -> BTreeSet<String> {
        let api = self.host.api(&kinds::NAMESPACE, None).metadata_only();
        for name in namespaces.clone() {
            // A user who may not read namespaces learns of a missing one from the rehearsal.
            if !matches!(api.get::<Ignored>(&name).await, Ok(None)) {
                namespaces.remove(&name);
            }
        }
        namespaces
    }

    /// Has the host check what it takes to enable these types. `crds` define types that it need not serve itself.
    pub async fn groundwork(
        &self,
        types: BTreeMap<String, FederatedType>,
        namespaces: BTreeSet<String>,
        crds: &[Value],
    ) -> Result<Groundwork> {
        let (mut enablings, mut configured) = (Vec::new(), self.types.configured.clone());
        for (name, kind) in types {
            enabling::check(&kind, &configured)?;
            configured.push(kind.clone());
            let catalog = &self.types.catalog;
            let target = catalog
                .of_kind(&kind.target.group, &kind.target.kind)
                .context("the type is unknown")?;
            let crd = crds.iter().find(|crd| crd["metadata"]["name"] == *name);
            let rehearsed = async {
                let enabling = Enabling::new(self.host, catalog, kind, target, crd).await?;
                self.excused(
                    enabling
                        .rehearse(self.session, self.host, &self.config)
                        .await,
                )?;
                anyhow::Ok(enabling)
            };
            match rehearsed.await {
                Err(error) if is_forbidden(&error) => bail!(
                    "{name} is not enabled for federation, and you may not enable it: {error:#}; ask an administrator to run `kubefedctl enable {name}`"
                ),
                enabling => enablings.push(enabling?),
            }
        }
        Ok(Groundwork {
            enablings,
            namespaces,
        })
    }

    pub async fn lay(&self, groundwork: &Groundwork, session: &Session) -> Result<()> {
        for enabling in &groundwork.enablings {
            enabling.carry_out(session, self.host, &self.config).await?;
        }
        let api = self
            .host
            .api(&kinds::NAMESPACE, None)
            .dry_run(session.options.dry_run);
        for name in &groundwork.namespaces {
            let namespace = Object::<_>::new(&kinds::NAMESPACE, Meta::named("", name), json!({}));
            match api.create::<Ignored>(&namespace).await {
                Err(error) if error.is_already_exists() => continue,
                created => created?,
            };
            session.ui.note(format_args!(
                "{} Namespace {name:?} in the host, to hold its federated objects",
                if session.options.dry_run {
                    "Would create"
                } else {
                    "Successfully created"
                }
            ));
        }
        Ok(())
    }

    pub async fn warn_of_what_will_not_arrive(&self, products: &[Product]) {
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
        let namespaces = Product::namespaces(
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
            .unwrap_or_else(|| by_default(&kinds::NAMESPACE));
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
}
