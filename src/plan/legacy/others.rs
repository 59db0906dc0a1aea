//! The legacy objects that are neither members nor parts of a federated object.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{conversion::Conversion, input::Input};
use crate::api::{decode, kinds, preference::PreferenceSpec};

pub fn convert(input: &Input, conversion: &mut Conversion) {
    match input.kind.as_str() {
        "Cluster" | "FederatedCluster" => {}
        "ReplicaSchedulingPreference" => {
            let preference = preference(input, conversion);
            let preference = conversion.check(input, preference);
            conversion.objects.extend(preference);
        }
        "FederatedTypeConfig" => {
            let name = &input.metadata.name;
            conversion.warn(
                    input,
                    format!("it is not converted; if the type is not enabled, run `kubefedctl enable {name}`"),
                );
        }
        "PropagatedVersion" | "ClusterPropagatedVersion" | "FederatedServiceStatus" => {
            conversion.warn(input, "it is not converted; the controller makes it anew");
        }
        _ => conversion.warn(
            input,
            "no conversion is known for this kind, so it is left out; create it anew",
        ),
    }
}

fn preference(input: &Input, conversion: &mut Conversion) -> Result<Value> {
    let mut fields = conversion.spec_of(input)?;
    let known = ["targetKind", "totalReplicas", "rebalance", "clusters"];
    let mut spec = Map::new();
    for name in known {
        if let Some(value) = fields.take(name)? {
            spec.insert(name.to_owned(), value);
        }
    }
    if let Err(error) = decode::<PreferenceSpec>(&spec) {
        bail!("spec.{error}");
    }
    conversion.warn_of_rest(input, fields);
    let metadata = conversion.metadata_of(input);
    Ok(json!({
        "apiVersion": kinds::PREFERENCE.api_version(),
        "kind": input.kind,
        "metadata": metadata,
        "spec": spec,
    }))
}
