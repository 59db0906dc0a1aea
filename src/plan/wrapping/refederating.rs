//! What `federate` makes of a federated object that is already there.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{input_object::InputObject, labels};

/// What becomes of the template of an object that is there.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    KeepTemplate,
    Update,
}

/// What the user asked `federate` for.
#[derive(Clone, Copy)]
pub struct Federating {
    pub existing: Existing,
    pub states_placement: bool,
    pub copies_labels: bool,
}

impl Federating {
    /// The stored object, with what the user has now stated. Its placement and overrides are otherwise its own.
    pub fn merge(&self, object: &InputObject, stored: Option<&Value>) -> Result<Value> {
        let Some(stored) = stored else {
            return Ok(object.as_new());
        };
        ensure!(
            stored["metadata"]["deletionTimestamp"].is_null(),
            "it is being deleted; try again once it is gone"
        );
        let wanted = &object.body;
        let is_wrapped = object.wrapped_as.is_some();
        let mut updated = if object.is_federated() {
            stored.clone()
        } else {
            object.in_place_of(stored)
        };
        for (field, value) in wanted["spec"].as_object().into_iter().flatten() {
            let stated = match field.as_str() {
                "placement" if is_wrapped => self.states_placement,
                _ => self.existing == Existing::Update,
            };
            if stated {
                updated["spec"][field] = value.clone();
            }
        }
        if self.copies_labels && object.is_federated() {
            labels::follow_template(stored, &mut updated);
        }
        // A wrapped object's labels are its template's, which has not always been replaced.
        let maps: &[_] = if is_wrapped {
            &["annotations"]
        } else {
            &["labels", "annotations"]
        };
        for map in maps {
            for (key, value) in wanted["metadata"][map].as_object().into_iter().flatten() {
                // What wrapping adds is a default, which the user may have overruled.
                if !is_wrapped || stored["metadata"][map].get(key).is_none() {
                    updated["metadata"][map][key] = value.clone();
                }
            }
        }
        Ok(updated)
    }
}
