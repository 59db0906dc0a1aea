//! Only the pages that differ are sent and staged.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

use super::Standby;
use crate::mover::linux::{
    patch::PAGE,
    records::BLOCK,
    standby::{fetch::MOST_BLOCKS, folder::Part},
};

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Standby {
    fn open(&self, path: &str) -> File {
        File::options().write(true).open(self.at(path)).unwrap()
    }

    fn overwrite(&self, path: &str, start: usize, bytes: &[u8]) {
        self.open(path).write_all_at(bytes, start as u64).unwrap();
    }
}

#[test]
fn a_hundredth_of_a_tables_pages_takes_less_than_two_hundredths_to_send_and_to_stage() {
    const ROW_PAGE: usize = 8192;
    const SIZE: usize = 1000 * ROW_PAGE;
    let mut standby = Standby::new(&["from", "to"]);
    standby.write("from/table", noise(0, SIZE));
    standby.pass();
    for page in (7..1000).step_by(100) {
        standby.overwrite("from/table", page * ROW_PAGE, &noise(page as u64, ROW_PAGE));
    }
    let first = standby.round("pass").unwrap();
    let second = standby.commit();
    assert_eq!(first.received_bytes, SIZE as u64 / 100);
    assert_eq!(second.received_bytes, 0);
    let sent = first.wire_bytes + second.wire_bytes;
    assert!(sent < SIZE as u64 / 50, "{sent} bytes were sent");
    let size_of = |part: Part| standby.at("to").join(part.name()).metadata().unwrap().len();
    assert!(size_of(Part::Blocks) < SIZE as u64 / 50);
    assert!(size_of(Part::Room) < (SIZE / 50 + BLOCK) as u64);
    standby.expect_copy_of(&standby.contents("from"));
}

#[test]
fn pages_are_applied_after_any_cut_to_files_that_grow_shrink_or_become_alike() {
    for steps in 0.. {
        let mut standby = Standby::new(&["from", "to"]);
        let old = noise(1, BLOCK + 3 * PAGE + 10);
        for name in ["alike", "grows", "linked", "padded", "shrinks"] {
            standby.write(&format!("from/{name}"), &old);
        }
        fs::hard_link(standby.at("from/linked"), standby.at("from/twin")).unwrap();
        standby.overwrite("from/alike", 0, b"other");
        standby.pass();

        // Three files get the same block: from different old ones, and from none.
        standby.write("from/alike", &old);
        for name in ["from/alike", "from/linked"] {
            standby.overwrite(name, 2 * PAGE, &[0; PAGE]);
        }
        fs::remove_file(standby.at("from/twin")).unwrap();
        fs::copy(standby.at("from/linked"), standby.at("from/twin")).unwrap();
        standby.overwrite("from/grows", 2 * BLOCK - 5, b"across the end");
        let resize = |name, size: usize| standby.open(name).set_len(size as u64).unwrap();
        resize("from/padded", 3 * BLOCK);
        resize("from/shrinks", 2 * PAGE + 1);
        standby.round("pass").unwrap();
        standby.overwrite("from/shrinks", PAGE, b"in a later round");

        standby.commit();
        let was_cut = standby.apply_in_part(steps);
        standby.replace_movers();
        standby.expect_copy_of(&standby.contents("from"));
        if !was_cut {
            assert!(steps > 12, "it took {steps} steps");
            break;
        }
    }
}

#[test]
fn a_pass_of_more_blocks_than_settling_could_keep_in_mind_is_refused() {
    let mut standby = Standby::new(&["from", "to"]);
    standby.pass();
    let copy = standby.contents("from");
    for number in 0..=MOST_BLOCKS {
        standby.write(&format!("from/{number}"), number.to_string());
    }
    let refusal = standby.round("pass").unwrap_err();
    assert!(format!("{refusal:#}").contains("too many to stage"));
    standby.expect_copy_of(&copy);
}
