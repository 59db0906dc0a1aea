//! A small builder of structural schemas and their CRDs, and the shapes that several kinds share.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
        CustomResourceDefinitionSpec, CustomResourceDefinitionVersion,
        CustomResourceSubresourceScale, CustomResourceSubresourceStatus,
        CustomResourceSubresources, CustomResourceValidation, JSON, JSONSchemaProps,
        JSONSchemaPropsOrArray, JSONSchemaPropsOrBool, ValidationRule,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, json};

use crate::api::Resource;

#[derive(Clone)]
pub struct Schema(JSONSchemaProps);

fn typed(name: &str) -> Schema {
    Schema(JSONSchemaProps {
        type_: Some(name.into()),
        ..JSONSchemaProps::default()
    })
}

pub fn object() -> Schema {
    typed("object")
}

pub fn string() -> Schema {
    typed("string")
}

pub fn boolean() -> Schema {
    typed("boolean")
}

pub fn int32() -> Schema {
    typed("integer").format("int32")
}

pub fn int64() -> Schema {
    typed("integer").format("int64")
}

pub fn time() -> Schema {
    string().format("date-time")
}

/// Any JSON value, kept as it is.
pub fn anything() -> Schema {
    Schema(JSONSchemaProps::default()).open()
}

pub fn one_of<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> Schema {
    let values = values
        .into_iter()
        .map(|value| JSON(value.as_ref().into()))
        .collect();
    Schema(JSONSchemaProps {
        enum_: Some(values),
        ..string().0
    })
}

pub fn list(items: Schema) -> Schema {
    Schema(JSONSchemaProps {
        items: Some(JSONSchemaPropsOrArray::Schema(Box::new(items.0))),
        ..typed("array").0
    })
}

pub fn map(values: Schema) -> Schema {
    let additional_properties = Some(JSONSchemaPropsOrBool::Schema(Box::new(values.0)));
    Schema(JSONSchemaProps {
        additional_properties,
        ..object().0
    })
}

/// A positive duration in Go's syntax.
pub fn duration_or_zero() -> Schema {
    string()
        .max_length(64)
        .pattern(r"^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$")
}

pub fn duration() -> Schema {
    duration_or_zero().rule(
        "duration(self) > duration('0s')",
        "must be a duration above 0, such as 30s or 1m30s",
    )
}

/// The fields that the conditions of every kind have.
pub fn condition() -> Schema {
    object()
        .required("type", "What is being judged.", string())
        .required("status", "True, False or Unknown.", string())
        .field("reason", "The cause, as one word for programs.", string())
        .field("message", "The cause, for people.", string())
        .field(
            "lastTransitionTime",
            "When the status or the reason last changed.",
            time(),
        )
}

/// What every status that the controller writes begins with.
pub fn observed_status(condition: Schema) -> Schema {
    object()
        .field(
            "observedGeneration",
            "The generation that this status describes.",
            int64(),
        )
        .field(
            "conditions",
            "What holds, and why or why not.",
            list(condition),
        )
}

/// Kubernetes' LoadBalancerStatus.
pub fn load_balancer() -> Schema {
    let port = object()
        .required("port", "The port number.", int32())
        .required("protocol", "TCP, UDP or SCTP.", string().default("TCP"))
        .field("error", "What is wrong with the port.", string());
    let ingress = object()
        .field("ip", "Its address.", string())
        .field("hostname", "Its DNS name.", string())
        .field(
            "ipMode",
            "How traffic to the address is delivered.",
            string(),
        )
        .field("ports", "The state of each port.", list(port));
    object().field(
        "ingress",
        "Where the load balancer takes traffic.",
        list(ingress),
    )
}

impl Schema {
    /// Adds a field, or replaces the one of that name.
    pub fn field(mut self, name: &str, description: &str, mut schema: Schema) -> Self {
        schema.0.description = Some(description.into());
        self.0
            .properties
            .get_or_insert_default()
            .insert(name.into(), schema.0);
        self
    }

    pub fn required(mut self, name: &str, description: &str, schema: Schema) -> Self {
        let required = self.0.required.get_or_insert_default();
        if !required.iter().any(|known| known == name) {
            required.push(name.into());
        }
        self.field(name, description, schema)
    }

    /// Keeps the fields that the schema does not name.
    pub fn open(self) -> Self {
        Self(JSONSchemaProps {
            x_kubernetes_preserve_unknown_fields: Some(true),
            ..self.0
        })
    }

    pub fn format(self, format: &str) -> Self {
        Self(JSONSchemaProps {
            format: Some(format.into()),
            ..self.0
        })
    }

    pub fn pattern(self, pattern: &str) -> Self {
        Self(JSONSchemaProps {
            pattern: Some(pattern.into()),
            ..self.0
        })
    }

    pub fn not_empty(self) -> Self {
        match self.0.items {
            Some(_) => Self(JSONSchemaProps {
                min_items: Some(1),
                ..self.0
            }),
            None => Self(JSONSchemaProps {
                min_length: Some(1),
                ..self.0
            }),
        }
    }

    /// Bounds a string or a list. A server accepts a rule only if such bounds make it cheap enough.
    pub fn max_length(self, most: i64) -> Self {
        match self.0.items {
            Some(_) => Self(JSONSchemaProps {
                max_items: Some(most),
                ..self.0
            }),
            None => Self(JSONSchemaProps {
                max_length: Some(most),
                ..self.0
            }),
        }
    }

    pub fn max_entries(self, most: i64) -> Self {
        Self(JSONSchemaProps {
            max_properties: Some(most),
            ..self.0
        })
    }

    pub fn at_least(self, least: i32) -> Self {
        Self(JSONSchemaProps {
            minimum: Some(least.into()),
            ..self.0
        })
    }

    pub fn at_most(self, most: i32) -> Self {
        Self(JSONSchemaProps {
            maximum: Some(most.into()),
            ..self.0
        })
    }

    /// Makes a list's items unique by one of their fields.
    pub fn keyed_by(self, key: &str) -> Self {
        Self(JSONSchemaProps {
            x_kubernetes_list_type: Some("map".into()),
            x_kubernetes_list_map_keys: Some(vec![key.into()]),
            ..self.0
        })
    }

    pub fn default(self, value: impl Into<Value>) -> Self {
        Self(JSONSchemaProps {
            default: Some(JSON(value.into())),
            ..self.0
        })
    }

    /// Gives each field, at any depth, its value in `defaults` as its default.
    pub fn defaults(mut self, defaults: &Value) -> Self {
        for (name, field) in self.0.properties.iter_mut().flatten() {
            if let Some(value) = defaults.get(name) {
                *field = Self(std::mem::take(field))
                    .defaults(value)
                    .default(value.clone())
                    .0;
            }
        }
        self
    }

    /// Adds a CEL rule.
    pub fn rule(mut self, rule: &str, message: &str) -> Self {
        let rule = ValidationRule {
            rule: rule.into(),
            message: Some(message.into()),
            ..ValidationRule::default()
        };
        self.0
            .x_kubernetes_validations
            .get_or_insert_default()
            .push(rule);
        self
    }
}

/// A CRD with one version.
pub struct Definition {
    resource: Resource,
    root: Schema,
    short_names: Vec<String>,
    columns: Vec<CustomResourceColumnDefinition>,
    categories: Vec<String>,
    scale: Option<CustomResourceSubresourceScale>,
}

impl Definition {
    pub fn new(resource: &Resource, description: &str, root: Schema) -> Self {
        let mut root = root
            .field(
                "apiVersion",
                "The group and version of this object.",
                string(),
            )
            .field("kind", "The kind of this object.", string());
        root.0.description = Some(description.into());
        root.0
            .properties
            .get_or_insert_default()
            .insert("metadata".into(), object().0);
        Self {
            resource: resource.clone(),
            root,
            short_names: Vec::new(),
            columns: Vec::new(),
            categories: Vec::new(),
            scale: None,
        }
    }

    pub fn short_names<T: Into<String>>(self, names: impl IntoIterator<Item = T>) -> Self {
        Self {
            short_names: names.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    pub fn category(mut self, name: &str) -> Self {
        self.categories.push(name.into());
        self
    }

    /// Adds the `scale` subresource, for a count at this path.
    pub fn scaled_by(self, path: &str) -> Self {
        let scale = CustomResourceSubresourceScale {
            spec_replicas_path: path.into(),
            status_replicas_path: ".status.replicas".into(),
            label_selector_path: Some(".status.selector".into()),
        };
        Self {
            scale: Some(scale),
            ..self
        }
    }

    pub fn column(mut self, name: &str, type_: &str, path: &str) -> Self {
        self.columns.push(CustomResourceColumnDefinition {
            name: name.into(),
            type_: type_.into(),
            json_path: path.into(),
            ..CustomResourceColumnDefinition::default()
        });
        self
    }

    /// A column with one field of one condition.
    pub fn condition_column(self, name: &str, condition: &str, field: &str) -> Self {
        self.column(
            name,
            "string",
            &format!(".status.conditions[?(@.type=='{condition}')].{field}"),
        )
    }

    pub fn age_column(self) -> Self {
        self.column("age", "date", ".metadata.creationTimestamp")
    }

    /// A kind with a `status` field gets the status subresource.
    pub fn build(self) -> CustomResourceDefinition {
        let Self {
            resource,
            root: Schema(root),
            short_names,
            columns,
            categories,
            scale,
        } = self;
        let has_status = root
            .properties
            .as_ref()
            .is_some_and(|fields| fields.contains_key("status"));
        let version = CustomResourceDefinitionVersion {
            name: resource.version.to_string(),
            served: true,
            storage: true,
            schema: Some(CustomResourceValidation {
                open_api_v3_schema: Some(root),
            }),
            subresources: has_status.then(|| CustomResourceSubresources {
                status: Some(CustomResourceSubresourceStatus(json!({}))),
                scale,
            }),
            additional_printer_columns: Some(columns).filter(|columns| !columns.is_empty()),
            ..CustomResourceDefinitionVersion::default()
        };
        CustomResourceDefinition {
            metadata: ObjectMeta {
                name: Some(resource.to_string()),
                ..ObjectMeta::default()
            },
            spec: CustomResourceDefinitionSpec {
                group: resource.group.to_string(),
                names: CustomResourceDefinitionNames {
                    kind: resource.kind.to_string(),
                    plural: resource.plural.to_string(),
                    short_names: Some(short_names).filter(|names| !names.is_empty()),
                    categories: Some(categories).filter(|names| !names.is_empty()),
                    ..CustomResourceDefinitionNames::default()
                },
                scope: if resource.namespaced {
                    "Namespaced"
                } else {
                    "Cluster"
                }
                .into(),
                versions: vec![version],
                ..CustomResourceDefinitionSpec::default()
            },
            status: None,
        }
    }
}
