//! A map whose fields are taken one by one, so that what no one took can be reported.

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// What is left of one map of the input.
pub struct Fields {
    /// The path to the map, ending in a dot unless it is the root.
    prefix: String,
    map: Map<String, Value>,
}

impl Fields {
    pub fn root(object: &Map<String, Value>) -> Self {
        Self {
            prefix: String::new(),
            map: object.clone(),
        }
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// `null` counts as absent.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.map.remove(name).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        crate::api::decode(value)
            .map(Some)
            .map_err(|error| match error.downcast_ref() {
                Some(crate::api::Misfit { path, cause }) => {
                    anyhow!("{}{path}: {cause}", self.path(name))
                }
                None => error.context(self.path(name)),
            })
    }

    /// Takes a field that the first release spelled in lower case.
    pub fn take_either_case<T: DeserializeOwned + PartialEq>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>> {
        let lower = name.to_lowercase();
        match (self.take(name)?, self.take(&lower)?) {
            (Some(one), Some(other)) if one != other => {
                bail!("{} and {lower} differ; keep one", self.path(name))
            }
            (one, other) => Ok(one.or(other)),
        }
    }

    pub fn nested(&mut self, name: &str) -> Result<Self> {
        Ok(Self {
            prefix: self.path(name) + ".",
            map: self.take(name)?.unwrap_or_default(),
        })
    }

    pub fn list(&mut self, name: &str) -> Result<Vec<Self>> {
        let maps: Vec<_> = self.take(name)?.unwrap_or_default();
        let item = |(index, map)| Self {
            prefix: format!("{}[{index}].", self.path(name)),
            map,
        };
        Ok(maps.into_iter().enumerate().map(item).collect())
    }

    pub fn discard(&mut self, names: &[&str]) {
        self.map.retain(|name, _| !names.contains(&name.as_str()));
    }

    /// The paths of the fields that are left.
    pub fn rest(&self) -> impl Iterator<Item = String> {
        self.map
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, _)| self.path(name))
    }
}
