//! A move changes only where.

use anyhow::Result;

use super::*;
use crate::{
    api::{
        Meta,
        application::{Memory, MovedWithApp},
        moves::{DataChoice, MoveSpec, Phase},
    },
    plan::{
        Proof,
        data::{
            refusals::{Unobserved, check_rolled_out},
            relocation::{Relocation, copy_in},
            together::own_content,
        },
        rollout::Ledger,
        update::update,
    },
};

pub(super) const IMAGE: &str = "/spec/template/spec/containers/0/image";
const CLASS: &str = "/spec/volumeClaimTemplates/0/spec/storageClassName";

fn to_b() -> MoveSpec {
    MoveSpec {
        to: "b".into(),
        ..MoveSpec::default()
    }
}

impl Shop {
    /// Of these objects or, without any, of the application. It has passed every check.
    pub(super) fn relocation(&self, names: &[&str], spec: &MoveSpec) -> Result<Relocation> {
        let plans = self.snapshot.plans(&Usages::default());
        let is_chosen = |planned: &&Planned| match names {
            [] => !planned.kind.is_namespaces(),
            _ => names.contains(&planned.key().name.as_str()),
        };
        let chosen = Vec::from_iter(plans.iter().filter(is_chosen));
        let relocation = Relocation::of(&plans, &chosen, spec)?.unwrap();
        let after = relocation.applied_to(&self.snapshot, spec)?;
        relocation.check(&after.plans(&Usages::default()))?;
        Ok(relocation)
    }

    fn refusal(&self, names: &[&str]) -> String {
        format!("{:#}", self.relocation(names, &to_b()).unwrap_err())
    }

    /// Of the whole application. No spec is edited.
    fn begin(&mut self, spec: &MoveSpec) -> Relocation {
        self.snapshot.moves.clear();
        let relocation = self.relocation(&[], spec).unwrap();
        self.snapshot.moves = relocation.applied_to(&self.snapshot, spec).unwrap().moves;
        relocation
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        self.snapshot.moves[0].status.as_mut().unwrap().phase = phase;
    }

    fn conclude(&mut self, relocation: &Relocation, spec: &MoveSpec) {
        for name in relocation.objects() {
            let patch = |planned: &Planned| relocation.conclusion(planned, &spec.storage_classes);
            if let Some(patch) = self.ask(&name.name, patch).unwrap() {
                self.edit(&name.name, patch);
            }
            assert_eq!(self.ask(&name.name, patch).unwrap(), None, "{name}");
        }
    }

    pub(super) fn copy(&self, name: &str, member: &str) -> Value {
        self.ask(name, |planned| copy_in(planned, member).unwrap())
    }

    pub(super) fn field(&self, name: &str, member: &str, pointer: &str) -> Value {
        let copy = self.copy(name, member);
        copy.pointer(pointer).cloned().unwrap_or_default()
    }

    /// What would be written over a live copy.
    fn over(&self, name: &str, member: &str, live: &Value) -> Value {
        let member = self.snapshot.member(member).unwrap();
        let wanted = self.ask(name, |planned| planned.wanted(member).unwrap());
        update(&wanted, live, Proof::None).body
    }

    pub(super) fn add_hook(&mut self) {
        let mut job = pods("seed:1");
        job["spec"]["ttlSecondsAfterFinished"] = json!(60);
        self.put(&kinds::JOB, "seed", job, "a", "a");
        self.annotate("seed", names::REPLACE, "true");
        self.annotate("seed", names::WAVE, "-1");
        self.report("seed", json!([{"name": "a", "finished": "1"}]));
    }

    /// Makes what the objects say the next revision, and gives it to these members.
    fn record_revision(&mut self, members: &str) {
        let metadata = json!({"namespace": "shop", "name": "shop"});
        let policy = json!({"metadata": metadata, "spec": {"app": "shop"}});
        self.snapshot.rollouts.policies = vec![decode(policy).unwrap()];
        let unit = Meta::named("shop", "shop").key();
        let stored = self.snapshot.rollouts.ledgers.get(&unit);
        let mut ledger = stored.map_or_else(Ledger::default, |ledger| (**ledger).clone());
        ledger.state.stable = 1;
        ledger.state.latest += 1;
        let number = ledger.state.latest;
        let revision = Arc::get_mut(ledger.revisions.entry(number).or_default()).unwrap();
        for planned in self.snapshot.plans(&Usages::default()) {
            if let Some(staging) = &planned.plan.staging {
                let spec = planned.object.read_spec().unwrap();
                let content = own_content(&planned.world(), &planned.subject(&spec));
                revision.add(staging.object.clone(), &staging.api_version, &content);
            }
        }
        for member in members.chars() {
            let position = ledger.state.members.entry(member.into()).or_default();
            position.revision = number;
        }
        self.snapshot
            .rollouts
            .ledgers
            .insert(unit, Arc::new(ledger));
    }
}

pub(super) fn names(objects: &[ObjectName]) -> Vec<&str> {
    let mut names = Vec::from_iter(objects.iter().map(|object| object.name.as_str()));
    names.sort();
    names
}

#[test]
fn each_phase_says_what_runs_where_and_a_failure_leaves_nothing_to_undo() {
    let mut shop = Shop::at("a");
    shop.begin(&to_b());
    for (phase, data, db, web, settings) in [
        (Phase::WaitingForConsent, "a", "a", "a", "a"),
        (Phase::Preparing, "a", "a b=waits", "a b=waits", "a b"),
        (Phase::Stopping, "a", "a=stops b=waits", "a b=waits", "a b"),
        (
            Phase::Starting,
            "a",
            "a=stops b=waits",
            "a=waits b",
            "a=waits b",
        ),
        (Phase::Starting, "b", "a=stops b", "a=waits b", "a=waits b"),
        (Phase::Returning, "b", "a=stops b=stops", "a", "a b"),
        (Phase::Aborting, "a", "a b=stops", "a", "a b"),
        (Phase::Failed, "a", "a", "a", "a"),
    ] {
        shop.enter(phase);
        shop.has_data("db", data, json!({"prefixes": ["data-db-"]}));
        let aims = ["db", "web", "settings"].map(|name| shop.aims(name));
        assert_eq!(
            aims,
            [db, web, settings],
            "{phase:?} with the data in {data}"
        );
    }
}

#[test]
fn a_pass_places_nothing_and_has_the_workload_only_from_its_stop_to_its_end() {
    let mut shop = Shop::at("a");
    shop.begin(&to_b());
    shop.snapshot.moves[0].spec.data = DataChoice::KeepStandby;
    shop.has_data("db", "a", json!({"prefixes": ["data-db-"]}));
    shop.edit("db", json!({"spec": {"template": pods("db:next")}}));
    for (phase, has_stopped, db, edits_wait) in [
        (Phase::Copying, false, "a", false),
        (Phase::Committing, false, "a", false),
        (Phase::Stopping, true, "a=stops", true),
        (Phase::Verifying, true, "a=stops", true),
        (Phase::Committing, true, "a", true),
        (Phase::Aborting, true, "a", true),
        (Phase::Moved, true, "a", false),
    ] {
        shop.enter(phase);
        let status = shop.snapshot.moves[0].status.as_mut().unwrap();
        status.memory.stopped_at = has_stopped.then(crate::api::now);
        let aims = ["db", "web", "settings"].map(|name| shop.aims(name));
        assert_eq!(aims, [db, "a", "a"], "{phase:?}");
        let is_edited = shop.field("db", "a", IMAGE) == "db:next";
        assert_eq!(is_edited, !edits_wait, "{phase:?}");
    }
}

#[test]
fn a_tenants_move_reaches_only_its_own_namespace() {
    let mut shop = Shop::at("a");
    shop.begin(&to_b());
    shop.enter(Phase::Stopping);
    for (namespace, expected) in [("shop", "a=stops b=waits"), ("other", "a")] {
        shop.snapshot.moves[0].metadata.namespace = namespace.into();
        assert_eq!(shop.aims("db"), expected);
    }
}

#[test]
fn edits_and_new_objects_wait_for_the_end_of_the_move() {
    let mut shop = Shop::at("a");
    let before = shop.copy("db", "a");
    let relocation = shop.begin(&to_b());
    assert_eq!(shop.copy("db", "a"), before);
    assert_eq!(shop.ask("db", |planned| planned.plan.held_edit()), None);

    shop.edit("db", json!({"spec": {"template": database("db:2")}}));
    shop.edit("settings", json!({"metadata": {"generation": 2}}));
    shop.put(&kinds::JOB, "migrate", pods("db:2"), "a", "");
    for member in ["a", "b"] {
        assert_eq!(shop.field("db", member, IMAGE), "db:1");
    }
    assert!(shop.ask("db", |planned| planned.plan.held_edit()).is_some());
    assert!(matches!(shop.hold("settings", "a"), Some(Hold::Move(_))));
    assert_eq!(shop.aims("migrate"), "a=waits");

    shop.conclude(&relocation, &to_b());
    shop.enter(Phase::Moved);
    assert_eq!(shop.field("db", "b", IMAGE), "db:2");
}

#[test]
fn a_hook_arrives_as_one_that_has_run_and_stays_so_unless_the_data_is_left_behind() {
    let mut shop = Shop::at("a");
    shop.add_hook();
    let empty = MoveSpec {
        data: DataChoice::LeaveBehind,
        ..to_b()
    };
    shop.begin(&empty);
    assert_eq!(shop.aims("seed"), "a b=waits");
    assert_eq!(shop.copy("seed", "b"), shop.copy("seed", "a"));
    shop.enter(Phase::Starting);
    assert!(matches!(shop.hold("web", "b"), Some(Hold::Wave(_))));

    shop.enter(Phase::Failed);
    let relocation = shop.begin(&to_b());
    assert_eq!(shop.aims("seed"), "a b");
    let arrived = shop.copy("seed", "b");
    assert_eq!(arrived["spec"]["completions"], 0);
    assert_eq!(arrived["spec"].get("ttlSecondsAfterFinished"), None);
    shop.enter(Phase::Starting);
    assert_eq!(shop.hold("web", "b"), None);

    shop.conclude(&relocation, &to_b());
    shop.enter(Phase::Moved);
    assert_eq!(shop.field("seed", "b", "/spec/completions"), Value::Null);
    assert_eq!(shop.over("seed", "b", &arrived)["spec"], arrived["spec"]);
}

#[test]
fn the_destination_gets_the_revision_of_the_source_and_what_only_that_has() {
    for (canary, image) in [("a", "db:2"), ("b", "db:1")] {
        let mut shop = Shop::at("a");
        shop.record_revision("abc");
        shop.edit("db", json!({"spec": {"template": database("db:2")}}));
        shop.edit(
            "settings",
            json!({"spec": {"template": {"data": {"for": "db:2"}}}}),
        );
        shop.put(&kinds::DEPLOYMENT, "new", pods("new:1"), "a", "a");
        shop.record_revision(canary);
        if canary == "b" {
            shop.report("new", json!([{"name": "a", "status": "WaitingForRollout"}]));
        }
        shop.begin(&to_b());
        shop.enter(Phase::Starting);
        assert_eq!(shop.field("db", "b", IMAGE), image);
        assert_eq!(shop.copy("settings", "b"), shop.copy("settings", "a"));
        assert_eq!(shop.hold("new", "b").is_none(), canary == "a");
    }
}

#[test]
fn a_member_that_goes_back_waits_for_a_job_that_it_has_yet_to_run_and_for_nothing_else() {
    for (target, waits) in [(kinds::JOB, true), (kinds::DEPLOYMENT, false)] {
        let mut shop = Shop::empty();
        shop.put(&kinds::DEPLOYMENT, "web", pods("web:1"), "a", "");
        shop.put(&target, "first", pods("first:1"), "a", "");
        shop.annotate("first", names::WAVE, "-1");
        shop.record_revision("abc");
        for ledger in shop.snapshot.rollouts.ledgers.values_mut() {
            let positions = Arc::make_mut(ledger).state.members.values_mut();
            positions.for_each(|position| position.went_back = true);
        }
        assert_eq!(shop.hold("web", "a").is_some(), waits, "{target}");
    }
}

#[test]
fn a_mapping_of_classes_is_no_content_goes_with_an_abort_and_outlives_a_restore() {
    let mut shop = Shop::at("a");
    shop.record_revision("abc");
    let digest = |planned: &Planned| planned.plan.staging.as_ref().unwrap().digest.clone();
    let before = shop.ask("db", digest);
    let spec = MoveSpec {
        storage_classes: [("gp3".into(), "standard".into())].into(),
        ..to_b()
    };
    let relocation = shop.begin(&spec);
    let classes = |shop: &Shop| ["a", "b"].map(|member| shop.field("db", member, CLASS));
    assert_eq!(classes(&shop), ["gp3", "standard"]);
    shop.enter(Phase::Failed);
    assert_eq!(classes(&shop), ["gp3", "gp3"]);

    shop.enter(Phase::Starting);
    shop.conclude(&relocation, &spec);
    shop.enter(Phase::Moved);
    assert_eq!(classes(&shop), ["gp3", "standard"]);
    assert_eq!(shop.ask("db", digest), before);

    let live = shop.copy("db", "b");
    shop.edit("db", json!({"metadata": {"annotations": null}}));
    assert_eq!(
        shop.over("db", "b", &live).pointer(CLASS).unwrap(),
        "standard"
    );
}

#[test]
fn a_set_that_was_made_without_a_mapping_can_still_be_updated() {
    let mut shop = Shop::at("b");
    let live = shop.copy("db", "b");
    shop.annotate("db", names::STORAGE_CLASSES, r#"{"b":{"gp3":"standard"}}"#);
    assert_eq!(shop.field("db", "b", CLASS), "standard");
    let body = shop.over("db", "b", &live);
    assert_eq!(body.pointer(CLASS).unwrap(), "gp3");
    assert!(body["metadata"]["annotations"][names::STORAGE_CLASSES].is_null());
}

#[test]
fn a_member_that_takes_the_place_of_the_source_during_a_move_waits_for_the_data() {
    for (edited, at_the_end) in [("c", "c"), ("ac", "cb"), ("a", "b")] {
        let mut shop = Shop::at("a");
        let mut relocation = shop.begin(&to_b());
        shop.enter(Phase::Starting);
        shop.place(&["db"], edited);
        relocation.yield_to_edits(&shop.snapshot.plans(&Usages::default()));
        shop.conclude(&relocation, &to_b());
        let placement = |planned: &Planned| planned.object.read_spec().unwrap().placement;
        assert_eq!(shop.ask("db", placement), Some(list(at_the_end)));
    }
}

#[test]
fn a_move_takes_whatever_names_the_claims_and_what_waits_beside_them() {
    let mut shop = Shop::at("a");
    let claim = json!({"persistentVolumeClaim": {"claimName": "data-db-0"}});
    let backup = json!({"spec": {"jobTemplate": mounting(pods("backup:1"), claim)}});
    shop.put(&kinds::CRON_JOB, "backup", backup, "a", "a");
    shop.has_data("backup", "a", json!({"named": ["data-db-0"]}));
    assert!(
        shop.refusal(&["db"])
            .contains("FederatedConfigMap shop/settings")
    );

    shop.put(&kinds::CONFIG_MAP, "settings", json!({}), "ab", "ab");
    let alone = shop.relocation(&["db"], &to_b()).unwrap();
    assert_eq!(names(&alone.workloads), ["backup", "db"]);
    assert_eq!(names(&alone.others), [""; 0]);

    shop.place(&["db", "web"], "b");
    let waiting = MoveSpec {
        keep_placement: true,
        ..to_b()
    };
    let relocation = shop.relocation(&["db"], &waiting).unwrap();
    assert_eq!(names(&relocation.others), ["web"]);
    let is_edited = |name| shop.ask(name, |planned| relocation.places_anew(planned));
    assert_eq!(["db", "web", "backup"].map(is_edited), [false, false, true]);
}

#[test]
fn overrides_that_change_more_than_where_are_refused() {
    let secret = |name| json!([{"secretRef": {"name": name}}]);
    let reads = "/spec/template/spec/containers/0/envFrom";
    let claim = "/spec/volumeClaimTemplates/0/metadata/name";
    for (object, path, value, refusal) in [
        ("db", IMAGE, json!("mirror.test:5000/db:1"), None),
        ("db", IMAGE, json!("db:2"), Some("image tag")),
        ("web", IMAGE, json!("web@sha256:1"), Some("image tag")),
        ("db", claim, json!("other"), Some("other claims")),
        ("db", reads, secret("other"), Some("other Secrets")),
        (
            "password",
            "/stringData/key",
            json!("hunter3"),
            Some("other values"),
        ),
    ] {
        let mut shop = Shop::at("a");
        let mut set = database("db:1");
        set["spec"]["template"]["spec"]["containers"][0]["envFrom"] = secret("password");
        shop.edit("db", json!({"spec": {"template": set}}));
        let password = json!({"stringData": {"key": "hunter2"}});
        shop.put(&kinds::SECRET, "password", password, "a", "a");
        let overrides =
            json!([{"clusterName": "b", "clusterOverrides": [{"path": path, "value": value}]}]);
        shop.edit(object, json!({"spec": {"overrides": overrides}}));
        let Some(expected) = refusal else {
            let relocation = shop.relocation(&[], &to_b()).unwrap();
            assert!(!json!(relocation).to_string().contains("hunter"));
            continue;
        };
        let refusal = shop.refusal(&[]);
        assert!(
            refusal.contains(expected) && !refusal.contains("hunter"),
            "{refusal}"
        );
    }
}

#[test]
fn a_source_that_is_changing_is_refused() {
    for (name, entry, expected) in [
        (
            "db",
            json!({"name": "a", "status": "WaitingForWave"}),
            "is changing",
        ),
        (
            "web",
            json!({"name": "a", "status": "UpdateFailed"}),
            "is changing",
        ),
        ("seed", json!({"name": "a"}), "still running"),
        (
            "seed",
            json!({"name": "a", "finished": "1", "failure": "1"}),
            "has failed",
        ),
    ] {
        let mut shop = Shop::at("a");
        shop.add_hook();
        shop.report(name, json!([entry]));
        let refusal = shop.refusal(&[]);
        assert!(refusal.contains(expected), "{refusal}");
    }

    let mut shop = Shop::at("a");
    shop.edit("db", json!({"metadata": {"generation": 2}}));
    assert!(
        shop.relocation(&[], &to_b())
            .unwrap_err()
            .is::<Unobserved>()
    );

    for (status, is_at_rest) in [
        (json!({"replicas": 2, "updatedReplicas": 2}), true),
        (json!({}), true),
        (json!({"replicas": 2, "updatedReplicas": 1}), false),
        (json!({"replicas": 1}), false),
        (json!({"observedGeneration": 1}), false),
    ] {
        let live = json!({"kind": "StatefulSet", "metadata": {"generation": 2}, "status": status});
        assert_eq!(check_rolled_out(&live, "a").is_ok(), is_at_rest, "{status}");
    }
}

impl Shop {
    /// Moves the application to its end, and returns what its objects then say of that.
    fn move_app(&mut self, id: &str, to: &str) -> Vec<MovedWithApp> {
        let spec = MoveSpec {
            to: to.into(),
            data: DataChoice::LeaveBehind,
            ..MoveSpec::default()
        };
        let relocation = self.relocation(&[], &spec).unwrap();
        let mut notes = Vec::new();
        for name in relocation.objects().map(|object| &object.name) {
            let note = |planned: &Planned| relocation.note_for_the_app(planned, id).unwrap();
            if let Some(made) = self.ask(name, note) {
                self.annotate(name, names::MOVED_WITH_APP, &json!(made).to_string());
                assert_eq!(self.ask(name, note), None);
                notes.push(made);
            }
        }
        self.conclude(&relocation, &spec);
        self.has_data("db", to, json!({"prefixes": ["data-db-"]}));
        for name in relocation.objects() {
            self.report(&name.name, json!([{"name": to}]));
        }
        notes
    }
}

#[test]
fn a_remembered_placement_of_any_form_follows_the_move() {
    let selector = decode(json!({"clusterSelector": {"matchLabels": {"site": "a"}}})).unwrap();
    let spec =
        json!({"resourceSelectors": [{"kind": "FederatedStatefulSet"}], "placement": list("a")});
    let policy = json!({"kind": "PropagatedPolicy", "metadata": {"namespace": "shop", "name": "one"}, "spec": spec});
    let selector: Option<Placement> = Some(selector);
    for (placed, remembered, expected) in [
        (Some(list("a")), Some(list("a")), Some(list("b"))),
        (selector.clone(), selector, Some(list("b"))),
        (None, None, Some(list("b"))),
        (Some(list("a")), Some(list("c")), Some(list("c"))),
        (Some(list("a")), None, None),
    ] {
        let mut shop = Shop::at("a");
        shop.snapshot.policies.propagation = vec![decode(&policy).unwrap()];
        shop.edit("db", json!({"spec": {"placement": null}}));
        shop.edit("db", json!({"spec": {"placement": placed}}));
        let mut memory = Memory {
            placement: remembered,
            ..Memory::default()
        };
        memory.follow_moves(shop.move_app("first", "b"));
        assert_eq!(memory.placement, expected, "{placed:?}");
    }
}

#[test]
fn it_follows_several_moves_at_once_and_none_twice() {
    let mut shop = Shop::at("a");
    shop.move_app("first", "b");
    let notes = shop.move_app("second", "c");
    let mut memory = Memory {
        placement: Some(list("a")),
        ..Memory::default()
    };
    memory.follow_moves(notes.clone());
    assert_eq!(memory.placement, Some(list("c")));

    memory.placement = Some(list("a"));
    memory.follow_moves(notes);
    assert_eq!(memory.placement, Some(list("a")));
}

#[test]
fn a_move_that_a_tenant_may_read_hides_the_clusters_rules_and_ends_if_they_change() {
    let mirror = |registry: &str| {
        let rules = json!([{"images": [{"registry": registry}]}]);
        let spec = json!({"resourceSelectors": [{"kind": "FederatedStatefulSet"}], "rules": rules});
        let policy =
            json!({"kind": "ClusterOverridePolicy", "metadata": {"name": "mirror"}, "spec": spec});
        vec![decode(policy).unwrap()]
    };
    let mut shop = Shop::at("a");
    shop.snapshot.policies.overrides = mirror("inner.example");
    let mut relocation = shop.relocation(&[], &to_b()).unwrap();
    assert!(json!(relocation).to_string().contains("inner.example"));
    relocation.hide_cluster_rules();
    shop.snapshot = relocation.applied_to(&shop.snapshot, &to_b()).unwrap();
    let stored = json!(shop.snapshot.moves).to_string();
    assert!(
        !stored.contains("inner.example") && !stored.contains("mirror"),
        "{stored}"
    );

    shop.edit("db", json!({"spec": {"template": database("db:2")}}));
    assert_eq!(shop.field("db", "b", IMAGE), "inner.example/db:1");
    let check = |shop: &Shop| relocation.check(&shop.snapshot.plans(&Usages::default()));
    check(&shop).unwrap();
    shop.snapshot.policies.overrides = mirror("other.example");
    let refusal = format!("{:#}", check(&shop).unwrap_err());
    assert!(
        refusal.contains("a ClusterOverridePolicy has changed"),
        "{refusal}"
    );
}

#[test]
fn a_workload_that_only_shares_the_name_of_a_claim_starts_beside_the_other() {
    let mut shop = Shop::empty();
    let files = mounting(
        pods("app:1"),
        json!({"persistentVolumeClaim": {"claimName": "data"}}),
    );
    shop.put(&kinds::DEPLOYMENT, "old", files.clone(), "a", "a");
    shop.has_data("old", "a", json!({"named": ["data"]}));
    shop.put(&kinds::DEPLOYMENT, "new", files, "b", "");
    shop.edit("new", json!({"metadata": {"labels": null}}));
    let spec = MoveSpec {
        data: DataChoice::LeaveBehind,
        ..to_b()
    };
    let relocation = shop.relocation(&["new"], &spec).unwrap();
    assert!(relocation.source_stays);
    assert_eq!(names(&relocation.workloads), ["new"]);
    shop.snapshot = relocation.applied_to(&shop.snapshot, &spec).unwrap();
    assert_eq!(["old", "new"].map(|name| shop.aims(name)), ["a", "b=waits"]);
}

#[test]
fn data_that_is_in_the_destination_does_not_make_all_of_the_application_be_there() {
    let mut shop = Shop::at("b");
    shop.snapshot.data_records[0].spec.locations[0].copies = ["a".into()].into();
    shop.put(&kinds::DEPLOYMENT, "web", pods("web:1"), "a", "a");
    shop.put(&kinds::DEPLOYMENT, "edge", pods("edge:1"), "c", "c");
    let rest = shop.relocation(&[], &to_b()).unwrap();
    assert_eq!((&*rest.from, names(&rest.others)), ("a", vec!["web"]));
    assert!(rest.workloads.is_empty());

    shop.place(&["db"], "a");
    assert!(shop.refusal(&[]).contains("apply --clusters b"));

    // Only the controller has seen that the claims there are superseded.
    shop.place(&["db"], "b");
    shop.report("db", json!([{"name": "b", "status": "WaitingForData"}]));
    let spec = MoveSpec {
        data: DataChoice::UseDestination,
        ..to_b()
    };
    let overruling = shop.relocation(&["db"], &spec).unwrap();
    assert_eq!(names(&overruling.workloads), ["db"]);
}

#[test]
fn a_hook_that_follows_its_data_later_has_run_unless_it_has_changed() {
    let mut shop = Shop::at("b");
    shop.add_hook();
    let a = shop.snapshot.member("a").unwrap();
    let digest = shop.ask("seed", |planned| planned.wanted(a).unwrap().digest());
    shop.report("seed", json!([{"name": "a", "finished": digest}]));
    shop.place(&["seed"], "b");
    assert_eq!(shop.aims("seed"), "a b");
    assert_eq!(shop.field("seed", "b", "/spec/completions"), 0);

    shop.edit("seed", json!({"spec": {"template": pods("seed:2")}}));
    assert_eq!(shop.aims("seed"), "b");
    assert_eq!(shop.field("seed", "b", "/spec/completions"), Value::Null);
}

#[test]
fn a_second_member_without_data_stops_nothing_and_edits_nothing() {
    let mut shop = Shop::at("a");
    shop.place(&["db", "settings", "web"], "ab");
    let relocation = shop.begin(&MoveSpec {
        data: DataChoice::LeaveBehind,
        ..to_b()
    });
    assert!(relocation.source_stays);
    shop.enter(Phase::Stopping);
    assert_eq!(shop.aims("db"), "a b=waits");
    assert!(!shop.ask("db", |planned| relocation.places_anew(planned)));
}

/// A variant for `b`, and what the others get.
fn variants(for_b: Value, for_others: Value) -> Value {
    let mut own = json!({"for": {"clusterSelector": {"matchLabels": {"site": "b"}}}});
    json_patch::merge(&mut own, &for_b);
    json!({"spec": {"variants": [own, for_others]}})
}

#[test]
fn the_destination_gets_its_own_variant_with_the_labels_that_it_had() {
    let mut shop = Shop::at("a");
    let absent = json!({"absent": true});
    let name = "/spec/template/spec/containers/0/name";
    let renamed = json!({"patches": [{"path": name, "value": "in-${kubefed.labels.site}"}]});
    shop.edit("db", variants(renamed, json!({})));
    shop.edit("web", variants(absent.clone(), json!({})));
    shop.put(&kinds::CONFIG_MAP, "consent", json!({}), "a", "");
    shop.edit("consent", variants(json!({}), absent));

    let relocation = shop.begin(&to_b());
    assert_eq!(shop.field("db", "a", name), "main");
    assert_eq!(shop.field("db", "b", name), "in-b");
    assert_eq!([shop.aims("web"), shop.aims("consent")], ["a", "b"]);

    let members = shop.snapshot.members.clone();
    Arc::make_mut(&mut shop.snapshot.members[1])
        .metadata
        .labels
        .clear();
    assert_eq!(shop.field("db", "b", name), "in-b");
    shop.snapshot.members = members;

    shop.conclude(&relocation, &to_b());
    shop.snapshot.moves.clear();
    shop.has_data("db", "b", json!({"prefixes": ["data-db-"]}));
    let aims = ["db", "web", "consent"].map(|name| shop.aims(name));
    assert_eq!(aims, ["b", "", "b"]);
}

#[test]
fn a_variant_with_other_images_or_claims_or_without_the_workload_refuses_a_move() {
    let claim = "/spec/volumeClaimTemplates/0/metadata/name";
    let setting = |path: &str, value: &str| json!({"patches": [{"path": path, "value": value}]});
    for (for_b, refusal) in [
        (
            setting(IMAGE, "db:2"),
            "the image tag \"1\" in a and \"2\" in b",
        ),
        (setting(claim, "${kubefed.member}"), "other claims in b"),
        (json!({"absent": true}), "whose variant lacks it"),
    ] {
        let mut shop = Shop::at("a");
        shop.edit("db", variants(for_b, json!({})));
        let said = shop.refusal(&[]);
        assert!(said.contains(refusal), "{said}");
    }
}

#[test]
fn a_restored_hook_goes_to_the_data_as_one_that_has_run() {
    let mut shop = Shop::at("b");
    shop.add_hook();
    let a = shop.snapshot.member("a").unwrap();
    let digest = shop.ask("seed", |planned| planned.wanted(a).unwrap().digest());
    shop.report("seed", json!([{"name": "a", "finished": digest}]));
    shop.place(&["db", "settings", "web"], "a");
    assert_eq!(shop.aims("seed"), "a=waits b");
    assert_eq!(shop.field("seed", "b", "/spec/completions"), 0);
}

#[test]
fn a_restored_hook_goes_to_the_data_though_a_tier_is_left_where_it_is_placed() {
    let mut shop = Shop::at("b");
    shop.add_hook();
    shop.annotate("seed", names::BESIDE, "statefulsets.apps/db");
    shop.put(&kinds::DEPLOYMENT, "web", pods("web:1"), "a", "ab");
    shop.place(&["db", "settings"], "a");
    assert_eq!(shop.aims("seed"), "a=waits b");
}

#[test]
fn a_move_takes_a_pruned_setting_that_the_revision_of_the_source_names() {
    let mut shop = Shop::at("a");
    shop.put(&kinds::CONFIG_MAP, "settings", json!({}), "ab", "ab");
    shop.record_revision("abc");
    let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    shop.edit("settings", deleted);
    let relocation = shop.relocation(&["db"], &to_b()).unwrap();
    let taken = Vec::from_iter(relocation.objects().map(|object| object.name.as_str()));
    assert_eq!(taken, ["db", "settings"]);
}

#[test]
fn what_is_pruned_stays_with_the_data_while_a_rollout_keeps_it() {
    let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    for pruned in ["web", "db"] {
        let mut shop = Shop::at("b");
        shop.place(&["db", "settings", "web"], "a");
        shop.record_revision("abc");
        shop.edit(pruned, deleted.clone());
        assert_eq!(shop.aims("web"), "a=waits b", "{pruned}");
    }
}
