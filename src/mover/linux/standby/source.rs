//! The source's side of a round.
//!
//! A snapshot is taken without a flush, so it may hold new contents under an old ctime: `fdatasync` and memory maps write
//! the one without the other. Its own stamps therefore vouch for nothing in a later snapshot. An entry gets the stamp of
//! the live one instead, once both were read and found alike. If the live one still has that stamp after the next snapshot
//! was taken, nothing has written to it in between.

use std::{
    fs::{self, File},
    io::{BufReader, BufWriter, Read, Seek, Write},
    path::Path,
    sync::atomic::Ordering,
};

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, spooled_tempfile_in};

use super::{
    lookup::Lookup,
    pages::{Pages, Salt},
    wire::{Listed, Token, Tokens, Trailer, Wanted, Wire, fingerprint, token},
};
use crate::mover::{
    Staging,
    linux::{
        blocks::{block_length, read_block, read_blocks},
        found::Found,
        index::Scan,
        records::{self, Digest, Entry, Indexed, Kind, Name, Stamp},
        stamp::Flushes,
        volume::{STAGING, Volume},
        walk::walk,
    },
};

/// Of the digests of one file. More go to the disk.
const DIGESTS_IN_MEMORY: usize = 1 << 20;

pub struct Source<'a> {
    volume: &'a Volume,
    stamps: Stamps<'a>,
    /// Stamps of another epoch do not count.
    pub(super) epoch: Digest,
}

/// Whose stamps say that an entry is unchanged.
enum Stamps<'a> {
    Own,
    OfLiveVolume(Lookup<'a>),
    None,
}

impl<'a> Source<'a> {
    pub fn new(volume: &'a Volume, staging: &Staging) -> Result<Self> {
        let stamps = match (staging.is_snapshot, &staging.live) {
            (false, _) => Stamps::Own,
            (true, None) => Stamps::None,
            (true, Some(live)) => {
                let root =
                    File::open(live).with_context(|| format!("there is no volume at {live:?}"))?;
                Stamps::OfLiveVolume(Lookup::new(volume, root, Some(Flushes::default())))
            }
        };
        Ok(Self {
            volume,
            stamps,
            epoch: epoch(volume)?,
        })
    }

    pub fn list(self, input: &mut dyn Read, output: &mut dyn Write) -> Result<()> {
        let volume = self.volume;
        ensure!(
            !volume.has(Path::new(STAGING)),
            "it holds \"/{STAGING}\", a name that the standby needs for itself; rename or delete that"
        );
        let mut wire = Wire::new(input, output);
        wire.end_with(&self.epoch)?;
        let known = take_tokens(volume, &mut wire)?;
        let mut lister = Lister {
            volume,
            stamps: self.stamps,
            scan: Scan::begin(volume)?,
            known: known.into_positions(),
            next_known: 0,
            tokens: Tokens::default(),
            check: blake3::Hasher::new(),
            times: blake3::Hasher::new(),
            is_complete: true,
        };
        walk(volume, Some(Flushes::default()), &mut |found| {
            lister.list(found, &mut wire)
        })?;
        lister.finish(&mut wire)?;
        send_blocks(volume, &mut wire)
    }
}

/// A crash of the node can lose a new ctime and keep the new contents, so stamps count only until it boots again. And what
/// an entry says of its owner depends on who reads it.
fn epoch(volume: &Volume) -> Result<Digest> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let boot = boot.unwrap_or_else(|_| uuid::Uuid::new_v4().to_string());
    let rights = &volume.rights;
    let epoch = (boot, volume.no_owners, rights.user, rights.group);
    Ok(blake3::hash(&borsh::to_vec(&epoch)?).into())
}

/// Asks for them unless this mover's last round has left the same.
fn take_tokens(volume: &Volume, wire: &mut Wire) -> Result<Tokens> {
    let offered: Digest = wire.read()?;
    let own = Tokens(fs::read(volume.cache.join("tokens")).unwrap_or_default());
    let are_wanted = own.digest() != offered;
    wire.end_with(&are_wanted)?;
    if are_wanted {
        return wire.read_tokens();
    }
    Ok(own)
}

struct Lister<'a> {
    volume: &'a Volume,
    stamps: Stamps<'a>,
    /// Spares what this mover has read for a pass in place.
    scan: Scan<'a>,
    /// What the standby knows.
    known: Vec<(Token, u32)>,
    next_known: u32,
    /// What it knows after this round.
    tokens: Tokens,
    check: blake3::Hasher,
    times: blake3::Hasher,
    is_complete: bool,
}

impl Lister<'_> {
    fn list(&mut self, found: &Found, wire: &mut Wire) -> Result<()> {
        let name = Name::of(&found.name);
        records::write(&mut self.times, &(&name, found.stat.changed))?;
        let (stamp, live) = match &mut self.stamps {
            Stamps::Own => (found.stamp, None),
            Stamps::OfLiveVolume(lookup) => {
                let live = lookup.find(&found.name)?;
                let live = live.filter(|live| live.kind == found.kind && live.stamp.is_some());
                (live.as_ref().and_then(|live| live.stamp), live)
            }
            Stamps::None => (None, None),
        };
        if let Some(stamp) = &stamp {
            let fingerprint = fingerprint(&name, &found.kind, stamp)?;
            if let Some(position) = self.position_of(&fingerprint) {
                wire.write(&Listed::Known(position - self.next_known))?;
                self.next_known = position + 1;
                self.check.update(&fingerprint);
                self.tokens.add(&fingerprint);
                return Ok(());
            }
        }
        self.read(found, stamp, live.as_ref(), wire)
    }

    fn position_of(&self, fingerprint: &Digest) -> Option<u32> {
        let at = self
            .known
            .binary_search_by_key(&token(fingerprint), |(token, _)| *token);
        let (_, position) = self.known[at.ok()?];
        (position >= self.next_known).then_some(position)
    }

    /// The `stamp` is that of `live`, if that is given.
    fn read(
        &mut self,
        found: &Found,
        mut stamp: Option<Stamp>,
        live: Option<&Found>,
        wire: &mut Wire,
    ) -> Result<()> {
        let Some((entry, content)) = self.scan.add(found)? else {
            self.is_complete = false;
            return Ok(());
        };
        // The stamp goes first, and is known only after the last block.
        let mut blocks = spooled_tempfile_in(DIGESTS_IN_MEMORY, &self.volume.cache);
        let mut count = 0_u64;
        let mut contents = blake3::Hasher::new();
        self.scan.add_blocks(found, content, |number, digest, _| {
            count += 1;
            records::write(&mut contents, &(number, digest))?;
            Ok(records::write(&mut blocks, &(number, digest))?)
        })?;
        if let Some(live) = live
            && !is_alike(self.volume, live, &entry, contents.finalize())?
        {
            stamp = None;
        }
        if let Some(stamp) = &stamp {
            self.tokens
                .add(&fingerprint(&entry.name, &entry.kind, stamp)?);
        }
        self.write(Indexed::Entry(entry, stamp), wire)?;
        blocks.rewind()?;
        for _ in 0..count {
            let (number, digest) = records::read(&mut blocks)?;
            self.write(Indexed::Block(number, digest), wire)?;
        }
        Ok(())
    }

    fn write(&mut self, record: Indexed, wire: &mut Wire) -> Result<()> {
        records::write(&mut self.check, &record)?;
        wire.write(&Listed::Record(record))
    }

    fn finish(mut self, wire: &mut Wire) -> Result<()> {
        self.write(Indexed::End, wire)?;
        wire.end_with(&Trailer {
            check: self.check.finalize().into(),
            times: self.times.finalize().into(),
            is_complete: self.is_complete,
        })?;
        let mut tokens = NamedTempFile::new_in(&self.volume.cache)?;
        tokens.write_all(&self.tokens.0)?;
        tokens.persist(self.volume.cache.join("tokens"))?;
        self.scan.finish_in_part()
    }
}

/// Whether the live entry is what the snapshot holds. `contents` is the digest of the numbers and digests of its blocks.
fn is_alike(volume: &Volume, live: &Found, entry: &Entry, contents: blake3::Hash) -> Result<bool> {
    let Some((live_entry, Some(file))) = live.read(volume)? else {
        return Ok(false);
    };
    if live_entry != *entry {
        return Ok(false);
    }
    let mut live_contents = blake3::Hasher::new();
    if entry.kind.size() > 0 {
        read_blocks(volume, &file, &live.stat, |number, bytes| {
            let digest: Digest = blake3::hash(bytes).into();
            Ok(records::write(&mut live_contents, &(number, digest))?)
        })?;
    }
    Ok(live_contents.finalize() == contents)
}

/// A block may have changed since it was listed. The standby tells by its digest.
fn send_blocks(volume: &Volume, wire: &mut Wire) -> Result<()> {
    let salt: Salt = wire.read()?;
    let mut wishes = take_wishes(volume, wire)?;
    let mut lookup = Lookup::new(volume, volume.open()?, None);
    let mut opened = None;
    loop {
        match records::read(&mut wishes)? {
            Wanted::File(name, size) => {
                opened = match lookup.find(name.path())? {
                    Some(found) if found.kind != Kind::Folder => {
                        found.open()?.map(|file| (file, size))
                    }
                    _ => None,
                };
            }
            Wanted::Block(number, theirs) => {
                let mut block = Vec::new();
                if let Some((file, size)) = &opened {
                    block = vec![0; block_length(*size, number)];
                    if !read_block(volume, file, number, &mut block)? {
                        block.clear();
                    }
                }
                wire.write(&Pages::that_differ(&block, &theirs, &salt))?;
            }
            Wanted::End => return wire.end_with(&volume.bytes_read.load(Ordering::Relaxed)),
        }
    }
}

/// All of them, since the standby reads nothing until it has written the last.
fn take_wishes(volume: &Volume, wire: &mut Wire) -> Result<BufReader<File>> {
    let mut wishes = BufWriter::new(tempfile::tempfile_in(&volume.cache)?);
    loop {
        let wanted: Wanted = wire.read()?;
        records::write(&mut wishes, &wanted)?;
        if matches!(wanted, Wanted::End) {
            let mut file = wishes.into_inner().map_err(|error| error.into_error())?;
            file.rewind()?;
            return Ok(BufReader::new(file));
        }
    }
}
