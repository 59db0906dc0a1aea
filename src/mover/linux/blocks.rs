//! Reading a file in blocks.

use std::{fs::File, io, os::unix::fs::FileExt, sync::atomic::Ordering};

use anyhow::Result;
use rustix::{fs::SeekFrom, io::Errno};

use super::{records::BLOCK, stat::Stat, volume::Volume};

pub static ZEROS: [u8; BLOCK] = [0; BLOCK];

/// Hands over each block that is not all zeros, with its number.
pub fn read_blocks(
    volume: &Volume,
    file: &File,
    stat: &Stat,
    mut each: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let size = stat.size;
    let is_sparse = stat.stored_bytes < size;
    let mut buffer = vec![0; block_length(size, 0)];
    let mut number = 0;
    while block_length(size, number) > 0 {
        if is_sparse {
            match rustix::fs::seek(file, SeekFrom::Data(number * BLOCK as u64)) {
                Err(Errno::NXIO) => break,
                data => number = data? / BLOCK as u64,
            }
        }
        let block = &mut buffer[..block_length(size, number)];
        if !read_block(volume, file, number, block)? {
            break;
        }
        if *block != ZEROS[..block.len()] {
            each(number, block)?;
        }
        number += 1;
    }
    Ok(())
}

/// Says no if the file has shrunk, which the next pass will find.
pub fn read_block(volume: &Volume, file: &File, number: u64, block: &mut [u8]) -> io::Result<bool> {
    match file.read_exact_at(block, number * BLOCK as u64) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
        read => read?,
    }
    volume
        .bytes_read
        .fetch_add(block.len() as u64, Ordering::Relaxed);
    Ok(true)
}

/// 0 for a block beyond the end of the file.
pub fn block_length(size: u64, number: u64) -> usize {
    size.saturating_sub(number.saturating_mul(BLOCK as u64))
        .min(BLOCK as u64) as usize
}
