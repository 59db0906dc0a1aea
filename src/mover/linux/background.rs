//! What the destination does while the stream still flows, so that little is left for its end.
//!
//! It flushes, and reads back the files that have come to rest. Those are still in memory, which they no longer are at
//! the end of a long pass. None of this is needed for the result, so its failures are left for the end to find.

use std::{
    sync::{
        atomic::Ordering,
        mpsc::{self, Receiver, RecvTimeoutError, TryRecvError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    index,
    stamp::{REST, is_trusted},
    volume::Volume,
};

const FLUSH_EVERY: Duration = Duration::from_secs(1);

pub fn while_settling<T>(volume: &Volume, write: impl FnOnce() -> T) -> T {
    let (writing, end) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || settle(volume, &end).ok());
        let result = write();
        drop(writing);
        result
    })
}

fn settle(volume: &Volume, end: &Receiver<()>) -> Result<()> {
    let root = volume.open()?;
    let has_stamps = is_trusted(&root);
    let mut next_reading = Instant::now() + REST;
    let mut written_before = 0;
    while end.recv_timeout(FLUSH_EVERY) == Err(RecvTimeoutError::Timeout) {
        let written = volume.bytes_written.load(Ordering::Relaxed);
        // A reading looks at every file, which only much new data makes worthwhile.
        let is_worthwhile = written - written_before > 2 * index::size(volume);
        if !has_stamps || !is_worthwhile || Instant::now() < next_reading {
            rustix::fs::syncfs(&root)?;
            continue;
        }
        let may_read = || end.try_recv() == Err(TryRecvError::Empty);
        index::add_files_at_rest(volume, may_read).ok();
        next_reading = Instant::now() + REST;
        written_before = written;
    }
    Ok(())
}
