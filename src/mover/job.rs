//! What a mover is asked, and what it answers.

use serde::{Deserialize, Serialize};

/// The version of the streams. Both sides and the controller must agree on it.
pub const PROTOCOL: u32 = 2;

/// What a mover is asked to do. It goes on until its input is closed, since an exec stream can lose its tail when the
/// process ends.
///
/// Its stdout is for the other mover. On stderr, a line is the number of bytes read so far, or a [`Summary`] when the
/// work is done, or else a part of the reason why it fails.
#[derive(Clone, Copy, Debug)]
pub enum Job {
    /// Finds out whose the files are.
    Owner,
    /// Checks that every file can be read and owned, and takes samples.
    Survey,
    /// Counts the files.
    Inspect,
    /// Reads a survey, and checks that files like its samples can be made.
    Probe,
    /// The source's side of a pass. It gives no summary.
    Send,
    /// The destination's side of a pass.
    Receive,
    /// Deletes every file.
    Clear,
}

impl Job {
    pub const ALL: [Self; 7] = [
        Self::Owner,
        Self::Survey,
        Self::Inspect,
        Self::Probe,
        Self::Send,
        Self::Receive,
        Self::Clear,
    ];

    /// Its word on the mover's command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Owner => "owner",
            Self::Survey => "survey",
            Self::Inspect => "inspect",
            Self::Probe => "probe",
            Self::Send => "send",
            Self::Receive => "receive",
            Self::Clear => "clear",
        }
    }
}

/// What is left out of a copy. Both sides must agree on it.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Storage that forces owners often forces modes too, so those are then set but not verified.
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
    /// The first name in it, for a message.
    pub example: String,
    pub free_bytes: u64,
    /// Not every file system has a limit.
    pub free_files: Option<u64>,
    /// The user that the files belong to, and their groups, if the mover lacks one of those.
    pub owner: Option<(u32, Vec<u32>)>,
    /// An entry of each sort that a survey found, in the movers' own encoding.
    pub samples: Vec<u8>,
    /// How many bytes a pass brought.
    pub received_bytes: u64,
    /// Whether all that it holds after a pass has the digest of what the source read.
    pub is_verified: bool,
}
