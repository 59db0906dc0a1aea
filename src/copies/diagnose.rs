//! Following a lead in a member, to learn why a copy is not ready. `status` does it the same way.

use k8s_openapi::api::{
    core::v1::{Event, Pod},
    storage::v1::StorageClass,
};

use crate::{
    api::kinds,
    cluster::{Cluster, Error},
    plan::health::{Clues, Finding, Lead, Symptom},
};

pub async fn diagnose(symptom: &Symptom, member: &Cluster) -> Result<Finding, Error> {
    let mut clues = Clues::default();
    let namespace = symptom.copy.namespace.as_str();
    let pods = member.api(&kinds::POD, namespace);
    match &symptom.lead {
        Lead::Pods { selector } => {
            let add = |page: Vec<Pod>| page.into_iter().for_each(|pod| clues.add_pod(pod));
            pods.labelled(selector).list_pages(add).await?;
        }
        Lead::Pod => clues.add_pod(pods.require(&symptom.copy.name).await?),
        Lead::Claim { class: Some(class) } => {
            let classes = member.api(&kinds::STORAGE_CLASS, None);
            match classes.require::<StorageClass>(class).await {
                Ok(class) => clues.add_binding_mode(class.volume_binding_mode.as_deref()),
                // The claim's Events tell of both.
                Err(error) if matches!(error.code(), Some(403 | 404)) => {}
                Err(error) => return Err(error),
            }
        }
        Lead::Claim { class: None } => {}
    }
    if let Some(uid) = clues.ask_events_of(&symptom.uid) {
        let events = member.api(&kinds::EVENT, namespace);
        let events = events.with_fields(&format!("involvedObject.uid={uid}"));
        let add = |page: Vec<Event>| page.into_iter().for_each(|event| clues.add_event(event));
        events.list_pages(add).await?;
    }
    Ok(clues.finding(&symptom.lead))
}
