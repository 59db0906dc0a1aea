//! The source's side of a pass. It trusts no time stamp: a file that is mapped into memory can change without one.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use anyhow::Result;

use super::{
    index::Reader,
    records::{self, Change, Entry, Kind, VolumeDigest},
    volume::{Found, Volume, ZEROS, block_length},
};

/// Reads the destination's index, and writes what would make its volume the same as this one.
pub fn send(volume: &Volume, index: impl Read, changes: impl Write) -> Result<()> {
    let mut sender = Sender {
        volume,
        theirs: Reader::new(index)?,
        changes,
        unsent: None,
        whole: VolumeDigest::default(),
    };
    volume.walk(|found| sender.compare(found))?;
    sender.remove_while(|_| true)?;
    sender.emit(&Change::End(sender.whole.finish()))?;
    Ok(sender.changes.flush()?)
}

struct Sender<'a, R, W> {
    volume: &'a Volume,
    theirs: Reader<R>,
    changes: W,
    /// The entry of a file that needs sending only if one of its blocks does.
    unsent: Option<Change>,
    whole: VolumeDigest,
}

impl<R: Read, W: Write> Sender<'_, R, W> {
    fn compare(&mut self, found: &Found) -> Result<()> {
        let entry = &found.entry;
        let name = found.entry.name.path();
        let file = match entry.kind {
            Kind::File { .. } => match found.open()? {
                None => return Ok(()),
                file => file,
            },
            _ => None,
        };
        self.remove_while(|path| path < name)?;
        self.whole.add_entry(entry)?;
        let theirs = self
            .theirs
            .entry_if(|path| path == name)?
            .map(|(entry, _)| entry);
        match theirs.filter(|theirs| can_become(theirs, entry)) {
            // A folder is always sent, since writing in it changes its time.
            Some(theirs) if theirs == *entry && entry.kind != Kind::Folder => {
                self.unsent = Some(Change::Update(entry.clone()));
            }
            Some(_) => self.emit(&Change::Update(entry.clone()))?,
            None => {
                while self
                    .theirs
                    .entry_if(|path| path.starts_with(name))?
                    .is_some()
                {}
                self.emit(&Change::Create(entry.clone()))?;
            }
        }
        if let Some(file) = file {
            self.compare_blocks(found, &file)?;
        }
        self.unsent = None;
        Ok(())
    }

    fn compare_blocks(&mut self, found: &Found, file: &File) -> Result<()> {
        let size = found.metadata.len();
        self.volume
            .read_blocks(found, file, |number, block, digest| {
                self.whole.add_block(number, &digest)?;
                self.zero_blocks_before(number, size)?;
                if self.theirs.block_if(|theirs| theirs == number)? != Some((number, digest)) {
                    self.emit(&Change::Block(number, block.to_vec()))?;
                }
                Ok(())
            })?;
        self.zero_blocks_before(u64::MAX, size)
    }

    /// Of blocks that hold data there, and none here.
    fn zero_blocks_before(&mut self, end: u64, size: u64) -> Result<()> {
        while let Some((number, _)) = self
            .theirs
            .block_if(|block| block < end && block_length(size, block) > 0)?
        {
            self.emit(&Change::Block(
                number,
                ZEROS[..block_length(size, number)].to_vec(),
            ))?;
        }
        Ok(())
    }

    fn remove_while(&mut self, is_passed: impl Fn(&Path) -> bool) -> Result<()> {
        while let Some((Entry { name, .. }, _)) = self.theirs.entry_if(&is_passed)? {
            while self
                .theirs
                .entry_if(|path| path.starts_with(name.path()))?
                .is_some()
            {}
            self.emit(&Change::Remove(name))?;
        }
        Ok(())
    }

    fn emit(&mut self, change: &Change) -> Result<()> {
        for change in self.unsent.take().iter().chain([change]) {
            records::write(&mut self.changes, change)?;
        }
        Ok(())
    }
}

/// Whether it can be changed in place.
fn can_become(theirs: &Entry, ours: &Entry) -> bool {
    theirs.kind == ours.kind
        || matches!(
            (&theirs.kind, &ours.kind),
            (Kind::File { .. }, Kind::File { .. })
        )
}
