//! What settling finds out, and what it leaves alone.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use super::Standby;
use crate::mover::linux::{
    standby::{folder::Part, release, settle},
    tests::contents,
    volume::STAGING,
};

fn with_a_copy() -> Standby {
    let mut standby = Standby::new(&["from", "to"]);
    standby.write("from/empty", "");
    standby.write("from/rows", "old");
    standby.pass();
    standby
}

#[test]
fn a_volume_that_something_else_has_changed_is_no_copy_and_stays_as_it_is() {
    let changes: [fn(&Standby); 5] = [
        |standby| standby.write("to/rows", "new"),
        |standby| standby.write("to/empty", "rows"),
        |standby| standby.write("to/more", "rows"),
        |standby| fs::remove_file(standby.at("to/rows")).unwrap(),
        |standby| {
            fs::remove_dir_all(standby.at("to").join(STAGING)).unwrap();
            fs::remove_file(standby.at("to/rows")).unwrap();
        },
    ];
    for change in changes {
        let standby = with_a_copy();
        change(&standby);
        let changed = standby.contents("to");
        assert!(!standby.is_whole());
        assert_eq!(standby.contents("to"), changed);
    }
}

#[test]
fn modes_that_the_kubelet_has_changed_are_put_back() {
    let standby = with_a_copy();
    fs::set_permissions(standby.at("to/rows"), Permissions::from_mode(0o660)).unwrap();
    standby.expect_copy_of(&standby.contents("from"));
}

#[test]
fn a_committed_pass_that_is_damaged_is_not_verified() {
    for part in [Part::Staged, Part::Blocks] {
        let mut standby = with_a_copy();
        standby.write("from/rows", "new");
        standby.commit();
        let path = standby.at("to").join(part.name());
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
        assert!(!standby.is_whole());
    }
}

#[test]
fn a_committed_pass_outlasts_another_pass_and_an_outdated_commit() {
    let mut standby = with_a_copy();
    let outdated = standby.committed.clone();
    standby.write("from/rows", "new");
    standby.commit();
    let refusal = standby.round("another").unwrap_err();
    assert!(format!("{refusal:#}").contains("has not been settled"));
    release(&standby.volume("to")).unwrap_err();

    standby.write("to/rows", "ned");
    let settled = settle(&standby.volume("to"), Some(&outdated)).unwrap();
    assert!(!settled.is_verified);
    standby.expect_copy_of(&standby.contents("from"));
}

#[test]
fn a_pass_may_exclude_what_the_last_copy_holds() {
    let mut standby = with_a_copy();
    assert!(standby.is_whole());
    standby.pair.rules.exclude = vec!["empty".to_owned()];
    standby.write("from/rows", "new");
    standby.pass();
}

#[test]
fn a_copy_is_still_known_after_its_release() {
    let mut standby = with_a_copy();
    for _ in 0..2 {
        release(&standby.volume("to")).unwrap();
        assert!(standby.is_whole());
        assert_eq!(contents(&standby.at("to")), contents(&standby.at("from")));
    }
    assert_eq!(standby.pass().received_bytes, 0);
}

#[test]
fn a_move_in_place_takes_the_staging_folder_away() {
    let standby = with_a_copy();
    assert!(standby.is_whole());
    standby.pair.pass();
    assert!(!standby.at("to").join(STAGING).exists());
}

#[test]
fn a_workloads_own_file_of_the_staging_folders_name_is_refused_and_never_lost() {
    let standby = with_a_copy();
    standby.write(&format!("from/{STAGING}/copy"), "the workload's");
    let refusal = standby.round("pass").unwrap_err();
    assert!(format!("{refusal:#}").contains("rename or delete that"));

    standby.pair.pass();
    release(&standby.volume("to")).unwrap();
    settle(&standby.volume("to"), None).unwrap();
    assert_eq!(contents(&standby.at("to")), contents(&standby.at("from")));
}

#[test]
fn a_link_of_the_staging_folders_name_is_not_followed() {
    let standby = Standby::new(&["from", "to"]);
    standby.write("outside/copy.kubefed", "kept");
    let before = contents(&standby.at("outside"));
    symlink(standby.at("outside"), standby.at("to").join(STAGING)).unwrap();
    standby.round("pass").unwrap_err();
    release(&standby.volume("to")).unwrap();
    assert_eq!(contents(&standby.at("outside")), before);
}

#[test]
fn a_pass_that_could_not_be_applied_is_refused_before_the_commit() {
    let mut standby = Standby::new(&["from", "to"]);
    standby.pair.rules.exclude = vec!["logs/old".to_owned()];
    standby.write("to/logs/old", "excluded");
    let refusal = standby.round("pass").unwrap_err();
    assert!(format!("{refusal:#}").contains("exclude all of it"));
}
