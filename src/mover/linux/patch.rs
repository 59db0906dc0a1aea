//! Writing the blocks of one file. Only pages that differ are written, so that holes stay holes.

use std::{borrow::Cow, fs::File, io, os::unix::fs::FileExt};

use anyhow::{Result, ensure};

use super::{
    blocks::{ZEROS, block_length},
    records::BLOCK,
};

pub const PAGE: usize = 4096;

pub struct Patch {
    file: File,
    /// What its length is to be.
    size: u64,
    /// What its length is now. A new file grows as it is written, which spares most files a resize and a read.
    length: u64,
}

impl Patch {
    pub fn new(file: File, length: u64, size: u64) -> io::Result<Self> {
        if length == 0 || length == size {
            return Ok(Self { file, size, length });
        }
        file.set_len(size)?;
        Ok(Self {
            file,
            size,
            length: size,
        })
    }

    /// Blocks come in the order of their numbers.
    pub fn write_block(&mut self, number: u64, block: &[u8]) -> Result<()> {
        let fits = block_length(self.size, number) == block.len();
        ensure!(fits && !block.is_empty(), "a block lies outside the file");
        let start = number * BLOCK as u64;
        let mut old = Cow::Borrowed(&ZEROS[..block.len()]);
        if start < self.length {
            self.file.read_exact_at(old.to_mut(), start)?;
        }
        let differs: Vec<_> = block
            .chunks(PAGE)
            .zip(old.chunks(PAGE))
            .map(|(new, old)| new != old)
            .collect();
        let mut at = 0;
        for run in differs.chunk_by(|one, next| one == next) {
            let end = block.len().min(at + run.len() * PAGE);
            if run[0] {
                self.file.write_all_at(&block[at..end], start + at as u64)?;
                self.length = self.length.max(start + end as u64);
            }
            at = end;
        }
        Ok(())
    }

    /// `start` counts from the beginning of the block.
    pub fn write_page(&mut self, number: u64, start: usize, page: &[u8]) -> Result<()> {
        let fits = start + page.len() <= block_length(self.size, number);
        ensure!(fits, "a page lies outside the file");
        let start = number * BLOCK as u64 + start as u64;
        self.file.write_all_at(page, start)?;
        self.length = self.length.max(start + page.len() as u64);
        Ok(())
    }

    /// Adds the hole that the file ends in, if it does.
    pub fn finish(self) -> io::Result<File> {
        if self.length < self.size {
            self.file.set_len(self.size)?;
        }
        Ok(self.file)
    }
}
