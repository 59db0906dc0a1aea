//! The people who run a federation with the commands.

use serde_json::{Value, json};

use crate::simulator::{
    actions::{
        applications::Apply,
        backups::{File, Restore},
        members::{Join, Uncordon},
        pauses::{Resume, Target},
        rollouts::Steer,
    },
    application::{Release, WORKER_REPLICAS},
    command::Action,
    controller::election,
    scene::{self, API_REPLICAS, HOST, MEMBERS, SHOP},
    server::{Id, is_managed, is_terminating},
    workloads::{is_rolled_out, serving},
    world::World,
};

/// A federated ConfigMap in the application's namespace that is someone else's.
const BYSTANDER: &str = "v2";

/// With what they keep outside the clusters.
pub struct Team<'a> {
    pub world: &'a mut World,
    /// What is in git.
    pub release: Release,
    pub backup: File,
}

impl<'a> Team<'a> {
    /// Joins the members, and ships the first release.
    pub fn set_up(world: &'a mut World, has_rollout_policy: bool) -> Self {
        let release = Release {
            number: 0,
            broken: None,
            has_notes: true,
            has_claim: true,
            has_rollout_policy,
        };
        let mut team = Self {
            world,
            release,
            backup: File::default(),
        };
        for member in MEMBERS {
            team.join(member);
        }
        team.ship();
        let mut manifests = scene::manifests().into_iter();
        let (id, object) = manifests.find(|(id, _)| id.name == BYSTANDER).unwrap();
        team.world.host().apply(&id, &object);
        team.world.place(&id, scene::everywhere());
        team.come_to_rest();
        team
    }

    /// Someone approves each stage that waits meanwhile.
    pub fn finish_commands(&mut self) {
        let mut approved = None;
        self.world.finish_commands(|world| {
            let waiting = world.revision_that_waits();
            if waiting.is_some() && waiting != approved {
                approved = waiting;
                world.start(Steer::Approve(waiting));
            }
        });
    }

    /// Runs a command to its end, and says whether it succeeded.
    pub fn run(&mut self, action: impl Action + 'static) -> bool {
        let name = action.name();
        let count = |world: &World| world.tally.successes.get(name).copied();
        let before = count(self.world);
        self.world.start(action);
        self.finish_commands();
        count(self.world) > before
    }

    pub fn succeed(&mut self, action: impl Action + 'static) {
        let name = action.name();
        assert!(
            self.run(action),
            "{name} has failed, though nothing was wrong: {:?}",
            self.world.last_failure
        );
    }

    pub fn join(&mut self, member: &'static str) {
        self.succeed(Join {
            member,
            ..Join::default()
        });
    }

    /// A good release, as CI ships it.
    pub fn ship(&mut self) {
        self.release.number += 1;
        self.release.broken = None;
        self.succeed(Apply {
            release: self.release,
            prune: true,
            wait: true,
        });
    }

    /// Whatever has happened, the commands that the manual names lead to a fleet that runs what is in git.
    pub fn put_right(&mut self) {
        self.world.heal();
        self.finish_commands();
        if !election::may_lead(self.world.host()) {
            self.finish_restore();
        }
        for member in MEMBERS {
            self.join(member);
            self.succeed(Uncordon(member));
            self.succeed(Resume(Target::Member(member)));
        }
        self.succeed(Resume(Target::AllObjects));
        self.world.run_until_quiet();
        self.ship();
        self.come_to_rest();
    }

    /// No controller lets go of a deleted object meanwhile, so `restore` says to remove its finalizers.
    fn finish_restore(&mut self) {
        let host = self.world.host();
        for id in host.ids_where(|_, object| is_terminating(object)) {
            host.merge(&id, json!({"metadata": {"finalizers": null}}));
        }
        self.succeed(Restore(self.backup.clone()));
    }

    /// With every stage approved.
    pub fn go_quiet(&mut self) {
        self.world.run_until_quiet();
        while let Some(revision) = self.world.revision_that_waits() {
            self.succeed(Steer::Approve(Some(revision)));
            self.world.run_until_quiet();
        }
    }

    /// Every member holds what the host asks for, and nothing else.
    pub fn come_to_rest(&mut self) {
        self.go_quiet();
        self.world.check_objects();
        self.check_shares(&MEMBERS);
        let host = &self.world.clusters[HOST];
        for member in MEMBERS {
            let is_stray = |id: &Id, copy: &Value| {
                is_managed(copy) && host.get(&scene::owner_of(id)).is_none()
            };
            let strays = self.world.clusters[member].ids_where(is_stray);
            assert!(strays.is_empty(), "{member} still holds {strays:?}");
            assert!(self.copy(member, "configmaps", BYSTANDER).is_some());
        }
    }

    /// The replicas of the policy and of the preference add up in these members, and are even.
    pub fn check_shares(&self, members: &[&str]) {
        for (name, total) in [("api", API_REPLICAS), ("worker", WORKER_REPLICAS)] {
            let share = |member: &&str| {
                let copy = self.copy(member, "deployments", name);
                copy.filter(|copy| is_rolled_out(copy)).map_or(0, serving)
            };
            let shares: Vec<_> = members.iter().map(share).collect();
            let is_even = |share: &i64| (share - shares[0]).abs() <= 1;
            assert!(
                shares.iter().sum::<i64>() == total && shares.iter().all(is_even),
                "{members:?} run {shares:?} of the {total} replicas of {name}"
            );
        }
    }

    pub fn copy(&self, member: &str, plural: &str, name: &str) -> Option<&Value> {
        self.world
            .managed_copy(member, &Id::new(plural, SHOP, name))
    }
}
