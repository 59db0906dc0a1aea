//! What had been acknowledged at each moment, by which a standby's copy is judged.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{api::clock, simulator::node::Writes};

/// The past of one workload's data.
#[derive(Default)]
pub struct History {
    /// By claim: the current data after each change.
    states: BTreeMap<String, Vec<(Timestamp, Writes)>>,
    /// By the UID of each Pod that has written.
    images: BTreeMap<String, String>,
}

impl History {
    pub fn note(&mut self, claim: &str, current: &Writes) {
        let states = self.states.entry(claim.to_owned()).or_default();
        if states.last().is_none_or(|(_, last)| last != current) {
            states.push((clock::now(), current.clone()));
        }
    }

    pub fn note_writer(&mut self, pod_uid: &str, image: &str) {
        self.images.insert(pod_uid.to_owned(), image.to_owned());
    }

    /// That of the last Pod which wrote to it.
    pub fn image_of(&self, volume: &Writes) -> Option<&str> {
        self.images.get(volume.last_writer()?).map(String::as_str)
    }

    /// Panics unless a copy with this date has every write from before it. `copied` gives its content by claim.
    pub fn check_copy(&self, what: &str, as_of: Timestamp, copied: &BTreeMap<&str, &Writes>) {
        let nothing = Writes::default();
        for (claim, states) in &self.states {
            let earlier = &states[..states.partition_point(|(time, _)| *time < as_of)];
            let Some((_, owed)) = earlier.last() else {
                continue;
            };
            let content = copied.get(claim.as_str()).copied().unwrap_or(&nothing);
            let is_deleted_since = states[earlier.len()..]
                .iter()
                .any(|(_, later)| later.is_empty());
            assert!(
                content.contains(owed) || is_deleted_since,
                "{what} is as of {as_of}, and its {claim} lacks earlier writes: it has {content:?} of {owed:?}"
            );
        }
    }
}

/// Panics unless the files of each claim are of one moment, and so are a Pod's data and its log.
pub fn check_consistency(what: &str, copied: &BTreeMap<&str, &Writes>) {
    for (claim, content) in copied {
        assert!(!content.is_torn, "{what} is torn in {claim}: {content:?}");
        if let Some(pod) = claim.strip_prefix("log-") {
            let data = copied.get(format!("data-{pod}").as_str());
            assert!(
                data.is_none_or(|data| data == content),
                "{what} has the log {content:?} of {pod} beside the data {data:?}"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{panic::catch_unwind, time::Duration};

    use super::*;
    use crate::simulator::clock::Clock;

    #[test]
    fn a_copy_may_lack_only_what_came_after_its_date_and_may_not_be_torn() {
        Clock::with(|time| {
            let mut history = History::default();
            let mut volume = Writes::default();
            let mut states = Vec::new();
            for _ in 0..3 {
                volume.append("pod");
                history.note("data-db-0", &volume);
                time.advance(Duration::from_secs(1));
                states.push((clock::now(), volume.clone()));
            }
            let as_of = states[1].0;
            let passes = |data: &Writes, log: &Writes| {
                let copied = BTreeMap::from([("data-db-0", data), ("log-db-0", log)]);
                let check = || {
                    history.check_copy("it", as_of, &copied);
                    check_consistency("it", &copied);
                };
                catch_unwind(check).is_ok()
            };
            let [old, due, newer] = [0, 1, 2].map(|index| &states[index].1);
            assert!(passes(due, due) && passes(newer, newer));
            assert!(!passes(old, old));
            assert!(!passes(due, newer));
            let torn = newer.all_but_the_last();
            assert!(!passes(&torn, &torn));
        });
    }
}
