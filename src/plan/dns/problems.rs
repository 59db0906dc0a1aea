//! What is wrong with a record, for its `Ready` condition.

use std::collections::BTreeSet;

use crate::api::{
    code::Reason,
    condition::{Condition, READY},
};

/// What can be wrong with a record, the gravest first. Each is a reason of its `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    DomainNotFound,
    PublishFailed,
    InvalidName,
    NameTaken,
    MemberUnknown,
    AddressUnusable,
    NoAddresses,
}

impl Fault {
    fn reason(self) -> Reason {
        match self {
            Self::DomainNotFound => Reason::DomainNotFound,
            Self::PublishFailed => Reason::PublishFailed,
            Self::InvalidName => Reason::InvalidName,
            Self::NameTaken => Reason::NameTaken,
            Self::MemberUnknown => Reason::MemberUnknown,
            Self::AddressUnusable => Reason::AddressUnusable,
            Self::NoAddresses => Reason::NoAddresses,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Problems(BTreeSet<(Fault, String)>);

impl Problems {
    pub fn add(&mut self, fault: Fault, message: impl Into<String>) {
        self.0.insert((fault, message.into()));
    }

    pub fn condition(&self) -> Condition {
        const SHOWN: usize = 5;
        let Some((gravest, _)) = self.0.first() else {
            return Condition::new(READY, true, Reason::Published, "");
        };
        let mut messages: Vec<_> = self
            .0
            .iter()
            .take(SHOWN)
            .map(|(_, message)| message.clone())
            .collect();
        if self.0.len() > SHOWN {
            messages.push(format!("And {} more", self.0.len() - SHOWN));
        }
        Condition::new(READY, false, gravest.reason(), messages.join(". "))
    }
}
