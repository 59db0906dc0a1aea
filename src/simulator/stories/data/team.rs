//! The people who run the application with data.

use std::time::{Duration, Instant};

use crate::{
    api::{crds::deployment, decode},
    client::membership::Existing,
    plan::application::{Pruning, Stated},
    simulator::{
        actions::{
            backups::{File, Save},
            data::{Move, Ship, Way},
            members::Join,
            rollouts::Steer,
        },
        command::Action,
        node::{Pace, offer_snapshots},
        pairs::Timeline,
        referee::data::DataReferee,
        scene::{self, MEMBERS, SYSTEM},
        server::Id,
        stateful::{Consistency, Layout, Placing, Release},
        world::World,
    },
};

/// How long a stage waits for its approval, and a refused approval for the next.
const TIME_TO_APPROVE: Duration = Duration::from_secs(2);
/// In seconds.
const LONGEST_COMMAND: f64 = 900.0;

/// With what they keep outside the clusters.
pub struct Team<'a> {
    pub world: &'a mut World,
    pub layout: Layout,
    /// What is in git.
    pub release: Release,
    pub backup: File,
    /// Whether they move single workloads too, and not only the whole application.
    pub moves_parts: bool,
    waiting_since: Option<Instant>,
}

impl<'a> Team<'a> {
    /// Joins the members, ships the first release, and takes a backup.
    pub fn set_up(world: &'a mut World, layout: Layout) -> Self {
        world.action(format!("{layout:?}"));
        world.referee.data = Some(DataReferee::new(layout, world.now.instant));
        let release = Release {
            number: 1,
            schema: 1,
            db_replicas: world.random.usize(1..=2),
            is_broken: false,
            lacks: &[],
        };
        let mut team = Self {
            moves_parts: !layout.is_in_one_member() || world.one_in(4),
            world,
            layout,
            release,
            backup: File::default(),
            waiting_since: None,
        };
        team.prepare_for_a_standby();
        team.join(&MEMBERS);
        team.succeed(Ship {
            placement: team.placement_in("a"),
            wait: true,
            ..team.shipment()
        });
        team.succeed(Save(team.backup.clone()));
        team.world.run(0.2);
        team.world.observer.timeline = Timeline::default();
        team
    }

    /// Passes take the controller's image for their movers, and need snapshots or volumes that rest.
    fn prepare_for_a_standby(&mut self) {
        let Some(standby) = self.layout.standby else {
            return;
        };
        let id = Id::new("deployments", SYSTEM, deployment::NAME);
        let mut controller = deployment::controller(SYSTEM, "mover", &[]);
        controller["apiVersion"] = "apps/v1".into();
        controller["kind"] = "Deployment".into();
        self.world.host().apply(&id, &controller);
        for member in MEMBERS {
            let server = self.world.cluster(member);
            if standby.consistency == Consistency::Snapshot {
                offer_snapshots(server, scene::PROVISIONER);
            }
            if standby.needs_rest() {
                server.disks.pace = Pace::InBursts;
            }
        }
    }

    pub fn referee(&mut self) -> &mut DataReferee {
        self.world.referee.data.as_mut().unwrap()
    }

    pub fn join(&mut self, members: &[&'static str]) {
        for &member in members {
            self.succeed(Join {
                member,
                rotate_token: true,
                // A restored host does not know an account that was made after its backup.
                existing: Existing::Reuse,
            });
            self.world.label(member, "name", member);
        }
    }

    /// What is in git, with no flags.
    pub fn shipment(&self) -> Ship {
        Ship {
            release: self.release,
            layout: self.layout,
            placement: Stated::Nothing,
            pruning: Pruning::Nothing,
            wait: false,
        }
    }

    /// The flag that puts the application into one member, unless a policy places it.
    pub fn placement_in(&self, member: &str) -> Stated {
        let placement = match self.layout.placing {
            Placing::Listed => scene::listing(&[member]),
            Placing::Selected => scene::matching("name", member),
            Placing::Policy | Placing::Divided => return Stated::Nothing,
        };
        Stated::Members(decode(&placement).unwrap())
    }

    /// The member that has the data of the first workload.
    pub fn home(&mut self) -> &'static str {
        let first = self.referee().lineages.first();
        first.and_then(|lineage| lineage.holder).unwrap_or("a")
    }

    /// A member that answers, if there is one besides this.
    pub fn any_other(&mut self, member: &str) -> &'static str {
        let mut others = MEMBERS.to_vec();
        others.retain(|other| *other != member);
        self.world.random.shuffle(&mut others);
        let cut = &self.world.network.cut;
        let answering = others.iter().find(|other| !cut.contains(**other));
        answering.copied().unwrap_or(others[0])
    }

    /// The referee hears what the flags give up.
    pub fn start_move(&mut self, command: Move) {
        if matches!(command.way, Way::WithoutData | Way::UseDataIn) {
            let now = self.world.now.instant;
            let is_meant = |member: &&str| command.to.is_none_or(|to| to == *member);
            for member in MEMBERS.into_iter().filter(is_meant) {
                self.referee().allow(command.workload, member, now);
            }
        }
        self.world.start(command);
    }

    /// Lets this much time pass, unless the condition holds first. Someone approves each stage that waits meanwhile.
    pub fn wait(&mut self, seconds: f64, mut is_done: impl FnMut(&World) -> bool) -> bool {
        if is_done(self.world) {
            return true;
        }
        let waiting_since = &mut self.waiting_since;
        self.world.run_until(seconds, |world| {
            let now = world.now.instant;
            if world.revision_that_waits().is_none() || world.leader().is_none() {
                *waiting_since = None;
            } else if *waiting_since.get_or_insert(now) + TIME_TO_APPROVE < now {
                let approve = Steer::Approve(None);
                let mut running = world.commands.iter();
                if !running.any(|command| command.action.name() == approve.name()) {
                    world.start(approve);
                }
                *waiting_since = None;
            }
            is_done(world)
        })
    }

    pub fn finish_commands(&mut self) {
        let have_ended = self.wait(LONGEST_COMMAND, |world| world.commands.is_empty());
        assert!(have_ended, "a command hangs");
    }

    /// Waits for the command that `start` starts, and says whether it succeeded.
    pub fn run(&mut self, name: &'static str, start: impl FnOnce(&mut Self)) -> bool {
        let count = |world: &World| world.tally.successes.get(name).copied();
        let before = count(self.world);
        start(self);
        self.finish_commands();
        count(self.world) > before
    }

    pub fn succeed(&mut self, action: impl Action + 'static) {
        let name = action.name();
        assert!(
            self.run(name, |team| team.world.start(action)),
            "{name} has failed, though nothing was wrong: {:?}",
            self.world.last_failure
        );
    }
}
