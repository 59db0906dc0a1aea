//! Which files a later pass reads again.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::atomic::Ordering,
    thread,
    time::Duration,
};

use super::Pair;
use crate::mover::linux::{index, stamp::REST};

/// Puts the first byte of each line into a file that it has mapped, and never flushes it.
const WRITER: &str = "
import mmap, sys
file = open(sys.argv[1], 'r+b')
mapped = mmap.mmap(file.fileno(), 0)
for line in sys.stdin.buffer:
    mapped[0] = line[0]
    print(flush=True)
";

pub struct Writer {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Writer {
    pub fn on(file: &Path) -> Self {
        let mut command = Command::new("python3");
        command.args(["-c", WRITER]).arg(file);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("python3");
        let answers = BufReader::new(process.stdout.take().unwrap());
        Self { process, answers }
    }

    pub fn write(&mut self, byte: char) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{byte}").unwrap();
        assert_eq!(self.answers.read_line(&mut String::new()).unwrap(), 1);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.process.wait().ok();
    }
}

pub fn let_files_rest() {
    thread::sleep(REST + Duration::from_millis(50));
}

#[test]
fn a_write_through_a_memory_map_is_never_missed() {
    let on_disk = Pair::new();
    let in_memory = Pair::new();
    // No destination is on the disk, where its flush would do the source's.
    let _volumes = [
        on_disk.in_memory("to"),
        in_memory.in_memory("to"),
        in_memory.in_memory("from"),
    ];
    let writers = [on_disk, in_memory].map(|pair| {
        fs::write(pair.at("from/table"), [b'-'; 4096]).unwrap();
        let mut writer = Writer::on(&pair.at("from/table"));
        writer.write('a');
        (pair, writer)
    });
    let_files_rest();
    for (pair, mut writer) in writers {
        pair.pass();
        for byte in ['b', 'c', 'd'] {
            writer.write(byte);
            assert_eq!(pair.pass().received_bytes, 4096);
            assert_eq!(fs::read(pair.at("to/table")).unwrap()[0], byte as u8);
        }
    }
}

#[test]
fn a_file_is_read_until_a_pass_has_read_it_at_rest() {
    let pair = Pair::new();
    let _destination = pair.in_memory("to");
    let bytes_read = || pair.counted_pass().1;
    fs::create_dir_all(pair.at("from/deep/down")).unwrap();
    fs::write(pair.at("from/deep/down/large"), [1; 1000]).unwrap();
    fs::write(pair.at("from/deep/small"), [2; 10]).unwrap();
    let written = pair
        .at("from/deep/down/large")
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    assert_eq!(bytes_read(), 1010);
    let was_early = written.elapsed().unwrap() < REST;

    let_files_rest();
    let again = bytes_read();
    assert!(
        again == 1010 || !was_early,
        "a read right after a write was trusted"
    );
    assert_eq!(
        bytes_read(),
        0,
        "is the temporary folder on ext4, XFS or Btrfs?"
    );

    // Only its ctime tells.
    let small = pair.at("from/deep/small");
    let time = small.metadata().unwrap().modified().unwrap();
    fs::write(&small, [3; 10]).unwrap();
    fs::File::open(&small).unwrap().set_modified(time).unwrap();
    assert_eq!(bytes_read(), 10);

    // What the destination has lost is read, though it is unchanged.
    fs::remove_dir_all(pair.at("to/deep/down")).unwrap();
    index::forget(&pair.volume("to")).unwrap();
    assert_eq!(pair.pass().received_bytes, 1000);
}

#[test]
fn what_is_read_back_early_is_not_read_again_unless_it_changes() {
    let pair = Pair::new();
    fs::write(pair.at("to/kept"), [1; 1000]).unwrap();
    fs::write(pair.at("to/rewritten"), [2; 10]).unwrap();
    let_files_rest();
    let volume = pair.volume("to");
    index::add_files_at_rest(&volume, || true).unwrap();
    // One that is told to hurry keeps what is known.
    index::add_files_at_rest(&volume, || false).unwrap();
    assert!(
        index::Stored::of(&volume)
            .unwrap()
            .unwrap()
            .digest
            .is_none()
    );

    fs::write(pair.at("to/rewritten"), [3; 10]).unwrap();
    let volume = pair.volume("to");
    let (_, digest) = index::update(&volume).unwrap();
    assert_eq!(volume.bytes_read.load(Ordering::Relaxed), 10);
    index::forget(&volume).unwrap();
    assert_eq!(index::update(&volume).unwrap().1, digest);
}
