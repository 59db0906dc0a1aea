//! What a restore is asked to do, and what it tells.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::client::{diff::Diff, install::part::Outcome, members::MemberContexts};

/// What to do about a restore that has not taken over.
pub const HELD: &str = "The controller is held. Edit what should not change in the members, and then run `kubefedctl restore --finish`.";

#[derive(Clone, Default)]
pub struct RestoreOptions {
    /// Show what would change in the members, and leave the controller held.
    pub hold: bool,
    /// Do not ask.
    pub yes: bool,
    pub members: MemberContexts,
}

/// What its user must see before the restore goes on.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RestoreStep {
    /// How many objects had each outcome, or would have.
    PutBack(BTreeMap<Outcome, usize>),
    /// What the controller would change in the members.
    Compared(Box<Diff>),
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RestoreReport {
    /// Nothing was written.
    Rehearsed,
    /// All is back in the host, and its controller waits.
    Held,
    /// This cluster is the host of the members, and its controller may start.
    TookOver { host: String },
}
