//! The writes that a workload has acknowledged. It logs them in a folder that neither moves nor is copied.

use std::{collections::BTreeSet, fs, path::PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    support::eventually,
    volumes::{claim, open_folder, workload},
};

/// A line of the log: `MEMBER|ID|MICROSECONDS`. Its time lies after the acknowledgement of the write before it.
pub struct Write {
    pub id: String,
    member: String,
    at: Timestamp,
}

impl Write {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.strip_suffix('\n')?.split('|');
        Some(Self {
            member: fields.next()?.to_owned(),
            id: fields.next()?.to_owned(),
            at: Timestamp::from_microsecond(fields.next()?.parse().ok()?).ok()?,
        })
    }
}

pub struct Acknowledged {
    folder: PathBuf,
}

impl Acknowledged {
    pub fn new(namespace: &str) -> Self {
        Self {
            folder: open_folder(namespace),
        }
    }

    /// A StatefulSet with one claim, whose container has this log at `/acknowledged/log`, and `$MEMBER`.
    pub fn stateful_set(&self, user: u32, mut container: Value, class: &str) -> Value {
        container["env"] =
            json!([{"name": "MEMBER", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
        container["volumeMounts"] = json!([{"name": "acknowledged", "mountPath": "/acknowledged"}]);
        let volume = json!({"name": "acknowledged", "hostPath": {"path": self.folder}});
        let more = json!({
            "volumeClaimTemplates": [claim("data", class, "ReadWriteOnce")],
            "template": {"spec": {"volumes": [volume]}},
        });
        workload("StatefulSet", user, container, more)
    }

    /// In the order in which they were made.
    pub fn in_member(&self, member: &str) -> Vec<Write> {
        let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        let writes = log.split_inclusive('\n').filter_map(Write::parse);
        writes.filter(|write| write.member == member).collect()
    }

    pub fn ids(&self, members: &[&str]) -> BTreeSet<String> {
        let writes = members.iter().flat_map(|member| self.in_member(member));
        writes.map(|write| write.id).collect()
    }

    /// Those that the member had acknowledged by then. There must be some, or nothing would be shown by finding them.
    #[track_caller]
    pub fn before(&self, member: &str, time: Timestamp) -> Vec<String> {
        let writes = self.in_member(member);
        let pairs = writes.windows(2).take_while(|pair| pair[1].at <= time);
        let ids: Vec<_> = pairs.map(|pair| pair[0].id.clone()).collect();
        assert!(!ids.is_empty(), "{member} wrote nothing before {time}");
        ids
    }

    /// Waits for a few writes that begin after this call, and returns the time of the last.
    #[track_caller]
    pub fn wait_for_more(&self, member: &str) -> Timestamp {
        let before = self.in_member(member).len();
        eventually(&format!("new writes in {member}"), || {
            let writes = self.in_member(member);
            writes.get(before + 2).map(|write| write.at)
        })
    }
}
