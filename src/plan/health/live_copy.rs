//! The fields that a copy's health depends on. Any kind may use these names for something else, so a field of another
//! shape counts as absent, and the rest still counts.

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;

use super::state::Replicas;
use crate::api::{Meta, if_it_fits};

pub const UNSEEN: &str = "its controller has not seen the latest change";

/// A copy, as far as it is needed to judge it.
#[derive(Debug, Deserialize)]
pub struct LiveCopy {
    pub metadata: Meta,
    pub(super) spec: Option<Box<RawValue>>,
    pub status: Option<Box<RawValue>>,
}

/// A [`LiveCopy`] with its spec and status parsed.
pub struct Reading<'a> {
    pub metadata: &'a Meta,
    pub spec: Spec,
    pub status: Status,
}

/// Declares a struct each of whose fields takes its default if it has another shape.
macro_rules! lenient {
    (struct $name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name {
            $(#[serde(deserialize_with = "if_it_fits")] pub $field: $type),*
        }
    };
}

lenient! {
    struct Spec {
        replicas: Option<i64>,
        selector: Option<Box<RawValue>>,
        paused: bool,
        suspend: bool,
        update_strategy: UpdateStrategy,
        storage_class_name: Option<String>,
    }
}

lenient! {
    struct UpdateStrategy {
        r#type: String,
        rolling_update: Option<RollingUpdate>,
    }
}

lenient! {
    struct RollingUpdate {
        partition: i64,
    }
}

lenient! {
    struct Status {
        observed_generation: Option<i64>,
        replicas: i64,
        ready_replicas: Option<i64>,
        updated_replicas: i64,
        available_replicas: i64,
        current_revision: String,
        update_revision: String,
        desired_number_scheduled: i64,
        updated_number_scheduled: i64,
        number_ready: i64,
        number_available: i64,
        active: Vec<IgnoredAny>,
        phase: String,
        reason: String,
        message: String,
        conditions: Vec<Condition>,
    }
}

lenient! {
    struct Condition {
        r#type: String,
        status: String,
        reason: String,
        message: String,
        observed_generation: Option<i64>,
    }
}

pub fn read<T: DeserializeOwned + Default>(json: Option<&RawValue>) -> T {
    json.and_then(|json| serde_json::from_str(json.get()).ok())
        .unwrap_or_default()
}

impl<'a> Reading<'a> {
    pub fn of(live: &'a LiveCopy) -> Self {
        Self {
            metadata: &live.metadata,
            spec: read(live.spec.as_deref()),
            status: read(live.status.as_deref()),
        }
    }

    pub fn replicas(&self) -> Option<Replicas> {
        self.spec.replicas.map(|wanted| Replicas {
            wanted,
            ready: self.status.ready_replicas.unwrap_or(0),
            updated: self.status.updated_replicas,
            available: self.status.available_replicas,
        })
    }

    /// Whether its status says that it is about an earlier spec.
    pub fn is_behind(&self) -> bool {
        let observed = self.status.observed_generation;
        observed.is_some_and(|observed| observed < self.metadata.generation)
    }

    pub fn lacks_ready_replicas(&self) -> Option<String> {
        let Replicas { wanted, ready, .. } = self.replicas()?;
        short_of(ready, wanted, "replicas are ready")
    }
}

/// Such as `1 of 3 replicas are ready`, if there are fewer than wanted.
pub fn short_of(count: i64, wanted: i64, what: &str) -> Option<String> {
    (count < wanted).then(|| format!("{count} of {wanted} {what}"))
}

impl Status {
    pub fn condition(&self, name: &str, status: &str) -> Option<&Condition> {
        let mut conditions = self.conditions.iter();
        conditions.find(|condition| condition.r#type == name && condition.status == status)
    }

    pub fn is(&self, name: &str) -> bool {
        self.condition(name, "True").is_some()
    }

    pub fn words(&self) -> String {
        quote(&[&self.phase, &self.reason, &self.message])
    }
}

impl Condition {
    pub fn words(&self) -> String {
        quote(&[&self.reason, &self.message])
    }
}

/// A status repeats these words for each member, so they are kept short.
const LONGEST_QUOTE: usize = 500;

/// A reason and its message, as a member gave them.
pub fn quote(parts: &[&str]) -> String {
    let parts = parts.iter().map(|part| part.trim().trim_end_matches('.'));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    let words = parts.join(": ");
    match words.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}...", &words[..end]),
        None if words.is_empty() => "no reason given".to_owned(),
        None => words,
    }
}
