//! What applying a listing takes. All of it is made sure of before the commit, after which there is no way back.

use std::{collections::BTreeSet, fs::File};

use anyhow::{Context, Result, ensure};
use rustix::{fs::FallocateFlags, io::Errno};

use super::{
    folder::{Folder, Part},
    store::{HEAD, Key, Store, key_of},
    wire::Wanted,
};
use crate::mover::{
    Summary,
    linux::{
        blocks::block_length,
        difference::Step,
        probe::try_samples,
        records::{Attributes, Change, Digest, Entry, Kind, Name},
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
    store: &'a Store,
    /// The file system's unit of room.
    unit: u64,
    longest_name: u64,
    /// The blocks that are neither in their place nor staged.
    pub blocks: BTreeSet<Key>,
    bytes_to_stage: u64,
    /// A block that is overwritten counts too: it may have holes, or the file system may write it elsewhere.
    bytes_to_apply: u64,
    new_files: u64,
    samples: Samples,
    /// The size of the last entry, and its name until the source has been told it.
    file: (u64, Option<Name>),
}

impl<'a> Needs<'a> {
    pub fn new(volume: &'a Volume, store: &'a Store) -> Result<Self> {
        let limits = rustix::fs::fstatvfs(volume.open()?)?;
        Ok(Self {
            volume,
            store,
            // A network file system tells the size of a transfer here.
            unit: limits.f_frsize.clamp(4096, 64 * 1024),
            longest_name: limits.f_namemax,
            blocks: BTreeSet::new(),
            bytes_to_stage: 0,
            bytes_to_apply: 0,
            new_files: 0,
            samples: Samples::default(),
            file: (0, None),
        })
    }

    /// Counts a step, and asks for its block if that is needed.
    pub fn add(&mut self, step: Step, ask: &mut dyn FnMut(Wanted) -> Result<()>) -> Result<()> {
        match step {
            Step::Fill(number, digest) => self.add_block(number, &digest, ask),
            Step::Change(Change::Remove(name)) => self.check_removal(&name),
            Step::Change(Change::Create(entry)) => {
                self.check_removal(&entry.name)?;
                self.add_new(&entry)?;
                self.add_entry(entry)
            }
            Step::Change(Change::Update(entry)) => self.add_entry(entry),
            Step::Change(Change::Block(..) | Change::End(_)) => Ok(()),
        }
    }

    /// Proves that the volume can hold it all, and takes the room for applying it, so that nothing else does meanwhile.
    pub fn secure(&self, folder: &Folder, listing_bytes: u64) -> Result<()> {
        self.check_room(&self.volume.room()?, listing_bytes)?;
        if !self.samples.encoded.is_empty() {
            try_samples(self.volume, &Part::Probe.name(), &self.samples.encoded)?;
        }
        let room = File::create(folder.path(Part::Room))?;
        let bytes = self.bytes_to_apply + SPARE_BYTES;
        match rustix::fs::fallocate(&room, FallocateFlags::empty(), 0, bytes) {
            Ok(()) | Err(Errno::NOTSUP | Errno::NOSYS) => Ok(()),
            Err(error) => Err(error).context("it has no room for applying the pass; enlarge it"),
        }
    }

    fn check_room(&self, room: &Summary, listing_bytes: u64) -> Result<()> {
        // The volume's own index is as long as the listing.
        let bytes = self.bytes_to_stage + self.bytes_to_apply + 2 * (listing_bytes + SPARE_BYTES);
        ensure!(
            bytes <= room.free_bytes,
            "it has room for {} MiB more, and the pass needs {} MiB beside the last copy; enlarge it",
            room.free_bytes / MIB,
            bytes.div_ceil(MIB)
        );
        let files = self.new_files + SPARE_FILES;
        let free = room.free_files.unwrap_or(u64::MAX);
        ensure!(
            files <= free,
            "it has room for {free} more files, and the pass needs {files} beside the last copy; enlarge it"
        );
        Ok(())
    }

    fn add_block(
        &mut self,
        number: u64,
        digest: &Digest,
        ask: &mut dyn FnMut(Wanted) -> Result<()>,
    ) -> Result<()> {
        let (size, name) = &mut self.file;
        let length = block_length(*size, number) as u64;
        self.bytes_to_apply += length.next_multiple_of(self.unit);
        if self.store.has(digest) || !self.blocks.insert(key_of(digest)) {
            return Ok(());
        }
        self.bytes_to_stage += HEAD + length;
        if let Some(name) = name.take() {
            ask(Wanted::File(name, *size))?;
        }
        ask(Wanted::Block(number))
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
        self.file = (entry.kind.size(), Some(entry.name.clone()));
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
