//! The source's side of a pass.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use anyhow::Result;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::{
    blocks::{ZEROS, block_length, read_block},
    found::Found,
    index::{self, Content, Reader, Scan, Stored},
    records::{self, Change, Digest, Entry, Kind},
    stamp::Flushes,
    volume::Volume,
    walk::walk,
};

/// Reads the digest of the destination's index, and asks for the index itself unless this side's own says the same.
/// Then it writes what would make that volume like this one.
pub fn send(volume: &Volume, input: &mut dyn Read, output: &mut dyn Write) -> Result<()> {
    let digest: Digest = records::read(input)?;
    let same = Stored::of(volume)?.filter(|ours| ours.digest == Some(digest));
    records::write(output, &same.is_none())?;
    output.flush()?;
    let theirs = match same {
        Some(ours) => Reader::new(ours.records)?,
        None => index::take_in(volume, input)?,
    };
    let frames = FrameInfo::new().block_size(BlockSize::Max256KB);
    let mut changes = FrameEncoder::with_frame_info(frames, output);
    write_changes(volume, theirs, &mut changes)?;
    changes.finish()?.flush()?;
    Ok(())
}

pub fn write_changes(volume: &Volume, theirs: Reader, changes: &mut dyn Write) -> Result<()> {
    let mut scan = Scan::begin(volume)?;
    let mut sender = Sender {
        volume,
        theirs,
        changes,
        unsent: Vec::new(),
    };
    walk(volume, Some(Flushes::default()), &mut |found| {
        let Some((entry, content)) = scan.add(found)? else {
            return Ok(());
        };
        sender.compare(entry)?;
        sender.compare_blocks(&mut scan, found, content)
    })?;
    sender.remove_while(|_| true)?;
    Ok(records::write(
        sender.changes,
        &Change::End(scan.finish()?),
    )?)
}

struct Sender<'a> {
    volume: &'a Volume,
    theirs: Reader,
    changes: &'a mut dyn Write,
    /// The last entry and the folders above it, as far as they need sending only if something in them does.
    unsent: Vec<Entry>,
}

impl Sender<'_> {
    fn compare(&mut self, entry: Entry) -> Result<()> {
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
            Some((theirs, _)) if can_become(&theirs, &entry) => self.emit(&Change::Update(entry)),
            _ => {
                self.pass_over(name)?;
                self.emit(&Change::Create(entry))
            }
        }
    }

    fn compare_blocks(&mut self, scan: &mut Scan, found: &Found, content: Content) -> Result<()> {
        let Kind::File { size } = found.kind else {
            return Ok(());
        };
        let mut opened = None;
        scan.add_blocks(found, content, |number, digest, bytes| {
            self.zero_blocks_before(number, size)?;
            if self.theirs.block_if(|theirs| theirs == number)? == Some((number, digest)) {
                return Ok(());
            }
            match bytes {
                Some(bytes) => self.emit(&Change::Block(number, bytes.to_vec())),
                None => self.read_and_emit(found, &mut opened, number),
            }
        })?;
        self.zero_blocks_before(u64::MAX, size)
    }

    /// Of an unchanged file that the destination lacks. Should it change just now, the pass is not verified.
    fn read_and_emit(
        &mut self,
        found: &Found,
        opened: &mut Option<File>,
        number: u64,
    ) -> Result<()> {
        if opened.is_none() {
            *opened = found.open()?;
        }
        let mut block = vec![0; block_length(found.stat.size, number)];
        if let Some(file) = opened
            && read_block(self.volume, file, number, &mut block)?
        {
            self.emit(&Change::Block(number, block))?;
        }
        Ok(())
    }

    /// Of blocks that hold data there, and none here.
    fn zero_blocks_before(&mut self, end: u64, size: u64) -> Result<()> {
        let is_in_the_file = |block| block < end && block_length(size, block) > 0;
        while let Some((number, _)) = self.theirs.block_if(is_in_the_file)? {
            let zeros = ZEROS[..block_length(size, number)].to_vec();
            self.emit(&Change::Block(number, zeros))?;
        }
        Ok(())
    }

    fn remove_while(&mut self, is_passed: impl Fn(&Path) -> bool) -> Result<()> {
        while let Some((Entry { name, .. }, _)) = self.theirs.entry_if(&is_passed)? {
            self.pass_over(name.path())?;
            self.leave_all_but_the_folders_of(name.path());
            self.emit(&Change::Remove(name))?;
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

    fn emit(&mut self, change: &Change) -> Result<()> {
        for entry in self.unsent.drain(..) {
            records::write(self.changes, &Change::Update(entry))?;
        }
        Ok(records::write(self.changes, change)?)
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
