//! What goes wrong around the controller and the commands, and what people do in members behind their backs.

use std::{rc::Rc, time::Duration};

use serde_json::{Value, json};

use crate::{
    api::names,
    simulator::{
        network::Network,
        node::is_mover,
        pairs::Happening,
        scene::{self, CLUSTERS, HOST, MEMBERS, SHOP},
        server::{Answer, Id, is_terminating},
        world::World,
    },
};

impl World {
    /// The controller is killed, and another starts.
    pub fn restart(&mut self) {
        self.action("the controller restarts");
        self.processes.clear();
        self.elect();
    }

    /// The same, but the next has to wait for its turn.
    pub fn kill_the_controller(&mut self) {
        self.action("the controller is killed");
        self.processes.retain(|process| process.host != HOST);
        let timeline = &mut self.observer.timeline;
        timeline.observe(Happening::Restart, true, self.now.instant);
    }

    /// Somebody deletes the Secrets of the rollouts, or some of them. The controller may not live to store them again.
    pub fn lose_rollout_secrets(&mut self) {
        let loses_all = self.random.bool();
        let is_of_a_rollout =
            |secret: &Value| secret["metadata"]["labels"][names::ROLLOUT].is_string();
        for id in self.host().ids_of("secrets", is_of_a_rollout) {
            if loses_all || self.random.bool() {
                self.delete(&id);
            }
        }
        if !self.one_in(3) {
            self.restart();
        }
    }

    pub fn kill_commands(&mut self) {
        self.action("every command is killed");
        self.commands.clear();
    }

    pub fn start_no_workload_in(&mut self, member: &str) {
        self.action(format!("{member} cannot pull the workloads' images"));
        self.cluster(member).disks.starts_no_workload = true;
    }

    pub fn evict_movers_in(&mut self, member: &str) {
        self.action(format!("the movers in {member} are evicted"));
        let server = self.cluster(member);
        for mover in server.ids_of("pods", is_mover) {
            server.merge(&mover, json!({"metadata": {"finalizers": null}}));
            server.delete(&mover);
        }
    }

    pub fn fill_disks_in(&mut self, member: &str) {
        self.action(format!("the volumes in {member} are full"));
        self.cluster(member).disks.are_full = true;
    }

    pub fn end_holds_in(&mut self, member: &str) {
        self.action(format!("the commands that hold writes in {member} exit"));
        self.cluster(member).disks.holds.end_all();
    }

    pub fn hold_jobs(&mut self) {
        self.action("Jobs take long");
        for member in MEMBERS {
            self.cluster(member).disks.holds_jobs = true;
        }
    }

    /// The latest command is killed after a few of its writes, or after a while.
    pub fn kill_a_command_soon(&mut self) {
        let Some(victim) = self.commands.last() else {
            return;
        };
        let action = victim.action.clone();
        let position = |world: &Self| {
            let mut commands = world.commands.iter();
            commands.position(|command| Rc::ptr_eq(&command.action, &action))
        };
        let most = self.pick(&[3, 10, 60]);
        let writes = self.random.u64(..most);
        self.run_until(30.0, |world| {
            position(world).is_none_or(|index| world.commands[index].writes > writes)
        });
        if let Some(index) = position(self) {
            self.action(format!("{} is killed", action.name()));
            self.commands.remove(index);
        }
    }

    pub fn cut_off(&mut self, cluster: &'static str) {
        self.action(format!("{cluster} is cut off"));
        self.network.cut.insert(cluster);
    }

    pub fn heal(&mut self) {
        self.action("the network heals");
        self.network = Network::default();
        for member in MEMBERS {
            let disks = &mut self.cluster(member).disks;
            disks.starts_no_workload = false;
            disks.holds_jobs = false;
            disks.are_full = false;
        }
        self.wake_members();
    }

    pub fn delay_watches(&mut self, seconds: f64, mut is_late: impl FnMut(&str) -> bool) {
        self.action("some watches are late");
        for process in &mut self.processes {
            for watch in &mut process.watches {
                if is_late(&watch.plural) {
                    watch.late_until = self.now.instant + Duration::from_secs_f64(seconds);
                }
            }
        }
    }

    fn expire_watches(&mut self, cluster: &str) {
        self.action(format!("the watches of {cluster} expire"));
        for process in &mut self.processes {
            for watch in &mut process.watches {
                if watch.cluster == cluster {
                    watch.expire();
                }
            }
        }
    }

    /// One that takes no replica away, so that no rule may bend under it.
    pub fn mild_fault(&mut self) {
        match self.random.u8(..5) {
            0 => self.restart(),
            1 => {
                let cluster = self.pick(&CLUSTERS);
                self.expire_watches(cluster);
            }
            2 => {
                self.network.is_flaky ^= true;
                self.action(format!("the network is flaky: {}", self.network.is_flaky));
            }
            _ => {
                let seconds = self.random.f64() * 4.0;
                let mut random = self.random.fork();
                self.delay_watches(seconds, |_| random.u8(..4) == 0);
            }
        }
    }

    /// One that leaves the servers' objects alone.
    pub fn outage(&mut self) {
        let cluster = self.pick(&CLUSTERS);
        match self.random.u8(..10) {
            0..2 => self.cut_off(cluster),
            2 => {
                self.action(format!("{cluster} is slow"));
                self.network.slow.insert(cluster);
            }
            3..6 => self.heal(),
            _ => self.mild_fault(),
        }
    }

    pub fn any_fault(&mut self) {
        match self.random.u8(..48) {
            0..4 => self.freeze_the_leader(Self::edit_at_random),
            4 => self.restore_without_status(),
            _ => self.outage(),
        }
    }

    /// The leader stands still for longer than its lease, and then goes on beside its successor for a moment.
    pub fn freeze_the_leader(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        let mut processes = self.processes.iter();
        let Some(leader) = processes.rposition(|process| process.host == HOST) else {
            return;
        };
        let mut frozen = self.processes.remove(leader);
        self.action("the leader freezes");
        frozen.lose_the_lease();
        self.elect();
        // What it had sent is long gone, and it will find those connections broken.
        for job in frozen.jobs.values_mut() {
            for flight in &mut job.work.flights {
                let failure = Answer::refusal(500, "InternalError");
                flight.answer.get_or_insert(failure);
            }
        }
        meanwhile(self);
        self.run(3.0);
        self.action("the old leader thaws");
        self.processes.insert(0, frozen);
        self.run(1.0);
        self.processes.retain(|process| process.leads());
    }

    /// The host loses the namespace's objects. Another tool brings them back without status, one at a time.
    pub fn restore_without_status(&mut self) {
        self.action("the host is restored");
        let mut backup = Vec::new();
        for id in self.host().ids_where(|id, _| id.namespace == SHOP) {
            let object = self.host().lose(&id).unwrap();
            if id.plural != "propagatedversions" && !is_terminating(&object) {
                backup.push((id, object));
            }
        }
        self.random.shuffle(&mut backup);
        self.expire_watches(HOST);
        let is_running = self.random.bool();
        for (id, mut object) in backup {
            if is_running {
                let pause = self.random.f64();
                self.run(pause);
            }
            let without_status = json!({"status": null, "metadata": {"finalizers": null}});
            json_patch::merge(&mut object, &without_status);
            self.action(format!("{id} is back"));
            self.host().apply(&id, &object);
        }
        if !is_running {
            self.restart();
        }
    }

    /// Something that someone does in a member, or to it.
    pub fn meddle_at_random(&mut self) {
        let copy = scene::copy_of(&self.any_object());
        let member = self.pick(&MEMBERS);
        let namespace = scene::copy_of(&scene::namespace());
        let has_namespace = self.cluster(member).get(&namespace).is_some();
        match self.random.u8(..7) {
            0 => {
                self.action(format!("someone deletes {copy} in {member}"));
                self.cluster(member).delete(&copy);
            }
            1 => {
                self.action(format!("someone edits configmaps/pages in {member}"));
                let pages = Id::new("configmaps", SHOP, "pages");
                self.cluster(member).edit(&pages, |copy| {
                    if let Some(value) = copy.pointer_mut("/data/key") {
                        *value = json!("by hand");
                    }
                });
            }
            2 => {
                self.action(format!("someone takes the label off {copy} in {member}"));
                let unlabel = json!({"metadata": {"labels": {names::MANAGED: null}}});
                self.cluster(member).merge(&copy, unlabel);
            }
            3 if has_namespace => {
                self.action(format!("someone makes a claim in {member}"));
                let claim = Id::new("persistentvolumeclaims", SHOP, "local");
                self.cluster(member).apply(&claim, &json!({}));
            }
            4 => {
                let confirmed = json!({names::DELETIONS_CONFIRMED: self.now.date});
                let patch = json!({"metadata": {"annotations": confirmed}});
                self.patch(&scene::record(member), patch);
            }
            _ => {
                let is_paused = self.one_in(3);
                self.pause(member, is_paused);
            }
        }
    }
}
