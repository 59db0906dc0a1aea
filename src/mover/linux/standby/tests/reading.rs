//! What a round reads and sends, and when it finds the source at rest.

use std::{
    fs::{self, File},
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
    thread,
    time::Duration,
};

use super::{Line, Standby};
use crate::mover::linux::{
    standby::settle,
    tests::unchanged::{Writer, let_files_rest},
};

impl Standby {
    /// Makes `from` a new copy of `live`, with other inodes and ctimes.
    fn take_snapshot(&self) {
        fs::remove_dir_all(self.at("from")).unwrap();
        let mut copy = Command::new("cp");
        copy.arg("-a").args([self.at("live"), self.at("from")]);
        assert!(copy.status().unwrap().success());
    }

    /// Only its ctime tells.
    fn rewrite_quietly(&self, path: &str, content: &[u8]) {
        let time = self.at(path).metadata().unwrap().modified().unwrap();
        self.write(path, content);
        File::open(self.at(path))
            .unwrap()
            .set_modified(time)
            .unwrap();
    }
}

#[test]
fn new_movers_read_only_what_has_changed_and_send_little_more() {
    const FILES: u64 = 2000;
    const SIZE: u64 = 2048;
    let mut standby = Standby::new(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut rewrite = |standby: &Standby, every: usize| {
        for number in (0..FILES).step_by(every) {
            let mut content = [0; SIZE as usize];
            random.fill(&mut content);
            standby.write(&format!("from/{}/{number}", number / 1000), content);
        }
    };
    rewrite(&standby, 1);
    standby.pair.pass();
    let_files_rest();
    assert_eq!(standby.pass().received_bytes, 0);

    let volume = standby.volume("to");
    assert!(
        settle(&volume, Some(&standby.committed))
            .unwrap()
            .is_verified
    );
    assert_eq!(volume.bytes_read.load(Ordering::Relaxed), 0);
    assert_eq!(standby.pass().read_bytes, 0);

    rewrite(&standby, 100);
    let first = standby.round("pass").unwrap();
    let second = standby.pass();
    assert!(second.is_at_rest());
    // Once to list them, and once to send them.
    assert_eq!(first.read_bytes, 2 * FILES * SIZE / 100);
    let sent = first.wire_bytes + second.wire_bytes;
    assert!(sent <= 2 * FILES * SIZE / 100, "{sent} bytes were sent");

    // The node has crashed, or the workload has gone to another.
    standby.epoch = Some([1; 32]);
    let after_a_boot = standby.pass();
    assert_eq!(after_a_boot.read_bytes, FILES * SIZE);
    assert_eq!(after_a_boot.received_bytes, 0);
}

#[test]
fn a_folder_in_the_place_of_another_is_read_though_its_files_are_old() {
    let mut standby = Standby::new(&["to"]);
    standby.write("from/blue/file", "1");
    standby.write("from/green/file", "2");
    let_files_rest();
    standby.pass();
    fs::remove_dir_all(standby.at("from/blue")).unwrap();
    fs::rename(standby.at("from/green"), standby.at("from/blue")).unwrap();
    standby.pass();
}

#[test]
fn a_write_through_a_memory_map_ends_the_rest_and_reaches_the_standby() {
    let standbys = [&["to"][..], &["from", "to"]].map(|in_memory| {
        let standby = Standby::new(in_memory);
        standby.write("from/table", [b'-'; 4096]);
        let mut writer = Writer::on(&standby.at("from/table"));
        writer.write('a');
        (standby, writer)
    });
    let_files_rest();
    for (mut standby, mut writer) in standbys {
        for byte in ['b', 'c', 'd'] {
            assert!(!standby.round("pass").unwrap().is_at_rest());
            assert!(standby.round("pass").unwrap().is_at_rest());
            writer.write(byte);
            assert!(standby.pass().has_changed);
            assert_eq!(fs::read(standby.at("to/table")).unwrap()[0], byte as u8);
        }
    }
}

#[test]
fn a_change_that_was_undone_is_no_rest() {
    let standby = Standby::new(&["from", "to"]);
    standby.write("from/balance", "1");
    let first = standby.round("pass").unwrap();
    // Longer than a tick of the clock that files are stamped by.
    thread::sleep(Duration::from_millis(20));
    standby.rewrite_quietly("from/balance", b"2");
    standby.rewrite_quietly("from/balance", b"1");
    let second = standby.round("pass").unwrap();
    assert_eq!(first.digest, second.digest);
    assert!(second.has_changed);
}

#[test]
fn a_file_that_changes_before_it_is_sent_leaves_the_round_unverified_unless_it_only_grows() {
    let mut standby = Standby::new(&["from", "to"]);
    let turns = AtomicU8::new(1);
    let round_while = |name: &str, content: fn(u8) -> Vec<u8>| {
        let write = || standby.write(name, content(turns.fetch_add(1, Ordering::Relaxed)));
        let mut back = Line {
            meanwhile: Some(&write),
            ..Line::default()
        };
        standby
            .disturbed_round("pass", &mut Line::default(), &mut back)
            .unwrap()
    };
    assert!(round_while("from/log", |turn| vec![b'x'; turn.into()]).is_verified);
    assert!(!round_while("from/table", |turn| vec![turn; 10]).is_verified);
    standby.pass();
}

#[test]
fn a_snapshot_is_judged_by_the_live_volume_and_never_by_its_own_stamps() {
    let mut standby = Standby::new(&["to"]);
    standby.staging.is_snapshot = true;
    standby.write("live/deep/still", [1; 1000]);
    standby.write("live/late", [2; 10]);
    standby.take_snapshot();
    // This write had not reached the disk.
    standby.rewrite_quietly("from/late", &[3; 10]);
    let_files_rest();
    standby.pass();
    assert_eq!(standby.pass().read_bytes, 1010);

    standby.staging.live = Some(standby.at("live").display().to_string());
    standby.pass();
    standby.take_snapshot();
    assert_eq!(standby.pass().received_bytes, 10);
    standby.take_snapshot();
    assert_eq!(standby.pass().read_bytes, 0);

    // What is written after a snapshot is in the next one, and not before.
    standby.rewrite_quietly("live/late", &[4; 10]);
    assert_eq!(standby.pass().received_bytes, 0);
    standby.take_snapshot();
    assert_eq!(standby.pass().received_bytes, 10);
}
