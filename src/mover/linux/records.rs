//! The records of an index and of a stream of changes.

use std::{
    ffi::OsStr,
    io::{self, BufWriter, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use borsh::{BorshDeserialize, BorshSerialize};

/// A file is compared and sent in blocks of this size.
pub const BLOCK: usize = 256 * 1024;
const LARGEST_RECORD: u64 = 2 * BLOCK as u64;

pub type Digest = [u8; 32];

/// A path inside the volume, in any encoding or none. That of the volume itself is empty.
#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Name(Vec<u8>);

impl Name {
    pub fn of(path: &Path) -> Self {
        Self(path.as_os_str().as_bytes().to_vec())
    }

    /// Paths compare in the order of a walk, which their bytes do not.
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    pub name: Name,
    pub kind: Kind,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Kind {
    Folder,
    File {
        size: u64,
    },
    Symlink {
        target: Name,
    },
    /// Another name of what came earlier in the walk.
    HardLink {
        first: Name,
    },
    Pipe,
}

impl Kind {
    /// 0 for all but a file.
    pub fn size(&self) -> u64 {
        match self {
            Self::File { size } => *size,
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Attributes {
    pub owner: u32,
    pub group: u32,
    pub mode: u32,
    /// In seconds and nanoseconds.
    pub modified: (i64, i64),
    pub extended: Vec<Xattr>,
}

/// An extended attribute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Xattr {
    pub name: Vec<u8>,
    pub value: Vec<u8>,
}

/// A file, and when it last changed. While it has the same one, it is unchanged.
///
/// It names no device, since a volume may get another number each time that it is attached.
#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub changed: (i64, i64),
}

/// An index is these, in the order of a walk.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Indexed {
    Entry(Entry, Option<Stamp>),
    /// Of the last entry, by its number. A block of zeros has no record.
    Block(u64, Digest),
    End,
}

/// The source answers an index with these, in the same order.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Change {
    Remove(Name),
    /// What has the name goes first.
    Create(Entry),
    /// What has the name is of the same kind, and stays.
    Update(Entry),
    /// Of the last entry, by its number.
    Block(u64, Vec<u8>),
    End(Digest),
}

pub fn read<T: BorshDeserialize>(stream: &mut (impl Read + ?Sized)) -> io::Result<T> {
    T::deserialize_reader(&mut stream.take(LARGEST_RECORD))
}

pub fn write(
    mut stream: &mut (impl Write + ?Sized),
    record: &impl BorshSerialize,
) -> io::Result<()> {
    record.serialize(&mut stream)
}

/// The digest of a whole volume: every name, attribute and block.
pub struct VolumeDigest {
    /// BLAKE3 is several times as fast on long pieces.
    hasher: BufWriter<blake3::Hasher>,
    has_modes: bool,
}

impl VolumeDigest {
    pub fn new(has_modes: bool) -> Self {
        Self {
            hasher: BufWriter::with_capacity(64 * 1024, blake3::Hasher::new()),
            has_modes,
        }
    }

    pub fn add_entry(&mut self, entry: &Entry) -> io::Result<()> {
        // The volume's own folder belongs to whoever provisioned it.
        if entry.name.is_root() {
            return Ok(());
        }
        let Attributes {
            owner,
            group,
            mode,
            modified,
            extended,
        } = &entry.attributes;
        // Not every file system stores nanoseconds.
        let (seconds, _) = modified;
        let attributes = (
            owner,
            group,
            self.has_modes.then_some(mode),
            seconds,
            extended,
        );
        write(
            &mut self.hasher,
            &(0u8, &entry.name, &entry.kind, attributes),
        )
    }

    pub fn add_block(&mut self, number: u64, digest: &Digest) -> io::Result<()> {
        write(&mut self.hasher, &(1u8, number, digest))
    }

    pub fn finish(&mut self) -> io::Result<Digest> {
        self.hasher.flush()?;
        Ok(self.hasher.get_ref().finalize().into())
    }
}
