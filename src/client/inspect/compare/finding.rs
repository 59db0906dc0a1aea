//! How one object stands in one member.

use similar::TextDiff;

use crate::{
    api::{Meta, ObjectKey, type_config::FederatedType},
    manifest::Format,
    plan::{
        health::{self, Replicas},
        preview::{Difference, FieldChange, Planned},
    },
};

/// Beyond this, the search for the shortest diff gives way to a longer one.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

/// It holds no Secret value.
pub struct Finding<'a> {
    pub kind: &'a FederatedType,
    /// The copy's namespace and name.
    pub key: ObjectKey,
    pub member: &'a str,
    /// `None` for a stray or unmanaged object.
    pub owner: Option<&'a Planned<'a>>,
    pub state: State,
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

pub struct Runs {
    pub health: health::State,
    pub replicas: Option<Replicas>,
    pub images: Vec<String>,
}

impl<'a> Finding<'a> {
    pub fn new(kind: &'a FederatedType, key: ObjectKey, member: &'a str, state: State) -> Self {
        let (notes, fields, added, diff) = Default::default();
        Self {
            kind,
            key,
            member,
            owner: None,
            state,
            notes,
            fields,
            added,
            diff,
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

    pub fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn showing(self, difference: &Difference) -> Self {
        Self {
            diff: unified(difference),
            ..self
        }
    }
}

/// The hunks of a unified diff.
pub fn unified(difference: &Difference) -> String {
    let [before, after] =
        [&difference.before, &difference.after].map(|copy| match copy.is_null() {
            true => String::new(),
            false => Format::Yaml
                .value(copy)
                .unwrap_or_else(|_| format!("{copy:#}\n")),
        });
    TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&before, &after)
        .unified_diff()
        .to_string()
}

/// Something that could not be looked at, so that a report does not cover it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    /// `None` for the host.
    pub member: Option<String>,
    /// The target type; `None` for all of them.
    pub kind: Option<String>,
    pub cause: String,
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.member, &self.kind) {
            (Some(member), Some(kind)) => write!(f, "{kind} in {member}: {}", self.cause),
            (Some(what), None) | (None, Some(what)) => write!(f, "{what}: {}", self.cause),
            (None, None) => f.write_str(&self.cause),
        }
    }
}
