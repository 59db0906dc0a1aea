//! The application `shop` among the members `a`, `b` and `c`, as previews plan it.

mod failing_over;
mod moving;
mod staying;

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    api::{
        Resource, application::Application, data::record_name, decode, federated::FederatedObject,
        kinds, moves::ObjectName, names, selector::Placement, type_config::FederatedType,
    },
    plan::{
        Hold,
        copy::{Aim, aim},
        data::stop::StopReason,
        preview::{Collection, Planned, Snapshot, Usages},
    },
};

const MEMBERS: [&str; 3] = ["a", "b", "c"];

struct Shop {
    snapshot: Snapshot,
}

impl Shop {
    fn empty() -> Self {
        let member = |name: &str| {
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let metadata = json!({"name": name, "labels": {"site": name}});
            Arc::new(decode(json!({"metadata": metadata, "status": status})).unwrap())
        };
        let collection = |target: &Resource| {
            let group = names::DEFAULT_FEDERATED_GROUP;
            let version = names::DEFAULT_FEDERATED_VERSION;
            Collection::empty(FederatedType::wrapping(target, group, version))
        };
        let targets = [
            kinds::NAMESPACE,
            kinds::CONFIG_MAP,
            kinds::SECRET,
            kinds::SERVICE,
            kinds::DEPLOYMENT,
            kinds::STATEFUL_SET,
            kinds::CRON_JOB,
            kinds::JOB,
        ];
        let mut shop = Self {
            snapshot: Snapshot {
                system_namespace: names::DEFAULT_SYSTEM_NAMESPACE.into(),
                config: decode(json!({"scope": "Cluster"})).unwrap(),
                members: MEMBERS.map(member).into(),
                collections: targets.iter().map(collection).collect(),
                ..Snapshot::default()
            },
        };
        shop.put(&kinds::NAMESPACE, "shop", json!({}), "abc", "abc");
        shop.edit("shop", json!({"metadata": {"labels": null}}));
        shop
    }

    /// A database with its settings and a web tier, all placed and running in one member.
    fn at(home: &str) -> Self {
        let mut shop = Self::empty();
        shop.put(&kinds::STATEFUL_SET, "db", database("db:1"), home, home);
        shop.put(&kinds::CONFIG_MAP, "settings", json!({}), home, home);
        shop.put(&kinds::DEPLOYMENT, "web", pods("web:1"), home, home);
        shop.has_data("db", home, json!({"prefixes": ["data-db-"]}));
        shop
    }

    /// `placed` and `running` have a letter for each member.
    fn put(&mut self, target: &Resource, name: &str, template: Value, placed: &str, running: &str) {
        let mut collections = self.snapshot.collections.iter_mut();
        let collection = collections.find(|all| all.kind.target.is(target)).unwrap();
        let labels = Application::new("shop", "shop").labels();
        let entries = Vec::from_iter(running.chars().map(|member| json!({"name": member})));
        let conditions =
            ["Propagation", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
        let object: FederatedObject = decode(json!({
            "kind": collection.kind.federated.kind,
            "metadata": {"namespace": "shop", "name": name, "uid": name, "generation": 1, "labels": labels},
            "spec": {"template": template, "placement": list(placed)},
            "status": {"observedGeneration": 1, "conditions": conditions, "clusters": entries},
        }))
        .unwrap();
        collection.objects.insert(object.metadata.key(), object);
    }

    fn has_data(&mut self, workload: &str, member: &str, claims: Value) {
        let workload = self.ask(workload, ObjectName::of);
        let name = record_name(&workload);
        let spec = json!({
            "workload": workload,
            "claims": claims,
            "locations": [{"id": "data", "generation": 2, "member": member}],
        });
        let record = json!({"metadata": {"name": name}, "spec": spec});
        let records = &mut self.snapshot.data_records;
        records.retain(|record| record.metadata.name != name);
        records.push(decode(record).unwrap());
    }

    fn edit(&mut self, name: &str, patch: Value) {
        let collections = self.snapshot.collections.iter_mut();
        let mut objects = collections.flat_map(|all| all.objects.values_mut());
        let object = objects.find(|object| object.metadata.name == name).unwrap();
        let mut json = json!(object);
        json_patch::merge(&mut json, &patch);
        *object = decode(json).unwrap();
    }

    fn annotate(&mut self, name: &str, annotation: &str, value: &str) {
        self.edit(
            name,
            json!({"metadata": {"annotations": {annotation: value}}}),
        );
    }

    fn place(&mut self, names: &[&str], members: &str) {
        for name in names {
            self.edit(name, json!({"spec": {"placement": list(members)}}));
        }
    }

    fn report(&mut self, name: &str, entries: Value) {
        self.edit(name, json!({"status": {"clusters": entries}}));
    }

    fn ask<T>(&self, name: &str, question: impl FnOnce(&Planned) -> T) -> T {
        let plans = self.snapshot.plans(&Usages::default());
        question(named(&plans, name))
    }

    /// Such as `a=waits b`: the members that get a copy, and those that are held.
    fn aims(&self, name: &str) -> String {
        let words = |planned: &Planned| {
            let word = |member: &&str| match aim(&planned.object, &planned.plan, member) {
                Aim::Write => Some((*member).to_owned()),
                Aim::AwaitData => Some(format!("{member}=waits")),
                Aim::Stop if planned.plan.stops[*member] == StopReason::DataIsElsewhere => {
                    Some(format!("{member}=waits"))
                }
                Aim::Stop if planned.plan.selects(member) => Some(format!("{member}=stops")),
                _ => None,
            };
            Vec::from_iter(MEMBERS.iter().filter_map(word)).join(" ")
        };
        self.ask(name, words)
    }

    fn hold(&self, name: &str, member: &str) -> Option<Hold> {
        let member = self.snapshot.member(member).unwrap();
        self.ask(name, |planned| planned.hold(member))
    }
}

fn named<'a>(plans: &'a [Planned<'a>], name: &str) -> &'a Planned<'a> {
    let mut all = plans.iter();
    all.find(|planned| planned.key().name == name).unwrap()
}

fn list(members: &str) -> Placement {
    Placement::named(members.chars().map(String::from))
}

fn pods(image: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": image}]});
    json!({"spec": {"template": {"spec": pod}}})
}

fn mounting(mut workload: Value, volume: Value) -> Value {
    workload["spec"]["template"]["spec"]["volumes"] = json!([volume]);
    workload
}

fn database(image: &str) -> Value {
    let mut set = mounting(pods(image), json!({"configMap": {"name": "settings"}}));
    let claim = json!({"metadata": {"name": "data"}, "spec": {"storageClassName": "gp3"}});
    set["spec"]["volumeClaimTemplates"] = json!([claim]);
    set["spec"]["replicas"] = json!(1);
    set
}
