//! A pause: an operator has told the controller to write nothing of one object, or nothing to one member.

use std::fmt;

use crate::api::{Meta, names};

/// What is paused, with the operator's reason, which may be empty.
#[derive(Clone, Debug, PartialEq)]
pub enum Pause {
    Object(String),
    Member(String),
}

impl Pause {
    /// What holds back every write of an object to a member.
    pub fn of(object: &Meta, member: &Meta) -> Option<Self> {
        Self::of_object(object).or_else(|| Self::of_member(member))
    }

    pub fn of_object(object: &Meta) -> Option<Self> {
        stored_reason(object).map(Self::Object)
    }

    pub fn of_member(member: &Meta) -> Option<Self> {
        stored_reason(member).map(Self::Member)
    }

    pub fn reason(&self) -> &str {
        let (Self::Object(reason) | Self::Member(reason)) = self;
        reason
    }

    /// The pause in words, with another name for what is paused.
    pub fn said_of(&self, subject: &str) -> String {
        match self.reason() {
            "" => format!("{subject} is paused"),
            reason => format!("{subject} is paused: {reason}"),
        }
    }
}

/// The only place that reads the annotations.
fn stored_reason(metadata: &Meta) -> Option<String> {
    let reason = || {
        metadata
            .annotation(names::PAUSE_REASON)
            .unwrap_or_default()
            .to_owned()
    };
    metadata.flag(names::PAUSED).then(reason)
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.said_of(match self {
            Self::Object(_) => "the object",
            Self::Member(_) => "the member",
        }))
    }
}
