//! Wherever a pass is cut off, the standby settles to a whole copy.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{FileExt, PermissionsExt, symlink},
    thread,
};

use anyhow::ensure;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::{Line, Standby};
use crate::mover::linux::{
    difference::{self, Step},
    index::{self, Reader},
    receive::Receiver,
    records::{BLOCK, Change},
    remove::clear,
    standby::{
        folder::{Folder, Part},
        listing::Listing,
        release,
        settle::apply,
        store::{Piece, Store},
    },
    tests::edit,
    volume::STAGING,
};

impl Standby {
    /// Applies so many steps of the staged pass, and leaves nonsense in what the next would write. Says whether
    /// a step was left.
    pub(super) fn apply_in_part(&self, mut steps: usize) -> bool {
        let volume = self.volume("to");
        let folder = Folder::of(&volume).unwrap();
        let staged = Listing::load(&folder, Part::Staged).unwrap().unwrap();
        let store = Store::open(&folder, staged.header.flushed_bytes).unwrap();
        let present = Reader::new(index::current(&volume).unwrap().1).unwrap();
        index::mark_as_outdated(&volume).unwrap();
        let mut receiver = Receiver::new(&volume);
        let mut cursor = store.cursor();
        let applied = difference::between(present, staged.records().unwrap(), &mut |step| {
            if let (0, Step::Fill(number, digest)) = (steps, &step) {
                match cursor.read(*number, digest).unwrap() {
                    Piece::Whole(mut torn) => {
                        let half = torn.len() / 2;
                        torn[half..].fill(b'?');
                        receiver.apply(Change::Block(*number, torn)).unwrap();
                    }
                    Piece::Pages(pages) => {
                        for (start, page) in pages.each() {
                            let torn = vec![b'?'; page.len()];
                            receiver.write_page(*number, start, &torn).unwrap();
                        }
                    }
                }
            }
            ensure!(steps > 0, "cut");
            steps -= 1;
            apply(&mut receiver, &mut cursor, step).unwrap();
            Ok(())
        });
        applied.is_err()
    }

    fn set_mode(&self, path: &str, mode: u32) {
        fs::set_permissions(self.at(path), Permissions::from_mode(mode)).unwrap();
    }
}

/// On a thread to which modes apply, even if it is root's.
fn without_privileges(test: fn()) {
    let thread = thread::spawn(move || {
        let mut sets = capabilities(None).unwrap();
        sets.effective = CapabilitySet::empty();
        set_capabilities(None, sets).unwrap();
        test();
    });
    thread.join().unwrap();
}

#[test]
fn a_round_that_is_cut_at_any_byte_leaves_the_last_copy() {
    let mut standby = Standby::new(&["from", "to"]);
    standby.write("from/kept", "old");
    standby.write("from/removed", "old");
    standby.pass();
    let copy = standby.contents("from");
    standby.write("from/kept", "new");
    fs::rename(standby.at("from/removed"), standby.at("from/renamed")).unwrap();

    for direction in 0..2 {
        for bytes in 0.. {
            let mut lines = [Line::default(), Line::default()];
            lines[direction].cut_after = Some(bytes);
            let [out, back] = &mut lines;
            let round = standby.disturbed_round(&bytes.to_string(), out, back);
            standby.expect_copy_of(&copy);
            if round.is_ok() {
                assert!(bytes > 50, "it ended after {bytes} bytes");
                break;
            }
        }
    }
    standby.pass();
}

#[test]
fn applying_goes_on_after_any_step_with_links_renames_and_read_only_folders() {
    without_privileges(|| {
        for steps in 0.. {
            let mut standby = Standby::new(&["from", "to"]);
            let path = |name: &str| standby.at(&format!("from/{name}"));
            standby.write("from/closed/key", "old");
            standby.write("from/first", "linked");
            standby.write("from/folder/inner/file", "moves");
            standby.write("from/kind", "a file");
            standby.write("from/table", vec![1; 3 * BLOCK]);
            fs::hard_link(path("first"), path("second")).unwrap();
            fs::hard_link(path("table"), path("twin")).unwrap();
            standby.set_mode("from/closed/key", 0o400);
            standby.set_mode("from/closed", 0o500);
            standby.set_mode("from", 0o500);
            standby.pass();

            let path = |name: &str| standby.at(&format!("from/{name}"));
            for opened in ["from", "from/closed", "from/closed/key"] {
                standby.set_mode(opened, 0o700);
            }
            standby.write("from/closed/key", "new");
            standby.write("from/closed/more", "new");
            fs::remove_file(path("first")).unwrap();
            fs::rename(path("folder"), path("moved")).unwrap();
            symlink("moved", path("folder")).unwrap();
            fs::remove_file(path("kind")).unwrap();
            standby.write("from/kind/now", "a folder");
            fs::remove_file(path("twin")).unwrap();
            standby.write("from/twin", vec![1; 3 * BLOCK]);
            let table = File::options().write(true).open(path("table")).unwrap();
            table.write_all_at(&vec![0; BLOCK], 0).unwrap();
            table.write_all_at(b"row", 5 * BLOCK as u64).unwrap();
            for closed in ["from/closed/key", "from/closed", "from"] {
                standby.set_mode(closed, 0o500);
            }

            standby.commit();
            let was_cut = standby.apply_in_part(steps);
            standby.replace_movers();
            standby.expect_copy_of(&standby.contents("from"));
            release(&standby.volume("to")).unwrap();
            assert!(!standby.at("to").join(STAGING).exists());
            let root = standby.at("to").metadata().unwrap();
            assert_eq!(root.permissions().mode() & 0o777, 0o500);

            for side in ["from", "to"] {
                standby.set_mode(side, 0o700);
                clear(&standby.volume(side)).unwrap();
            }
            if !was_cut {
                assert!(steps > 20, "it took {steps} steps");
                break;
            }
        }
    });
}

#[test]
fn after_any_edits_rounds_and_cuts_the_standby_is_the_committed_copy() {
    for seed in 0..20 {
        let mut standby = Standby::new(&["from", "to"]);
        let mut random = fastrand::Rng::with_seed(seed);
        standby.pass();
        let mut copy = standby.contents("from");
        for pass in 0..5 {
            for _ in 0..random.u8(1..=3) {
                for _ in 0..8 {
                    edit(&standby.at("from"), &mut random, pass);
                }
                // No two rounds then differ only in fractions of a second, which a digest leaves out.
                standby.write("from/round", random.u64(..).to_le_bytes());
                let mut out = Line {
                    cut_after: random.bool().then(|| random.usize(..2000)),
                    ..Line::default()
                };
                let round = standby.disturbed_round("pass", &mut out, &mut Line::default());
                assert!(round.is_ok() || out.cut_after.is_some(), "seed {seed}");
            }
            if random.u8(..4) > 0 {
                standby.commit();
                copy = standby.contents("from");
                for _ in 0..random.u8(..3) {
                    standby.apply_in_part(random.usize(..10));
                }
            }
            if random.bool() {
                standby.replace_movers();
            }
            assert!(standby.is_whole(), "seed {seed}");
            assert_eq!(standby.contents("to"), copy, "seed {seed}");
        }
    }
}

#[test]
fn rounds_add_up_and_what_a_crash_left_behind_them_is_not_trusted() {
    let mut standby = Standby::new(&["from", "to"]);
    standby.write("from/one", [1; 1000]);
    assert_eq!(standby.round("pass").unwrap().received_bytes, 1000);

    // A block whose head reached the disk, and whose bytes did not.
    let blocks = standby.at("to").join(Part::Blocks.name());
    let mut blocks = File::options().append(true).open(blocks).unwrap();
    blocks
        .write_all(&blake3::hash(&[2; 10]).as_bytes()[..16])
        .unwrap();
    blocks.write_all(&10_u32.to_le_bytes()).unwrap();
    blocks.write_all(&[0; 10]).unwrap();
    standby.replace_movers();
    standby.write("from/two", [2; 10]);
    assert_eq!(standby.pass().received_bytes, 10);
}
