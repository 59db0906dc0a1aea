//! What a volume holds: the writes that were acknowledged on it, in their order.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

/// The files of one volume.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct Writes {
    /// Each is a writer, with how many writes it made in a row.
    runs: Vec<(String, u64)>,
    /// The files are of different moments, so a program may be unable to open them.
    pub is_torn: bool,
}

impl Writes {
    pub fn append(&mut self, writer: &str) {
        match self.runs.last_mut() {
            Some((last, count)) if last == writer => *count += 1,
            _ => self.runs.push((writer.to_owned(), 1)),
        }
    }

    /// Whether it has every write of the other. Volumes are only appended to and copied, so those come first.
    pub fn contains(&self, other: &Self) -> bool {
        let Some(((writer, count), earlier)) = other.runs.split_last() else {
            return true;
        };
        let own = self.runs.get(earlier.len());
        self.runs.starts_with(earlier)
            && own.is_some_and(|(own_writer, own_count)| own_writer == writer && own_count >= count)
    }

    pub fn count(&self) -> u64 {
        self.runs.iter().map(|(_, count)| count).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn has_writer(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.runs.iter().any(|(writer, _)| is_meant(writer))
    }

    pub fn last_writer(&self) -> Option<&str> {
        self.runs.last().map(|(writer, _)| writer.as_str())
    }

    pub fn digest(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        format!("{:x}", hasher.finish())
    }

    /// What a copy holds that was cut off.
    pub fn all_but_the_last(&self) -> Self {
        let mut part = self.clone();
        if let Some((_, count)) = part.runs.last_mut() {
            *count -= 1;
        }
        part.runs.retain(|(_, count)| *count > 0);
        part.is_torn = !self.is_empty();
        part
    }
}

#[test]
fn a_volume_contains_its_past_and_no_fork() {
    let of = |writers: &str| {
        let mut writes = Writes::default();
        for writer in writers.split_whitespace() {
            writes.append(writer);
        }
        writes
    };
    let volume = of("a a b b");
    for past in ["", "a", "a a", "a a b", "a a b b"] {
        assert!(volume.contains(&of(past)), "{past}");
    }
    for fork in ["b", "a a a", "a b", "a a c", "a a b b b", "a a b b a"] {
        assert!(!volume.contains(&of(fork)), "{fork}");
    }
    let part = of("a a b").all_but_the_last();
    assert!(part.is_torn && part.runs == of("a a").runs);
    assert_ne!(part.digest(), of("a a").digest());
}
