//! Which federated objects a command is about.

use anyhow::{Result, anyhow};

use crate::{
    api::{
        Meta, ObjectKey, application::Record, derived_name::federated_name,
        type_config::FederatedType,
    },
    client::{
        Session,
        applications::record::require_record,
        control_plane::ControlPlane,
        host,
        types::lookup::{NotEnabled, federated_type},
    },
    cluster::Cluster,
    plan::{
        is_synced,
        preview::{Collection, Planned, Snapshot},
        wrapping::{labels, parse_selector},
    },
};

/// Federated objects, as a user names them.
#[derive(Clone, Default)]
pub struct Query {
    /// A type, such as `deploy` or `federateddeployments`.
    pub kind: Option<String>,
    pub name: Option<String>,
    /// Without one: all namespaces, or with a type the context's.
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub selector: Option<String>,
    pub app: Option<String>,
}

/// A query with its names looked up in the host.
#[derive(Default)]
pub struct Selection {
    pub app: Option<Record>,
    pub kind: Option<FederatedType>,
    pub name: Option<String>,
    /// `None` for all, and for a cluster-scoped type.
    pub namespace: Option<String>,
    pub selector: Option<String>,
}

impl Query {
    /// Warns if the selector matches nothing, but would match a template.
    pub async fn resolve(self, session: &Session, host: &Cluster) -> Result<Selection> {
        if let Some(name) = &self.app {
            let record = require_record(host, self.namespace.as_deref(), name).await?;
            let kind = match &self.kind {
                Some(kind) => Some(federated_type(session, host, kind).await?),
                None => None,
            };
            let types = ControlPlane::as_far_as_allowed(session, host).await?.types;
            return Ok(Selection {
                kind,
                ..Selection::of_app(record, &types)
            });
        }
        let selection = self.look_up(session, host).await?;
        if let Some(hint) = selection.hint_at_templates(session, host).await? {
            session.warn(format!("-l matches no federated object: {hint}"));
        }
        Ok(selection)
    }

    async fn look_up(self, session: &Session, host: &Cluster) -> Result<Selection> {
        let mut selection = Selection {
            name: self.name.map(|name| federated_name(&name).into_owned()),
            namespace: self.namespace,
            selector: self.selector,
            ..Selection::default()
        };
        let Some(kind) = self.kind else {
            return Ok(selection);
        };
        let found = federated_type(session, host, &kind).await;
        let kind = found.map_err(point_to_get)?;
        selection.namespace = match selection.namespace {
            _ if self.all_namespaces || !kind.federated.namespaced => None,
            None if kind.is_namespaces() => selection.name.clone(),
            None => Some(host.default_namespace().to_owned()),
            named => named,
        };
        selection.kind = Some(kind);
        Ok(selection)
    }
}

/// Whoever only wants to look has no need to enable the type.
fn point_to_get(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(NotEnabled(target)) => anyhow!(
            "{target} is not enabled for federation; `kubefedctl get {target}` shows those in the members"
        ),
        None => error,
    }
}

impl Selection {
    pub fn of_app<'a>(record: Record, types: impl IntoIterator<Item = &'a FederatedType>) -> Self {
        Self {
            namespace: record.only_namespace(types).map(str::to_owned),
            selector: Some(record.app.selector()),
            app: Some(record),
            ..Self::default()
        }
    }

    /// Whether an object that has the right type and labels is chosen.
    pub fn has(&self, kind: &FederatedType, object: &Meta) -> bool {
        self.name.as_ref().is_none_or(|name| *name == object.name)
            && self
                .app
                .as_ref()
                .is_none_or(|app| app.owns(&kind.federated, object))
    }

    async fn hint_at_templates(&self, session: &Session, host: &Cluster) -> Result<Option<String>> {
        // The host is the judge of a selector that cannot be read here.
        let Some(Ok(selector)) = self.selector.as_deref().map(parse_selector) else {
            return Ok(None);
        };
        let snapshot =
            host::visible_control_plane(session, host, self.namespace.as_deref()).await?;
        let kinds = self.kinds_in(&snapshot);
        let namespace = snapshot.namespace.as_deref();
        let matched =
            host::collections(host, kinds.clone(), namespace, self.selector.as_deref()).await?;
        if matched
            .iter()
            .any(|collection| !collection.objects.is_empty())
        {
            return Ok(None);
        }
        let all = host::collections(host, kinds, namespace, None).await?;
        let objects = all
            .iter()
            .flat_map(|collection| collection.objects.values());
        Ok(labels::hint_for_selector(&selector, objects))
    }

    /// The host's types that are chosen.
    pub fn kinds_in(&self, snapshot: &Snapshot) -> Vec<FederatedType> {
        let kinds = snapshot
            .collections
            .iter()
            .map(|collection| &collection.kind);
        kinds.filter(|kind| self.has_kind(kind)).cloned().collect()
    }

    pub fn has_kind(&self, kind: &FederatedType) -> bool {
        self.kind
            .as_ref()
            .is_none_or(|chosen| chosen.target.is(&kind.target))
            && self
                .app
                .as_ref()
                .is_none_or(|app| app.has_kind(&kind.federated))
    }

    /// The type and key, if it is one object.
    pub fn object(&self) -> Option<(&FederatedType, ObjectKey)> {
        Some((
            self.kind.as_ref()?,
            ObjectKey::new(
                self.namespace.as_deref().unwrap_or_default(),
                self.name.as_ref()?,
            ),
        ))
    }
}

/// The plan of one object, or why it has none.
pub fn find<'a>(
    snapshot: &Snapshot,
    plans: &'a [Planned<'a>],
    kind: &FederatedType,
    key: &ObjectKey,
) -> Result<&'a Planned<'a>> {
    let is_it = |planned: &&Planned| planned.kind.target.is(&kind.target) && planned.key() == *key;
    plans
        .iter()
        .find(is_it)
        .ok_or_else(|| why_unplanned(snapshot, kind, key))
}

fn why_unplanned(snapshot: &Snapshot, kind: &FederatedType, key: &ObjectKey) -> anyhow::Error {
    let title = format!("{} {key}", kind.federated.kind);
    let collection = snapshot
        .collections
        .iter()
        .find(|collection| collection.kind.target.is(&kind.target));
    match collection {
        Some(Collection {
            unlisted: Some(cause),
            ..
        }) => anyhow!("{cause}"),
        Some(collection) if !collection.objects.contains_key(key) => not_found(kind, key),
        _ if !is_synced(kind, key, &snapshot.system_namespace) => {
            anyhow!(
                "{title} is never propagated; it can only limit where the namespace's contents go"
            )
        }
        _ => anyhow!(
            "{title} is not propagated, since its type is disabled; run `kubefedctl enable {}`",
            kind.target
        ),
    }
}

pub fn not_found(kind: &FederatedType, key: &ObjectKey) -> anyhow::Error {
    anyhow!(
        "there is no {} {key}; `kubefedctl status {} -A` lists them",
        kind.federated.kind,
        kind.target
    )
}
