//! Numbered versions of a volume's files. Two versions share no block, and each has files that the other lacks.

use std::{collections::BTreeMap, fs, os::unix::fs::chown, path::Path};

use crate::counter::USER;

pub const LARGE_FILE: &str = "large";
pub const LARGE_BYTES: u64 = 8 << 20;
const SMALL_FILES: u64 = 40;

type Files = BTreeMap<String, Vec<u8>>;

fn files_of(version: u64) -> Files {
    let mut random = fastrand::Rng::with_seed(version);
    let mut noise = |length: u64| {
        let mut bytes = vec![0; length as usize];
        random.fill(&mut bytes);
        bytes
    };
    let mut files = Files::from([(LARGE_FILE.to_owned(), noise(LARGE_BYTES + version))]);
    for number in version..version + SMALL_FILES {
        files.insert(format!("small-{number}"), noise(2000));
    }
    files
}

pub fn write(folder: &Path, version: u64) {
    let files = files_of(version);
    for entry in fs::read_dir(folder).unwrap().flatten() {
        if !files.contains_key(entry.file_name().to_str().unwrap()) {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    for (name, content) in files {
        fs::write(folder.join(&name), content).unwrap();
        chown(folder.join(name), Some(USER), Some(USER)).unwrap();
    }
}

/// The folder must hold this version and nothing else.
#[track_caller]
pub fn expect(folder: &Path, version: u64) {
    let mut missing = files_of(version);
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let path = entry.path();
        let content = missing.remove(entry.file_name().to_str().unwrap());
        let is_right = content.is_some_and(|content| fs::read(&path).unwrap() == content);
        assert!(is_right, "{} is not of version {version}", path.display());
    }
    assert!(
        missing.is_empty(),
        "{} lacks {:?}",
        folder.display(),
        missing.keys()
    );
}
