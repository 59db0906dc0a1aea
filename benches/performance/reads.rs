//! Which files of a volume are read, as the kernel tells it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

pub struct Reads {
    events: OwnedFd,
    folders: BTreeMap<i32, PathBuf>,
}

impl Reads {
    /// In the numbered folders that `fill` makes.
    pub fn watch(volume: &Path) -> Self {
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        let mut folders = BTreeMap::new();
        let numbered = (0..).map(|number: u32| volume.join(number.to_string()));
        for folder in numbered.take_while(|folder| folder.exists()) {
            let watch = inotify::add_watch(&events, &folder, WatchFlags::ACCESS).unwrap();
            folders.insert(watch, folder);
        }
        assert!(!folders.is_empty(), "{volume:?} is not filled");
        Self { events, folders }
    }

    /// The size of all files of which anything was read. It is infinite if they were too many for the kernel to list.
    pub fn bytes(self) -> f64 {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        let mut files = BTreeSet::new();
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return f64::INFINITY;
            }
            if let Some(name) = event.file_name() {
                files.insert(self.folders[&event.wd()].join(name.to_str().unwrap()));
            }
        }
        let sizes = files.iter().map(|file| fs::metadata(file).unwrap().len());
        sizes.sum::<u64>() as f64
    }
}
