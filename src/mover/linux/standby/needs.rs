//! What applying a listing takes. All of it is made sure of before the commit, after which there is no way back.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use rustix::{fs::FallocateFlags, io::Errno};

use super::{
    folder::{Folder, Part},
    store::HEAD,
};
use crate::mover::{
    Summary,
    linux::{
        patch::PAGE,
        probe::try_samples,
        records::{Attributes, Change, Entry, Kind, Name},
        survey::Samples,
        volume::{Volume, shown},
        xattrs::Holder,
    },
};

/// For a name in a folder, and its share of the file system's own records.
const BYTES_OF_A_NAME: u64 = 512;
const SPARE_BYTES: u64 = 256 * 1024;
/// For the parts of the staging folder.
const SPARE_FILES: u64 = 16;
const MIB: u64 = 1 << 20;

pub struct Needs<'a> {
    volume: &'a Volume,
    /// What was free before the round staged anything.
    room: Summary,
    listing_bytes: u64,
    /// The file system's unit of room.
    unit: u64,
    longest_name: u64,
    bytes_to_stage: u64,
    /// A page that is overwritten counts too: it may be a hole, or the file system may write it elsewhere.
    bytes_to_apply: u64,
    new_files: u64,
    samples: Samples,
}

impl<'a> Needs<'a> {
    pub fn new(volume: &'a Volume, listing_bytes: u64) -> Result<Self> {
        let limits = rustix::fs::fstatvfs(volume.open()?)?;
        Ok(Self {
            volume,
            room: volume.room()?,
            listing_bytes,
            // A network file system tells the size of a transfer here.
            unit: limits.f_frsize.clamp(4096, 64 * 1024),
            longest_name: limits.f_namemax,
            bytes_to_stage: 0,
            bytes_to_apply: 0,
            new_files: 0,
            samples: Samples::default(),
        })
    }

    pub fn add(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Remove(name) => self.check_removal(&name),
            Change::Create(entry) => {
                self.check_removal(&entry.name)?;
                self.add_new(&entry)?;
                self.add_entry(entry)
            }
            Change::Update(entry) => self.add_entry(entry),
            Change::Block(..) | Change::End(_) => Ok(()),
        }
    }

    pub fn add_to_stage(&mut self, bytes: usize) {
        self.bytes_to_stage += HEAD + bytes as u64;
    }

    /// So many bytes of a block. Each of their pages may take a unit of its own.
    pub fn add_to_apply(&mut self, bytes: usize, block_length: usize) {
        let for_the_pages = bytes.div_ceil(PAGE) as u64 * self.unit;
        let for_the_block = (block_length as u64).next_multiple_of(self.unit);
        self.bytes_to_apply += for_the_pages.min(for_the_block);
    }

    pub fn has_new_names(&self) -> bool {
        self.new_files > 0
    }

    pub fn has_room(&self) -> bool {
        self.bytes() <= self.room.free_bytes
    }

    /// Proves that the volume can hold what has been counted so far.
    pub fn try_out(&self) -> Result<()> {
        self.check_room()?;
        if !self.samples.encoded.is_empty() {
            try_samples(self.volume, &Part::Probe.name(), &self.samples.encoded)?;
        }
        Ok(())
    }

    /// Takes the room for applying it all, so that nothing else does meanwhile.
    pub fn reserve(&self, folder: &Folder) -> Result<()> {
        self.check_room()?;
        let room = File::create(folder.path(Part::Room))?;
        let bytes = self.bytes_to_apply + SPARE_BYTES;
        match rustix::fs::fallocate(&room, FallocateFlags::empty(), 0, bytes) {
            Ok(()) | Err(Errno::NOTSUP | Errno::NOSYS) => Ok(()),
            Err(error) => Err(error).context("it has no room for applying the pass; enlarge it"),
        }
    }

    fn bytes(&self) -> u64 {
        // The volume's own index is as long as the listing.
        self.bytes_to_stage + self.bytes_to_apply + 2 * (self.listing_bytes + SPARE_BYTES)
    }

    fn check_room(&self) -> Result<()> {
        let room = &self.room;
        ensure!(
            self.has_room(),
            "it has room for {} MiB more, and the pass needs at least {} MiB beside the last copy; enlarge it",
            room.free_bytes / MIB,
            self.bytes().div_ceil(MIB)
        );
        let files = self.new_files + SPARE_FILES;
        let free = room.free_files.unwrap_or(u64::MAX);
        ensure!(
            files <= free,
            "it has room for {free} more files, and the pass needs {files} beside the last copy; enlarge it"
        );
        Ok(())
    }

    fn add_new(&mut self, entry: &Entry) -> Result<()> {
        let name = entry.name.path();
        let length = name.file_name().unwrap_or_default().len() as u64;
        ensure!(
            self.longest_name == 0 || length <= self.longest_name,
            "it cannot hold {}: the name is too long for its file system",
            shown(name)
        );
        self.bytes_to_apply += BYTES_OF_A_NAME;
        if matches!(entry.kind, Kind::Folder | Kind::Symlink { .. }) {
            self.bytes_to_apply += self.unit;
        }
        self.new_files += 1;
        Ok(())
    }

    fn add_entry(&mut self, entry: Entry) -> Result<()> {
        let Attributes {
            owner,
            group,
            extended,
            ..
        } = &entry.attributes;
        if entry.name.is_root() {
            // They are no part of a copy's digest, and only the folder itself can tell whether it takes them.
            let root = self.volume.open()?;
            let holder = Holder::Open(&root);
            return holder.add(extended, &holder.read()?);
        }
        let rights = &self.volume.rights;
        let is_a_link = matches!(entry.kind, Kind::HardLink { .. });
        ensure!(
            self.volume.no_owners || is_a_link || rights.may_own(*owner, *group),
            "it cannot hold {}, which belongs to {owner}:{group}, since the mover runs as user {}; set runAs or asRoot for the mover, or exclude the file",
            shown(entry.name.path()),
            rights.user
        );
        let extended_bytes: usize = extended
            .iter()
            .map(|xattr| xattr.name.len() + xattr.value.len())
            .sum();
        self.bytes_to_apply += (extended_bytes as u64).next_multiple_of(self.unit);
        Ok(self.samples.add(entry)?)
    }

    fn check_removal(&self, name: &Name) -> Result<()> {
        ensure!(
            !self.volume.must_keep(name.path()),
            "{}: the source has no such folder, and here it holds a path that is excluded; exclude all of it",
            shown(name.path())
        );
        Ok(())
    }
}
