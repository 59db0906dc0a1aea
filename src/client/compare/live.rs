//! An object as a member has it, parsed no further than is needed.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    api::{Meta, Partial, Resource, names},
    cluster::{Cluster, Error},
    copies::diagnose::verdict,
    plan::{
        health::{self, Judge, LiveCopy, Replicas},
        scheduling::images,
    },
};

/// An object in a member, unparsed but for its metadata.
pub struct Live {
    pub metadata: Meta,
    json: Box<RawValue>,
}

/// What a copy runs, and how that is going.
pub struct Runs {
    pub health: health::State,
    pub replicas: Option<Replicas>,
    pub images: Vec<String>,
    /// The copy, for as long as its own status would mislead.
    doubtful: Option<Box<LiveCopy>>,
}

/// No more of an object than who has written it.
#[derive(Deserialize)]
struct Written {
    metadata: Writers,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Writers {
    managed_fields: Vec<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Writer {
    manager: String,
    subresource: String,
}

impl Live {
    pub fn read(member: &Cluster, json: Box<RawValue>) -> Result<Self, Error> {
        let metadata = member.parse::<Partial>(json.get().as_bytes())?.metadata;
        Ok(Self { metadata, json })
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    /// `None` unless it is a copy.
    pub fn runs(&self, kind: &Resource, judge: &Judge) -> Option<Box<Runs>> {
        if !self.metadata.is_managed() {
            return None;
        }
        let copy = serde_json::from_str(self.json.get()).ok()?;
        let health = judge.health(&copy);
        let has_containers = self.json.get().contains("\"containers\"");
        Some(Box::new(Runs {
            health: health.given(None),
            replicas: health.replicas,
            images: if has_containers {
                images(kind, &self.value())
            } else {
                Vec::new()
            },
            doubtful: health.may_be_ready().then(|| Box::new(copy)),
        }))
    }

    /// Whether nobody else has written anything but its status.
    pub fn is_all_ours(&self) -> bool {
        let is_ours = |writer: &Writer| {
            writer.manager == names::FIELD_MANAGER || writer.subresource == "status"
        };
        let written = serde_json::from_str::<Written>(self.json.get());
        written.is_ok_and(|written| written.metadata.managed_fields.iter().all(is_ours))
    }
}

impl Runs {
    pub fn is_doubtful(&self) -> bool {
        self.doubtful.is_some()
    }

    /// Asks the member what the copy's own status cannot tell, as `status` does.
    pub async fn settle(&mut self, judge: &Judge, member: &Cluster) {
        if let Some(copy) = self.doubtful.take() {
            self.health = verdict(judge, &copy, member).await.0;
        }
    }
}
