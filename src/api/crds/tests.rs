//! A field that a schema skips would be dropped in silence. The cluster tests show that a host keeps all of
//! `populated.yaml`; this shows that the file has all that the wire types have.

use std::{collections::BTreeSet, fmt::Debug};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::api::{
    config, dns, federated, member, moves, policy, preference, standby, type_config, version,
};

/// The fields of the wire types that no example fills.
fn unfilled_fields(examples: &[Value]) -> BTreeSet<String> {
    fn read<Spec: DeserializeOwned + Debug, Status: DeserializeOwned + Debug>(
        object: &Value,
    ) -> String {
        let spec = Option::<Spec>::deserialize(&object["spec"]).unwrap();
        format!(
            "{:#?}",
            (
                spec,
                Option::<Status>::deserialize(&object["status"]).unwrap()
            )
        )
    }
    let dumps = examples
        .iter()
        .map(|object| match object["kind"].as_str().unwrap() {
            "KubeFedCluster" => read::<member::MemberSpec, member::MemberStatus>(object),
            "KubeFedConfig" => read::<config::ConfigSpec, ()>(object),
            "FederatedTypeConfig" => {
                read::<type_config::TypeConfigSpec, type_config::TypeConfigStatus>(object)
            }
            "PropagatedVersion" => read::<(), version::VersionStatus>(object),
            "FederatedDeployment" => {
                read::<federated::FederatedSpec, federated::FederatedStatus>(object)
            }
            "ReplicaSchedulingPreference" => {
                read::<preference::PreferenceSpec, preference::PreferenceStatus>(object)
            }
            "ClusterPropagatedPolicy" => {
                read::<policy::PropagationSpec, policy::PolicyStatus>(object)
            }
            "OverridePolicy" => read::<policy::OverrideSpec, policy::PolicyStatus>(object),
            "RolloutPolicy" | "ClusterRolloutPolicy" => {
                read::<crate::api::rollout::RolloutSpec, crate::api::rollout::RolloutStatus>(object)
            }
            "Move" => read::<moves::MoveSpec, moves::MoveStatus>(object),
            "Provider" => read::<crate::api::provider::ProviderSpec, ()>(object),
            "StandbyPolicy" => read::<standby::StandbySpec, standby::StandbyStatus>(object),
            "Scheduler" => read::<policy::SchedulerSpec, ()>(object),
            "ServiceDNSRecord" | "IngressDNSRecord" => {
                read::<dns::RecordSpec, dns::RecordStatus>(object)
            }
            "DNSEndpoint" => read::<dns::DnsEndpointSpec, Value>(object),
            _ => String::new(),
        });

    let mut empty = BTreeSet::new();
    let mut filled = BTreeSet::new();
    for dump in dumps {
        let mut structs = Vec::new();
        for line in dump.lines().map(str::trim) {
            if let Some((field, value)) = line.split_once(": ") {
                let is_empty =
                    ["None,", "\"\",", "[],", "{},", "0,", "false,", "Null,"].contains(&value);
                let field = format!("{}.{field}", structs.last().unwrap());
                if is_empty {
                    empty.insert(field)
                } else {
                    filled.insert(field)
                };
            }
            if line.ends_with('{') {
                structs.push(line.rsplit(' ').nth(1).unwrap_or_default());
            } else if line.starts_with('}') {
                structs.pop();
            }
        }
    }
    &empty - &filled
}

#[test]
fn the_examples_fill_every_field_of_the_wire_types() {
    let examples =
        serde_saphyr::from_multiple(include_str!("../../../testdata/api/populated.yaml")).unwrap();
    // These two hold whatever other programs add.
    assert_eq!(
        Vec::from_iter(unfilled_fields(&examples)),
        ["Endpoint.other", "FederatedStatus.unknown"]
    );
}

#[test]
fn a_stored_crd_lacks_fields_until_it_is_upgraded() {
    let stored = include_str!("../../../testdata/version-1/crds.jsonl").lines();
    let stored =
        stored.map(|line| crate::api::decode::<super::CustomResourceDefinition>(line).unwrap());
    let fixed = super::fixed(&[]);
    let mut missing = Vec::new();
    for mut stored in stored {
        let Some(wanted) = fixed
            .iter()
            .find(|crd| crd.metadata.name == stored.metadata.name)
        else {
            continue;
        };
        missing.extend(super::missing_field(&stored, wanted));
        super::upgrade(&mut stored, wanted);
        assert_eq!(super::missing_field(&stored, wanted), None);
    }
    assert!(
        missing.contains(&"spec.deletionGuard".to_owned()),
        "{missing:?}"
    );
}
