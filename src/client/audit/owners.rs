//! Whose an object is, by `--owner-label`.

use std::collections::HashMap;

use anyhow::Result;

use crate::{
    api::{Meta, Partial, federated::FederatedObject, kinds},
    client::Session,
    cluster::Cluster,
    plan::preview::Snapshot,
};

/// The label that names an owner, and the owner of each namespace, whose objects fall back on it.
#[derive(Default)]
pub struct Owners<'a> {
    label: Option<&'a str>,
    of_namespaces: HashMap<String, String>,
}

impl<'a> Owners<'a> {
    /// A FederatedNamespace has more say than the host's Namespace.
    pub async fn read(
        session: &Session,
        host: &Cluster,
        snapshot: &Snapshot,
        label: Option<&'a str>,
    ) -> Result<Self> {
        let mut owners = Self {
            label,
            ..Self::default()
        };
        if label.is_none() {
            return Ok(owners);
        }
        let api = host.api(&kinds::NAMESPACE, None).metadata_only();
        let namespaces = match &snapshot.namespace {
            Some(only) => api.get::<Partial>(only).await.map(Vec::from_iter),
            None => api.list().await,
        };
        match namespaces {
            Ok(namespaces) => {
                for Partial { metadata, .. } in namespaces {
                    if let Some(owner) = owners.labelled(&metadata) {
                        owners.of_namespaces.insert(metadata.name, owner);
                    }
                }
            }
            Err(error) if error.is_unreachable() => return Err(error.into()),
            Err(error) => session.warn(format!(
                "owners are not taken from the host's Namespaces: {error}"
            )),
        }
        let federated = snapshot
            .namespaces()
            .into_iter()
            .flat_map(|namespaces| &namespaces.objects);
        for (key, object) in federated {
            if key.name == key.namespace
                && let Some(owner) = owners.declared(object)
            {
                owners.of_namespaces.insert(key.name.clone(), owner);
            }
        }
        Ok(owners)
    }

    pub fn of_object(&self, object: &FederatedObject) -> Option<String> {
        self.declared(object)
            .or_else(|| self.of_namespaces.get(&object.metadata.namespace).cloned())
    }

    pub fn of_stray(&self, copy: &Meta) -> Option<String> {
        self.labelled(copy)
            .or_else(|| self.of_namespaces.get(&copy.namespace).cloned())
    }

    /// By its own label, or else its template's.
    fn declared(&self, object: &FederatedObject) -> Option<String> {
        let label = self.label?;
        self.labelled(&object.metadata).or_else(|| {
            let template = object.read_spec().ok()?.template?;
            let owner = template.get("metadata")?["labels"][label].as_str()?;
            (!owner.is_empty()).then(|| owner.to_owned())
        })
    }

    fn labelled(&self, metadata: &Meta) -> Option<String> {
        metadata
            .labels
            .get(self.label?)
            .filter(|owner| !owner.is_empty())
            .cloned()
    }
}
