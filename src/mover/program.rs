//! A mover as a process: its streams, and its signs of life.

use std::{
    fs::File,
    io::{self, BufReader, Write},
    os::fd::AsFd,
    path::Path,
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use anyhow::Result;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use super::{Job, index, receive, send::send, survey::survey, volume::Volume};

const REPORT_EVERY: Duration = Duration::from_millis(500);

/// `index` is a file outside the volume.
pub fn run(job: Job, root: &Path, index: &Path) -> Result<()> {
    let volume = Arc::new(Volume::at(root)?);
    report_progress(volume.clone());
    // The standard handle would search the data for line breaks.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut input = BufReader::new(io::stdin());
    let summary = match job {
        Job::Survey => Some(survey(&volume)?),
        Job::Index => Some(index::update(&volume, index)?.0),
        Job::Receive => Some(receive::receive(
            &volume,
            FrameDecoder::new(&mut input),
            index,
        )?),
        Job::Clear => Some(receive::clear(&volume)?),
        Job::List => {
            io::copy(&mut File::open(index)?, &mut output)?;
            None
        }
        Job::Send => {
            let frames = FrameInfo::new().block_size(BlockSize::Max256KB);
            send(
                &volume,
                &mut input,
                FrameEncoder::with_frame_info(frames, &mut output),
            )?;
            None
        }
    };
    if let Some(summary) = summary {
        writeln!(output, "{}", serde_json::to_string(&summary)?)?;
    }
    io::copy(&mut input, &mut io::sink())?;
    Ok(())
}

fn report_progress(volume: Arc<Volume>) {
    thread::spawn(move || {
        loop {
            thread::sleep(REPORT_EVERY);
            let line = format!("{}\n", volume.bytes_read.load(Ordering::Relaxed));
            if io::stderr().write_all(line.as_bytes()).is_err() {
                return;
            }
        }
    });
}
