//! Staging what the volume lacks of a listing.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufReader, BufWriter, Seek},
    os::unix::fs::FileExt,
};

use anyhow::{Context, Result, ensure};
use borsh::{BorshDeserialize, BorshSerialize};

use super::{
    folder::{Folder, Part},
    listing::Listing,
    lookup::Lookup,
    name_trial::try_new_names,
    needs::Needs,
    pages::{Pages, Salt},
    store::{Appender, Cursor, Key, Store, key_of, key_of_pages},
    wire::{Wanted, Wire},
};
use crate::mover::{
    Summary,
    linux::{
        blocks::block_length,
        difference::{self, Step},
        index::{self, Reader},
        patch::PAGE,
        records::{self, BLOCK, Change, Digest, Name},
        volume::{Volume, shown},
    },
};

pub const CANNOT_STAGE: &str = "cannot stage the pass beside the last copy";
/// Each takes 50 bytes of memory. A mover that ran out of it after the commit could never settle.
pub const MOST_BLOCKS: usize = if cfg!(test) { 500 } else { 6_000_000 };

/// The result `is_verified` if each block still was as it is listed.
pub fn fetch(
    volume: &Volume,
    folder: &Folder,
    listing: &mut Listing,
    wire: &mut Wire,
) -> Result<Summary> {
    folder.delete(Part::Room)?;
    let store = Store::open(folder, listing.header.flushed_bytes)?;
    let mut appender = store.appender(folder).context(CANNOT_STAGE)?;
    let mut fetch = Fetch {
        needs: Needs::new(volume, listing.bytes()?)?,
        staged: store.cursor(),
        old_blocks: OldBlocks {
            lookup: Lookup::new(volume, volume.open()?, None),
            last: None,
        },
        salt: Salt::random(),
        file: ListedFile::default(),
        wishes: BufWriter::new(tempfile::tempfile_in(&volume.cache)?),
        wish_count: 0,
        wished_whole: BTreeSet::new(),
    };
    wire.write(&fetch.salt)?;
    let present = Reader::new(index::current(volume)?.1)?;
    difference::between(present, listing.records()?, &mut |step| match step {
        Step::Change(change) => fetch.follow(change),
        Step::Fill(number, digest) => fetch.ask_for(number, digest, wire),
    })?;
    fetch.needs.try_out()?;
    if fetch.needs.has_new_names() {
        try_new_names(volume, folder, listing)?;
    }
    wire.end_with(&Wanted::End)?;

    let taken = fetch.take_all(&mut appender, wire)?;
    let read_bytes = wire.read()?;
    listing.header.flushed_bytes = appender.finish().context(CANNOT_STAGE)?;
    fetch.needs.reserve(folder)?;
    Ok(Summary {
        received_bytes: taken.received_bytes,
        read_bytes,
        is_verified: taken.is_verified,
        ..volume.room()?
    })
}

struct Fetch<'a> {
    needs: Needs<'a>,
    staged: Cursor<'a>,
    old_blocks: OldBlocks<'a>,
    salt: Salt,
    file: ListedFile,
    wishes: BufWriter<File>,
    wish_count: usize,
    wished_whole: BTreeSet<Key>,
}

/// The one whose blocks come next.
#[derive(Default)]
struct ListedFile {
    name: Name,
    size: u64,
    is_changed_in_place: bool,
    is_told_to_the_source: bool,
}

/// A block that the source was asked for.
#[derive(BorshSerialize, BorshDeserialize)]
struct Wish {
    file: Name,
    number: u64,
    length: usize,
    digest: Digest,
    /// Or else only the pages in which it differs from the old block.
    is_for_all_of_it: bool,
}

impl Fetch<'_> {
    fn follow(&mut self, change: Change) -> Result<()> {
        self.staged.follow(&change);
        if let Change::Create(entry) | Change::Update(entry) = &change {
            self.file = ListedFile {
                name: entry.name.clone(),
                size: entry.kind.size(),
                is_changed_in_place: matches!(change, Change::Update(_)),
                is_told_to_the_source: false,
            };
        }
        self.needs.add(change)
    }

    fn ask_for(&mut self, number: u64, digest: Digest, wire: &mut Wire) -> Result<()> {
        let file = &mut self.file;
        let length = block_length(file.size, number);
        if let Some(staged_bytes) = self.staged.length(number, &digest) {
            self.needs.add_to_apply(staged_bytes, length);
            return Ok(());
        }
        if self.wished_whole.contains(&key_of(&digest)) {
            self.needs.add_to_apply(length, length);
            return Ok(());
        }
        let mut old = None;
        if file.is_changed_in_place && length > PAGE {
            old = self.old_blocks.read(&file.name, number, length)?;
        }
        if old.is_none() {
            self.wished_whole.insert(key_of(&digest));
            self.needs.add_to_stage(length);
            self.needs.add_to_apply(length, length);
        }

        self.wish_count += 1;
        ensure!(
            self.staged.store.block_count() + self.wish_count <= MOST_BLOCKS,
            "more than {MOST_BLOCKS} files and blocks differ from the last copy, which is too many to stage; delete this claim to have a first copy made again"
        );
        let wish = Wish {
            file: file.name.clone(),
            number,
            length,
            digest,
            is_for_all_of_it: old.is_none(),
        };
        records::write(&mut self.wishes, &wish)?;
        if !file.is_told_to_the_source {
            file.is_told_to_the_source = true;
            wire.write(&Wanted::File(wish.file, file.size))?;
        }
        let digests = self.salt.digests_of(&old.unwrap_or_default());
        wire.write(&Wanted::Block(number, digests))
    }

    fn take_all(&mut self, appender: &mut Appender, wire: &mut Wire) -> Result<Summary> {
        self.wishes.rewind()?;
        let mut wishes = BufReader::new(self.wishes.get_ref().try_clone()?);
        let mut taken = Summary {
            is_verified: true,
            ..Summary::default()
        };
        for _ in 0..self.wish_count {
            let wish: Wish = records::read(&mut wishes)?;
            let pages: Pages = wire.read()?;
            taken.received_bytes += pages.bytes.len() as u64;
            taken.is_verified &= self.take(&wish, pages, appender)?;
        }
        Ok(taken)
    }

    /// Says whether the pages make the block that is listed.
    fn take(&mut self, wish: &Wish, pages: Pages, appender: &mut Appender) -> Result<bool> {
        let (key, bytes) = if wish.is_for_all_of_it || pages.bytes.len() == wish.length {
            if blake3::hash(&pages.bytes) != wish.digest {
                return Ok(false);
            }
            (key_of(&wish.digest), pages.bytes)
        } else {
            let old = self.old_blocks.read(&wish.file, wish.number, wish.length)?;
            let mut block = old.context("something else is changing the volume")?;
            pages.lay_over(&mut block)?;
            if blake3::hash(&block) != wish.digest {
                return Ok(false);
            }
            let key = key_of_pages(&wish.file, wish.number, &wish.digest);
            (key, borsh::to_vec(&pages)?)
        };
        if !wish.is_for_all_of_it {
            self.needs.add_to_stage(bytes.len());
            self.needs.add_to_apply(bytes.len(), wish.length);
        }
        // Without room the rest is only counted, so that the refusal can say how much is needed.
        if self.needs.has_room() {
            appender.add(&key, &bytes).context(CANNOT_STAGE)?;
        }
        Ok(true)
    }
}

/// Reads the last copy.
struct OldBlocks<'a> {
    lookup: Lookup<'a>,
    /// With its size.
    last: Option<(Name, File, u64)>,
}

impl OldBlocks<'_> {
    /// As it is once the file has its new size, which gives the block this length. `None` if the file ends before it.
    fn read(&mut self, name: &Name, number: u64, length: usize) -> Result<Option<Vec<u8>>> {
        if self.last.as_ref().is_none_or(|(last, ..)| last != name) {
            self.last = self.open(name).with_context(|| shown(name.path()))?;
        }
        let Some((_, file, size)) = &self.last else {
            return Ok(None);
        };
        let old_length = block_length(*size, number).min(length);
        if old_length == 0 {
            return Ok(None);
        }
        let mut block = vec![0; length];
        let read = file.read_exact_at(&mut block[..old_length], number * BLOCK as u64);
        read.with_context(|| shown(name.path()))?;
        Ok(Some(block))
    }

    fn open(&mut self, name: &Name) -> Result<Option<(Name, File, u64)>> {
        let Some(found) = self.lookup.find(name.path())? else {
            return Ok(None);
        };
        let size = found.kind.size();
        Ok(found.open()?.map(|file| (name.clone(), file, size)))
    }
}
