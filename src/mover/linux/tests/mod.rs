mod attributes;
pub mod unchanged;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::Ordering,
    thread,
    time::{Duration, SystemTime},
};

use tempfile::TempDir;

use super::{
    index::{self, Reader, Stored},
    links::Links,
    receive::{receive, take_changes},
    records::{self, Attributes, BLOCK, Change, Entry, Kind, Name},
    remove::clear,
    send::{send, write_changes},
    stat::Stat,
    survey::inspect,
    volume::Volume,
};
use crate::mover::{Rules, Summary};

/// The volumes `from` and `to`, and a folder `outside`.
pub struct Pair {
    folder: TempDir,
    pub rules: Rules,
}

impl Pair {
    pub fn new() -> Self {
        let pair = Self {
            folder: TempDir::new().unwrap(),
            rules: Rules::default(),
        };
        for side in ["from", "to", "outside"] {
            fs::create_dir(pair.at(side)).unwrap();
        }
        pair
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn volume(&self, side: &str) -> Volume {
        Volume::at(
            &self.at(side),
            &self.at("cache").join(side),
            self.rules.clone(),
        )
        .unwrap()
    }

    /// Puts a volume on tmpfs, until the result is dropped.
    pub fn in_memory(&self, side: &str) -> TempDir {
        let folder = TempDir::new_in("/dev/shm").unwrap();
        fs::remove_dir(self.at(side)).unwrap();
        symlink(folder.path(), self.at(side)).unwrap();
        folder
    }

    fn changes(&self) -> Vec<u8> {
        let destination = self.volume("to");
        index::update(&destination).unwrap();
        let theirs = Reader::new(Stored::of(&destination).unwrap().unwrap().records).unwrap();
        let mut changes = Vec::new();
        write_changes(&self.volume("from"), theirs, &mut changes).unwrap();
        changes
    }

    fn receive(&self, mut changes: &[u8]) -> anyhow::Result<Summary> {
        take_changes(&self.volume("to"), &mut changes)
    }

    /// A pass between two movers, and how many bytes the source read for it.
    pub fn exchange(&self) -> (Summary, u64) {
        let (mut from_source, mut to_destination) = io::pipe().unwrap();
        let (mut from_destination, mut to_source) = io::pipe().unwrap();
        let source = self.volume("from");
        let sending = thread::spawn(move || {
            send(&source, &mut from_destination, &mut to_destination).unwrap();
            source.bytes_read.load(Ordering::Relaxed)
        });
        let summary = receive(&self.volume("to"), &mut from_source, &mut to_source).unwrap();
        (summary, sending.join().unwrap())
    }

    #[track_caller]
    pub fn pass(&self) -> Summary {
        self.counted_pass().0
    }

    #[track_caller]
    fn counted_pass(&self) -> (Summary, u64) {
        let (summary, bytes_read) = self.exchange();
        assert_eq!(contents(&self.at("to")), contents(&self.at("from")));
        assert!(summary.is_verified);
        (summary, bytes_read)
    }
}

/// Describes each file without any code of the mover's.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        let found = entry.metadata().unwrap();
        let content = if found.is_dir() {
            all.extend(
                contents(&entry.path())
                    .into_iter()
                    .map(|(inner, text)| (name.join(inner), text)),
            );
            String::new()
        } else if found.is_file() {
            format!(
                "{} {}",
                blake3::hash(&fs::read(entry.path()).unwrap()),
                found.nlink()
            )
        } else {
            format!("{:?}", fs::read_link(entry.path()).ok())
        };
        all.insert(
            name,
            format!(
                "{:o} {:?} {content}",
                found.mode(),
                found.modified().unwrap()
            ),
        );
    }
    all
}

#[test]
fn modes_times_links_holes_and_odd_names_survive() {
    let pair = Pair::new();
    fs::create_dir(pair.at("from/read-only")).unwrap();
    fs::write(pair.at("from/read-only/key"), "secret").unwrap();
    fs::hard_link(pair.at("from/read-only/key"), pair.at("from/twin")).unwrap();
    fs::write(
        pair.at("from").join(OsStr::from_bytes(b"-\xff\n.. \\")),
        "odd",
    )
    .unwrap();
    symlink("/nowhere", pair.at("from/dangling")).unwrap();
    rustix::fs::mkfifoat(
        rustix::fs::CWD,
        pair.at("from/pipe"),
        rustix::fs::Mode::RUSR,
    )
    .unwrap();
    let sparse = File::create(pair.at("from/sparse")).unwrap();
    sparse.set_len(8 << 20).unwrap();
    sparse.write_all_at(b"island", 5 << 20).unwrap();
    sparse
        .set_modified(SystemTime::UNIX_EPOCH - Duration::from_secs(86_400))
        .unwrap();
    for (path, mode) in [("from/twin", 0o4400), ("from/read-only", 0o500)] {
        fs::set_permissions(pair.at(path), Permissions::from_mode(mode)).unwrap();
    }

    assert_eq!(pair.pass().files, 7);
    assert!(fs::metadata(pair.at("to/sparse")).unwrap().blocks() * 512 < BLOCK as u64);
    assert_eq!(pair.pass().received_bytes, 0);
    for side in ["from", "to"] {
        assert_eq!(clear(&pair.volume(side)).unwrap().files, 0);
    }
}

#[test]
fn a_change_that_keeps_the_size_and_the_time_costs_one_block() {
    let pair = Pair::new();
    fs::write(pair.at("from/table"), vec![7; 4 * BLOCK]).unwrap();
    pair.pass();
    let file = File::options()
        .write(true)
        .open(pair.at("from/table"))
        .unwrap();
    let time = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(b"row", BLOCK as u64 + 1).unwrap();
    file.set_modified(time).unwrap();
    assert_eq!(pair.pass().received_bytes, BLOCK as u64);
}

#[test]
fn after_any_edits_a_pass_makes_the_volumes_the_same() {
    for seed in 0..40 {
        let pair = Pair::new();
        // A flush of the disk would take most of the time.
        let _volumes = ["from", "to"].map(|side| pair.in_memory(side));
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..5 {
            for _ in 0..12 {
                edit(&pair.at("from"), &mut random, round);
            }
            // A mover is lost, or a pass is cut off.
            match random.u8(..8) {
                0 => index::forget(&pair.volume("from")).unwrap(),
                1 => index::forget(&pair.volume("to")).unwrap(),
                2 => {
                    let changes = pair.changes();
                    pair.receive(&changes[..random.usize(..changes.len())])
                        .unwrap_err();
                }
                _ => {}
            }
            pair.pass();
        }
    }
}

/// Many of these fail, for want of a parent or a file.
pub fn edit(root: &Path, random: &mut fastrand::Rng, round: u64) {
    let mut path = || {
        let parts =
            (0..random.usize(1..=3)).map(|_| ["a", "a.b", "a-", "b", "c"][random.usize(..5)]);
        root.join(PathBuf::from_iter(parts))
    };
    let one = path();
    let other = path();
    let open = || {
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&one)
    };
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(round);
    let place = random.u64(..3 * BLOCK as u64);
    let _ = match random.u8(..9) {
        0 | 1 => fs::create_dir_all(&one),
        2 => open().and_then(|file| {
            file.write_all_at(&[random.u8(1..); 9000], place)
                .and(file.set_modified(time))
        }),
        3 => open().and_then(|file| file.set_len(place).and(file.set_modified(time))),
        4 => open().and_then(|file| {
            file.write_all_at(&vec![0; 2 * BLOCK], 0)
                .and(file.set_modified(time))
        }),
        5 => fs::remove_dir_all(&one).or_else(|_| fs::remove_file(&one)),
        6 => fs::rename(&one, &other),
        7 => fs::hard_link(&one, &other),
        _ => symlink("absent/absent", &one),
    };
}

#[test]
fn lost_and_found_and_what_is_excluded_are_left_alone_on_both_sides() {
    let mut pair = Pair::new();
    pair.rules.exclude = vec![".snapshot".to_owned(), "/logs/./old/".to_owned()];
    let left_alone = ["lost+found", ".snapshot", "logs/old"];
    for path in left_alone {
        fs::create_dir_all(pair.at(&format!("from/{path}/theirs"))).unwrap();
        fs::create_dir_all(pair.at(&format!("to/{path}/ours"))).unwrap();
    }
    fs::write(pair.at("from/logs/older"), "carried").unwrap();
    assert_eq!(inspect(&pair.volume("to")).unwrap().example, "logs");

    assert!(pair.exchange().0.is_verified);
    assert!(pair.at("to/logs/older").exists());
    clear(&pair.volume("to")).unwrap();
    assert!(!pair.at("to/logs/older").exists());
    for path in left_alone {
        let names = Vec::from_iter(contents(&pair.at("to").join(path)).into_keys());
        assert_eq!(names, [Path::new("ours")]);
    }
}

#[test]
fn a_destination_that_something_else_has_changed_is_not_verified_and_then_mended() {
    let pair = Pair::new();
    fs::write(pair.at("from/file"), "ours").unwrap();
    pair.pass();
    fs::write(pair.at("to/file"), "else").unwrap();
    assert!(!pair.exchange().0.is_verified);
    pair.pass();
}

#[test]
fn a_job_that_nobody_hangs_up_on_gives_way_to_the_next() {
    const HOLDER: &str = "
import fcntl, os, sys
lock = open(sys.argv[1], 'w')
fcntl.flock(lock, fcntl.LOCK_EX)
print(os.getpid(), end='', file=lock, flush=True)
print(flush=True)
sys.stdin.read()
";
    let pair = Pair::new();
    let volume = pair.volume("to");
    let mut command = Command::new("python3");
    command.args(["-c", HOLDER]).arg(volume.cache.join("lock"));
    let mut holder = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    holder
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();

    let _lock = volume.lock().unwrap();
    assert!(!holder.wait().unwrap().success());
    let named = fs::read_to_string(volume.cache.join("lock")).unwrap();
    assert_eq!(named, std::process::id().to_string());
}

#[test]
fn links_are_told_by_device_and_inode() {
    let pair = Pair::new();
    let mut file = Stat::of(&File::open(pair.at("from")).unwrap()).unwrap();
    file.links = 2;
    let mut elsewhere = file;
    elsewhere.device += 1;
    let mut links = Links::new(&pair.at("outside")).unwrap();
    links.add(Path::new("first"), &file).unwrap();
    assert_eq!(links.first_name(&elsewhere).unwrap(), None);
    assert_eq!(
        links.first_name(&file).unwrap(),
        Some(Name::of(Path::new("first")))
    );
}

#[test]
fn a_stream_that_is_cut_or_damaged_is_never_verified() {
    let pair = Pair::new();
    let _volumes = ["from", "to"].map(|side| pair.in_memory(side));
    fs::write(pair.at("from/file"), [b'x'; 100]).unwrap();
    let mut changes = pair.changes();
    for length in 0..changes.len() {
        assert!(pair.receive(&changes[..length]).is_err(), "cut at {length}");
    }
    let content = changes
        .windows(9)
        .position(|window| window == [b'x'; 9])
        .unwrap();
    changes[content] = b'y';
    assert!(!pair.receive(&changes).unwrap().is_verified);
}

#[test]
fn nothing_in_a_stream_reaches_outside_the_volume() {
    let pair = Pair::new();
    fs::write(pair.at("outside/file"), "kept").unwrap();
    let before = contents(&pair.at("outside"));
    let own = fs::metadata(pair.at("to")).unwrap();
    let name = |text: &str| Name::of(Path::new(text));
    let entry = |text: &str, kind| {
        let attributes = Attributes {
            owner: own.uid(),
            group: own.gid(),
            mode: 0o777,
            modified: (1, 0),
            extended: Vec::new(),
        };
        Entry {
            name: name(text),
            kind,
            attributes,
        }
    };
    let file = || Kind::File { size: 0 };
    let absolute = pair.at("outside/file").display().to_string();
    for change in [
        Change::Create(entry("../outside/file", file())),
        Change::Create(entry(&absolute, file())),
        Change::Create(entry("door/file", file())),
        Change::Create(entry("", Kind::Folder)),
        Change::Update(entry("door", Kind::Folder)),
        Change::Update(entry("door/", Kind::Folder)),
        Change::Update(entry("door/.", Kind::Folder)),
        Change::Update(entry("window", file())),
        Change::Create(entry(
            "twin",
            Kind::HardLink {
                first: name("door/file"),
            },
        )),
        Change::Create(entry(
            "twin",
            Kind::HardLink {
                first: name("../outside/file"),
            },
        )),
        Change::Remove(name("door/file")),
        Change::Remove(name("..")),
    ] {
        let mut stream = Vec::new();
        for record in [
            Change::Update(entry("", Kind::Folder)),
            Change::Create(entry(
                "door",
                Kind::Symlink {
                    target: name("../outside"),
                },
            )),
            Change::Create(entry(
                "window",
                Kind::Symlink {
                    target: name("../outside/file"),
                },
            )),
            change,
            Change::End([0; 32]),
        ] {
            records::write(&mut stream, &record).unwrap();
        }
        assert!(pair.receive(&stream).is_err());
        assert_eq!(contents(&pair.at("outside")), before);
    }
}
