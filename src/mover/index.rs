//! The destination's index: each entry of its volume, and the digest of each block.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::{
    Summary,
    records::{self, Digest, Entry, Indexed, Kind, Stamp, VolumeDigest},
    volume::{Volume, unless_gone},
};

/// Reads an index alongside a walk, so that neither is ever held whole.
pub struct Reader<R> {
    stream: R,
    next: Indexed,
}

impl<R: Read> Reader<R> {
    pub fn new(mut stream: R) -> io::Result<Self> {
        Ok(Self {
            next: records::read(&mut stream)?,
            stream,
        })
    }

    /// The next entry, if it is wanted. Blocks of the last one that were not taken are passed over.
    pub fn entry_if(
        &mut self,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> io::Result<Option<(Entry, Stamp)>> {
        while self.block_if(|_| true)?.is_some() {}
        let found = match &self.next {
            Indexed::Entry(entry, stamp) if is_wanted(entry.name.path()) => (entry.clone(), *stamp),
            _ => return Ok(None),
        };
        self.next = records::read(&mut self.stream)?;
        Ok(Some(found))
    }

    /// The next block of the last entry, if its number is wanted.
    pub fn block_if(
        &mut self,
        is_wanted: impl Fn(u64) -> bool,
    ) -> io::Result<Option<(u64, Digest)>> {
        let found = match self.next {
            Indexed::Block(number, digest) if is_wanted(number) => (number, digest),
            _ => return Ok(None),
        };
        self.next = records::read(&mut self.stream)?;
        Ok(Some(found))
    }
}

/// Brings the index in this file up to date, reading every file that has changed since it was made.
pub fn update(volume: &Volume, index: &Path) -> Result<(Summary, Digest)> {
    let old = unless_gone(File::open(index))?;
    let mut old = old
        .map(|file| Reader::new(BufReader::new(file)))
        .transpose()?;
    let new = NamedTempFile::new_in(index.parent().context("the index has no folder")?)?;
    let mut stream = BufWriter::new(new.as_file());
    let mut whole = VolumeDigest::default();
    let summary = volume.walk(|found| {
        let name = found.entry.name.path();
        whole.add_entry(&found.entry)?;
        records::write(
            &mut stream,
            &Indexed::Entry(found.entry.clone(), found.stamp()),
        )?;
        if !matches!(found.entry.kind, Kind::File { .. }) {
            return Ok(());
        }
        let mut add = |number, digest| {
            whole.add_block(number, &digest)?;
            anyhow::Ok(records::write(
                &mut stream,
                &Indexed::Block(number, digest),
            )?)
        };
        if let Some(old) = &mut old {
            while old.entry_if(|path| path < name)?.is_some() {}
            if old.entry_if(|path| path == name)? == Some((found.entry.clone(), found.stamp())) {
                while let Some((number, digest)) = old.block_if(|_| true)? {
                    add(number, digest)?;
                }
                return Ok(());
            }
        }
        let file = found
            .open()?
            .context("something else is changing the volume")?;
        volume.read_blocks(found, &file, |number, _, digest| add(number, digest))
    })?;
    records::write(&mut stream, &Indexed::End)?;
    stream.flush()?;
    drop(stream);
    new.persist(index)?;
    Ok((summary, whole.finish()))
}
