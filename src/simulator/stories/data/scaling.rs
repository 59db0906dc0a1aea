//! A StatefulSet that has a standby loses a claim, and gets a new one.

use serde_json::json;

use super::{
    script::{move_to, play_with, protected_by},
    team::Team,
};
use crate::simulator::{
    node::CLAIMS,
    scene::{self, SHOP},
    server::Id,
    stateful::{Consistency, DB, Layout},
    world::World,
};

fn layout() -> Layout {
    Layout {
        when_scaled: "Delete",
        is_scaled: true,
        ..protected_by(Consistency::Snapshot)
    }
}

impl Team<'_> {
    fn scale_the_database_to(&mut self, replicas: usize) {
        let edit = json!({"spec": {"template": {"spec": {"replicas": replicas}}}});
        self.world.patch(&DB.owner(), edit);
        let second = Id::new(CLAIMS, SHOP, "data-db-1");
        let has_followed =
            |world: &World| world.clusters["a"].get(&second).is_some() == (replicas > 1);
        assert!(self.wait(60.0, has_followed));
        self.wait(5.0, |_| false);
    }
}

#[test]
fn passes_go_on_after_a_scale_down_has_deleted_a_claim_and_once_that_is_back() {
    play_with(layout(), |team| {
        for replicas in [2, 1, 2] {
            team.scale_the_database_to(replicas);
            team.wait_for_a_new_copy();
        }
    });
}

#[test]
fn no_move_overwrites_a_copy_from_a_claim_that_has_begun_anew() {
    play_with(layout(), |team| {
        team.scale_the_database_to(2);
        team.wait_for_a_new_copy();
        let seldom = json!({"spec": {"interval": "1h"}});
        team.world.patch(&scene::standby_policy(), seldom);
        team.wait(20.0, |_| false);
        let copy = team.world.copy_in("b");

        team.scale_the_database_to(1);
        team.scale_the_database_to(2);
        let refusal = team.fail(move_to("b"));
        assert!(refusal.contains("has begun anew"), "{refusal}");
        assert!(copy.is_some() && team.world.copy_in("b") == copy);
    });
}
