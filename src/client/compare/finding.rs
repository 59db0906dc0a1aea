//! How one object stands in one member.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::live::Runs;
use crate::{
    api::{Meta, ObjectKey, type_config::FederatedType},
    manifest::Format,
    plan::{
        Hold,
        preview::{Difference, FieldChange, Planned},
        removal::Fate,
    },
};

/// Beyond this, the search for the shortest diff gives way to a longer one.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// What the controller would do about an object in a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    InSync,
    /// The copy would be changed.
    Drifted,
    /// The copy would be created.
    Missing,
    /// The copy would be deleted.
    ToDelete,
    /// The copy is not wanted, and is left there on purpose.
    Kept,
    /// An object that may not be adopted has the copy's name.
    Conflicting,
    Unknown,
    /// Labelled as managed, with no federated object.
    Stray,
    /// In a federated namespace, and not labelled as managed.
    Unmanaged,
}

/// One object in one member. It holds no Secret value.
pub struct Finding<'a> {
    pub kind: &'a FederatedType,
    /// The copy's namespace and name.
    pub key: ObjectKey,
    pub member: &'a str,
    /// `None` for a stray or unmanaged object.
    pub owner: Option<&'a Planned<'a>>,
    pub state: State,
    /// What the change waits for. The notes say it too.
    pub hold: Option<Box<Hold>>,
    /// Whether it is unknown only because its type could not be listed in the member.
    pub is_in_gap: bool,
    /// Causes and caveats, each a short clause: a refusal, a pause, a diff that no server verified.
    pub notes: Vec<String>,
    /// What has drifted.
    pub fields: Vec<FieldChange>,
    /// What others added, and that stays.
    pub added: Vec<FieldChange>,
    /// The hunks of a unified diff from what is there to what should be.
    pub diff: String,
    /// Of a stray; without annotations.
    pub metadata: Option<Box<Meta>>,
    /// What the copy runs, if that was asked for.
    pub runs: Option<Box<Runs>>,
}

impl<'a> Finding<'a> {
    pub fn new(kind: &'a FederatedType, key: ObjectKey, member: &'a str, state: State) -> Self {
        Self {
            kind,
            key,
            member,
            owner: None,
            state,
            hold: None,
            is_in_gap: false,
            notes: Vec::new(),
            fields: Vec::new(),
            added: Vec::new(),
            diff: String::new(),
            metadata: None,
            runs: None,
        }
    }

    pub fn of(owner: &'a Planned<'a>, member: &'a str, state: State) -> Self {
        Self {
            owner: Some(owner),
            ..Self::new(owner.kind, owner.copy_key(), member, state)
        }
    }

    pub fn noting(mut self, note: impl ToString) -> Self {
        self.notes.push(note.to_string());
        self
    }

    pub fn showing(self, difference: &Difference) -> Self {
        Self {
            diff: unified(difference),
            ..self
        }
    }

    /// A copy that is in sync waits for nothing.
    pub fn waiting_for(mut self, hold: Option<Hold>) -> Self {
        if let Some(hold) = hold
            && self.state != State::InSync
        {
            self.notes.push(hold.to_string());
            self.hold = Some(Box::new(hold));
        }
        self
    }

    /// Says what becomes of a copy that is not wanted.
    pub fn with_fate(mut self, why: String, fate: Fate) -> Self {
        self.notes.extend(reasons_to_go(why, &fate));
        if let Fate::Held(hold) = fate {
            self.hold = Some(Box::new(hold));
        }
        self
    }
}

/// Why a copy is not wanted, and why it is not simply deleted.
pub fn reasons_to_go(why: String, fate: &Fate) -> Vec<String> {
    match fate {
        Fate::Delete => vec![why],
        Fate::Release(release) => vec![why, release.to_string()],
        Fate::Held(hold) if hold.says_why() && !hold.is_lasting() => vec![hold.to_string()],
        Fate::Held(hold) => vec![why, hold.to_string()],
    }
}

/// The hunks of a unified diff.
pub fn unified(difference: &Difference) -> String {
    let text = |copy: &Value| match copy {
        Value::Null => String::new(),
        copy => Format::Yaml
            .value(copy)
            .unwrap_or_else(|_| format!("{copy:#}\n")),
    };
    let before = text(&difference.before);
    let after = text(&difference.after);
    TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&before, &after)
        .unified_diff()
        .to_string()
}
