//! Lists from the host in which an object that cannot be parsed harms only itself, as in the controller.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{
    api::{
        Meta, Partial, Resource,
        code::Reason,
        condition::{Condition, READY},
        decode, kinds,
        member::Member,
    },
    cluster::{self, Cluster},
};

/// What the host holds of one or more kinds.
pub struct Listed<T> {
    pub objects: Vec<T>,
    pub unreadable: Vec<Unreadable>,
}

/// An object that exists, and does not have the shape of its kind.
pub struct Unreadable {
    pub kind: String,
    pub metadata: Meta,
    pub cause: String,
}

impl<T: DeserializeOwned> Listed<T> {
    /// A kind that is not served has no objects.
    pub async fn read(
        host: &Cluster,
        kinds: &[Resource],
        namespace: Option<&str>,
    ) -> Result<Self, cluster::Error> {
        let mut listed = Self {
            objects: Vec::new(),
            unreadable: Vec::new(),
        };
        for kind in kinds {
            let namespace = if kind.namespaced { namespace } else { None };
            for json in host
                .api(kind, namespace)
                .list_served::<Box<RawValue>>()
                .await?
            {
                match decode(json.get()) {
                    Ok(object) => listed.objects.push(object),
                    Err(error) => listed.unreadable.push(Unreadable {
                        kind: kind.kind.to_string(),
                        metadata: decode::<Partial>(json.get()).unwrap_or_default().metadata,
                        cause: error.to_string(),
                    }),
                }
            }
        }
        Ok(listed)
    }
}

/// The members by name. One that cannot be read has not left; it is not ready, and has no usable settings.
pub async fn members(host: &Cluster, system_namespace: &str) -> Result<Vec<Member>> {
    let listed = Listed::<Member>::read(host, &[kinds::MEMBER], Some(system_namespace)).await?;
    let mut members = listed.objects;
    for Unreadable {
        kind,
        metadata,
        cause,
    } in listed.unreadable
    {
        let mut member = Member {
            metadata,
            ..Member::default()
        };
        let message = format!("its {kind} cannot be read: {cause}");
        let condition = Condition::new(READY, false, Reason::ClusterConfigMalformed, message);
        member
            .status
            .get_or_insert_default()
            .conditions
            .push(condition);
        members.push(member);
    }
    members.sort_by(|one, other| one.metadata.name.cmp(&other.metadata.name));
    Ok(members)
}
