//! What users do, on purpose or by a slip, and what goes wrong around the controller.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    process::Process,
    scene::{self, BAD_IMAGE, HOST, MEMBERS, SHOP, everywhere, federated, listing, matching},
    server::Id,
    world::World,
};
use crate::api::names;

/// Edits.
impl World {
    pub fn patch(&mut self, id: &Id, patch: Value) {
        self.action(format!("patch {}/{}: {patch}", id.plural, id.name));
        self.host().merge(id, patch);
    }

    pub fn place(&mut self, id: &Id, placement: Value) {
        self.action(format!("place {}/{}: {placement}", id.plural, id.name));
        self.host().edit(id, |object| {
            json_patch::merge(object, &json!({"spec": {"placement": null}}));
            json_patch::merge(object, &json!({"spec": {"placement": placement}}));
        });
    }

    pub fn delete(&mut self, id: &Id) {
        self.action(format!("delete {}/{}", id.plural, id.name));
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
        let weights: Value = MEMBERS
            .into_iter()
            .map(|name| {
                (
                    name,
                    json!({"weight": self.random.u8(..3) + u8::from(name == "c")}),
                )
            })
            .collect();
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

    fn any_object(&mut self) -> Id {
        let objects: Vec<_> = scene::manifests()
            .into_iter()
            .map(|(id, _)| id)
            .filter(|id| id.plural.starts_with("federated"))
            .collect();
        self.pick(&objects)
    }

    fn any_placement(&mut self) -> Value {
        let some: Vec<_> = MEMBERS.into_iter().filter(|_| self.random.bool()).collect();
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
        let (object, member, choice) = (self.any_object(), self.pick(&MEMBERS), self.random.bool());
        match self.random.u8(..20) {
            0..5 => {
                let placement = self.any_placement();
                self.place(&object, placement);
            }
            5..7 => {
                let (name, key) = (
                    self.pick(&["v1", "pages", "notes"]),
                    self.pick(&["key", "extra"]),
                );
                let value = choice.then(|| self.random.u8(..3).to_string());
                self.patch(
                    &federated("configmaps", name),
                    json!({"spec": {"template": {"data": {key: value}}}}),
                );
            }
            7..9 => {
                let (image, settings) = (
                    self.pick(&["app:1", "app:2", BAD_IMAGE]),
                    self.pick(&["v1", "v2", "pages"]),
                );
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
                let (strategy, most) = (
                    self.pick(&["Duplicated", "WeightedDistribution"]),
                    self.pick(&[None, Some(1), Some(2)]),
                );
                let spec = json!({"distribution": {"strategy": strategy}, "placement": {"maxClusters": most}, "propagateDependencies": choice});
                self.patch(&scene::policy(), json!({"spec": spec}));
            }
            14 => self.delete(&if choice {
                scene::policy()
            } else {
                scene::override_policy()
            }),
            15 => self.label(member, "tier", if choice { "old" } else { "new" }),
            16 => self.label(member, "env", if choice { "prod" } else { "prdo" }),
            17 => self.annotate(&scene::record(member), names::UNSCHEDULABLE, choice),
            18 => self.annotate(&object, names::ORPHAN, choice),
            _ => self.annotate(&object, names::PAUSED, choice),
        }
    }

    /// Something that someone does in a member, or to it.
    pub fn meddle_at_random(&mut self) {
        let (copy, member) = (scene::copy_of(&self.any_object()), self.pick(&MEMBERS));
        let kind = self.random.u8(..7);
        self.action(format!(
            "meddle ({kind}) with {}/{} in {member}",
            copy.plural, copy.name
        ));
        let has_namespace = self
            .cluster(member)
            .get(&scene::copy_of(&scene::namespace()))
            .is_some();
        match kind {
            0 => self.cluster(member).delete(&copy),
            1 => self
                .cluster(member)
                .edit(&Id::new("configmaps", SHOP, "pages"), |copy| {
                    if let Some(value) = copy.pointer_mut("/data/key") {
                        *value = json!("by hand");
                    }
                }),
            2 => self.cluster(member).merge(
                &copy,
                json!({"metadata": {"labels": {names::MANAGED: null}}}),
            ),
            3 if has_namespace => self.cluster(member).apply(
                &Id::new("persistentvolumeclaims", SHOP, "local"),
                &json!({}),
            ),
            4 => {
                let confirmed = json!({names::DELETIONS_CONFIRMED: self.now.date});
                self.patch(
                    &scene::record(member),
                    json!({"metadata": {"annotations": confirmed}}),
                );
            }
            _ => {
                let is_paused = self.random.u8(..3) == 0;
                self.pause(member, is_paused);
            }
        }
    }
}

/// Faults.
impl World {
    pub fn delay_watches(&mut self, seconds: f64, mut is_late: impl FnMut(&str) -> bool) {
        self.action("some watches are late");
        let watches = self
            .processes
            .iter_mut()
            .flat_map(|process| &mut process.watches);
        for watch in watches.filter(|watch| is_late(&watch.plural)) {
            watch.late_until = self.now.instant + Duration::from_secs_f64(seconds);
        }
    }

    fn expire_watches(&mut self, cluster: &str) {
        let watches = self
            .processes
            .iter_mut()
            .flat_map(|process| &mut process.watches);
        watches
            .filter(|watch| watch.cluster == cluster)
            .for_each(|watch| watch.expire());
    }

    /// One that takes no replica away, so that no rule may bend under it.
    pub fn mild_fault(&mut self) {
        match self.random.u8(..5) {
            0 => self.restart(),
            1 => {
                let cluster = self.pick(&["a", "b", "c", HOST]);
                self.action(format!("the watches of {cluster} expire"));
                self.expire_watches(cluster);
            }
            2 => {
                self.network.is_flaky ^= true;
                self.action(format!("the network is flaky: {}", self.network.is_flaky));
            }
            _ => {
                let (seconds, mut random) = (self.random.f64() * 4.0, self.random.fork());
                self.delay_watches(seconds, |_| random.u8(..4) == 0);
            }
        }
    }

    pub fn any_fault(&mut self) {
        let cluster = self.pick(&["a", "b", "c", HOST]);
        match self.random.u8(..12) {
            0..2 => {
                self.action(format!("{cluster} is cut off"));
                self.network.cut.insert(cluster);
            }
            2 => {
                self.action(format!("{cluster} is slow"));
                self.network.slow.insert(cluster);
            }
            3..6 => self.heal(),
            6 => self.freeze_the_leader(Self::edit_at_random),
            7 if self.random.u8(..4) == 0 => self.restore(),
            _ => self.mild_fault(),
        }
    }

    pub fn heal(&mut self) {
        self.action("the network heals");
        self.network = Default::default();
    }

    /// The leader stands still for longer than its lease, and then goes on beside its successor for a moment.
    pub fn freeze_the_leader(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.action("the leader freezes");
        let mut frozen = std::mem::replace(&mut self.processes, vec![Process::start(self.now)])
            .pop()
            .unwrap();
        frozen.lose_the_lease();
        // What it had sent is long gone, and it will find those connections broken.
        for flight in &mut frozen.flights {
            flight.answer.get_or_insert((500, Value::Null));
        }
        meanwhile(self);
        self.run(3.0);
        self.action("the old leader thaws");
        self.processes.insert(0, frozen);
        self.run(1.0);
        self.processes.remove(0);
    }

    /// The host loses the application, which comes back from a backup without status, an object at a time.
    pub fn restore(&mut self) {
        self.action("the host is restored");
        let ids: Vec<_> = self
            .host()
            .all()
            .map(|(id, _)| id)
            .filter(|id| id.namespace == SHOP)
            .cloned()
            .collect();
        let mut backup: Vec<_> = ids
            .into_iter()
            .map(|id| (self.host().lose(&id).unwrap(), id))
            .collect();
        backup.retain(|(object, id)| {
            id.plural != "propagatedversions" && object["metadata"]["deletionTimestamp"].is_null()
        });
        self.random.shuffle(&mut backup);
        self.expire_watches(HOST);
        let is_running = self.random.bool();
        for (mut object, id) in backup {
            if is_running {
                let pause = self.random.f64();
                self.run(pause);
            }
            json_patch::merge(
                &mut object,
                &json!({"status": null, "metadata": {"finalizers": null}}),
            );
            self.action(format!("{}/{} is back", id.plural, id.name));
            self.host().apply(&id, &object);
        }
        if !is_running {
            self.restart();
        }
    }
}
