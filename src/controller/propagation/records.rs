//! Storing PropagatedVersions, Services' status objects and Events.

use serde_json::{Value, json};

use crate::{
    api::{
        Meta, Partial,
        type_config::FederatedType,
        version::{PropagatedVersion, VersionStatus},
    },
    cluster::{Cluster, Error, Ignored},
    controller::events,
    engine::task::{RecordsWrite, RecordsWritten},
};

pub async fn write(host: &Cluster, write: RecordsWrite) -> RecordsWritten {
    let kind = &write.kind.spec;
    let owner = &write.owner;
    let mut written = RecordsWritten {
        versions: None,
        collected: None,
    };
    if let Some(versions) = &write.versions {
        written.versions = Some(store_record(host, kind, owner, versions, write.stored_as).await);
    }
    if let Some(collected) = write.collected {
        written.collected = Some(store_collected(host, kind, owner, collected).await);
    }
    if let Some(event) = write.event {
        events::record(*event, host, &kind.federated, owner).await;
    }
    written
}

async fn store_record(
    host: &Cluster,
    kind: &FederatedType,
    owner: &Meta,
    status: &VersionStatus,
    stored_as: Option<(String, String)>,
) -> Result<Meta, Error> {
    let resource = kind.version_kind();
    let api = host
        .api(&resource, owner.namespace.as_str())
        .metadata_only();
    if let Some((name, resource_version)) = stored_as {
        match api
            .replace_status::<Partial>(
                &resource,
                &Meta {
                    resource_version,
                    ..Meta::named(&owner.namespace, &name)
                },
                status,
            )
            .await
        {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            stored => return stored.map(|stored| stored.metadata),
        }
    }
    let mut record = PropagatedVersion {
        api_version: resource.api_version(),
        kind: resource.kind.to_string(),
        metadata: Meta {
            owner_references: vec![owner.as_owner(&kind.federated)],
            ..Meta::named(&owner.namespace, &kind.version_name(&owner.name))
        },
        status: None,
    };
    let mut names = [format!("{}.{}", record.metadata.name, kind.federated.group)].into_iter();
    let stored: Partial = loop {
        let found: PropagatedVersion = match api.create(&record).await {
            Err(error) if error.is_already_exists() => api.require(&record.metadata.name).await?,
            created => break created?,
        };
        // A kind of the same name in another group got there first.
        if !found.is_of(kind)
            && !found.metadata.owner_references.is_empty()
            && let Some(name) = names.next()
        {
            record.metadata.name = name;
            continue;
        }
        record.metadata.resource_version = found.metadata.resource_version;
        break api.replace(&record.metadata.name, &record).await?;
    };
    api.replace_status(&resource, &stored.metadata, status)
        .await
        .map(|stored: Partial| stored.metadata)
}

async fn store_collected(
    host: &Cluster,
    kind: &FederatedType,
    owner: &Meta,
    collected: Value,
) -> Result<(), Error> {
    let Some(resource) = &kind.status_type else {
        return Ok(());
    };
    let api = host.api(resource, owner.namespace.as_str());
    let metadata = Meta {
        owner_references: vec![owner.as_owner(&kind.federated)],
        ..Meta::named(&owner.namespace, &owner.name)
    };
    let wanted = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "clusterStatus": collected});
    let Some(stored) = api.get::<Value>(&owner.name).await? else {
        return api.create::<Ignored>(&wanted).await.map(drop);
    };
    let mut updated = stored.clone();
    json_patch::merge(&mut updated, &wanted);
    if updated != stored {
        api.replace::<Ignored>(&owner.name, &updated).await?;
    }
    Ok(())
}
