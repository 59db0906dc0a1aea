//! Following a lead in a member, to learn why a copy is not ready. `status` does it the same way.

use k8s_openapi::api::{
    core::v1::{Event, Pod},
    storage::v1::StorageClass,
};

use crate::{
    api::kinds,
    cluster::{Cluster, Error},
    plan::health::{Clues, Finding, Health, Judge, Lead, LiveCopy, Replicas, State, Symptom},
};

/// The health of a copy, with the cause if its Pods or Events tell one.
pub async fn examine(
    judge: &Judge,
    copy: &LiveCopy,
    member: &Cluster,
) -> (State, Option<Replicas>) {
    let health = judge.health(copy);
    let finding = follow_lead(&health, copy, member).await;
    (health.given(finding.as_ref()), health.replicas)
}

/// The same verdict, for those who judge many copies: the member is asked only where its answer could change that.
pub async fn verdict(
    judge: &Judge,
    copy: &LiveCopy,
    member: &Cluster,
) -> (State, Option<Replicas>) {
    let health = judge.health(copy);
    let finding = if health.may_be_ready() {
        follow_lead(&health, copy, member).await
    } else {
        None
    };
    (health.given(finding.as_ref()), health.replicas)
}

async fn follow_lead(health: &Health, copy: &LiveCopy, member: &Cluster) -> Option<Finding> {
    let symptom = Symptom {
        copy: copy.metadata.key(),
        uid: copy.metadata.uid.clone(),
        lead: health.lead.as_deref()?.clone(),
    };
    diagnose(&symptom, member).await.ok()
}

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
