//! What a volume holds: the writes that were acknowledged on it, in their order.

use serde::{Deserialize, Serialize};

/// Each entry is a writer, with how many writes it made in a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Writes(Vec<(String, u64)>);

impl Writes {
    pub fn append(&mut self, writer: &str) {
        match self.0.last_mut() {
            Some((last, count)) if last == writer => *count += 1,
            _ => self.0.push((writer.to_owned(), 1)),
        }
    }

    /// Whether it has every write of the other. Volumes are only appended to and copied, so those come first.
    pub fn contains(&self, other: &Self) -> bool {
        let Some(((writer, count), earlier)) = other.0.split_last() else {
            return true;
        };
        let own = self.0.get(earlier.len());
        self.0.starts_with(earlier)
            && own.is_some_and(|(own_writer, own_count)| own_writer == writer && own_count >= count)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_writer(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.0.iter().any(|(writer, _)| is_meant(writer))
    }

    /// What a copy holds that was cut off.
    pub fn all_but_the_last(&self) -> Self {
        let mut part = self.clone();
        if let Some((_, count)) = part.0.last_mut() {
            *count -= 1;
        }
        part.0.retain(|(_, count)| *count > 0);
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
    assert_eq!(of("a a b").all_but_the_last(), of("a a"));
}
