//! What the Pods of a move need in the destination, beside their claims.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::volumes::Survey;
use crate::{
    api::{ObjectKey, Resource, kinds, names},
    cluster::{Cluster, Ignored},
    plan::{
        HeldData,
        data::{
            mover_pod::template_of,
            relocation::{beside_in, copy_in},
        },
        scheduling::{dependencies, is_workload},
    },
};

/// Of all the workloads that a move takes, with claims or without.
pub struct Needs {
    named: Vec<Need>,
    /// A Pod of each, with its workload's title and namespace.
    pods: Vec<(String, String, Value)>,
}

/// A Secret, a ConfigMap or a ServiceAccount that Pods name.
struct Need {
    workload: String,
    kind: Resource,
    key: ObjectKey,
    is_federated: bool,
    /// Whether no container starts without it.
    is_required: bool,
}

impl Needs {
    pub fn of(survey: &Survey) -> Result<Self> {
        let relocation = survey.relocation;
        let mut needs = Self {
            named: Vec::new(),
            pods: Vec::new(),
        };
        for name in relocation.workloads.iter().chain(&relocation.others) {
            let planned = name.find(survey.plans)?;
            let starts = !planned.plan.lacks(&relocation.to) && !relocation.later.contains(name);
            if !is_workload(planned.kind, &planned.object) || !starts {
                continue;
            }
            let target = &planned.kind.target;
            let copy = copy_in(planned, &relocation.to)?;
            let runs_nothing = !copy["metadata"]["annotations"][names::RAN_ELSEWHERE].is_null();
            if runs_nothing {
                continue;
            }
            // A workload without claims is not stopped, so its way back is an edit.
            let has_claims = relocation.workloads.contains(name);
            let required = BTreeSet::from_iter(dependencies(target, &without_optional(&copy)));
            for named in dependencies(target, &copy) {
                let is_required = has_claims && required.contains(&named);
                let (kind, object) = named;
                let comes_by_itself = HeldData::of_kind(&kind).is_any()
                    || (kind.is(&kinds::SERVICE_ACCOUNT) && object == "default");
                if !comes_by_itself {
                    let federated =
                        beside_in(&relocation.to, planned, survey.plans, &kind, &object);
                    needs.named.push(Need {
                        workload: planned.title(),
                        is_federated: federated.is_some(),
                        key: ObjectKey::new(&name.namespace, &object),
                        kind,
                        is_required,
                    });
                }
            }
            if has_claims {
                let pod = pod_of(target, &copy)?;
                needs
                    .pods
                    .push((planned.title(), name.namespace.clone(), pod));
            }
        }
        Ok(needs)
    }

    /// Takes an object as being on its way.
    pub(super) fn expect(&mut self, kind: &Resource, key: &ObjectKey) {
        self.named
            .retain(|need| !need.kind.is(kind) || need.key != *key);
    }

    /// Refuses if the destination lacks something that nothing will bring. No hook runs there, so none will make it.
    pub async fn check(&self, survey: &Survey<'_>) -> Result<()> {
        for need in self.named.iter().filter(|need| !need.is_federated) {
            if need.is_in(survey.destination).await? {
                continue;
            }
            let is_missed = match survey.source {
                Some(source) if !need.is_required => need.is_in(source).await?,
                _ => need.is_required,
            };
            ensure!(
                !is_missed,
                "{}: it needs the {} {:?}, which is neither in {} nor federated to it; federate it, or make it there",
                need.workload,
                need.kind.kind,
                need.key.name,
                survey.relocation.to
            );
        }
        Ok(())
    }

    /// In words, something that is required and has not arrived.
    pub async fn missing_in(&self, destination: &Cluster) -> Result<Option<String>> {
        for need in self.named.iter().filter(|need| need.is_required) {
            if !need.is_in(destination).await? {
                return Ok(Some(format!(
                    "{} needs the {} {:?}, which has not reached {}; see `kubefedctl status`",
                    need.workload,
                    need.kind.kind,
                    need.key.name,
                    destination.name()
                )));
            }
        }
        Ok(None)
    }

    /// Asks the destination whether it would admit the Pods, as its security standards and webhooks may not.
    pub async fn check_admission(&self, destination: &Cluster) -> Result<()> {
        for (workload, namespace, pod) in &self.pods {
            let pods = destination.api(&kinds::POD, namespace.as_str());
            let Err(error) = pods.dry_run(true).create::<Ignored>(pod).await else {
                continue;
            };
            // The movers ask for as much, and may be counted now. An account may be a moment away.
            let words = error.to_string();
            let is_no_verdict = error.is_not_found()
                || words.contains("exceeded quota")
                || words.contains("error looking up service account")
                || words.contains("does not support dry run");
            if is_no_verdict {
                continue;
            }
            if error.is_forbidden() || error.is_invalid() {
                bail!("{workload}: its Pods would be refused: {error}");
            }
            return Err(error.into());
        }
        Ok(())
    }
}

impl Need {
    async fn is_in(&self, member: &Cluster) -> Result<bool> {
        let api = member.api(&self.kind, self.key.namespace.as_str());
        let found = api.metadata_only().get::<Ignored>(&self.key.name).await?;
        Ok(found.is_some())
    }
}

/// Without the references that a kubelet passes over if their object is absent.
fn without_optional(part: &Value) -> Value {
    match part {
        Value::Object(_) if part["optional"] == true => Value::Null,
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "imagePullSecrets")
            .map(|(name, field)| (name.clone(), without_optional(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_optional).collect(),
        other => other.clone(),
    }
}

/// Much as the workload's own controller would make it.
fn pod_of(target: &Resource, copy: &Value) -> Result<Value> {
    let template = template_of(target, copy)?;
    let mut metadata = template.metadata.unwrap_or_default();
    let workload = copy["metadata"]["name"].as_str().unwrap_or_default();
    metadata.name = None;
    metadata.namespace = None;
    metadata.generate_name = Some(format!("{workload}-"));
    let spec = template.spec.context("the workload has no Pods")?;
    let mut volumes = Vec::from_iter(spec.volumes.iter().flatten().map(|volume| json!(volume)));
    for claim in copy["spec"]["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let name = &claim["metadata"]["name"];
        volumes.retain(|volume| volume["name"] != *name);
        volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    }
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    pod["spec"]["volumes"] = volumes.into();
    Ok(pod)
}
