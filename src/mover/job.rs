//! What a mover is asked, and what it answers.

use serde::{Deserialize, Serialize};

/// The version of the streams. Both sides and the controller must agree on it.
pub const PROTOCOL: u32 = 3;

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
    /// The source's side of a round for a standby. It gives no summary.
    List,
    /// The standby's side of a round.
    Stage,
    /// Applies the staged pass if it is the committed one, and drops any other.
    Settle,
    /// Removes the staging folder.
    Release,
}

impl Job {
    pub const ALL: [Self; 11] = [
        Self::Owner,
        Self::Survey,
        Self::Inspect,
        Self::Probe,
        Self::Send,
        Self::Receive,
        Self::Clear,
        Self::List,
        Self::Stage,
        Self::Settle,
        Self::Release,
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
            Self::List => "list",
            Self::Stage => "stage",
            Self::Settle => "settle",
            Self::Release => "release",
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

/// What the jobs for a standby are told besides.
#[derive(Clone, Debug, Default)]
pub struct Staging {
    /// The ID of the pass that a round belongs to.
    pub pass: Option<String>,
    /// The digest of the copy that a volume is settled to.
    pub committed: Option<String>,
    /// Whether the source's volume was made from a snapshot.
    pub is_snapshot: bool,
    /// Where the volume is mounted that the snapshot was taken of.
    pub live: Option<String>,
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
    ///
    /// Of a round: whether all is staged that the source read. Of settling: whether the volume is the committed copy.
    pub is_verified: bool,
    /// Of all that the volume holds once this round is applied. A commit names it.
    pub digest: String,
    /// Whether this round found the source different from what the one before it in the same pass did. The first does.
    pub has_changed: bool,
    /// How much of the files' contents the source read for a round.
    pub read_bytes: u64,
    /// All that the two movers sent each other. The controller counts it.
    pub wire_bytes: u64,
}

impl Summary {
    /// Whether this round has staged the source as it was at one moment: any between the last round and this one.
    pub fn is_at_rest(&self) -> bool {
        self.is_verified && !self.has_changed
    }
}
