//! The names in a folder, in order, however many there are.

use std::{
    collections::BinaryHeap,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
};

use rustix::fs::Dir;

/// The memory for the names of a folder. What it does not hold is got by listing the folder again.
const ROOM: usize = if cfg!(test) { 300 } else { 12 << 20 };
/// What keeping a name costs beyond its bytes.
const OVERHEAD: usize = 48;

/// Some names of a folder that follow each other.
pub struct Names {
    pub sorted: Vec<OsString>,
    pub bytes: usize,
    pub has_more: bool,
}

impl Names {
    /// `held` is what the names of the folders above it take.
    pub fn after(folder: &File, last: &OsStr, held: usize) -> io::Result<Self> {
        let room = (ROOM.saturating_sub(held) / 2).max(ROOM / 300);
        let mut names = BinaryHeap::new();
        let mut bytes = 0;
        let mut first_left_out: Option<OsString> = None;
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let is_later = first_left_out.as_deref().is_some_and(|first| name >= first);
            if name <= last || is_later || name == "." || name == ".." {
                continue;
            }
            bytes += name.len() + OVERHEAD;
            names.push(name.to_owned());
            while bytes > room && names.len() > 1 {
                first_left_out = names.pop();
                bytes -= first_left_out.as_ref().map_or(0, |name| name.len()) + OVERHEAD;
            }
        }
        let mut sorted = names.into_vec();
        sorted.sort_unstable();
        Ok(Self {
            sorted,
            bytes,
            has_more: first_left_out.is_some(),
        })
    }
}
