//! What the two movers say to each other in a round. They take turns, so neither waits for the other to read.
//!
//! 1. The source names its epoch. The standby offers the [`Tokens`] of the files that it knows from that epoch, first by
//!    their digest, since a source that has made the last round has them already.
//! 2. The source lists its volume, as [`Listed`] records and a [`Trailer`].
//! 3. The standby gives a salt, and says which blocks are [`Wanted`].
//! 4. The source sends the pages of each that differ, or none for one that has gone, and then how much it has read.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, ensure};
use borsh::{BorshDeserialize, BorshSerialize};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use super::pages::PageDigest;
use crate::mover::linux::records::{self, Digest, Indexed, Kind, Name, Stamp};

/// The source holds them in memory. Files beyond these are read in every pass.
const MOST_TOKENS: usize = 8_000_000;
const TOKEN_BYTES: usize = 8;
const CUT: &str = "the stream ended early";

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Listed {
    /// The entry of the next token, after so many were passed over, is unchanged.
    Known(u32),
    Record(Indexed),
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Trailer {
    /// Of each record, and of the whole fingerprint of each known entry. So two tokens that are alike do no harm.
    pub check: Digest,
    /// Of every name and its ctime, which shows a change that was undone.
    pub times: Digest,
    /// If something went while it was read, the listing may have a link or a file that leads nowhere.
    pub is_complete: bool,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Wanted {
    /// With the size that was listed, so that a file which has only grown since gives the listed blocks.
    File(Name, u64),
    /// Of the last file, by its number, and with the digests of the pages that the standby has in its place.
    Block(u64, Vec<PageDigest>),
    End,
}

/// Stands for an entry as long as it is unchanged.
pub fn fingerprint(name: &Name, kind: &Kind, stamp: &Stamp) -> io::Result<Digest> {
    Ok(blake3::hash(&borsh::to_vec(&(name, kind, stamp))?).into())
}

pub type Token = [u8; TOKEN_BYTES];

pub fn token(fingerprint: &Digest) -> Token {
    std::array::from_fn(|at| fingerprint[at])
}

/// The beginnings of the fingerprints of all entries that have a stamp, in the order of a walk.
#[derive(Default)]
pub struct Tokens(pub Vec<u8>);

impl Tokens {
    pub fn add(&mut self, fingerprint: &Digest) {
        if self.0.len() < MOST_TOKENS * TOKEN_BYTES {
            self.0.extend(token(fingerprint));
        }
    }

    pub fn digest(&self) -> Digest {
        blake3::hash(&self.0).into()
    }

    /// Each with its position, sorted for searching.
    pub fn into_positions(self) -> Vec<(Token, u32)> {
        let (tokens, _) = self.0.as_chunks::<TOKEN_BYTES>();
        let mut positions: Vec<_> = tokens.iter().copied().zip(0..).collect();
        positions.sort_unstable();
        positions
    }
}

/// Both directions, compressed.
pub struct Wire<'a> {
    input: FrameDecoder<&'a mut dyn Read>,
    output: FrameEncoder<&'a mut dyn Write>,
}

impl<'a> Wire<'a> {
    pub fn new(input: &'a mut dyn Read, output: &'a mut dyn Write) -> Self {
        let frames = FrameInfo::new().block_size(BlockSize::Max256KB);
        Self {
            input: FrameDecoder::new(input),
            output: FrameEncoder::with_frame_info(frames, output),
        }
    }

    pub fn read<T: BorshDeserialize>(&mut self) -> Result<T> {
        records::read(&mut self.input).context(CUT)
    }

    pub fn write(&mut self, record: &impl BorshSerialize) -> Result<()> {
        Ok(records::write(&mut self.output, record)?)
    }

    /// Writes the last record of a turn.
    pub fn end_with(&mut self, record: &impl BorshSerialize) -> Result<()> {
        self.write(record)?;
        self.flush()
    }

    pub fn write_tokens(&mut self, tokens: &Tokens) -> Result<()> {
        self.write(&u64::try_from(tokens.0.len())?)?;
        self.output.write_all(&tokens.0)?;
        self.flush()
    }

    pub fn read_tokens(&mut self) -> Result<Tokens> {
        let length = usize::try_from(self.read::<u64>()?)?;
        ensure!(length <= MOST_TOKENS * TOKEN_BYTES, "the stream is damaged");
        let mut tokens = vec![0; length];
        self.input.read_exact(&mut tokens).context(CUT)?;
        Ok(Tokens(tokens))
    }

    fn flush(&mut self) -> Result<()> {
        self.output.flush()?;
        Ok(self.output.get_mut().flush()?)
    }
}
