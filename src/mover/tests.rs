use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tempfile::TempDir;

use super::{
    Summary, index,
    receive::{clear, receive},
    records::{self, Attributes, BLOCK, Change, Entry, Kind, Name},
    send::send,
    volume::Volume,
};

struct Pair(TempDir);

impl Pair {
    fn new() -> Self {
        let pair = Self(TempDir::new().unwrap());
        for side in ["from", "to", "outside"] {
            fs::create_dir(pair.at(side)).unwrap();
        }
        index::update(&pair.volume("to"), &pair.at("index")).unwrap();
        pair
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn volume(&self, side: &str) -> Volume {
        Volume::at(&self.at(side)).unwrap()
    }

    fn changes(&self) -> Vec<u8> {
        let mut changes = Vec::new();
        send(
            &self.volume("from"),
            File::open(self.at("index")).unwrap(),
            &mut changes,
        )
        .unwrap();
        changes
    }

    fn receive(&self, changes: &[u8]) -> anyhow::Result<Summary> {
        receive(&self.volume("to"), changes, &self.at("index"))
    }

    #[track_caller]
    fn pass(&self) -> Summary {
        let summary = self.receive(&self.changes()).unwrap();
        assert_eq!(contents(&self.at("to")), contents(&self.at("from")));
        assert!(summary.is_verified);
        summary
    }
}

/// Describes each file without any code of the mover's.
fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        let found = entry.metadata().unwrap();
        let content = if found.is_dir() {
            all.extend(
                contents(&entry.path())
                    .into_iter()
                    .map(|(inner, it)| (name.join(inner), it)),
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
    // A file system's clock ticks only every few milliseconds, and no real pass follows another so soon.
    fs::remove_file(pair.at("index")).unwrap();
    index::update(&pair.volume("to"), &pair.at("index")).unwrap();
    let changes = pair.changes();
    fs::remove_file(pair.at("index")).unwrap();
    let summary = pair.receive(&changes).unwrap();
    assert_eq!(
        (summary.received_bytes, summary.is_verified),
        (BLOCK as u64, true)
    );
    assert_eq!(contents(&pair.at("to")), contents(&pair.at("from")));
}

#[test]
fn after_any_edits_a_pass_makes_the_volumes_the_same() {
    for seed in 0..40 {
        let pair = Pair::new();
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..5 {
            for _ in 0..12 {
                edit(&pair.at("from"), &mut random, round);
            }
            pair.pass();
        }
    }
}

/// Many of these fail, for want of a parent or a file.
fn edit(root: &Path, random: &mut fastrand::Rng, round: u64) {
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
fn lost_and_found_is_left_alone_on_both_sides() {
    let pair = Pair::new();
    for path in ["from/lost+found/theirs", "to/lost+found/ours"] {
        fs::create_dir_all(pair.at(path)).unwrap();
    }
    assert!(pair.receive(&pair.changes()).unwrap().is_verified);
    clear(&pair.volume("to")).unwrap();
    assert!(pair.at("to/lost+found/ours").exists() && !pair.at("to/lost+found/theirs").exists());
}

#[test]
fn a_stream_that_is_cut_or_damaged_is_never_verified() {
    let pair = Pair::new();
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
