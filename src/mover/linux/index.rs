//! The index of a volume: each entry, and the digest of each block. Its file begins with the digest of the whole.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{
    blocks::read_blocks,
    found::Found,
    records::{self, Digest, Entry, Indexed, Kind, Stamp, VolumeDigest},
    stamp::Flushes,
    stat::unless_gone,
    volume::Volume,
    walk::walk,
};
use crate::mover::Summary;

const BUFFER: usize = 64 * 1024;
/// In the place of the digest while the volume is written to.
const OUTDATED: Digest = [0; 32];

/// An index on the disk, at its first record.
pub struct Stored {
    /// `None` unless the volume is as the index says, as far as the mover knows.
    pub digest: Option<Digest>,
    pub records: File,
}

fn path_of(volume: &Volume) -> PathBuf {
    volume.cache.join("index")
}

impl Stored {
    pub fn of(volume: &Volume) -> io::Result<Option<Self>> {
        let Some(mut records) = unless_gone(File::open(path_of(volume)))? else {
            return Ok(None);
        };
        let digest = records::read(&mut records)?;
        let digest = (digest != OUTDATED).then_some(digest);
        Ok(Some(Self { digest, records }))
    }
}

/// To be called before the volume is changed. The index still spares the files whose stamps stay the same.
pub fn mark_as_outdated(volume: &Volume) -> io::Result<()> {
    let index = unless_gone(File::options().write(true).open(path_of(volume)))?;
    index.map_or(Ok(()), |index| index.write_all_at(&OUTDATED, 0))
}

pub fn forget(volume: &Volume) -> io::Result<()> {
    unless_gone(fs::remove_file(path_of(volume))).map(drop)
}

/// Forgets an index that was made by other rules, as a standby's last copy may have been.
pub fn keep_if_rules_match(volume: &Volume) -> io::Result<()> {
    let path = volume.cache.join("rules");
    let rules = volume.rules();
    if unless_gone(fs::read(&path))?.as_deref() != Some(rules.as_bytes()) {
        forget(volume)?;
        fs::write(path, rules)?;
    }
    Ok(())
}

/// Takes over the index of an earlier mover. It only spares the files whose stamps are the same.
pub fn adopt(volume: &Volume, mut records: File) -> Result<()> {
    let mut new = NamedTempFile::new_in(&volume.cache)?;
    new.write_all(&OUTDATED)?;
    io::copy(&mut records, &mut new)?;
    new.persist(path_of(volume))?;
    Ok(())
}

/// The index of the volume as it is, as far as the mover knows. It is brought up to date only if it is outdated.
pub fn current(volume: &Volume) -> Result<(Digest, File)> {
    let digest = match Stored::of(volume)?.and_then(|stored| stored.digest) {
        Some(digest) => digest,
        None => update(volume)?.1,
    };
    let stored = Stored::of(volume)?.context("the index has gone")?;
    Ok((digest, stored.records))
}

/// Brings the index up to date, reading every file that may have changed.
pub fn update(volume: &Volume) -> Result<(Summary, Digest)> {
    let mut scan = Scan::begin(volume)?;
    let summary = walk(volume, Some(Flushes::default()), &mut |found| {
        let (_, content) = scan
            .add(found)?
            .context("something else is changing the volume")?;
        scan.add_blocks(found, content, |_, _, _| Ok(()))
    })?;
    Ok((summary, scan.finish()?))
}

/// Reads, while the volume is still written to, what an [`update`] can then skip. The index stays outdated.
pub fn add_files_at_rest(volume: &Volume, may_read: impl Fn() -> bool) -> Result<()> {
    let mut scan = Scan::begin(volume)?;
    walk(volume, Some(Flushes::default()), &mut |found| {
        let known = scan.recall(found)?;
        let is_wanted = known.is_some() || (found.stamp.is_some() && may_read());
        if is_wanted && let Some((_, content)) = scan.add_as(found, known)? {
            scan.add_blocks(found, content, |_, _, _| Ok(()))?;
        }
        Ok(())
    })?;
    scan.finish_in_part()
}

/// In bytes. The time of a walk grows with it.
pub fn size(volume: &Volume) -> u64 {
    fs::metadata(path_of(volume)).map_or(0, |index| index.len())
}

/// Reads an index alongside a walk, so that neither is ever held whole.
pub struct Reader {
    stream: BufReader<File>,
    next: Indexed,
}

impl Reader {
    pub fn new(records: File) -> io::Result<Self> {
        let mut stream = BufReader::with_capacity(BUFFER, records);
        Ok(Self {
            next: records::read(&mut stream)?,
            stream,
        })
    }

    /// The next entry, if it is wanted. Blocks of the last one that were not taken are passed over.
    pub fn entry_if(
        &mut self,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> io::Result<Option<(Entry, Option<Stamp>)>> {
        while self.block_if(|_| true)?.is_some() {}
        if !matches!(&self.next, Indexed::Entry(entry, _) if is_wanted(entry.name.path())) {
            return Ok(None);
        }
        Ok(match self.advance()? {
            Indexed::Entry(entry, stamp) => Some((entry, stamp)),
            _ => None,
        })
    }

    /// The next block of the last entry, if its number is wanted.
    pub fn block_if(
        &mut self,
        is_wanted: impl Fn(u64) -> bool,
    ) -> io::Result<Option<(u64, Digest)>> {
        let found = match self.next {
            Indexed::Block(number, digest) if is_wanted(number) => (number, digest),
            _ => return Ok(None),
        };
        self.advance()?;
        Ok(Some(found))
    }

    fn advance(&mut self) -> io::Result<Indexed> {
        Ok(std::mem::replace(
            &mut self.next,
            records::read(&mut self.stream)?,
        ))
    }
}

/// Makes a new index from a walk that flushes, and from the old one.
pub struct Scan<'a> {
    volume: &'a Volume,
    old: Option<Reader>,
    new: BufWriter<NamedTempFile>,
    whole: VolumeDigest,
}

/// Where the blocks of an entry are to be had.
pub enum Content {
    None,
    /// The old index has their digests.
    Unchanged,
    Open(File),
}

impl<'a> Scan<'a> {
    pub fn begin(volume: &'a Volume) -> Result<Self> {
        let old = Stored::of(volume)?.map(|old| Reader::new(old.records));
        let mut new = BufWriter::with_capacity(BUFFER, NamedTempFile::new_in(&volume.cache)?);
        new.write_all(&OUTDATED)?;
        Ok(Self {
            volume,
            old: old.transpose()?,
            new,
            whole: VolumeDigest::new(!volume.no_owners),
        })
    }

    /// `None` if it has gone. Its blocks must be added next.
    pub fn add(&mut self, found: &Found) -> Result<Option<(Entry, Content)>> {
        let known = self.recall(found)?;
        self.add_as(found, known)
    }

    fn add_as(&mut self, found: &Found, known: Option<Entry>) -> Result<Option<(Entry, Content)>> {
        let (entry, content) = match known {
            Some(entry) => (entry, Content::Unchanged),
            None => match found.read(self.volume)? {
                None => return Ok(None),
                Some((entry, Some(file))) if entry.kind != Kind::Folder => {
                    (entry, Content::Open(file))
                }
                Some((entry, _)) => (entry, Content::None),
            },
        };
        self.whole.add_entry(&entry)?;
        records::write(&mut self.new, &Indexed::Entry(entry.clone(), found.stamp))?;
        Ok(Some((entry, content)))
    }

    /// Hands over the number and digest of each block that is not all zeros, and its bytes if it had to be read.
    pub fn add_blocks(
        &mut self,
        found: &Found,
        content: Content,
        mut each: impl FnMut(u64, Digest, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let mut add = |number, digest, bytes: Option<&[u8]>| {
            self.whole.add_block(number, &digest)?;
            records::write(&mut self.new, &Indexed::Block(number, digest))?;
            each(number, digest, bytes)
        };
        match (content, &mut self.old) {
            (Content::Open(file), _) => {
                read_blocks(self.volume, &file, &found.stat, |number, bytes| {
                    add(number, blake3::hash(bytes).into(), Some(bytes))
                })
            }
            (Content::Unchanged, Some(old)) => {
                while let Some((number, digest)) = old.block_if(|_| true)? {
                    add(number, digest, None)?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Puts the new index in the old one's place, and returns the digest of the whole.
    pub fn finish(mut self) -> Result<Digest> {
        let digest = self.whole.finish()?;
        self.store(&digest)?;
        Ok(digest)
    }

    /// Of a scan that has left entries out. The index stays outdated.
    pub fn finish_in_part(self) -> Result<()> {
        self.store(&OUTDATED)
    }

    fn store(mut self, digest: &Digest) -> Result<()> {
        records::write(&mut self.new, &Indexed::End)?;
        let new = self.new.into_inner().map_err(|error| error.into_error())?;
        new.as_file().write_all_at(digest, 0)?;
        // ext4 would write out at once a file that is renamed over another.
        forget(self.volume)?;
        new.persist(path_of(self.volume))?;
        Ok(())
    }

    /// What the old index says of an entry that is unchanged.
    fn recall(&mut self, found: &Found) -> io::Result<Option<Entry>> {
        let (Some(old), Some(_)) = (&mut self.old, found.stamp) else {
            return Ok(None);
        };
        while let Some((entry, stamp)) = old.entry_if(|path| path <= found.name.as_path())? {
            if entry.name.path().as_os_str() == found.name.as_os_str() {
                return Ok((stamp == found.stamp && entry.kind == found.kind).then_some(entry));
            }
        }
        Ok(None)
    }
}

/// Sends an index to the other side.
pub fn write_out(mut index: File, stream: &mut dyn Write) -> io::Result<()> {
    let length = index.metadata()?.len() - index.stream_position()?;
    records::write(stream, &length)?;
    io::copy(&mut BufReader::with_capacity(BUFFER, index), stream)?;
    stream.flush()
}

/// Takes in all of the other side's index, so that the two never wait for each other.
pub fn take_in(volume: &Volume, stream: &mut dyn Read) -> Result<Reader> {
    let length = records::read(stream)?;
    let mut file = tempfile::tempfile_in(&volume.cache)?;
    let taken = io::copy(&mut stream.take(length), &mut file)?;
    ensure!(taken == length, "the stream ended early");
    file.seek(SeekFrom::Start(0))?;
    Ok(Reader::new(file)?)
}
