//! What users do, and an account of what the members must then hold that owes nothing to the planner.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::chaos::{Chaos, MEMBERS};
use crate::{
    controller::{deployment, federated, standing, with},
    support::{Federation, SYSTEM, eventually},
};

const KINDS: [&str; 2] = ["ConfigMap", "Deployment"];
const TIERS: [&str; 3] = ["red", "green", "blue"];
/// Member `b` has objects of its own with these names: one opted out, and one that no placement selects.
const OPTED_OUT: &str = "opted-out";
const UNSELECTED: &str = "unselected";

#[derive(Clone, Debug)]
enum Placement {
    Listed(Vec<&'static str>),
    /// The members that have this label.
    Tier(&'static str),
    ByPolicy,
}

struct Object {
    kind: &'static str,
    revision: u32,
    placement: Placement,
}

/// A member and the name of an object in it.
type Place = (&'static str, String);

pub struct Model {
    namespace: String,
    objects: BTreeMap<String, Object>,
    created: usize,
    tiers: BTreeSet<(&'static str, &'static str)>,
    policy: Vec<&'static str>,
    /// The member whose copies an override policy marks.
    marked: Option<&'static str>,
    /// The UIDs of the copies that have been wanted without a break since the last check.
    lasting: BTreeMap<Place, Value>,
    bystanders: Vec<Value>,
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

fn listed(members: &[&str]) -> Value {
    members.iter().map(|name| json!({"name": name})).collect()
}

impl Model {
    pub fn start(fed: &Federation, random: &mut Rng) -> Self {
        let namespace = fed.host().namespace("faults");
        fed.cluster("b").create(
            "",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
        fed.host()
            .create(&namespace, &federated("Namespace", &namespace, json!({})));
        let bystanders =
            [(OPTED_OUT, json!({"kubefed.io/managed": "false"})), (UNSELECTED, json!({}))].map(|(name, labels)| {
                fed.cluster("b").create(
                    &namespace,
                    &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}}),
                )
            });
        let mut model = Self {
            namespace,
            objects: BTreeMap::new(),
            created: 0,
            tiers: BTreeSet::new(),
            policy: MEMBERS.to_vec(),
            marked: None,
            lasting: BTreeMap::new(),
            bystanders: bystanders.into(),
        };
        for (member, tier) in MEMBERS
            .into_iter()
            .flat_map(|member| TIERS.map(|tier| (member, tier)))
        {
            model.label(fed, member, tier, random.bool());
        }
        model.store_policy(fed);
        for (name, members) in [(OPTED_OUT, MEMBERS.to_vec()), (UNSELECTED, vec!["a"])] {
            model.objects.insert(
                name.into(),
                Object {
                    kind: "ConfigMap",
                    revision: 0,
                    placement: Placement::Listed(members),
                },
            );
            model.store(fed, name);
        }
        (0..20).for_each(|_| model.create(fed, random));
        model
    }

    pub fn operate(&mut self, chaos: &Chaos, random: &mut Rng) {
        let (fed, member, tier) = (&chaos.fed, pick(random, &MEMBERS), pick(random, &TIERS));
        let name = self
            .objects
            .keys()
            .nth(random.usize(..self.objects.len()))
            .unwrap()
            .clone();
        let (is_special, object) = (
            [OPTED_OUT, UNSELECTED].contains(&&*name),
            self.objects.get_mut(&name).unwrap(),
        );
        let (operation, kind, is_own) = (
            random.u8(..20),
            object.kind,
            !matches!(object.placement, Placement::ByPolicy),
        );
        println!("operation {operation} on {name} ({member}, {tier})");
        match operation {
            0..=2 => self.create(fed, random),
            3..=5 if !is_special => {
                self.objects.remove(&name);
                let api = fed.host().api(&format!("Federated{kind}"), &self.namespace);
                eventually("the host to serve the object", || api.try_get(&name));
                api.delete(&name);
            }
            6..=8 if is_own && name != UNSELECTED => {
                object.placement = Self::some_placement(random);
                self.store(fed, &name);
            }
            // The members keep their copies only if the controller never takes the second change without the first.
            9 if is_own && !is_special => {
                let holders: Vec<_> = self
                    .wanted()
                    .into_keys()
                    .filter(|place| place.1 == name)
                    .collect();
                holders
                    .into_iter()
                    .for_each(|(member, _)| self.label(fed, member, tier, true));
                self.objects.get_mut(&name).unwrap().placement = Placement::Tier(tier);
                self.store(fed, &name);
            }
            10 => self.label(fed, member, tier, random.bool()),
            11 => {
                self.policy = if random.bool() {
                    MEMBERS.to_vec()
                } else {
                    vec![member]
                };
                self.store_policy(fed);
            }
            12 => self.mark(fed, random.bool().then_some(member)),
            13 | 14 if chaos.is_up(member) && !is_special => {
                let by_hand = fed
                    .cluster(member)
                    .as_manager("kubectl-edit")
                    .api(kind, &self.namespace);
                // The member may have no such copy.
                drop(by_hand.try_merge(
                    &name,
                    json!({"metadata": {"labels": {"revision": "drifted"}}}),
                ));
            }
            _ => {
                object.revision += 1;
                self.store(fed, &name);
            }
        }
        let wanted = self.wanted();
        self.lasting.retain(|place, _| wanted.contains_key(place));
    }

    fn some_placement(random: &mut Rng) -> Placement {
        match random.bool() {
            true => Placement::Tier(pick(random, &TIERS)),
            false => {
                Placement::Listed(MEMBERS.into_iter().filter(|_| random.u8(..4) > 0).collect())
            }
        }
    }

    fn create(&mut self, fed: &Federation, random: &mut Rng) {
        self.created += 1;
        let kind = pick(random, &KINDS);
        let (prefix, placement) = if kind == "ConfigMap" && random.bool() {
            ("policy", Placement::ByPolicy)
        } else {
            ("own", Self::some_placement(random))
        };
        let name = format!("{prefix}-{}", self.created);
        self.objects.insert(
            name.clone(),
            Object {
                kind,
                revision: 0,
                placement,
            },
        );
        self.store(fed, &name);
    }

    fn apply(&self, fed: &Federation, object: Value) {
        eventually("the host to take an object", || {
            fed.host().try_apply(&self.namespace, &object)
        });
    }

    fn store(&self, fed: &Federation, name: &str) {
        let Object {
            kind,
            revision,
            placement,
        } = &self.objects[name];
        let mut object = if *kind == "Deployment" {
            deployment(name)
        } else {
            federated(kind, name, json!({}))
        };
        let (labels, placement) = match placement {
            Placement::Listed(members) => (json!({}), json!({"clusters": listed(members)})),
            Placement::Tier(tier) => (
                json!({}),
                json!({"clusterSelector": {"matchLabels": {*tier: "true"}}}),
            ),
            Placement::ByPolicy => (json!({"placed": "by-policy"}), Value::Null),
        };
        object["spec"].as_object_mut().unwrap().remove("placement");
        let template = json!({"metadata": {"labels": {"revision": revision.to_string()}}});
        self.apply(
            fed,
            with(
                object,
                json!({"metadata": {"labels": labels}, "spec": {"placement": placement, "template": template}}),
            ),
        );
    }

    fn label(&mut self, fed: &Federation, member: &'static str, tier: &'static str, present: bool) {
        let (members, labels) = (
            fed.host().api("KubeFedCluster", SYSTEM),
            json!({tier: present.then_some("true")}),
        );
        eventually("the host to take a label", || {
            members.try_merge(member, json!({"metadata": {"labels": labels}}))
        });
        _ = if present {
            self.tiers.insert((member, tier))
        } else {
            self.tiers.remove(&(member, tier))
        };
    }

    fn store_policy(&self, fed: &Federation) {
        let selectors = json!([{"kind": "FederatedConfigMap", "labelSelector": {"matchLabels": {"placed": "by-policy"}}}]);
        let spec = json!({"resourceSelectors": selectors, "placement": {"clusters": listed(&self.policy)}});
        self.apply(fed, json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "PropagatedPolicy", "metadata": {"name": "place"}, "spec": spec}));
    }

    fn mark(&mut self, fed: &Federation, member: Option<&'static str>) {
        if let Some(member) = member {
            let patches =
                json!([{"op": "add", "path": "/metadata/labels/marked", "value": "true"}]);
            let spec = json!({
                "resourceSelectors": KINDS.map(|kind| json!({"kind": format!("Federated{kind}")})),
                "rules": [{"targetClusters": {"clusters": listed(&[member])}, "patches": patches}],
            });
            self.apply(fed, json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "mark"}, "spec": spec}));
        } else if self.marked.is_some() {
            let policies = fed.host().api("OverridePolicy", &self.namespace);
            eventually("the host to serve the policy", || policies.try_get("mark"));
            policies.delete("mark");
        }
        self.marked = member;
    }

    fn selects(&self, object: &Object, member: &'static str) -> bool {
        match &object.placement {
            Placement::Listed(members) => members.contains(&member),
            Placement::Tier(tier) => self.tiers.contains(&(member, tier)),
            Placement::ByPolicy => self.policy.contains(&member),
        }
    }

    /// The labels of each copy.
    fn wanted(&self) -> BTreeMap<Place, Value> {
        let all = MEMBERS.into_iter().flat_map(|member| {
            self.objects
                .iter()
                .map(move |(name, object)| (member, name, object))
        });
        let wanted = all.filter(|(member, name, object)| {
            self.selects(object, member) && (*member, name.as_str()) != ("b", OPTED_OUT)
        });
        let labels = |member, object: &Object| {
            let marked = json!({"marked": (self.marked == Some(member)).then_some("true")});
            with(
                json!({"kubefed.io/managed": "true", "revision": object.revision.to_string()}),
                marked,
            )
        };
        wanted
            .map(|(member, name, object)| ((member, name.clone()), labels(member, object)))
            .collect()
    }

    /// Every object that ever was a copy, labelled as managed or not.
    fn copies(&self, fed: &Federation) -> BTreeMap<Place, Value> {
        let lists = MEMBERS.into_iter().flat_map(|member| {
            KINDS.map(|kind| {
                (
                    member,
                    fed.cluster(member)
                        .api(kind, &self.namespace)
                        .labelled("revision")
                        .list(),
                )
            })
        });
        lists
            .flat_map(|(member, list)| {
                list.into_iter().map(move |copy| {
                    (
                        (
                            member,
                            copy["metadata"]["name"].as_str().unwrap().to_owned(),
                        ),
                        copy,
                    )
                })
            })
            .collect()
    }

    /// What is not yet as it must end up.
    fn discrepancies(&self, fed: &Federation) -> Vec<String> {
        let mut found = Vec::new();
        let (wanted, copies) = (self.wanted(), self.copies(fed));
        for place in wanted.keys().chain(copies.keys()).collect::<BTreeSet<_>>() {
            let labels = copies.get(place).map(|copy| &copy["metadata"]["labels"]);
            if labels != wanted.get(place) {
                found.push(format!(
                    "{place:?} is {labels:?}, not {:?}",
                    wanted.get(place)
                ));
            }
        }
        for stored in KINDS.iter().flat_map(|kind| {
            fed.host()
                .api(&format!("Federated{kind}"), &self.namespace)
                .list()
        }) {
            let name = stored["metadata"]["name"].as_str().unwrap();
            let expected = self.objects.get(name).map(|object| {
                let members: String = MEMBERS
                    .into_iter()
                    .filter(|member| self.selects(object, member))
                    .flat_map(|member| [" ", member])
                    .collect();
                if name == OPTED_OUT && members.ends_with('b') {
                    format!("CheckClusters{members}=ManagedLabelFalse")
                } else {
                    format!("True{members}")
                }
            });
            if Some(standing(&stored)) != expected {
                found.push(format!(
                    "{name} stands {}, not {expected:?}",
                    standing(&stored)
                ));
            }
        }
        found
    }

    pub fn check(&mut self, chaos: &mut Chaos) {
        eventually("the fleet to equal the plan", || {
            chaos.replace_ended_controllers();
            let found = self.discrepancies(&chaos.fed);
            if found.is_empty() { Ok(()) } else { Err(found) }
        });
        let uids: BTreeMap<_, _> = self
            .copies(&chaos.fed)
            .into_iter()
            .map(|(place, copy)| (place, copy["metadata"]["uid"].clone()))
            .collect();
        for (place, uid) in &self.lasting {
            assert_eq!(
                uids.get(place),
                Some(uid),
                "{place:?} was wanted throughout, and was deleted"
            );
        }
        self.lasting = uids;
        let theirs = chaos.fed.cluster("b").api("ConfigMap", &self.namespace);
        assert_eq!(
            [OPTED_OUT, UNSELECTED].map(|name| theirs.require(name))[..],
            self.bystanders,
            "an unmanaged object was touched"
        );
    }

    /// Deletes everything, which must leave nothing behind.
    pub fn end(mut self, chaos: &mut Chaos) {
        for (name, object) in std::mem::take(&mut self.objects) {
            chaos
                .fed
                .host()
                .api(&format!("Federated{}", object.kind), &self.namespace)
                .delete(&name);
        }
        self.lasting.clear();
        self.check(chaos);
        assert_eq!(
            chaos.fed.host().api("Secret", SYSTEM).names().len(),
            MEMBERS.len(),
            "a rotation left a Secret in the host"
        );
    }
}
