//! A second host, and the epochs that say which of the two may write to a member.

use serde_json::{Value, json};

use crate::simulator::{
    scene::{self, FORMER_HOST, HOST, SYSTEM},
    server::{Clusters, Id, Server, annotation, uid},
    world::World,
};

/// The ConfigMap in which a host's control plane has its epoch in each member, and the host's own.
fn epoch_of(host: &Server) -> Option<(Id, i64)> {
    let settings = host.get(&scene::settings())?;
    let identity = annotation(settings, "kubefed.io/control-plane").unwrap_or(uid(settings));
    let number = annotation(settings, "kubefed.io/epoch").map_or(0, |text| text.parse().unwrap());
    let marker = Id::new("configmaps", SYSTEM, &format!("kubefed-epoch-{identity}"));
    Some((marker, number))
}

fn epoch_in(member: &Server, marker: &Id) -> i64 {
    let number = |marker: &Value| marker["data"]["epoch"].as_str()?.parse().ok();
    member.get(marker).and_then(number).unwrap_or(0)
}

/// Whether another host has taken the member over.
pub fn is_superseded(host: &Server, member: &Server) -> bool {
    epoch_of(host).is_some_and(|(marker, own)| epoch_in(member, &marker) > own)
}

/// What a controller does once it reaches a member that the restore could not.
pub fn take_over(clusters: &mut Clusters, host: &str, member: &str) {
    if let Some((marker, own)) = epoch_of(&clusters[host])
        && epoch_in(&clusters[member], &marker) < own
    {
        let raised = json!({"data": {"epoch": own.to_string()}});
        clusters.get_mut(member).unwrap().apply(&marker, &raised);
    }
}

impl World {
    /// From now on, users mean an empty cluster by the host. Commands that run keep to the old one.
    pub fn replace_the_host(&mut self, old_controller_lives: bool) {
        self.uninstall_the_former_host();
        self.action(format!(
            "the host is replaced; its controller lives on: {old_controller_lives}"
        ));
        let empty = Server::new(&format!("host{}", self.tally.actions));
        let former = self.clusters.insert(HOST, empty).unwrap();
        self.clusters.insert(FORMER_HOST, former);
        self.former_host_has_a_controller = old_controller_lives;
        if !old_controller_lives {
            self.processes.clear();
        }
        for process in &mut self.processes {
            process.host = FORMER_HOST;
        }
        for command in &mut self.commands {
            command.host = FORMER_HOST;
        }
    }

    pub fn uninstall_the_former_host(&mut self) {
        if self.clusters.remove(FORMER_HOST).is_some() {
            self.action("the former host is uninstalled");
        }
        self.former_host_has_a_controller = false;
        self.processes.retain(|process| process.host == HOST);
        self.commands.retain(|command| command.host == HOST);
    }

    pub fn is_superseded_in(&self, member: &str) -> bool {
        is_superseded(&self.clusters[HOST], &self.clusters[member])
    }
}
