//! The wanted copy: the template with everything that is stacked on it for one member.

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::{Map, Value, json};

use super::{
    Plan, Subject, Verdict, World, digest, patch,
    rollout::Due,
    scheduling::{self, Policies, override_title},
    waves::wave_of,
};
use crate::api::{
    Resource,
    code::Code,
    config::Scope,
    federated::{FederatedObject, FederatedSpec, Patch},
    kinds,
    member::Member,
    names,
    policy::{OverridePolicy, OverrideRule},
    type_config::FederatedType,
};

const REPLICAS: &str = "/spec/replicas";
const IDENTITY: [&str; 4] = [
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/generateName",
];
/// Metadata that only a server sets.
const SERVER_SET: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

#[derive(Clone, Debug)]
pub struct Wanted {
    /// What a create sends.
    pub object: Value,
    /// Its type, at the version that the template names, if it names one.
    pub resource: Resource,
    /// What was changed after the template, in order.
    pub edits: Vec<Edit>,
    /// The JSON pointers that belong to the member once the copy exists.
    pub handed_over: Vec<String>,
    /// Whether an autoscaler sets its count. None raises a count of 0, so that is not left to it.
    pub is_autoscaled: bool,
    pub restarts_on_change: bool,
    /// Whether a rollout brings it, and so could take it back.
    pub is_staged: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub path: String,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The replicas that the propagation policy divided.
    Division,
    /// An `images`, `env` or `replicas` rule of the override policy `Kind/name`.
    PolicyRule(String),
    /// One of that policy's `patches`.
    PolicyPatch(String),
    /// The object's own `spec.overrides`.
    Override,
    /// `rollout restart`, or a ConfigMap or Secret that restarts the Pods.
    Restart,
    /// An autoscaler's bounds, divided like its workload.
    Bounds,
}

/// Why no copy can be built for a member. One that it has stays as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

impl Plan {
    /// The copy for a member that this plan selects.
    pub fn wanted(
        &self,
        world: &World,
        subject: &Subject,
        member: &Member,
    ) -> Result<Wanted, Refusal> {
        let unbuildable = |message| Refusal {
            code: Code::ComputeResourceFailed,
            message,
        };
        let unpatchable = |message| Refusal {
            code: Code::ApplyOverridesFailed,
            message,
        };
        let overriding = world.policies.overriding(subject.object);
        let rules =
            |policy: &&'_ OverridePolicy| (override_title(policy), policy.spec.rules.clone());
        let (Some(staging), Some(Due::Revision(_, recorded))) =
            (&self.staging, self.due(&member.metadata.name))
        else {
            let mut wanted = Wanted::from_template(subject).map_err(unbuildable)?;
            let policies: Vec<_> = overriding.iter().map(rules).collect();
            wanted
                .stack(self, &policies, subject, member)
                .map_err(unpatchable)?;
            return Ok(wanted.finished(self, subject, member));
        };

        // The content is that of the revision, and every replica count is today's.
        let content = recorded.content().map_err(unbuildable)?;
        let (object, spec) = content.restored(subject.object, subject.spec);
        let former = Subject {
            object: &object,
            spec: &spec,
            ..*subject
        };
        let is_unstaged = |policy: &&&OverridePolicy| {
            policy.metadata.namespace.is_empty() && !staging.unit.namespace.is_empty()
        };
        let mut policies: Vec<_> = overriding
            .iter()
            .filter(is_unstaged)
            .map(rules)
            .chain(content.policies)
            .collect();
        let pin = OverrideRule {
            replicas: pinned_replicas(subject.spec, &overriding, member),
            ..OverrideRule::default()
        };
        policies.push(("an override of the replicas".to_owned(), vec![pin]));
        let mut wanted = Wanted::from_template(&former).map_err(unbuildable)?;
        wanted
            .stack(self, &policies, &former, member)
            .map_err(unpatchable)?;
        Ok(wanted.finished(self, &former, member))
    }

    /// Whether nothing but its share of the replicas sets this member's copy apart from the template.
    pub fn is_plain_in(
        &self,
        overriding: &[&OverridePolicy],
        subject: &Subject,
        member: &Member,
    ) -> bool {
        let mut rules = overriding.iter().flat_map(|policy| &policy.spec.rules);
        let name = &member.metadata.name;
        let is_special =
            self.due(name).is_some() || self.stamps.contains_key(name) || self.bounds.is_some();
        !is_special
            && own_overrides(subject.spec, member).next().is_none()
            && !rules.any(|rule| targets(rule, member))
    }

    /// The objects in its namespace that this workload takes along, and to which member.
    pub fn dependencies(&self, world: &World, subject: &Subject) -> Vec<Dependency> {
        if self.takes_along_under.is_none() {
            return Vec::new();
        }
        let mut all = Vec::new();
        for member in world.members {
            let name = &member.metadata.name;
            // A copy that stays, while it is paused or its plan fails too, still needs them.
            let goes = matches!(self.members.get(name), Some(Verdict::Excluded(_)))
                && subject.object.metadata.paused().is_none();
            let has_copy = self.selects(name)
                || self.share(name).is_some()
                || subject
                    .object
                    .status
                    .entry(name)
                    .is_some_and(|entry| entry.finished.is_empty());
            if has_copy && !goes {
                let named = self.named_in(world, subject, member);
                all.extend(named.into_iter().map(|(target, object)| Dependency {
                    target,
                    name: object,
                    member: name.clone(),
                }));
            }
        }
        all
    }

    /// What the copy for a member names. If none can be built, the template has to do.
    fn named_in(
        &self,
        world: &World,
        subject: &Subject,
        member: &Member,
    ) -> Vec<(Resource, String)> {
        let copy = self
            .wanted(world, subject, member)
            .map_or_else(|_| json!(subject.spec.template), |wanted| wanted.object);
        scheduling::dependencies(&subject.kind.target, &copy)
    }
}

/// The objects in its namespace that a workload's copy in this member names, with the overrides applied.
pub fn named_by(
    kind: &FederatedType,
    object: &FederatedObject,
    spec: &FederatedSpec,
    member: &Member,
    policies: &Policies,
) -> Vec<(Resource, String)> {
    let world = World {
        scope: Scope::Namespaced,
        members: &Default::default(),
        policies,
        rollouts: &Default::default(),
        absences: &Default::default(),
        failover: false,
    };
    let subject = Subject {
        kind,
        object,
        spec,
        namespace: None,
        has_preference: false,
        needed_in: &BTreeSet::new(),
        backends: &[],
        autoscaled_from: None,
    };
    Plan::default().named_in(&world, &subject, member)
}

/// An object that a workload takes along to a member.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    pub target: Resource,
    pub name: String,
    pub member: String,
}

impl Wanted {
    fn from_template(subject: &Subject) -> Result<Self, String> {
        let (target, owner) = (&subject.kind.target, &subject.object.metadata);
        let mut object = subject.spec.template.clone().unwrap_or_default();
        let metadata =
            map_at(&mut object, "metadata").ok_or("spec.template.metadata is not an object")?;
        metadata.remove("finalizers");
        metadata.remove("namespace");
        metadata.insert("name".into(), json!(copy_name(subject)?));
        if target.namespaced {
            metadata.insert("namespace".into(), json!(owner.namespace));
        }
        object.insert("kind".into(), json!(target.kind));
        if object
            .get("apiVersion")
            .is_none_or(|version| version.is_null() || version == "")
        {
            object.insert("apiVersion".into(), json!(target.api_version()));
        }
        let ignored = owner
            .annotation(names::IGNORE_FIELDS)
            .unwrap_or_default()
            .split(',')
            .map(str::trim);
        let mut handed_over: Vec<_> = ignored
            .filter(|path| !path.is_empty())
            .map(str::to_owned)
            .collect();
        if let Some(path) = handed_over.iter().find(|path| !path.starts_with('/')) {
            return Err(format!(
                "{}: {path:?} is not a JSON pointer such as /spec/replicas",
                names::IGNORE_FIELDS
            ));
        }
        if owner.labels.contains_key(names::APP) {
            wave_of(owner)?;
        }
        if subject.spec.retain_replicas {
            handed_over.push(REPLICAS.to_owned());
        }
        let mut wanted = Self {
            object: object.into(),
            resource: target.clone(),
            edits: Vec::new(),
            handed_over,
            is_autoscaled: false,
            restarts_on_change: false,
            is_staged: false,
        };
        wanted
            .seal(subject)
            .map_err(|cause| format!("spec.template: {cause}"))?;
        Ok(wanted)
    }

    /// `policies` are the rules of each override policy, after its title.
    fn stack(
        &mut self,
        plan: &Plan,
        policies: &[(String, Vec<OverrideRule>)],
        subject: &Subject,
        member: &Member,
    ) -> Result<(), String> {
        if let Some(division) = &plan.bounds {
            self.divide_bounds(division, &member.metadata.name)?;
        }
        if let Some(Verdict::Selected {
            replicas: Some(replicas),
            ..
        }) = plan.members.get(&member.metadata.name)
        {
            self.patch(
                &Patch {
                    op: String::new(),
                    path: REPLICAS.into(),
                    value: json!(replicas),
                },
                Source::Division,
            )?;
        }
        for (title, rules) in policies {
            for rule in rules {
                self.apply_rule(rule, member, title)
                    .map_err(|cause| format!("{title}: {cause}"))?;
            }
        }
        check_overrides(subject.spec)?;
        for patch in own_overrides(subject.spec, member) {
            self.patch(patch, Source::Override)?;
        }
        self.seal(subject)
            .map_err(|cause| format!("after the overrides, {cause}"))
    }

    fn apply_rule(
        &mut self,
        rule: &OverrideRule,
        member: &Member,
        title: &str,
    ) -> Result<(), String> {
        rule.target_clusters.validate()?;
        if !targets(rule, member) {
            return Ok(());
        }
        let before = self.object.clone();
        scheduling::apply_rule(rule, &self.resource, &mut self.object)?;
        let mut paths = Vec::new();
        changed_paths(&before, &self.object, "", &mut paths);
        if rule.replicas.is_some() && !paths.iter().any(|path| path == REPLICAS) {
            paths.push(REPLICAS.to_owned());
        }
        self.edits.extend(paths.into_iter().map(|path| Edit {
            path,
            source: Source::PolicyRule(title.to_owned()),
        }));
        rule.patches
            .iter()
            .try_for_each(|patch| self.patch(patch, Source::PolicyPatch(title.to_owned())))
    }

    fn patch(&mut self, patch: &Patch, source: Source) -> Result<(), String> {
        patch::apply(&mut self.object, patch)?;
        self.edits.push(Edit {
            path: patch.path.clone(),
            source,
        });
        Ok(())
    }

    /// Checks that the copy is still the object that its owner may write, and marks it as managed.
    fn seal(&mut self, subject: &Subject) -> Result<(), String> {
        let (target, owner) = (&subject.kind.target, &subject.object.metadata);
        let namespace = if target.namespaced {
            json!(owner.namespace)
        } else {
            Value::Null
        };
        for (path, value) in [
            ("/kind", json!(target.kind)),
            ("/metadata/name", json!(copy_name(subject)?)),
            ("/metadata/namespace", namespace),
        ] {
            if *self.object.pointer(path).unwrap_or(&Value::Null) != value {
                return Err(format!("{path} must stay {value}"));
            }
        }
        let api_version = self.object["apiVersion"].as_str().unwrap_or_default();
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        if group != target.group
            || version.is_empty()
            || !version
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            return Err(format!(
                "apiVersion {api_version:?} is not a version of {target}"
            ));
        }
        self.resource.version = version.to_owned().into();
        let metadata = self.object["metadata"]
            .as_object_mut()
            .ok_or("metadata is not an object")?;
        metadata.retain(|field, value| !SERVER_SET.contains(&field.as_str()) && !value.is_null());
        if metadata
            .get("annotations")
            .is_some_and(|annotations| !annotations.is_object())
        {
            return Err("metadata.annotations is not an object".into());
        }
        map_at(metadata, "labels")
            .ok_or("metadata.labels is not an object")?
            .insert(names::MANAGED.into(), json!("true"));
        Ok(())
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Changes whenever the copy should be written again.
    pub fn digest(&self) -> String {
        digest::of(&(&self.object, &self.handed_over))
    }

    /// Whether it is a Job that its member removes once it has finished.
    pub fn cleans_itself(&self) -> bool {
        self.resource.is(&kinds::JOB) && !self.object["spec"]["ttlSecondsAfterFinished"].is_null()
    }

    /// The count that a write sets, unless that is left to the member.
    pub fn enforced_replicas(&self) -> Option<i64> {
        let is_handed_over = self
            .handed_over
            .iter()
            .any(|path| patch::is_within(REPLICAS, path));
        let count = self.object.pointer(REPLICAS)?.as_i64()?;
        (!is_handed_over || self.is_pinned(REPLICAS)).then_some(count)
    }

    /// Whether a policy had a hand in it.
    pub fn is_shaped_by_policy(&self) -> bool {
        self.edits
            .iter()
            .any(|edit| edit.source != Source::Override)
    }

    /// Whether an override decides this path, so that nothing is carried over there.
    pub fn is_pinned(&self, path: &str) -> bool {
        // An image or env rule speaks of single entries, and leaves the rest of a list open to other programs.
        let pins =
            |edit: &&Edit| !matches!(edit.source, Source::PolicyRule(_)) || edit.path == REPLICAS;
        self.edits
            .iter()
            .filter(pins)
            .any(|edit| patch::is_within(path, &edit.path))
    }

    /// A server's words about this copy, without any Secret value that they quote.
    pub fn redact(&self, message: &str) -> String {
        if !self.resource.is(&kinds::SECRET) {
            return message.to_owned();
        }
        // Before Kubernetes 1.23, an error in decoding goes on to quote the bytes around it.
        let message = message
            .split_once(", error found in #")
            .map_or(message, |(cause, _)| cause);
        let fields = ["data", "stringData"]
            .into_iter()
            .filter_map(|field| self.object.get(field));
        let values = fields.flat_map(|field| {
            field
                .as_object()
                .map_or_else(|| vec![field], |map| map.values().collect())
        });
        let mut secrets = Vec::new();
        for value in values {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            let decoded = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, &text).ok();
            secrets.extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
            secrets.extend([value.to_string().trim_matches('"').to_owned(), text]);
        }
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        // A value of a character or two is in every message by chance.
        secrets
            .iter()
            .filter(|secret| secret.len() > 2)
            .fold(message.to_owned(), |message, secret| {
                message.replace(secret, "***")
            })
    }
}

fn copy_name<'a>(subject: &Subject<'a>) -> Result<Cow<'a, str>, String> {
    let lacking =
        "spec.template.metadata.name must be the name that this object's name was derived from";
    subject.object.copy_name().ok_or_else(|| lacking.to_owned())
}

/// The object under a key, made if the key is absent or null.
pub(super) fn map_at<'a>(
    parent: &'a mut Map<String, Value>,
    key: &str,
) -> Option<&'a mut Map<String, Value>> {
    let child = parent.entry(key).or_insert(Value::Null);
    if child.is_null() {
        *child = json!({});
    }
    child.as_object_mut()
}

fn targets(rule: &OverrideRule, member: &Member) -> bool {
    rule.target_clusters
        .selects(&member.metadata)
        .unwrap_or(true)
}

fn own_overrides<'a>(
    spec: &'a FederatedSpec,
    member: &'a Member,
) -> impl Iterator<Item = &'a Patch> {
    let all = spec.overrides.iter().flatten();
    all.filter(|overrides| overrides.cluster_name == member.metadata.name)
        .flat_map(|overrides| &overrides.cluster_overrides)
}

/// The faults that fail every member, whichever one they are written for.
fn check_overrides(spec: &FederatedSpec) -> Result<(), String> {
    let mut members = BTreeSet::new();
    for overrides in spec.overrides.iter().flatten() {
        let member = &overrides.cluster_name;
        if !members.insert(member) {
            return Err(format!("spec.overrides lists cluster {member:?} twice"));
        }
        let mut paths = BTreeSet::new();
        for Patch { path, .. } in &overrides.cluster_overrides {
            if IDENTITY.contains(&path.as_str()) {
                return Err(format!(
                    "the override of {path} for cluster {member:?} is not allowed"
                ));
            }
            if !paths.insert(path) {
                return Err(format!(
                    "spec.overrides lists {path:?} twice for cluster {member:?}"
                ));
            }
        }
    }
    Ok(())
}

/// The replicas that an override gives this member, whatever a policy divides.
pub(super) fn pinned_replicas(
    spec: &FederatedSpec,
    policies: &[&OverridePolicy],
    member: &Member,
) -> Option<i64> {
    let set = |patch: &Patch| match patch.path.as_str() {
        REPLICAS => patch.value.as_i64(),
        "/spec" => patch.value["replicas"].as_i64(),
        _ => None,
    };
    let rules = policies
        .iter()
        .flat_map(|policy| &policy.spec.rules)
        .filter(|rule| targets(rule, member));
    let by_policy = rules.flat_map(|rule| {
        rule.replicas
            .into_iter()
            .chain(rule.patches.iter().filter_map(set))
    });
    by_policy
        .chain(own_overrides(spec, member).filter_map(set))
        .last()
}

fn changed_paths(before: &Value, after: &Value, path: &str, changed: &mut Vec<String>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old
                .keys()
                .chain(new.keys().filter(|key| !old.contains_key(*key)))
            {
                changed_paths(
                    &before[key],
                    &after[key],
                    &format!("{path}/{}", patch::escape(key)),
                    changed,
                );
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() <= new.len() => {
            (0..new.len()).for_each(|index| {
                changed_paths(
                    &before[index],
                    &after[index],
                    &format!("{path}/{index}"),
                    changed,
                )
            });
        }
        _ => changed.push(path.to_owned()),
    }
}

mod finish;
#[cfg(test)]
pub(super) mod tests;
