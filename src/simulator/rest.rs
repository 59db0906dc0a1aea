//! Once users and faults stop, the fleet must come to hold what is asked, and then go quiet.

use super::{
    preview::Expected,
    rules::is_wanted,
    scene::{self, HOST, MEMBERS},
    server::{Id, is_managed, is_terminating, items},
    world::World,
};
use crate::api::names;

/// Longer than any delay or backoff.
const QUIET: f64 = 70.0;
const LONGEST_SETTLING: usize = 8;

impl World {
    pub fn come_to_rest(&mut self) {
        self.go_quiet();
        self.check_objects();
    }

    /// The part of it that also holds while a rollout keeps members from what is asked.
    pub fn go_quiet(&mut self) {
        self.heal();
        self.pods_stand_still = false;
        let paused = self
            .host()
            .all()
            .filter(|(_, it)| super::rules::flag(it, names::PAUSED));
        for id in paused.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            match &*id.plural {
                "kubefedclusters" => self.pause(&id.name, false),
                _ => self.annotate(&id, names::PAUSED, false),
            }
        }
        let is_quiet = (0..LONGEST_SETTLING).any(|_| {
            let writes = self.tally.writes;
            self.run(QUIET);
            self.tally.writes == writes
        });
        assert!(is_quiet, "the controller never stops writing");
        for prediction in self.preview() {
            assert!(
                prediction.holds(self),
                "at rest, the preview still shows {prediction:?}"
            );
        }
    }

    fn check_objects(&self) {
        let host = &self.clusters[HOST];
        for (id, object) in host
            .all()
            .filter(|(id, _)| id.namespace == scene::SHOP && id.plural.starts_with("federated"))
        {
            assert!(!is_terminating(object), "the deletion hangs: {object}");
            assert_eq!(
                object["status"]["observedGeneration"], object["metadata"]["generation"],
                "{object}"
            );
            for member in MEMBERS {
                self.check_copy(id, member);
            }
        }
    }

    fn check_copy(&self, id: &Id, member: &str) {
        let host = &self.clusters[HOST];
        let object = host.get(id).unwrap();
        let copy = self.clusters[member]
            .get(&scene::copy_of(id))
            .filter(|it| is_managed(it));
        let has_entry = items(&object["status"]["clusters"]).any(|entry| entry["name"] == member);
        assert!(
            has_entry || copy.is_none(),
            "the status hides a copy in {member}: {object}"
        );
        if is_wanted(host, id, member) {
            let copy = copy.unwrap_or_else(|| panic!("{member} lacks a copy of {object}"));
            for field in ["spec", "data"] {
                let wanted = &object["spec"]["template"][field];
                let is_empty =
                    |it: &serde_json::Value| it.as_object().is_none_or(|it| it.is_empty());
                assert!(
                    copy[field] == *wanted || (is_empty(wanted) && is_empty(&copy[field])),
                    "{member} holds {copy} for {object}"
                );
            }
        }
    }

    /// Makes one edit at rest, and expects what the preview of it says.
    pub fn edit_as_previewed(&mut self) {
        self.pods_stand_still = true;
        self.edit_at_random();
        let (stays, mut changes): (Vec<_>, Vec<_>) = self
            .preview()
            .into_iter()
            .partition(|it| matches!(it.outcome, Expected::Stays));
        self.run_until(8.0, |world| {
            changes.retain(|it| !it.holds(world));
            false
        });
        assert!(
            changes.is_empty(),
            "this was previewed and did not happen: {changes:?}"
        );
        for prediction in stays {
            assert!(
                prediction.holds(self),
                "this was previewed and did not happen: {prediction:?}"
            );
        }
    }
}
