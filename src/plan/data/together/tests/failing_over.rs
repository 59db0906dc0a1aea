//! A failover starts the copy's revision, and the application stays with it although no placement is edited.

use super::{
    moving::{IMAGE, names},
    *,
};
use crate::{
    api::moves::{DataChoice, MoveSpec, Phase},
    plan::{
        ObjectState, Standing,
        data::{
            hand_over::Holding,
            relocation::{KeptRevision, Relocation},
        },
        health::State,
        legacy::way_back::{Loss, WayBack},
        status::status,
    },
};

const ALL: [&str; 3] = ["db", "settings", "web"];

fn to_b(data: DataChoice) -> MoveSpec {
    MoveSpec {
        to: "b".into(),
        data,
        ..MoveSpec::default()
    }
}

impl Shop {
    fn keep_revision(&self) -> KeptRevision {
        let plans = self.snapshot.plans(&Usages::default());
        let spec = to_b(DataChoice::KeepStandby);
        let pass = Relocation::of(&plans, &[named(&plans, "db")], &spec).unwrap();
        pass.unwrap().keep_revision(&plans).unwrap()
    }

    /// Only the database has a copy.
    fn begin_failover(&mut self, chosen: &[&str], kept: &KeptRevision) -> Relocation {
        let spec = to_b(DataChoice::UseStandby);
        let plans = self.snapshot.plans(&Usages::default());
        let chosen = Vec::from_iter(chosen.iter().map(|name| named(&plans, name)));
        let mut relocation = Relocation::of(&plans, &chosen, &spec).unwrap().unwrap();
        let copied = [Holding::of(named(&plans, "db")).unwrap()];
        relocation.rewind(&plans, &[(&copied, kept)]).unwrap();
        let after = relocation.applied_to(&self.snapshot, &spec).unwrap();
        relocation.check(&after.plans(&Usages::default())).unwrap();
        for name in relocation.objects() {
            let edit = relocation.conclusion(name.find(&plans).unwrap(), &spec.storage_classes);
            assert_eq!(edit.unwrap(), None, "{name}");
        }
        drop(chosen);
        drop(plans);
        self.snapshot.moves = after.moves;
        relocation
    }

    fn hand_over_to_b(&mut self) {
        let mut records = self.snapshot.data_records.iter_mut();
        let record = records
            .find(|record| record.spec.workload.name == "db")
            .unwrap();
        let location = &mut record.spec.locations[0];
        location.hand_to("b", 3, false);
        location.failed_over_from.insert("a".into());
    }

    fn failed_over() -> Self {
        let mut shop = Self::at("a");
        shop.hand_over_to_b();
        shop
    }

    /// With a ready copy in b, and this code for a.
    fn is_ready_with(&self, name: &str, code: &str) -> bool {
        let standing = |entry: Value, state, is_down| Standing {
            entry: decode(entry).unwrap(),
            state,
            replicas: None,
            is_down,
        };
        let standings = vec![
            standing(
                json!({"name": "a", "status": code}),
                None,
                code == "ClusterNotReady",
            ),
            standing(json!({"name": "b"}), Some(State::Ready), false),
        ];
        self.ask(name, |planned| {
            let status = status(
                &planned.object,
                &planned.plan,
                standings,
                Default::default(),
            );
            let mut conditions = status.conditions.iter();
            conditions.any(|condition| condition.kind == "Ready" && condition.holds())
        })
    }
}

#[test]
fn it_starts_the_copys_revision_and_later_releases_follow_with_their_hooks() {
    let mut shop = Shop::at("a");
    let mode = |mode: &str| json!({"spec": {"template": {"data": {"mode": mode}}}});
    shop.edit("settings", mode("old"));
    let kept = shop.keep_revision();
    shop.edit("db", json!({"spec": {"template": database("db:2")}}));
    shop.edit("settings", mode("new"));
    shop.add_hook();
    shop.put(&kinds::DEPLOYMENT, "search", pods("search:1"), "a", "a");

    let relocation = shop.begin_failover(&["db"], &kept);
    assert_eq!(names(&relocation.later), ["search", "seed"]);
    assert_eq!(names(&relocation.tiers), ["web"]);
    shop.enter(Phase::Starting);
    shop.hand_over_to_b();
    assert_eq!(shop.aims("db"), "a=stops b");
    assert_eq!(shop.field("db", "b", IMAGE), "db:1");
    assert_eq!(shop.field("settings", "b", "/data/mode"), "old");
    for later in ["seed", "search"] {
        assert_eq!(shop.aims(later), "a=waits b=waits");
    }

    shop.snapshot.moves.clear();
    assert_eq!(shop.field("db", "b", IMAGE), "db:2");
    assert_eq!(shop.aims("db"), "a=stops b");
    for name in ["settings", "web", "search", "seed"] {
        assert_eq!(shop.aims(name), "a=waits b", "{name}");
    }
    assert_eq!(shop.field("seed", "b", "/spec/completions"), Value::Null);
}

#[test]
fn a_job_counts_as_run_only_if_it_had_ended_before_the_copy() {
    for had_ended in [true, false] {
        let mut shop = Shop::at("a");
        shop.put(&kinds::JOB, "import", pods("import:1"), "a", "a");
        let member = shop.snapshot.member("a").unwrap();
        let digest = shop.ask("import", |planned| planned.wanted(member).unwrap().digest());
        let finish =
            |shop: &mut Shop| shop.report("import", json!([{"name": "a", "finished": digest}]));
        if had_ended {
            finish(&mut shop);
        }
        let kept = shop.keep_revision();
        finish(&mut shop);
        shop.begin_failover(&["db"], &kept);
        let completions = shop.field("import", "b", "/spec/completions");
        assert_eq!(completions == 0, had_ended);
    }
}

#[test]
fn a_revision_keeps_what_its_pods_name_and_puts_no_secret_into_a_move() {
    let mut shop = Shop::at("a");
    let web = mounting(pods("web:1"), json!({"secret": {"secretName": "key"}}));
    shop.put(&kinds::DEPLOYMENT, "web", web, "a", "a");
    shop.put(
        &kinds::SECRET,
        "key",
        json!({"data": {"key": "c2VzYW1l"}}),
        "a",
        "a",
    );
    let kept = shop.keep_revision();
    let settings = Vec::from_iter(kept.settings().map(|(_, name, _)| name));
    assert_eq!(settings, ["key", "settings"]);
    assert!(json!(kept).to_string().contains("c2VzYW1l"));
    let relocation = shop.begin_failover(&["db"], &kept);
    assert!(!format!("{} {kept:?}", json!(relocation)).contains("c2VzYW1l"));
}

#[test]
fn an_edited_copy_shapes_only_workloads_and_their_settings_and_escapes_no_cluster_rule() {
    let mut shop = Shop::at("a");
    shop.put(&kinds::SERVICE, "front", json!({}), "a", "a");
    let mut kept = json!(shop.keep_revision());
    let mut service = kept["frozen"][0].clone();
    service["object"] = json!(shop.ask("front", ObjectName::of));
    let all = kept["frozen"].as_array_mut().unwrap();
    all.push(service);
    for frozen in all {
        frozen["hiddenRules"] = Value::Null;
    }
    let patch = json!({"op": "replace", "path": IMAGE, "value": "mirror/db:1"});
    let selectors = json!([{"kind": "FederatedStatefulSet"}]);
    let spec = json!({"resourceSelectors": selectors, "rules": [{"patches": [patch]}]});
    let policy =
        json!({"kind": "ClusterOverridePolicy", "metadata": {"name": "mirror"}, "spec": spec});
    shop.snapshot.policies.overrides = vec![decode(policy).unwrap()];

    shop.begin_failover(&["db"], &decode(kept).unwrap());
    assert_eq!(shop.field("db", "b", IMAGE), "mirror/db:1");
    assert_eq!(shop.field("front", "b", "/spec"), Value::Null);
}

#[test]
fn a_workload_without_a_copy_is_left_out() {
    let mut shop = Shop::at("a");
    let kept = shop.keep_revision();
    shop.put(&kinds::STATEFUL_SET, "files", database("files:1"), "a", "a");
    shop.has_data("files", "a", json!({"prefixes": ["data-files-"]}));
    let relocation = shop.begin_failover(&["db", "files"], &kept);
    assert_eq!(relocation.left_out, ["FederatedStatefulSet shop/files"]);
    shop.hand_over_to_b();
    shop.snapshot.moves.clear();
    assert_eq!(shop.aims("files"), "a");
    assert!(!shop.is_ready_with("files", "ClusterNotReady"));
}

#[test]
fn it_is_ready_without_the_member_that_it_left_unless_a_copy_there_cannot_be_stopped() {
    let mut shop = Shop::failed_over();
    shop.put(&kinds::DEPLOYMENT, "edge", pods("edge:1"), "ab", "ab");
    assert_eq!(shop.aims("edge"), "a b");
    for name in ["db", "settings", "web", "edge"] {
        assert!(shop.is_ready_with(name, "ClusterNotReady"), "{name}");
        assert!(shop.is_ready_with(name, "WaitingForData"), "{name}");
        assert!(!shop.is_ready_with(name, "StopFailed"), "{name}");
    }
    let words = shop.hold("web", "a").unwrap().to_string();
    assert!(words.contains("has failed over to b"), "{words}");
    assert!(words.contains("`kubefedctl move --app shop -n shop --to a`"));

    let mut moved = Shop::at("b");
    moved.place(&ALL, "a");
    assert!(!moved.is_ready_with("db", "WaitingForData"));
    assert!(!moved.is_ready_with("web", "WaitingForData"));
}

#[test]
fn a_pruned_object_holds_no_wait_up_for_the_member_that_was_left() {
    let pruned = json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "annotations": {names::PRUNED: "true"}});
    for (mut shop, is_ready) in [(Shop::failed_over(), true), (Shop::at("a"), false)] {
        shop.edit("web", json!({"metadata": pruned}));
        let left = Standing {
            entry: decode(json!({"name": "a", "status": "WaitingForRemoval", "down": true}))
                .unwrap(),
            state: None,
            replicas: None,
            is_down: true,
        };
        let state = shop.ask("web", |planned| {
            let mut object = planned.object.clone().into_owned();
            object.status = status(&object, &planned.plan, vec![left], Default::default());
            ObjectState::of(&object, true)
        });
        assert_eq!(state.is_ready, is_ready);
    }
}

#[test]
fn all_stays_when_the_lost_member_is_unjoined_and_what_is_new_joins_it() {
    let mut shop = Shop::failed_over();
    shop.put(&kinds::SERVICE, "front", json!({}), "a", "");
    shop.put(&kinds::STATEFUL_SET, "cache", database("cache:1"), "a", "");
    assert_eq!(shop.aims("front"), "a=waits b");
    assert_eq!(shop.aims("cache"), "b");
    shop.snapshot.members.remove(0);
    for name in ["db", "settings", "web", "front", "cache"] {
        assert_eq!(shop.aims(name), "b", "{name}");
    }
}

#[test]
fn what_a_policy_selects_outside_an_application_stays_by_its_annotation() {
    let mut shop = Shop::at("a");
    for name in ALL {
        shop.edit(name, json!({"metadata": {"labels": null}}));
    }
    let kept = shop.keep_revision();
    let relocation = shop.begin_failover(&["db", "web"], &kept);
    assert_eq!(names(&relocation.followers), ["web"]);
    shop.snapshot.moves.clear();
    shop.annotate("web", names::FAILS_OVER_WITH, "statefulsets.apps/shop/db");
    assert_eq!(shop.aims("web"), "a");
    shop.hand_over_to_b();
    let aims = ALL.map(|name| shop.aims(name));
    assert_eq!(aims, ["a=stops b", "a b", "a=waits b"]);
}

#[test]
fn the_way_back_takes_everything_and_edits_nothing() {
    let mut shop = Shop::failed_over();
    for name in ALL {
        shop.report(
            name,
            json!([{"name": "a", "status": "WaitingForData"}, {"name": "b"}]),
        );
    }
    let spec = MoveSpec {
        to: "a".into(),
        ..MoveSpec::default()
    };
    let relocation = shop.relocation(&["db"], &spec).unwrap();
    assert_eq!(names(&relocation.others), ["settings", "web"]);
    assert!(!shop.ask("db", |planned| relocation.places_anew(planned)));
}

#[test]
fn there_is_no_way_back_to_kubefed_while_the_placement_names_the_old_member() {
    let apart = |shop: Shop| {
        WayBack::of(&shop.snapshot)
            .losses
            .remove(&Loss::DataElsewhere)
    };
    assert_eq!(apart(Shop::at("a")), None);
    let apart = apart(Shop::failed_over()).unwrap();
    assert_eq!(apart.len(), ALL.len(), "{apart:?}");
    assert!(Loss::DataElsewhere.is_dangerous());
}
