//! The source's side of a pass.

use std::{
    fs::File,
    io::{Read, Write},
};

use anyhow::Result;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::{
    blocks::{block_length, read_block},
    difference::Difference,
    found::Found,
    index::{self, Reader, Scan, Stored},
    records::{self, Change, Digest},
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
    let mut write = |change: Change| -> Result<()> { Ok(records::write(changes, &change)?) };
    let mut difference = Difference::new(theirs, &mut write);
    walk(volume, Some(Flushes::default()), &mut |found| {
        let Some((entry, content)) = scan.add(found)? else {
            return Ok(());
        };
        difference.compare(entry)?;
        let mut opened = None;
        scan.add_blocks(found, content, |number, digest, bytes| {
            if !difference.lacks(number, digest)? {
                return Ok(());
            }
            let block = match bytes {
                Some(bytes) => Some(bytes.to_vec()),
                None => read_again(volume, found, &mut opened, number)?,
            };
            match block {
                Some(block) => difference.emit(Change::Block(number, block)),
                None => Ok(()),
            }
        })
    })?;
    difference.finish()?;
    write(Change::End(scan.finish()?))
}

/// Of an unchanged file that the destination lacks. Should it change just now, the pass is not verified.
fn read_again(
    volume: &Volume,
    found: &Found,
    opened: &mut Option<File>,
    number: u64,
) -> Result<Option<Vec<u8>>> {
    if opened.is_none() {
        *opened = found.open()?;
    }
    let Some(file) = opened else {
        return Ok(None);
    };
    let mut block = vec![0; block_length(found.stat.size, number)];
    Ok(read_block(volume, file, number, &mut block)?.then_some(block))
}
