//! Making a standby's volume the copy that is committed.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};

use super::{
    folder::{Folder, Part},
    listing::{Listing, in_hex},
    store::{Cursor, Piece, Store},
};
use crate::mover::{
    Summary,
    linux::{
        difference::{self, Step, have_the_same_contents},
        index::{self, Reader, Stored},
        receive::{Receiver, write_and_verify},
        records::{Change, Kind},
        remove::take_over_folder,
        volume::{Volume, shown},
        walk::walk,
    },
};

/// A second mends links to a file that the first has replaced. A third follows an index that a crash has made wrong.
const ATTEMPTS: usize = 3;

/// The result `is_verified` if the volume then is the copy with the `committed` digest. If not, nothing is dropped.
pub fn settle(volume: &Volume, committed: Option<&str>) -> Result<Summary> {
    let folder = Folder::of(volume)?;
    let Some(committed) = committed else {
        folder.remove()?;
        return take_over_folders(volume);
    };
    if Stored::of(volume)?.is_none()
        && let Some(records) = folder.load(Part::Index)?
    {
        index::adopt(volume, records)?;
    }
    let listing_of = |part| -> Result<Option<Listing>> {
        let listing = Listing::load(&folder, part)?;
        Ok(listing.filter(|listing| listing.digest() == committed))
    };
    let summary = match listing_of(Part::Staged)? {
        Some(staged) => apply_staged(volume, &folder, &staged)?,
        None => check(volume, committed, || listing_of(Part::Copy))?,
    };
    if summary.is_verified && folder.exists() {
        for part in [Part::Staged, Part::Blocks, Part::Room, Part::Unfinished] {
            folder.delete(part)?;
        }
        // A full disk must not keep a failover from its copy.
        keep_index(volume, &folder).ok();
    }
    Ok(summary)
}

pub fn release(volume: &Volume) -> Result<Summary> {
    let folder = Folder::of(volume)?;
    // It may be half applied.
    ensure!(
        Listing::load(&folder, Part::Staged)?.is_none(),
        "a pass is staged on it, and has not been settled"
    );
    folder.remove()?;
    volume.room()
}

fn apply_staged(volume: &Volume, folder: &Folder, staged: &Listing) -> Result<Summary> {
    let store = Store::open(folder, staged.header.flushed_bytes)?;
    folder.delete(Part::Room)?;
    let summary = make_like(volume, staged, &store)?;
    if summary.is_verified {
        folder.rename(Part::Staged, Part::Copy)?;
    }
    Ok(summary)
}

/// Looks at every file of a volume that should be the copy already.
fn check(
    volume: &Volume,
    committed: &str,
    copy: impl FnOnce() -> Result<Option<Listing>>,
) -> Result<Summary> {
    let (mut summary, mut digest) = index::update(volume)?;
    if in_hex(digest) != committed {
        // A copy is not given up on the word of an index that a crash may have made wrong.
        index::forget(volume)?;
        (summary, digest) = index::update(volume)?;
    }
    if in_hex(digest) == committed {
        return Ok(Summary {
            is_verified: true,
            ..summary
        });
    }
    // The kubelet changes groups and modes for a Pod's `fsGroup`. Other contents may be someone's data, and stay.
    match copy()? {
        Some(copy) if have_the_same_contents(present(volume)?, copy.records()?)? => {
            make_like(volume, &copy, &Store::default())
        }
        _ => Ok(summary),
    }
}

fn make_like(volume: &Volume, listing: &Listing, store: &Store) -> Result<Summary> {
    for attempt in 1..=ATTEMPTS {
        if attempt == ATTEMPTS {
            index::forget(volume)?;
        }
        if !has_every_block(volume, listing, store)? {
            continue;
        }
        let present = present(volume)?;
        let summary = write_and_verify(volume, |receiver| {
            let mut staged = store.cursor();
            let mut take = |step| apply(receiver, &mut staged, step);
            difference::between(present, listing.records()?, &mut take)?;
            receiver.apply(Change::End(listing.header.digest))?;
            Ok(listing.header.digest)
        })?;
        if summary.is_verified {
            return Ok(summary);
        }
    }
    volume.room()
}

pub(super) fn apply(receiver: &mut Receiver, staged: &mut Cursor, step: Step) -> Result<()> {
    match step {
        Step::Change(change) => {
            staged.follow(&change);
            receiver.apply(change)?;
        }
        Step::Fill(number, digest) => match staged.read(number, &digest)? {
            Piece::Whole(block) => {
                receiver.apply(Change::Block(number, block))?;
            }
            Piece::Pages(pages) => {
                for (start, page) in pages.each() {
                    receiver.write_page(number, start, page)?;
                }
            }
        },
    }
    Ok(())
}

/// It has not, if something else has changed the volume since the pass was staged.
fn has_every_block(volume: &Volume, listing: &Listing, store: &Store) -> Result<bool> {
    let mut has_all = true;
    let mut staged = store.cursor();
    difference::between(present(volume)?, listing.records()?, &mut |step| {
        match step {
            Step::Change(change) => staged.follow(&change),
            Step::Fill(number, digest) => has_all &= staged.length(number, &digest).is_some(),
        }
        Ok(())
    })?;
    Ok(has_all)
}

fn present(volume: &Volume) -> Result<Reader> {
    let (_, records) = index::current(volume)?;
    Ok(Reader::new(records)?)
}

/// Spares the next mover the files that this one has read.
fn keep_index(volume: &Volume, folder: &Folder) -> Result<()> {
    let has_read = volume.bytes_read.load(Ordering::Relaxed) > 0;
    if !has_read && volume.has(&Part::Index.name()) {
        return Ok(());
    }
    let (_, records) = index::current(volume)?;
    folder.save(Part::Index, records)
}

/// Makes the folders of a `subPath` the mover's own, while there is no copy to lose. That moves what they hold one by one,
/// so it must not be left for the applying of a pass.
fn take_over_folders(volume: &Volume) -> Result<Summary> {
    let mut of_the_kubelet = Vec::new();
    let summary = walk(volume, None, &mut |found| {
        let (owner, _) = volume.rights.owners_of(&found.stat);
        let is_inside = found.kind == Kind::Folder && found.name.file_name().is_some();
        if is_inside && owner != found.stat.owner {
            of_the_kubelet.push((found.name.clone(), found.stat));
        }
        Ok(())
    })?;
    // The deepest first, since a folder can be moved only by one who may write to it.
    for (name, stat) in of_the_kubelet.iter().rev() {
        index::mark_as_outdated(volume)?;
        take_over_folder(volume, &volume.root.join(name), stat).with_context(|| shown(name))?;
    }
    Ok(summary)
}
