//! The staged blocks, which are found by their digests. So a block is staged once, in whichever round or file it comes.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, BufWriter, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
};

use anyhow::{Context, Result};

use super::folder::{Folder, Part};
use crate::mover::linux::{
    records::{self, BLOCK, Digest},
    stat::unless_gone,
};

/// The beginning of a digest, which halves the memory. What was applied is verified by whole digests.
pub type Key = [u8; 16];
/// Each block follows its key and its length.
pub const HEAD: u64 = (size_of::<Key>() + size_of::<u32>()) as u64;

pub fn key_of(digest: &Digest) -> Key {
    std::array::from_fn(|at| digest[at])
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
            if length as usize > BLOCK || start + u64::from(length) > usable {
                break;
            }
            heads.seek_relative(length.into())?;
            store.places.insert(key, (start, length));
            store.end = start + u64::from(length);
        }
        store.file = Some(file);
        Ok(store)
    }

    pub fn has(&self, digest: &Digest) -> bool {
        self.places.contains_key(&key_of(digest))
    }

    pub fn read(&self, digest: &Digest) -> Result<Vec<u8>> {
        let place = self.places.get(&key_of(digest));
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
