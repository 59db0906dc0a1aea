//! Once the faults end, the application runs somewhere, or its status names the command that makes it run.

use serde_json::{Value, json};

use super::team::Team;
use crate::{
    api::names,
    simulator::{
        actions::{
            backups::{File, Restore, Save},
            data::{Move, Way},
            failovers::{Failover, Flag},
            members::Uncordon,
        },
        command::Action,
        controller::election,
        pairs::Happening,
        referee::data::DataReferee,
        scene::{self, HOST, MEMBERS, SHOP, cluster_named},
        server::{Id, flag, is_terminating, items},
        stateful::{FILES, QUEUE, QUEUE_REPLICAS, REPORT, Workload},
        workloads::{image, serving},
        world::World,
    },
};

/// In seconds: longer than any delay, any backoff and any wait of a Move.
const PATIENCE: f64 = 150.0;
/// How many commands a workload may need, one after the other.
const MOST_COMMANDS: usize = 3;

impl Team<'_> {
    /// Ends every fault, puts back what was taken away, and sees that the workloads run.
    pub fn recover(&mut self) {
        self.world.heal();
        self.finish_commands();
        self.restore_the_host();
        for member in MEMBERS {
            let record = self.world.host().stored(&scene::record(member));
            if record.is_some_and(|record| flag(&record, names::UNSCHEDULABLE)) {
                self.succeed(Uncordon(member));
            }
            if !self.world.is_joined(member) {
                self.join(&[member]);
            }
        }
        self.resume();
        self.finish_commands();
        let has_ended = self.wait(2.0 * PATIENCE, |world| {
            !DataReferee::has_a_move_under_way(&world.clusters)
        });
        assert!(
            has_ended,
            "a Move never ends: {:?}",
            self.world.move_statuses()
        );
        if !self.has_what_is_in_git() {
            self.next_release();
            self.succeed(self.shipment());
        }
        for workload in self.layout.workloads() {
            self.make_it_run(*workload);
        }
    }

    /// The same, and then a new release reaches the workloads, and the controller comes to rest.
    pub fn put_right(&mut self) {
        self.recover();
        self.next_release();
        self.succeed(self.shipment());
        for &workload in self.layout.workloads() {
            let due = self.release.image(workload.name);
            let has_arrived = self.wait(PATIENCE, |world| {
                let mut mounts = MEMBERS
                    .iter()
                    .filter(|member| workload != QUEUE || !world.waits_for_data(workload, member))
                    .flat_map(|member| world.clusters[member].disks.mounts_of(workload.name));
                mounts.all(|mount| mount.image == due)
            });
            assert!(
                has_arrived,
                "{due} never arrives: {}",
                self.status_of(workload)
            );
            self.make_it_run(workload);
        }
        self.wait(PATIENCE, |world| !world.is_under_way(Happening::Rollout));
        self.protect();
        self.end_the_protection();
        self.world.run_until_quiet();
        for &workload in self.layout.workloads() {
            let runs = self.world.runs(workload);
            assert!(
                runs,
                "{} has stopped: {}",
                workload.name,
                self.status_of(workload)
            );
        }
        self.check_that_it_is_together();
    }

    /// One host is left, and its controller has the members.
    fn restore_the_host(&mut self) {
        self.world.uninstall_the_former_host();
        if !election::may_lead(self.world.host()) {
            // No controller lets go of a deleted object meanwhile, so `restore` says to remove its finalizers.
            let host = self.world.host();
            for id in host.ids_where(|_, object| is_terminating(object)) {
                host.merge(&id, json!({"metadata": {"finalizers": null}}));
            }
            self.succeed(Restore(self.backup.clone()));
        } else if MEMBERS
            .iter()
            .any(|member| self.world.is_superseded_in(member))
        {
            let fresh = File::default();
            self.wait(PATIENCE, |world| world.leader().is_some());
            self.succeed(Save(fresh.clone()));
            self.succeed(Restore(fresh));
        }
    }

    /// Whether no prune, restore or broken release has left the host with something else.
    fn has_what_is_in_git(&self) -> bool {
        let host = &self.world.clusters[HOST];
        let stored = |id: &Id| {
            let object = host.get(id)?;
            (!is_terminating(object) && !flag(object, names::PRUNED)).then_some(object)
        };
        let manifests = self.release.manifests(&self.layout);
        let is_released = |id: Id| {
            let due = self.release.image(&id.name);
            stored(&id).is_some_and(|object| image(&object["spec"]["template"]) == due)
        };
        let mut workloads = self.layout.workloads().iter();
        let policy = host.get(&scene::rollout_policy());
        manifests
            .iter()
            .all(|manifest| stored(&manifest.stored_as()).is_some())
            && is_released(scene::federated("deployments", "web"))
            && workloads.all(|workload| is_released(workload.owner()))
            && policy.is_none_or(|policy| {
                !["Halted", "RollingBack", "RolledBack"]
                    .iter()
                    .any(|phase| policy["status"]["phase"] == *phase)
            })
    }

    fn status_of(&self, workload: Workload) -> Value {
        let owner = self.world.clusters[HOST].get(&workload.owner());
        owner
            .map(|owner| owner["status"].clone())
            .unwrap_or_default()
    }

    fn make_it_run(&mut self, workload: Workload) {
        for _ in 0..MOST_COMMANDS {
            if self.wait(PATIENCE, |world| world.runs(workload)) {
                return;
            }
            let status = self.status_of(workload);
            let commands = advised_moves(&status, workload);
            if commands.is_empty()
                && let Some(standby) = advised_standby(&status)
            {
                self.succeed(Failover::with(Flag::To(standby)).of(workload));
                continue;
            }
            assert!(
                !commands.is_empty(),
                "{} does not run, and its status names no command: {status}",
                workload.name
            );
            let succeeds =
                |command: Move| self.run(command.name(), |team| team.start_move(command));
            let has_succeeded = commands.into_iter().any(succeeds);
            assert!(
                has_succeeded,
                "each command has failed that this status names: {status}: {:?}",
                self.world.last_failure
            );
        }
        let runs = self.wait(PATIENCE, |world| world.runs(workload));
        assert!(
            runs,
            "no command makes {} run: {}",
            workload.name,
            self.status_of(workload)
        );
    }

    /// What names a claim is where its data is, and so is the rest of an application that has only moved as a whole.
    fn check_that_it_is_together(&mut self) {
        if !self.layout.is_in_one_member() {
            return;
        }
        let mut lineages = self.referee().lineages.iter();
        let files = lineages.find(|lineage| lineage.workload == FILES);
        let home = files.unwrap().holder.unwrap();
        let mut companions = vec![Id::new("cronjobs", SHOP, REPORT)];
        if !self.moves_parts && !self.referee().has_been_stateless && self.home() == home {
            companions.push(Id::new("deployments", SHOP, "web"));
        }
        for id in companions {
            let is_active = |member: &&str| {
                let copy = self.world.managed_copy(member, &id);
                copy.is_some_and(|copy| {
                    copy["spec"]["suspend"] != true && copy["spec"]["replicas"] != 0
                })
            };
            let members: Vec<_> = MEMBERS.into_iter().filter(is_active).collect();
            assert_eq!(members, [home], "{id} is not with the data");
        }
    }
}

impl World {
    /// Whether all of its replicas are ready, in one member unless they are divided.
    fn runs(&self, workload: Workload) -> bool {
        let id = workload.copy();
        let copies = MEMBERS
            .iter()
            .filter_map(|member| self.managed_copy(member, &id));
        let copies: Vec<_> = copies
            .filter(|copy| copy["spec"]["replicas"] != 0)
            .collect();
        if workload == QUEUE {
            return copies.into_iter().map(serving).sum::<i64>() >= QUEUE_REPLICAS as i64;
        }
        matches!(copies[..], [copy] if copy["spec"]["replicas"] == serving(copy))
    }

    /// Nothing is written to such a member. A share of a divided set goes on running there on its own claims.
    fn waits_for_data(&self, workload: Workload, member: &str) -> bool {
        let owner = self.clusters[HOST].get(&workload.owner());
        owner.is_some_and(|owner| {
            let mut entries = items(&owner["status"]["clusters"]);
            entries.any(|entry| entry["name"] == member && entry["status"] == "WaitingForData")
        })
    }

    fn is_joined(&self, member: &str) -> bool {
        let host = &self.clusters[HOST];
        let record = host.get(&scene::record(member));
        let token = scene::stored_token(host, member);
        record.is_some_and(|record| !flag(record, names::UNJOINING))
            && token.is_some_and(|token| self.clusters[member].accepts(&token))
    }

    fn move_statuses(&self) -> Vec<String> {
        let moves = self.clusters[HOST].list("moves");
        moves
            .map(|(_, stored)| stored["status"].to_string())
            .collect()
    }
}

/// Each `kubefedctl move` in backticks, of the first message that has one.
fn advised_moves(status: &Value, workload: Workload) -> Vec<Move> {
    const START: &str = "kubefedctl move";
    let mut messages = items(&status["clusters"]).filter_map(|entry| entry["message"].as_str());
    let message = messages.find(|message| message.contains(START));
    let quoted = message.unwrap_or_default().split('`');
    let lines = quoted.filter(|text| text.starts_with(START));
    lines.map(|line| parse_move(line, workload)).collect()
}

/// The member that a `kubefedctl failover` in backticks names with `--to`.
fn advised_standby(status: &Value) -> Option<&'static str> {
    let messages = items(&status["clusters"]).filter_map(|entry| entry["message"].as_str());
    let quoted = messages.flat_map(|message| message.split('`'));
    let mut lines = quoted.filter(|text| text.starts_with("kubefedctl failover"));
    let (_, member) = lines.find_map(|line| line.split_once(" --to "))?;
    Some(cluster_named(member))
}

fn parse_move(line: &str, workload: Workload) -> Move {
    let words: Vec<_> = line.split(' ').collect();
    let value_of = |flag| {
        let place = words.iter().position(|word| *word == flag)?;
        Some(cluster_named(words[place + 1]))
    };
    let used = value_of("--use-data-in");
    let mut command = Move {
        from: value_of("--from"),
        to: used.or(value_of("--to")),
        ..Move::default()
    };
    if !words.contains(&"--app") {
        command.workload = Some(workload);
    }
    if used.is_some() {
        command.way = Way::UseDataIn;
    } else if words.contains(&"--without-data") {
        command.way = Way::WithoutData;
    }
    command
}
