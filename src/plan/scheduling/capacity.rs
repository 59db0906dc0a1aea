//! How many more Pods of a given shape fit in a member.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, PodSpec, Taint, Toleration};
use serde::Deserialize;
use serde_json::Value;

use super::workload;
use crate::api::{Labels, Resource, federated::FederatedSpec, or_default};

/// Thousandths of each resource's unit, by the resource's name.
type Amounts = BTreeMap<String, i128>;

const UNIT: i128 = 1000;
const PODS: &str = "pods";

/// A member's free room, by Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity(BTreeMap<String, Room>);

/// What one Node has left, and which Pods it takes.
#[derive(Clone, Debug, PartialEq)]
struct Room {
    free: Amounts,
    labels: Labels,
    taints: Vec<Taint>,
}

/// A Pod, as far as it takes room.
#[derive(Deserialize)]
pub struct Placed {
    #[serde(default)]
    spec: Shape,
}

/// The parts of a pod's spec that say where it fits.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Shape {
    node_name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    node_selector: Labels,
    #[serde(deserialize_with = "or_default")]
    tolerations: Vec<Toleration>,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
    /// Of the Pod as a whole.
    #[serde(deserialize_with = "or_default")]
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    restart_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    resources: Resources,
}

/// A quantity in a template may be a number or text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    #[serde(deserialize_with = "or_default")]
    requests: BTreeMap<String, Value>,
    #[serde(deserialize_with = "or_default")]
    limits: BTreeMap<String, Value>,
}

impl Capacity {
    /// Counts a Node's allocatable resources, if it takes Pods.
    pub fn add_node(&mut self, node: Node) {
        let spec = node.spec.unwrap_or_default();
        let status = node.status.unwrap_or_default();
        let ready = status
            .conditions
            .iter()
            .flatten()
            .any(|condition| condition.type_ == "Ready" && condition.status == "True");
        if !ready || spec.unschedulable == Some(true) {
            return;
        }
        let free = status
            .allocatable
            .into_iter()
            .flatten()
            .map(|(name, amount)| (name, thousandths(&amount.0)));
        let taints = spec
            .taints
            .into_iter()
            .flatten()
            .filter(|taint| taint.effect != "PreferNoSchedule");
        let room = Room {
            free: free.collect(),
            labels: node.metadata.labels.unwrap_or_default(),
            taints: taints.collect(),
        };
        self.0.insert(node.metadata.name.unwrap_or_default(), room);
    }

    /// Takes an unfinished Pod's requests from its Node, which must have been added first.
    pub fn add_pod(&mut self, pod: &Placed) {
        let Some(room) = pod
            .spec
            .node_name
            .as_ref()
            .and_then(|node| self.0.get_mut(node))
        else {
            return;
        };
        for (name, amount) in pod.spec.needs() {
            room.free.entry(name).and_modify(|free| *free -= amount);
        }
    }

    pub(super) fn fits(&self, pod: &Shape) -> i64 {
        let needs = pod.needs();
        let in_node = |room: &Room| {
            let each = needs
                .iter()
                .map(|(name, amount)| room.free.get(name).map_or(0, |free| free / amount));
            each.min().unwrap_or(0).max(0)
        };
        let count: i128 = self
            .0
            .values()
            .filter(|room| pod.may_run_in(room))
            .map(in_node)
            .sum();
        i32::try_from(count).unwrap_or(i32::MAX).into()
    }
}

impl Shape {
    /// A template that cannot be read asks for nothing; the members will say what is wrong with it.
    pub(super) fn of(target: &Resource, spec: &FederatedSpec) -> Self {
        let pod = workload::in_template(spec, workload::pod_spec_pointer(target));
        pod.and_then(|pod| Self::deserialize(pod).ok())
            .unwrap_or_default()
    }

    /// One Pod's requests, as Kubernetes quantities.
    pub(super) fn requests(&self) -> BTreeMap<String, String> {
        let text = |amount: i128| {
            if amount % UNIT == 0 {
                (amount / UNIT).to_string()
            } else {
                format!("{amount}m")
            }
        };
        let requests = self.needs().into_iter().filter(|(name, _)| name != PODS);
        requests
            .map(|(name, amount)| (name, text(amount)))
            .collect()
    }

    /// Containers and sidecars run together; each other init container runs alone. No amount is zero.
    fn needs(&self) -> Amounts {
        let (sidecars, alone): (Vec<_>, Vec<_>) = self
            .init_containers
            .iter()
            .partition(|container| container.restart_policy.as_deref() == Some("Always"));
        let mut needs = Amounts::from([(PODS.to_owned(), UNIT)]);
        for (name, amount) in self
            .containers
            .iter()
            .chain(sidecars)
            .flat_map(|container| container.resources.requests())
        {
            *needs.entry(name).or_default() += amount;
        }
        for (name, amount) in alone
            .into_iter()
            .flat_map(|container| container.resources.requests())
        {
            let need = needs.entry(name).or_default();
            *need = amount.max(*need);
        }
        // What the Pod requests as a whole takes the place of its containers' sum. Its limits only fill a gap.
        for (name, amount) in self.resources.requests() {
            if self.resources.requests.contains_key(&name) || !needs.contains_key(&name) {
                needs.insert(name, amount);
            }
        }
        needs.retain(|_, amount| *amount > 0);
        needs
    }

    fn may_run_in(&self, room: &Room) -> bool {
        self.node_selector
            .iter()
            .all(|(key, value)| room.labels.get(key) == Some(value))
            && room.taints.iter().all(|taint| {
                self.tolerations
                    .iter()
                    .any(|toleration| tolerates(toleration, taint))
            })
    }
}

impl Resources {
    /// A limit stands in for a missing request, as in Kubernetes.
    fn requests(&self) -> Amounts {
        let amount = |quantity: &Value| {
            quantity
                .as_str()
                .map_or_else(|| thousandths(&quantity.to_string()), thousandths)
        };
        let Self { requests, limits } = self;
        limits
            .iter()
            .chain(requests)
            .map(|(name, quantity)| (name.clone(), amount(quantity)))
            .collect()
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |set: &Option<String>, actual: &str| {
        set.as_deref()
            .is_none_or(|set| set.is_empty() || set == actual)
    };
    let same_value =
        toleration.value.as_deref().unwrap_or("") == taint.value.as_deref().unwrap_or("");
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && (toleration.operator.as_deref() == Some("Exists") || same_value)
}

/// What one Pod requests, in thousandths.
pub fn requests_of(pod: &PodSpec) -> Amounts {
    let shape = Shape::deserialize(serde_json::json!(pod)).unwrap_or_default();
    let mut needs = shape.needs();
    needs.remove(PODS);
    needs
}

/// Reads a quantity such as `250m`, `1.5Gi` or `1e3`; anything else is nothing.
pub fn thousandths(quantity: &str) -> i128 {
    let number = quantity.trim_end_matches(|symbol: char| symbol.is_ascii_alphabetic());
    let suffix = &quantity[number.len()..];
    let power = |suffixes: &[&str]| {
        (0..)
            .zip(suffixes)
            .find(|(_, known)| **known == suffix)
            .map(|(power, _)| power)
    };
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])
        .map(|power| 1000_f64.powi(power - 2));
    let binary =
        power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1024_f64.powi(power + 1) * 1000.0);
    let amount = number.parse::<f64>().unwrap_or(0.0) * decimal.or(binary).unwrap_or(0.0);
    amount.clamp(0.0, 1e24).round() as i128
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_pod_requests_as_a_whole_counts() {
        let container = json!({"resources": {"requests": {"cpu": "1", "ephemeral-storage": "5"}}});
        let whole = json!({"requests": {"cpu": "3"}, "limits": {"cpu": "4", "memory": "7"}});
        let shape =
            Shape::deserialize(json!({"resources": whole, "containers": [container]})).unwrap();
        assert_eq!(
            json!(shape.requests()),
            json!({"cpu": "3", "memory": "7", "ephemeral-storage": "5"})
        );
    }
}
