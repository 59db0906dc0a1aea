//! Objects as text that kubectl reads back unchanged.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::{MAX_INPUT, escape};

/// Aliases can make a small input large.
const MAX_OUTPUT: usize = 2 * MAX_INPUT - (32 << 20);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Yaml,
    Json,
}

impl Format {
    /// Any one value, as it is, ending in a newline.
    pub fn value(self, value: &impl Serialize) -> Result<String> {
        match self {
            Self::Yaml => escape::yaml(value),
            Self::Json => escape::json(value),
        }
    }

    /// Objects as a manifest; see [`Writer`].
    pub fn objects(self, objects: impl IntoIterator<Item = impl Serialize>) -> Result<String> {
        let mut writer = Writer::new(self);
        for object in objects {
            writer.push(serde_json::to_value(object)?)?;
        }
        Ok(writer.finish())
    }
}

/// Gathers a manifest, with keys sorted and without `status` and `creationTimestamp`. In YAML each object follows
/// a `---`. In JSON, as with kubectl, one object stands alone and any other number make a List.
pub struct Writer {
    format: Format,
    text: String,
    count: usize,
}

impl Writer {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            text: String::new(),
            count: 0,
        }
    }

    pub fn push(&mut self, mut object: Value) -> Result<()> {
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("creationTimestamp");
        }
        object.sort_all_objects();
        let text = self.format.value(&object)?;
        ensure!(
            self.text.len() + text.len() < MAX_OUTPUT,
            "the output is larger than {} MiB; split the input over several runs",
            MAX_OUTPUT >> 20
        );
        match self.format {
            Format::Yaml => self.text.extend(["---\n", &text]),
            Format::Json => self
                .text
                .extend([if self.count == 0 { "" } else { ",\n" }, text.trim_end()]),
        }
        self.count += 1;
        Ok(())
    }

    pub fn finish(mut self) -> String {
        match self.format {
            Format::Yaml => {}
            Format::Json if self.count == 1 => self.text.push('\n'),
            Format::Json => {
                self.text.insert_str(
                    0,
                    "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n",
                );
                self.text.push_str("\n]}\n");
            }
        }
        self.text
    }
}
