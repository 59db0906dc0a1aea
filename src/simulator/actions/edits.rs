//! What users do to the host with kubectl, on purpose or by a slip.

use serde_json::{Value, json};

use crate::{
    api::names,
    simulator::{
        scene::{self, BAD_IMAGE, MEMBERS, everywhere, federated, listing, matching},
        server::Id,
        world::World,
    },
};

impl World {
    pub fn patch(&mut self, id: &Id, patch: Value) {
        self.action(format!("patch {id}: {patch}"));
        self.host().merge(id, patch);
    }

    pub fn place(&mut self, id: &Id, placement: Value) {
        self.action(format!("place {id}: {placement}"));
        self.host().edit(id, |object| {
            json_patch::merge(object, &json!({"spec": {"placement": null}}));
            json_patch::merge(object, &json!({"spec": {"placement": placement}}));
        });
    }

    pub fn delete(&mut self, id: &Id) {
        self.action(format!("delete {id}"));
        self.host().delete(id);
    }

    pub fn annotate(&mut self, id: &Id, annotation: &str, is_set: bool) {
        self.patch(
            id,
            json!({"metadata": {"annotations": {annotation: is_set.then_some("true")}}}),
        );
    }

    pub fn label(&mut self, member: &str, key: &str, value: &str) {
        self.patch(
            &scene::record(member),
            json!({"metadata": {"labels": {key: value}}}),
        );
    }

    pub fn pause(&mut self, member: &str, is_paused: bool) {
        let annotations = json!({
            names::PAUSED: is_paused.then_some("true"),
            names::PAUSED_AT: is_paused.then_some(self.now.date),
            names::PAUSE_ACKNOWLEDGED: null,
        });
        self.patch(
            &scene::record(member),
            json!({"metadata": {"annotations": annotations}}),
        );
    }

    pub fn release(&mut self, app: &str, image: &str, settings: &str) {
        let template = json!({"spec": {"template": scene::pods(app, image, settings)}});
        self.patch(
            &federated("deployments", app),
            json!({"spec": {"template": template}}),
        );
    }

    pub fn set_weights(&mut self) {
        let mut weights = json!({});
        for member in MEMBERS {
            let least = u8::from(member == "c");
            weights[member] = json!({"weight": least + self.random.u8(..3)});
        }
        self.patch(
            &scene::policy(),
            json!({"spec": {"distribution": {"clusters": weights}}}),
        );
    }

    /// Creates what is in git and not in the host.
    pub fn create_what_is_missing(&mut self) {
        self.action("create what is missing");
        for (id, object) in scene::manifests() {
            if self.host().get(&id).is_none() {
                self.host().apply(&id, &object);
            }
        }
    }

    pub fn any_object(&mut self) -> Id {
        let objects: Vec<_> = scene::manifests()
            .into_iter()
            .map(|(id, _)| id)
            .filter(scene::is_federated)
            .collect();
        self.pick(&objects)
    }

    fn any_placement(&mut self) -> Value {
        let mut some = Vec::new();
        for member in MEMBERS {
            if self.random.bool() {
                some.push(member);
            }
        }
        let slips = [json!({}), listing(&["typo"]), Value::Null];
        let others = [
            everywhere(),
            matching("env", "prod"),
            matching("tier", "old"),
            self.pick(&slips),
        ];
        if self.random.bool() {
            listing(&some)
        } else {
            self.pick(&others)
        }
    }

    /// One change to the host.
    pub fn edit_at_random(&mut self) {
        let object = self.any_object();
        let member = self.pick(&MEMBERS);
        let choice = self.random.bool();
        match self.random.u8(..20) {
            0..5 => {
                let placement = self.any_placement();
                self.place(&object, placement);
            }
            5..7 => {
                let name = self.pick(&["v1", "pages", "notes"]);
                let key = self.pick(&["key", "extra"]);
                let value = choice.then(|| self.random.u8(..3).to_string());
                self.patch(
                    &federated("configmaps", name),
                    json!({"spec": {"template": {"data": {key: value}}}}),
                );
            }
            7..9 => {
                let image = self.pick(&["app:1", "app:2", BAD_IMAGE]);
                let settings = self.pick(&["v1", "v2", "pages"]);
                self.release(if choice { "api" } else { "web" }, image, settings);
            }
            9 => {
                let replicas = json!({"spec": {"replicas": self.random.u8(..12)}});
                self.patch(
                    &federated("deployments", "api"),
                    json!({"spec": {"template": replicas}}),
                );
            }
            10 => self.delete(&object),
            11 => self.create_what_is_missing(),
            12 => self.set_weights(),
            13 => {
                let strategy = self.pick(&["Duplicated", "WeightedDistribution"]);
                let most = self.pick(&[None, Some(1), Some(2)]);
                let spec = json!({
                    "distribution": {"strategy": strategy},
                    "placement": {"maxClusters": most},
                    "propagateDependencies": choice,
                });
                self.patch(&scene::policy(), json!({"spec": spec}));
            }
            14 if choice => self.delete(&scene::policy()),
            14 => self.delete(&scene::override_policy()),
            15 => self.label(member, "tier", if choice { "old" } else { "new" }),
            16 => self.label(member, "env", if choice { "prod" } else { "prdo" }),
            17 => self.annotate(&scene::record(member), names::UNSCHEDULABLE, choice),
            18 => self.annotate(&object, names::ORPHAN, choice),
            _ => self.annotate(&object, names::PAUSED, choice),
        }
    }
}
