//! What would make the volume of an index like another.

use std::path::Path;

use anyhow::Result;

use super::{
    blocks::{ZEROS, block_length},
    index::Reader,
    records::{Change, Digest, Entry, Kind},
};

/// Is given our entries and blocks in the order of a walk, and hands on the changes to theirs.
pub struct Difference<'a, T> {
    theirs: Reader,
    take: &'a mut dyn FnMut(T) -> Result<()>,
    /// The last entry and the folders above it, as far as they need sending only if something in them does.
    unsent: Vec<Entry>,
    /// Of the last entry.
    size: u64,
}

impl<'a, T: From<Change>> Difference<'a, T> {
    pub fn new(theirs: Reader, take: &'a mut dyn FnMut(T) -> Result<()>) -> Self {
        Self {
            theirs,
            take,
            unsent: Vec::new(),
            size: 0,
        }
    }

    pub fn compare(&mut self, entry: Entry) -> Result<()> {
        self.zero_blocks_before(u64::MAX)?;
        self.size = entry.kind.size();
        let name = entry.name.path();
        self.remove_while(|path| path < name)?;
        self.leave_all_but_the_folders_of(name);
        let theirs = self
            .theirs
            .entry_if(|path| path.as_os_str() == name.as_os_str())?;
        match theirs {
            // No digest covers the volume's own folder, so an index may be wrong about it.
            Some((theirs, _)) if theirs == entry && !entry.name.is_root() => {
                self.unsent.push(entry);
                Ok(())
            }
            Some((theirs, _)) if can_become(&theirs, &entry) => self.emit(Change::Update(entry)),
            _ => {
                self.pass_over(name)?;
                self.emit(Change::Create(entry))
            }
        }
    }

    /// Whether they lack this block of the last entry. The caller then emits it.
    pub fn lacks(&mut self, number: u64, digest: Digest) -> Result<bool> {
        self.zero_blocks_before(number)?;
        Ok(self.theirs.block_if(|theirs| theirs == number)? != Some((number, digest)))
    }

    pub fn emit(&mut self, change: impl Into<T>) -> Result<()> {
        for entry in self.unsent.drain(..) {
            (self.take)(Change::Update(entry).into())?;
        }
        (self.take)(change.into())
    }

    pub fn finish(mut self) -> Result<()> {
        self.zero_blocks_before(u64::MAX)?;
        self.remove_while(|_| true)
    }

    /// Of blocks that hold data there, and none here.
    fn zero_blocks_before(&mut self, end: u64) -> Result<()> {
        let size = self.size;
        let is_in_the_file = |block| block < end && block_length(size, block) > 0;
        while let Some((number, _)) = self.theirs.block_if(is_in_the_file)? {
            let zeros = ZEROS[..block_length(size, number)].to_vec();
            self.emit(Change::Block(number, zeros))?;
        }
        Ok(())
    }

    fn remove_while(&mut self, is_passed: impl Fn(&Path) -> bool) -> Result<()> {
        while let Some((Entry { name, .. }, _)) = self.theirs.entry_if(&is_passed)? {
            self.pass_over(name.path())?;
            self.leave_all_but_the_folders_of(name.path());
            self.emit(Change::Remove(name))?;
        }
        Ok(())
    }

    /// What they have below a name that goes.
    fn pass_over(&mut self, name: &Path) -> Result<()> {
        while self
            .theirs
            .entry_if(|path| path.starts_with(name))?
            .is_some()
        {}
        Ok(())
    }

    fn leave_all_but_the_folders_of(&mut self, name: &Path) {
        let is_left =
            |entry: &mut Entry| entry.kind != Kind::Folder || !name.starts_with(entry.name.path());
        while self.unsent.pop_if(is_left).is_some() {}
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

/// A part of the difference between two indexes, which know blocks only by their digests.
pub enum Step {
    Change(Change),
    /// A block of the last entry that was created or updated, by its number.
    Fill(u64, Digest),
}

impl From<Change> for Step {
    fn from(change: Change) -> Self {
        Self::Change(change)
    }
}

/// Hands over what would make the volume of one index like that of the other.
pub fn between(
    present: Reader,
    mut wanted: Reader,
    take: &mut dyn FnMut(Step) -> Result<()>,
) -> Result<()> {
    let mut difference = Difference::new(present, take);
    while let Some((entry, _)) = wanted.entry_if(|_| true)? {
        difference.compare(entry)?;
        while let Some((number, digest)) = wanted.block_if(|_| true)? {
            if difference.lacks(number, digest)? {
                difference.emit(Step::Fill(number, digest))?;
            }
        }
    }
    difference.finish()
}

/// Whether two indexes differ in attributes at most.
pub fn have_the_same_contents(mut one: Reader, mut other: Reader) -> Result<bool> {
    let next_entry = |index: &mut Reader| {
        let next = index.entry_if(|_| true);
        next.map(|next| next.map(|(entry, _)| (entry.name, entry.kind)))
    };
    while let Some(entry) = next_entry(&mut one)? {
        if next_entry(&mut other)? != Some(entry) {
            return Ok(false);
        }
        loop {
            let block = one.block_if(|_| true)?;
            if block != other.block_if(|_| true)? {
                return Ok(false);
            }
            if block.is_none() {
                break;
            }
        }
    }
    Ok(next_entry(&mut other)?.is_none())
}
