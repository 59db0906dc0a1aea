//! What a mover is asked, and what it answers.

use serde::{Deserialize, Serialize};

/// The version of the streams. Both sides and the command must agree on it.
pub const PROTOCOL: u32 = 1;

/// What a mover is asked to do. It goes on until its input is closed, since an exec stream can lose its tail when the
/// process ends. Meanwhile it writes the bytes that it has read so far to stderr, a number on each line.
#[derive(Clone, Copy, Debug)]
pub enum Job {
    /// Checks that every file can be read and owned, and prints a [`Summary`].
    Survey,
    /// Makes the index, and prints a [`Summary`].
    Index,
    /// Prints the index.
    List,
    /// Reads the other side's index, and prints what differs.
    Send,
    /// Reads what differs, writes it, and prints a [`Summary`].
    Receive,
    /// Deletes every file, and prints a [`Summary`].
    Clear,
}

impl Job {
    pub const ALL: [Self; 6] = [
        Self::Survey,
        Self::Index,
        Self::List,
        Self::Send,
        Self::Receive,
        Self::Clear,
    ];

    /// Its word on the mover's command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Survey => "survey",
            Self::Index => "index",
            Self::List => "list",
            Self::Send => "send",
            Self::Receive => "receive",
            Self::Clear => "clear",
        }
    }
}

/// What is left out of a copy. Both sides must agree on it.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub no_owners: bool,
    /// Paths in the volume.
    pub exclude: Vec<String>,
}

/// What a volume holds, as one line of JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub files: u64,
    /// Without the holes of sparse files.
    pub bytes: u64,
    pub free_bytes: u64,
    /// Not every file system has a limit.
    pub free_files: Option<u64>,
    /// The user and group that the files belong to, if the mover is not that user.
    pub owner: Option<(u32, u32)>,
    /// How many bytes a pass brought.
    pub received_bytes: u64,
    /// Whether all that it holds after a pass has the digest of what the source read.
    pub is_verified: bool,
}
