//! A mover as a process: its streams, and its signs of life.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::fd::AsFd,
    path::Path,
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    index,
    probe::probe,
    receive::receive,
    remove::clear,
    send::send,
    standby,
    survey::{inspect, owner, survey},
    volume::{STAGING, Volume},
};
use crate::mover::{Job, Rules, Staging, Summary};

const REPORT_EVERY: Duration = Duration::from_millis(500);

/// `cache` is a folder outside the volume.
pub fn run(job: Job, root: &Path, cache: &Path, mut rules: Rules, staging: &Staging) -> Result<()> {
    // To a move, the name is one like any other: a workload's own file is carried, and a standby's folder goes.
    if matches!(job, Job::List | Job::Stage | Job::Settle | Job::Release) {
        rules.exclude.push(STAGING.to_owned());
    }
    let volume = Arc::new(Volume::at(root, cache, rules)?);
    report_progress(volume.clone());
    // The standard handle would search the data for line breaks.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut input = BufReader::new(io::stdin());
    if let Some(summary) = work(job, &volume, staging, &mut input, &mut output)? {
        report(serde_json::to_string(&summary)?)?;
    }
    io::copy(&mut input, &mut io::sink())?;
    Ok(())
}

fn work(
    job: Job,
    volume: &Volume,
    staging: &Staging,
    input: &mut impl BufRead,
    output: &mut File,
) -> Result<Option<Summary>> {
    let _lock = volume.lock()?;
    index::keep_if_rules_match(volume)?;
    let summary = match job {
        Job::Owner => owner(volume),
        Job::Survey => survey(volume)?,
        Job::Inspect => inspect(volume)?,
        Job::Probe => {
            let mut line = String::new();
            input.read_line(&mut line)?;
            probe(volume, &serde_json::from_str::<Summary>(&line)?.samples)?
        }
        Job::Send => return send(volume, input, output).map(|()| None),
        Job::Receive => receive(volume, input, output)?,
        Job::Clear => clear(volume)?,
        Job::List => {
            let source = standby::Source::new(volume, staging)?;
            return source.list(input, output).map(|()| None);
        }
        Job::Stage => {
            let pass = staging.pass.as_deref().context("the round names no pass")?;
            standby::stage(volume, pass, input, output)?
        }
        Job::Settle => standby::settle(volume, staging.committed.as_deref())?,
        Job::Release => standby::release(volume)?,
    };
    Ok(Some(summary))
}

fn report_progress(volume: Arc<Volume>) {
    thread::spawn(move || {
        loop {
            thread::sleep(REPORT_EVERY);
            if report(volume.bytes_read.load(Ordering::Relaxed).to_string()).is_err() {
                return;
            }
        }
    });
}

/// In one piece, so that no other line gets into it.
fn report(line: String) -> io::Result<()> {
    io::stderr().write_all((line + "\n").as_bytes())
}
