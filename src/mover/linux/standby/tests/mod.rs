//! Full disks, killed processes and other users are tested in `tests/containers/staging.rs`, which has root.

mod cuts;
mod names;
mod pages;
mod reading;
mod settling;

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::PathBuf,
    thread,
};

use anyhow::Result;
use tempfile::TempDir;

use super::{Source, settle, stage};
use crate::mover::{
    Staging, Summary,
    linux::{
        index,
        tests::{Pair, contents},
        volume::{STAGING, Volume},
    },
};

type Contents = BTreeMap<PathBuf, String>;

/// The source `from`, its standby `to`, and what a controller would keep.
struct Standby {
    pair: Pair,
    committed: String,
    staging: Staging,
    /// In place of the node's own.
    epoch: Option<[u8; 32]>,
    _in_memory: Vec<TempDir>,
}

/// One direction of a round, as a test disturbs it.
#[derive(Default)]
struct Line<'a> {
    cut_after: Option<usize>,
    /// Is called before the last bytes of each turn arrive.
    meanwhile: Option<&'a (dyn Fn() + Sync)>,
    bytes: usize,
}

struct Disturbed<'l, 'a> {
    line: &'l mut Line<'a>,
    pipe: io::PipeWriter,
    turn: Vec<u8>,
}

impl<'a> Line<'a> {
    fn on(&mut self, pipe: io::PipeWriter) -> Disturbed<'_, 'a> {
        Disturbed {
            line: self,
            pipe,
            turn: Vec::new(),
        }
    }
}

impl Write for Disturbed<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.turn.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let Self { line, pipe, turn } = self;
        if let Some(meanwhile) = line.meanwhile {
            meanwhile();
        }
        let left = line.cut_after.unwrap_or(usize::MAX) - line.bytes;
        pipe.write_all(&turn[..turn.len().min(left)])?;
        if turn.len() > left {
            return Err(io::Error::other("cut"));
        }
        line.bytes += std::mem::take(turn).len();
        Ok(())
    }
}

impl Standby {
    /// Those sides are on tmpfs, which is quick to flush and whose stamps count for nothing.
    fn new(in_memory: &[&str]) -> Self {
        let pair = Pair::new();
        Self {
            _in_memory: in_memory.iter().map(|side| pair.in_memory(side)).collect(),
            pair,
            committed: String::new(),
            staging: Staging::default(),
            epoch: None,
        }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.pair.at(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), content).unwrap();
    }

    fn volume(&self, side: &str) -> Volume {
        let mut rules = self.pair.rules.clone();
        rules.exclude.push(STAGING.to_owned());
        let volume = Volume::at(&self.at(side), &self.at("cache").join(side), rules).unwrap();
        index::keep_if_rules_match(&volume).unwrap();
        volume
    }

    /// Without the staging folder.
    fn contents(&self, side: &str) -> Contents {
        let mut all = contents(&self.at(side));
        all.retain(|name, _| !name.starts_with(STAGING));
        all
    }

    fn replace_movers(&self) {
        fs::remove_dir_all(self.at("cache")).unwrap();
    }

    fn disturbed_round(&self, pass: &str, out: &mut Line, back: &mut Line) -> Result<Summary> {
        let (mut from_source, to_standby) = io::pipe()?;
        let (mut from_standby, to_source) = io::pipe()?;
        let source_volume = self.volume("from");
        let mut source = Source::new(&source_volume, &self.staging)?;
        source.epoch = self.epoch.unwrap_or(source.epoch);
        thread::scope(|scope| {
            let listing =
                scope.spawn(move || source.list(&mut from_standby, &mut out.on(to_standby)));
            let mut output = back.on(to_source);
            let staged = stage(&self.volume("to"), pass, &mut from_source, &mut output);
            drop((output, from_source));
            match (staged, listing.join().unwrap()) {
                (Err(here), Err(there)) => Err(here.context(format!("{there:#}"))),
                (staged, listed) => listed.and(staged),
            }
        })
    }

    fn round(&self, pass: &str) -> Result<Summary> {
        let [mut out, mut back] = [Line::default(), Line::default()];
        let summary = self.disturbed_round(pass, &mut out, &mut back)?;
        Ok(Summary {
            wire_bytes: (out.bytes + back.bytes) as u64,
            ..summary
        })
    }

    /// Stages one round, which must leave the standby's files as they are, and commits it.
    #[track_caller]
    fn commit(&mut self) -> Summary {
        let before = self.contents("to");
        let summary = self.round("pass").unwrap();
        assert!(summary.is_verified);
        assert_eq!(self.contents("to"), before);
        self.committed.clone_from(&summary.digest);
        summary
    }

    fn is_whole(&self) -> bool {
        let settled = settle(&self.volume("to"), Some(&self.committed));
        settled.unwrap().is_verified
    }

    #[track_caller]
    fn expect_copy_of(&self, wanted: &Contents) {
        assert!(self.is_whole());
        assert_eq!(self.contents("to"), *wanted);
    }

    /// A whole pass. The next has new movers.
    #[track_caller]
    fn pass(&mut self) -> Summary {
        let summary = self.commit();
        self.expect_copy_of(&self.contents("from"));
        self.replace_movers();
        summary
    }
}
