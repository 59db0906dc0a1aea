//! The index of the source, as a round has found it.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use anyhow::Result;
use borsh::{BorshDeserialize, BorshSerialize};

use super::folder::{Folder, Part};
use crate::mover::linux::{
    index::Reader,
    records::{self, Digest},
};

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Header {
    pub pass: String,
    /// Of a volume that is like the listing.
    pub digest: Digest,
    /// The stamps hold only for a source mover that names the same.
    pub epoch: Digest,
    /// Of the source's names and their ctimes.
    pub times: Digest,
    /// How much of the staged blocks was flushed before this was saved.
    pub flushed_bytes: u64,
}

pub struct Listing {
    pub header: Header,
    file: File,
    /// Where the records begin.
    start: u64,
}

impl Listing {
    /// The records are the rest of the file.
    pub fn new(header: Header, mut file: File) -> io::Result<Self> {
        let start = file.stream_position()?;
        Ok(Self {
            header,
            file,
            start,
        })
    }

    pub fn load(folder: &Folder, part: Part) -> Result<Option<Self>> {
        let Some(mut file) = folder.load(part)? else {
            return Ok(None);
        };
        let header = records::read(&mut file)?;
        Ok(Some(Self::new(header, file)?))
    }

    pub fn save(&self, folder: &Folder) -> Result<()> {
        let header = borsh::to_vec(&self.header)?;
        folder.save(Part::Staged, header.as_slice().chain(self.rewound()?))
    }

    /// From the first. Only the latest reader may be used.
    pub fn records(&self) -> io::Result<Reader> {
        Reader::new(self.rewound()?)
    }

    pub fn bytes(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// As a commit names it.
    pub fn digest(&self) -> String {
        in_hex(self.header.digest)
    }

    fn rewound(&self) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        file.seek(SeekFrom::Start(self.start))?;
        Ok(file)
    }
}

pub fn in_hex(digest: Digest) -> String {
    blake3::Hash::from(digest).to_string()
}
