//! The staged blocks, which are found by their digests. So a block is staged once, in whichever round or file it comes.
//!
//! Of a file that is changed in place, only the pages that differ are staged. They make the block in that place alone.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, BufWriter, Seek, SeekFrom, Write},
    os::unix::{ffi::OsStrExt, fs::FileExt},
};

use anyhow::{Context, Result};

use super::{
    folder::{Folder, Part},
    pages::Pages,
};
use crate::mover::linux::{
    records::{self, BLOCK, Change, Digest, Name},
    stat::unless_gone,
};

/// The beginning of a digest, which halves the memory. What was applied is verified by whole digests.
pub type Key = [u8; 16];
/// Each block follows its key and its length.
pub const HEAD: u64 = (size_of::<Key>() + size_of::<u32>()) as u64;

pub fn key_of(digest: &Digest) -> Key {
    std::array::from_fn(|at| digest[at])
}

pub fn key_of_pages(file: &Name, number: u64, digest: &Digest) -> Key {
    // Keyed, so that it is the key of no block.
    let mut hasher = blake3::Hasher::new_keyed(digest);
    hasher.update(&number.to_le_bytes());
    hasher.update(file.path().as_os_str().as_bytes());
    key_of(hasher.finalize().as_bytes())
}

/// What is staged of a block.
pub enum Piece {
    Whole(Vec<u8>),
    Pages(Pages),
}

#[derive(Default)]
pub struct Store {
    file: Option<File>,
    /// Where each block begins, and its length.
    places: BTreeMap<Key, (u64, u32)>,
    /// Where the last whole block ends.
    end: u64,
}

impl Store {
    /// What lies beyond the `flushed` bytes is of a round that was cut off, and may be anything.
    pub fn open(folder: &Folder, flushed: u64) -> Result<Self> {
        let mut store = Self::default();
        let Some(file) = unless_gone(File::open(folder.path(Part::Blocks)))? else {
            return Ok(store);
        };
        let usable = flushed.min(file.metadata()?.len());
        let mut heads = BufReader::new(&file);
        while store.end + HEAD <= usable {
            let (key, length): (Key, u32) = records::read(&mut heads)?;
            let start = store.end + HEAD;
            if length as usize > 2 * BLOCK || start + u64::from(length) > usable {
                break;
            }
            heads.seek_relative(length.into())?;
            store.places.insert(key, (start, length));
            store.end = start + u64::from(length);
        }
        store.file = Some(file);
        Ok(store)
    }

    pub fn block_count(&self) -> usize {
        self.places.len()
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor {
            store: self,
            changed_in_place: None,
        }
    }

    fn read(&self, key: &Key) -> Result<Vec<u8>> {
        let place = self.places.get(key);
        let (file, (start, length)) = self
            .file
            .as_ref()
            .zip(place)
            .context("a block is not staged")?;
        let mut block = vec![0; *length as usize];
        file.read_exact_at(&mut block, *start)?;
        Ok(block)
    }

    /// Drops what follows the last whole block.
    pub fn appender(&self, folder: &Folder) -> io::Result<Appender> {
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(folder.path(Part::Blocks))?;
        file.set_len(self.end)?;
        file.seek(SeekFrom::Start(self.end))?;
        Ok(Appender(BufWriter::with_capacity(BLOCK, file)))
    }
}

/// Follows the steps of a difference, and finds what is staged for each.
pub struct Cursor<'a> {
    pub store: &'a Store,
    /// The last entry, unless it is made anew.
    changed_in_place: Option<Name>,
}

impl Cursor<'_> {
    pub fn follow(&mut self, change: &Change) {
        match change {
            Change::Update(entry) => self.changed_in_place = Some(entry.name.clone()),
            Change::Create(_) => self.changed_in_place = None,
            Change::Remove(_) | Change::Block(..) | Change::End(_) => {}
        }
    }

    /// Of what is staged for this block of the last entry, if anything is.
    pub fn length(&self, number: u64, digest: &Digest) -> Option<usize> {
        let (_, length) = self.store.places.get(&self.key_for(number, digest))?;
        Some(*length as usize)
    }

    pub fn read(&self, number: u64, digest: &Digest) -> Result<Piece> {
        let key = self.key_for(number, digest);
        let bytes = self.store.read(&key)?;
        if key == key_of(digest) {
            return Ok(Piece::Whole(bytes));
        }
        Ok(Piece::Pages(borsh::from_slice(&bytes)?))
    }

    /// Pages come first, since only they may have been given room.
    fn key_for(&self, number: u64, digest: &Digest) -> Key {
        let file = self.changed_in_place.as_ref();
        let of_pages = file.map(|file| key_of_pages(file, number, digest));
        let staged = of_pages.filter(|key| self.store.places.contains_key(key));
        staged.unwrap_or_else(|| key_of(digest))
    }
}

pub struct Appender(BufWriter<File>);

impl Appender {
    pub fn add(&mut self, key: &Key, block: &[u8]) -> io::Result<()> {
        records::write(&mut self.0, &(key, block))
    }

    /// Flushes the blocks, and returns the length of them all.
    pub fn finish(mut self) -> io::Result<u64> {
        self.0.flush()?;
        self.0.get_ref().sync_all()?;
        self.0.stream_position()
    }
}
