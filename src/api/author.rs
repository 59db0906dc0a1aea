//! Who did something to a rollout, and why, as the command that did it has said. The host's audit log is the proof.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Meta, decode, schema::required};

/// In characters. A history of the longest texts must still fit into a status.
const LONGEST_TEXT: usize = 300;

/// What a command leaves in an annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Author {
    /// The user, as the host named it to the command. Absent if that is not known.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    /// When the command was run.
    pub time: Timestamp,
    /// Its --message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Author {
    pub fn new(user: &str, time: Timestamp, message: &str) -> Self {
        Self {
            user: one_line(user),
            time,
            message: one_line(message),
        }
    }

    pub fn annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Anyone who may edit the object can write this, so it is cut like a command's.
    pub fn on(object: &Meta, annotation: &str) -> Option<Self> {
        let stated: Self = decode(object.annotation(annotation)?).ok()?;
        Some(Self::new(&stated.user, stated.time, &stated.message))
    }
}

fn one_line(text: &str) -> String {
    let is_a_gap = |character: char| character.is_whitespace() || character.is_control();
    let words = text.split(is_a_gap).filter(|word| !word.is_empty());
    let line = Vec::from_iter(words).join(" ");
    if line.chars().count() <= LONGEST_TEXT {
        return line;
    }
    line.chars().take(LONGEST_TEXT - 1).chain(['…']).collect()
}

/// One thing that somebody did to a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Action {
    /// Apply, Approve, ApproveNow, Undo or Retry.
    #[schemars(transform = required, with = "String")]
    pub verb: Verb,
    /// The stage that was approved.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// The revision that an undo went to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i64")]
    pub to_revision: Option<u64>,
    /// Who did it, when and why.
    #[serde(flatten)]
    pub author: Author,
}

/// The command behind an [`Action`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Verb {
    #[default]
    Apply,
    Approve,
    ApproveNow,
    Undo,
    Retry,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_becomes_one_line_of_bounded_length() {
        let message = |text: &str| Author::new("", Timestamp::UNIX_EPOCH, text).message;
        assert_eq!(message(" Fix it\r\n\n\x1b[2Jnow\t"), "Fix it [2Jnow");
        assert_eq!(message(&"é".repeat(300)), "é".repeat(300));
        assert_eq!(message(&"é".repeat(301)), "é".repeat(299) + "…");
    }
}
