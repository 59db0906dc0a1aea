//! From what a user chose for `pause` or `resume` to objects of the host.

use anyhow::{Context, Result, ensure};

use crate::{
    api::{
        Meta, Partial, Resource, derived_name::federated_name, kinds, type_config::FederatedType,
    },
    client::{
        Session, applications::record::require_record, control_plane::ControlPlane, types::lookup,
    },
    cluster::Cluster,
};

/// Federated objects, or else members.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    /// A federated type or its target; without it, every type.
    pub kind: Option<String>,
    /// Objects of that type.
    pub names: Vec<String>,
    /// Without it, the context's for a name or an application, and else every namespace.
    pub namespace: Option<String>,
    /// The labels of the federated objects.
    pub selector: Option<String>,
    pub app: Option<String>,
    /// Says that no narrower choice was forgotten.
    pub all: bool,
    pub members: Vec<String>,
}

/// A federated object or a member, as it is stored.
#[derive(Clone)]
pub struct Target {
    pub kind: Resource,
    pub metadata: Meta,
}

impl Targets {
    pub(super) fn check(&self) -> Result<()> {
        let chooses_many =
            self.all || self.app.is_some() || self.namespace.is_some() || self.selector.is_some();
        ensure!(
            chooses_many || !self.names.is_empty() || !self.members.is_empty(),
            "nothing was chosen; give TYPE NAME, -n, -l, --app, --all or --cluster"
        );
        Ok(())
    }

    pub(super) async fn find(&self, session: &Session, host: &Cluster) -> Result<Vec<Target>> {
        let plane = ControlPlane::as_far_as_allowed(session, host).await?;
        let mut found = Vec::new();
        if !self.members.is_empty() {
            for name in &self.members {
                found.push(named(host, &kinds::MEMBER, session.system_namespace(), name).await?);
            }
            return Ok(found);
        }
        let kinds = self.kinds(session, host, &plane).await?;
        if self.names.is_empty() {
            found = self.matching(session, host, &plane, &kinds).await?;
        }
        for kind in &kinds {
            for name in &self.names {
                let namespace = match &self.namespace {
                    Some(namespace) => namespace,
                    None if kind.is_namespaces() => name,
                    None => host.default_namespace(),
                };
                found.push(named(host, &kind.federated, namespace, name).await?);
            }
        }
        ensure!(
            !found.is_empty() || self.all,
            "no federated object matches; check TYPE, -n and -l"
        );
        Ok(found)
    }

    async fn kinds(
        &self,
        session: &Session,
        host: &Cluster,
        plane: &ControlPlane,
    ) -> Result<Vec<FederatedType>> {
        if let Some(name) = &self.kind {
            return Ok(vec![lookup::federated_type(session, host, name).await?]);
        }
        let mut kinds = plane.types.clone();
        // A tenant may read their FederatedNamespace, and not write it.
        if plane.is_hidden() {
            kinds.retain(|kind| !kind.is_namespaces());
        }
        Ok(kinds)
    }

    /// The objects of the application, or those that the namespace and the selector choose.
    async fn matching(
        &self,
        session: &Session,
        host: &Cluster,
        plane: &ControlPlane,
        kinds: &[FederatedType],
    ) -> Result<Vec<Target>> {
        let record = match &self.app {
            Some(name) => Some(require_record(host, self.namespace.as_deref(), name).await?),
            None => None,
        };
        let record = record.as_ref();
        let namespace = match record {
            Some(record) => record.only_namespace(&plane.types),
            None => self.namespace.as_deref(),
        };
        let namespace = namespace.or(plane.config.spec.confinement(session.system_namespace()));
        let selector = match record {
            Some(record) => record.app.selector(),
            None => self.selector.clone().unwrap_or_default(),
        };
        // A tenant's objects are of the types that they may use.
        let skips_forbidden = plane.is_hidden() && namespace.is_some() && self.kind.is_none();

        let mut found = Vec::new();
        for FederatedType { federated, .. } in kinds {
            let is_in_reach = federated.namespaced || namespace.is_none();
            if !is_in_reach || record.is_some_and(|record| !record.has_kind(federated)) {
                continue;
            }
            let api = host
                .api(federated, namespace)
                .metadata_only()
                .labelled(&selector);
            let objects: Vec<Partial> = match api.list().await {
                Err(error) if error.is_forbidden() && skips_forbidden => continue,
                listed => listed?,
            };
            for Partial { metadata, .. } in objects {
                if record.is_none_or(|record| record.owns(federated, &metadata)) {
                    found.push(Target {
                        kind: federated.clone(),
                        metadata,
                    });
                }
            }
        }
        Ok(found)
    }
}

async fn named(host: &Cluster, kind: &Resource, namespace: &str, name: &str) -> Result<Target> {
    let api = host.api(kind, namespace).metadata_only();
    let object: Option<Partial> = api.get(&federated_name(name)).await?;
    let object = object.with_context(|| {
        let place = if kind.namespaced {
            format!(" in namespace {namespace:?}")
        } else {
            String::new()
        };
        format!(
            "there is no {} {name:?}{place}; `kubectl get {kind} -A` lists them",
            kind.kind
        )
    })?;
    Ok(Target {
        kind: kind.clone(),
        metadata: object.metadata,
    })
}
