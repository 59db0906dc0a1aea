//! What a command would do to the objects in the host.

use anstyle::Style;
use anyhow::Result;
use serde_json::{Value, json};

use super::print::hunks;
use crate::{
    api::{ObjectKey, Resource, names, type_config::FederatedType},
    client::{
        inspect::{
            compare::unified,
            files::{Input, Merged},
        },
        types::{
            application::Prepared,
            storing::{Outcome, Prerequisites, Write},
        },
    },
    commands::Ui,
    plan::{
        application::Fate,
        preview::{Difference, as_stored},
        wrapping::same_content,
    },
};

#[derive(Default)]
pub struct HostChanges {
    pub new_types: Vec<FederatedType>,
    new_namespaces: Vec<String>,
    objects: Vec<HostChange>,
}

struct HostChange {
    resource: Resource,
    key: ObjectKey,
    origin: Option<String>,
    /// `Null` for no object.
    before: Value,
    after: Value,
    verb: Verb,
}

enum Verb {
    Store(Outcome),
    Leave(Fate),
}

/// For which objects to show the fields that change.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Those of federated objects show in their copies.
    PoliciesOnly,
    All,
}

impl HostChanges {
    pub fn of_objects(objects: Vec<Merged>) -> Self {
        let change = |Merged {
                          resource,
                          key,
                          stored,
                          merged,
                      }| {
            let outcome = match &stored {
                Value::Null => Outcome::Created,
                _ if same_content(&stored, &merged) => Outcome::Unchanged,
                _ => Outcome::Configured,
            };
            HostChange {
                resource,
                key,
                origin: None,
                before: stored,
                after: merged,
                verb: Verb::Store(outcome),
            }
        };
        Self {
            objects: objects.into_iter().map(change).collect(),
            ..Self::default()
        }
    }

    pub fn of_writes(prerequisites: &Prerequisites, writes: Vec<Write>) -> Self {
        let change = |Write {
                          object,
                          stored,
                          merged,
                          outcome,
                      }| HostChange {
            key: object.key(),
            resource: object.resource,
            origin: object.origin,
            before: stored
                .filter(|_| outcome != Outcome::Created)
                .unwrap_or_default(),
            after: merged,
            verb: Verb::Store(outcome),
        };
        Self {
            new_types: prerequisites.types().cloned().collect(),
            new_namespaces: prerequisites.namespaces().cloned().collect(),
            objects: writes.into_iter().map(change).collect(),
        }
    }

    pub fn of_apply(mut prepared: Prepared) -> Self {
        prepared.namespaces.append(&mut prepared.writes);
        let mut changes = Self::of_writes(&prepared.prerequisites, prepared.namespaces);
        changes
            .objects
            .extend(prepared.leftovers.into_iter().map(|leftover| HostChange {
                key: leftover.stored.metadata.key(),
                resource: leftover.stored.resource,
                origin: None,
                before: leftover.stored.object,
                after: Value::Null,
                verb: Verb::Leave(leftover.fate),
            }));
        changes
    }

    /// Says whether anything would change.
    pub fn print(&self, ui: &Ui, detail: Detail) -> Result<bool> {
        let mut differs = false;
        let mut heading = |what: String| {
            differs = true;
            ui.styled(
                Style::new().bold(),
                format_args!("# host: {}", what.replace('\n', " ")),
            )
        };
        for kind in &self.new_types {
            heading(format!("the type {} would be enabled", kind.name()))?;
        }
        for name in &self.new_namespaces {
            heading(format!("Namespace {name} would be created"))?;
        }
        for change in &self.objects {
            let title = format!("{} {}", change.resource.kind, change.key);
            let verb = match &change.verb {
                Verb::Store(Outcome::Unchanged) => continue,
                Verb::Store(Outcome::Created) => "created",
                Verb::Store(Outcome::Configured) => "configured",
                Verb::Leave(Fate::Pruned) => "pruned",
                Verb::Leave(Fate::Kept(reason)) => {
                    ui.note(format_args!("host: {title} is kept: {reason}"));
                    continue;
                }
            };
            heading(format!("{title} would be {verb}"))?;
            if detail == Detail::All || !change.resource.kind.starts_with("Federated") {
                change.print_fields(ui)?;
            }
        }
        Ok(differs)
    }

    /// The objects as the host would then have them.
    pub fn as_input(&self) -> Input {
        let mut input = Input::default();
        for change in &self.objects {
            let origin = change.origin.as_deref();
            match change.verb {
                Verb::Leave(Fate::Kept(_)) => {}
                Verb::Leave(Fate::Pruned) => {
                    let mut pruned = change.before.clone();
                    let marks = json!({"deletionTimestamp": crate::api::now(), "annotations": {names::PRUNED: "true"}});
                    json_patch::merge(&mut pruned["metadata"], &marks);
                    input.add(&change.resource, &change.key, origin, pruned);
                }
                Verb::Store(_) => {
                    let stored = as_stored(&change.before, change.after.clone());
                    input.add(&change.resource, &change.key, origin, stored);
                }
            }
        }
        input
    }
}

impl HostChange {
    fn print_fields(&self, ui: &Ui) -> Result<()> {
        let path = |side: &str, object: &Value| match object {
            Value::Null => "/dev/null".to_owned(),
            _ => format!("{side}/host/{}/{}", self.resource, self.key).replace('\n', " "),
        };
        let diff = unified(&Difference::in_host(
            &self.resource,
            &self.before,
            &self.after,
        ));
        hunks(
            ui,
            [&path("old", &self.before), &path("new", &self.after)],
            &diff,
        )
    }
}
