//! Names on storage that ignores case.

use std::{fs, path::Path};

use anyhow::Result;

use super::Standby;
use crate::mover::linux::standby::{
    folder::{Folder, Part},
    listing::Listing,
    name_trial::{place_in, try_at},
};

/// Tries a pass from the old names to the new ones, in a trial that ignores case.
fn try_without_case(old: &[&str], new: &[&str]) -> Result<()> {
    let mut standby = Standby::new(&["from", "to"]);
    for name in old {
        standby.write(&format!("from/all/{name}"), name);
    }
    standby.pass();
    fs::remove_dir_all(standby.at("from/all")).unwrap();
    for name in new {
        standby.write(&format!("from/all/{name}"), name);
    }
    standby.commit();
    assert!(!standby.at("to").join(Part::Probe.name()).exists());

    let volume = standby.volume("to");
    let staged = Listing::load(&Folder::of(&volume).unwrap(), Part::Staged);
    let place_of = |name: &Path| {
        let place = place_in(&standby.at("trial"), name);
        place.with_file_name(place.file_name().unwrap().to_ascii_lowercase())
    };
    try_at(&volume, &staged.unwrap().unwrap(), &place_of)
}

#[test]
fn names_that_the_storage_takes_for_one_are_refused() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["a"], &["a", "A"]),
        (&["A"], &["a", "A"]),
        (&["b"], &["a", "A"]),
        (&["a/one"], &["a/one", "A/two"]),
    ];
    for (old, new) in cases {
        let refusal = try_without_case(old, new).unwrap_err().to_string();
        let names_both = refusal.contains("\"/all/a\"") && refusal.contains("\"/all/A\"");
        assert!(names_both, "{refusal}");
    }
}

#[test]
fn a_name_may_change_its_case_or_be_like_one_in_another_folder() {
    try_without_case(&["a"], &["A"]).unwrap();
    try_without_case(&["one/a"], &["one/a", "two/A"]).unwrap();
}
