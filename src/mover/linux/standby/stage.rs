//! The standby's side of a round.

use std::{
    fs::File,
    io::{BufWriter, Read, Seek, Write},
};

use anyhow::{Context, Result, ensure};

use super::{
    fetch::{CANNOT_STAGE, fetch},
    folder::{Folder, Part},
    listing::{Header, Listing},
    wire::{Listed, Tokens, Trailer, Wire, fingerprint},
};
use crate::mover::{
    Summary,
    linux::{
        index::Reader,
        records::{self, Digest, Entry, Indexed, Stamp, VolumeDigest},
        volume::Volume,
    },
};

const DAMAGED: &str = "the source's listing has not arrived as it was sent";

pub fn stage(
    volume: &Volume,
    pass: &str,
    input: &mut dyn Read,
    output: &mut dyn Write,
) -> Result<Summary> {
    let mut wire = Wire::new(input, output);
    let epoch: Digest = wire.read()?;
    let folder = Folder::of(volume)?;
    folder.make()?;
    let staged = Listing::load(&folder, Part::Staged)?;
    let last_round = staged.as_ref().map(|staged| &staged.header);
    // It may be committed, and even half applied.
    ensure!(
        last_round.is_none_or(|round| round.pass == pass),
        "an earlier pass is staged on it, and has not been settled"
    );
    let copy = match staged {
        Some(_) => None,
        None => Listing::load(&folder, Part::Copy)?,
    };
    let known = staged.as_ref().or(copy.as_ref());
    let known = known.filter(|known| known.header.epoch == epoch);
    offer_tokens(known, &mut wire)?;

    let mut draft = Draft::new(volume, known)?;
    let trailer = draft.take_in(&mut wire)?;
    let (records, digest, summary) = draft.finish()?;
    let header = Header {
        pass: pass.to_owned(),
        digest,
        epoch,
        times: trailer.times,
        flushed_bytes: last_round.map_or(0, |round| round.flushed_bytes),
    };
    let mut listing = Listing::new(header, records)?;
    let fetched = fetch(volume, &folder, &mut listing, &mut wire)?;
    listing.save(&folder).context(CANNOT_STAGE)?;
    let is_the_same = |round: &Header| round.digest == digest && round.times == trailer.times;
    Ok(Summary {
        files: summary.files,
        bytes: summary.bytes,
        digest: listing.digest(),
        is_verified: fetched.is_verified && trailer.is_complete,
        has_changed: !last_round.is_some_and(is_the_same),
        ..fetched
    })
}

fn offer_tokens(known: Option<&Listing>, wire: &mut Wire) -> Result<()> {
    let mut tokens = Tokens::default();
    if let Some(known) = known {
        let mut records = known.records()?;
        while let Some((entry, stamp)) = next_stamped(&mut records)? {
            tokens.add(&fingerprint(&entry.name, &entry.kind, &stamp)?);
        }
    }
    wire.end_with(&tokens.digest())?;
    let are_wanted: bool = wire.read()?;
    if are_wanted {
        wire.write_tokens(&tokens)?;
    }
    Ok(())
}

fn next_stamped(records: &mut Reader) -> Result<Option<(Entry, Stamp)>> {
    while let Some((entry, stamp)) = records.entry_if(|_| true)? {
        if let Some(stamp) = stamp {
            return Ok(Some((entry, stamp)));
        }
    }
    Ok(None)
}

/// The records of a new listing, from what the source says and what was known.
struct Draft {
    known: Option<Reader>,
    records: BufWriter<File>,
    whole: VolumeDigest,
    summary: Summary,
}

impl Draft {
    fn new(volume: &Volume, known: Option<&Listing>) -> Result<Self> {
        Ok(Self {
            known: known.map(Listing::records).transpose()?,
            records: BufWriter::new(tempfile::tempfile_in(&volume.cache)?),
            whole: VolumeDigest::new(!volume.no_owners),
            summary: Summary::default(),
        })
    }

    fn take_in(&mut self, wire: &mut Wire) -> Result<Trailer> {
        let mut check = blake3::Hasher::new();
        loop {
            match wire.read()? {
                Listed::Known(passed_over) => {
                    check.update(&self.add_known(passed_over)?);
                }
                Listed::Record(record) => {
                    records::write(&mut check, &record)?;
                    self.add(&record)?;
                    if matches!(record, Indexed::End) {
                        break;
                    }
                }
            }
        }
        let trailer: Trailer = wire.read()?;
        ensure!(check.finalize() == trailer.check, DAMAGED);
        Ok(trailer)
    }

    /// Returns its fingerprint.
    fn add_known(&mut self, passed_over: u32) -> Result<Digest> {
        let mut known = self.known.take().context(DAMAGED)?;
        for _ in 0..passed_over {
            next_stamped(&mut known)?.context(DAMAGED)?;
        }
        let (entry, stamp) = next_stamped(&mut known)?.context(DAMAGED)?;
        let fingerprint = fingerprint(&entry.name, &entry.kind, &stamp)?;
        self.add(&Indexed::Entry(entry, Some(stamp)))?;
        while let Some((number, digest)) = known.block_if(|_| true)? {
            self.add(&Indexed::Block(number, digest))?;
        }
        self.known = Some(known);
        Ok(fingerprint)
    }

    fn add(&mut self, record: &Indexed) -> Result<()> {
        match record {
            Indexed::Entry(entry, _) => {
                self.whole.add_entry(entry)?;
                self.summary.files += u64::from(!entry.name.is_root());
                self.summary.bytes = self.summary.bytes.saturating_add(entry.kind.size());
            }
            Indexed::Block(number, digest) => self.whole.add_block(*number, digest)?,
            Indexed::End => {}
        }
        Ok(records::write(&mut self.records, record)?)
    }

    fn finish(mut self) -> Result<(File, Digest, Summary)> {
        let mut file = self
            .records
            .into_inner()
            .map_err(|error| error.into_error())?;
        file.rewind()?;
        Ok((file, self.whole.finish()?, self.summary))
    }
}
