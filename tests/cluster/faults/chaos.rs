//! What goes wrong: with two competing controllers, the members and the host.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::support::{Controller, Federation, SYSTEM};

pub const MEMBERS: [&str; 2] = ["a", "b"];

enum Outage {
    Hung,
    Stopped,
}

pub struct Chaos {
    pub fed: Federation,
    rival: Controller,
    outages: BTreeMap<&'static str, Outage>,
    frozen: bool,
}

impl Chaos {
    pub fn start() -> Self {
        let fed = Federation::new(&MEMBERS);
        // From here on, a controller that loses the lock is replaced.
        let hasty = json!({
            "leaderElect": {"leaseDuration": "6s", "renewDeadline": "5500ms", "retryPeriod": "250ms"},
            "clusterHealthCheck": {"period": "500ms", "timeout": "2s", "failureThreshold": 2},
        });
        fed.host()
            .api("KubeFedConfig", SYSTEM)
            .merge("kubefed", json!({"spec": hasty}));
        Self {
            rival: fed.another_controller(),
            fed,
            outages: BTreeMap::new(),
            frozen: false,
        }
    }

    pub fn is_up(&self, member: &str) -> bool {
        !self.outages.contains_key(member)
    }

    pub fn strike(&mut self, random: &mut Rng) {
        let (member, fault) = (MEMBERS[random.usize(..MEMBERS.len())], random.u8(..12));
        println!("fault {fault} ({member})");
        match fault {
            0 => self.fed.controller.kill(),
            1 => self.rival.kill(),
            2 => self.freeze(!self.frozen),
            3 => self.fed.lose_watch_history("host"),
            _ if !self.is_up(member) => self.restore(member),
            4..=6 => {
                self.fed.hang(member);
                self.outages.insert(member, Outage::Hung);
            }
            7 | 8 => {
                self.fed.stop(member);
                self.outages.insert(member, Outage::Stopped);
            }
            9 => self.fed.lose_watch_history(member),
            _ => self.rotate_token(member),
        }
    }

    /// After a member's restart, its token controller may take a minute to come back. The old token must then stand.
    fn rotate_token(&self, member: &str) {
        let output = self
            .fed
            .kubefedctl(&format!("join {member} --rotate-token --timeout 8s"))
            .output();
        if output.code != 0 {
            output.says("was undone").says("put no token");
        }
    }

    /// A frozen leader wakes believing that it still leads.
    fn freeze(&mut self, frozen: bool) {
        match self.fed.controller.exit_code() {
            None if frozen => self.fed.controller.hang(),
            None => self.fed.controller.resume(),
            Some(_) => {}
        }
        self.frozen = frozen;
    }

    fn restore(&mut self, member: &str) {
        match self.outages.remove(member) {
            Some(Outage::Hung) => self.fed.resume(member),
            Some(Outage::Stopped) => self.fed.restart(member),
            None => {}
        }
    }

    pub fn heal(&mut self) {
        self.freeze(false);
        MEMBERS.into_iter().for_each(|member| self.restore(member));
    }

    /// Does what their Deployment would. A controller may be killed or lose the lock, but never panic.
    pub fn replace_ended_controllers(&mut self) {
        for controller in [&self.fed.controller, &self.rival]
            .into_iter()
            .filter(|controller| controller.exit_code().is_some())
        {
            assert!(
                !controller.log().contains("panicked"),
                "{}",
                controller.log()
            );
        }
        if self.fed.controller.exit_code().is_some() {
            (self.fed.controller, self.frozen) = (self.fed.another_controller(), false);
        }
        if self.rival.exit_code().is_some() {
            self.rival = self.fed.another_controller();
        }
    }
}
