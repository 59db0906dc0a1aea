//! What the visits to one object enter in a member's installation.

use super::copy::{HookCopy, Outcome};
use crate::api::{
    hook::Run,
    installation::{Install, Installation, Link, Origin},
};

/// Hooks that have gone are remembered, since a restore may bring them back.
const MOST_FORMER_HOOKS: usize = 100;

/// One object of an application with hooks, in one member.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub link: Link,
    /// `TYPE/NAMESPACE/NAME`.
    pub name: String,
    pub member: String,
    pub weight: Weight,
    /// Whether a Move brings it, with the application's data.
    pub is_arriving: bool,
    /// Whether the member gets nothing of the application but hooks.
    pub has_only_hooks: bool,
    /// The run that a new member gets, if no hook is going to tell its installation.
    pub untold_run: Option<Run>,
    /// The run that it starts on the member's data, while the hooks are placed elsewhere. No earlier one may follow.
    pub run_on_data: Option<Run>,
}

/// How much an object counts for the application's being in a member.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Weight {
    /// It is a workload or a hook.
    Main,
    /// It is listed only if nothing else is, which spares most objects a write.
    #[default]
    Minor,
    /// It may outlive the application, or lies in another namespace than the installation.
    None,
}

impl Part {
    /// For a member that remembers nothing. `runs_it` says whether a witness is there.
    pub fn new_installation(&self, runs_it: bool) -> Installation {
        Installation {
            since: self.link.since,
            origin: if runs_it {
                Origin::Found
            } else {
                Origin::Installed
            },
            is_begun: runs_it,
            ..Installation::default()
        }
    }

    /// Notes that the object is about to be written or run. `run` is that of its content, if it has one.
    pub fn enter(&self, installation: &mut Installation, run: Option<Run>, is_hook: bool) {
        if self.is_arriving {
            installation.origin = Origin::Moved;
            installation.is_begun = true;
        }
        let run = run.or(self.untold_run).unwrap_or(0);
        let is_a_later_run = installation.run > 0 && run > installation.run;
        installation.is_begun |= self.has_only_hooks && is_a_later_run;
        if self.install(installation).is_open {
            installation.run = installation.run.max(run);
        }
        let reached = run.max(self.run_on_data.unwrap_or(0));
        installation.latest = installation.latest.max(reached);
        installation.is_begun |= !is_hook;
        let is_listed = match self.weight {
            Weight::Main => true,
            Weight::Minor => installation.parts.is_empty(),
            Weight::None => false,
        };
        if is_listed {
            installation.parts.insert(self.name.clone());
        }
    }

    /// What tells the member's installs from its upgrades, once the object has entered.
    pub fn install(&self, installation: &Installation) -> Install {
        match installation.origin {
            Origin::Installed => Install {
                run: installation.run,
                is_open: !installation.is_begun || installation.run == 0,
            },
            Origin::Found | Origin::Moved => Install::default(),
        }
    }

    pub fn note_end(&self, installation: &mut Installation, hook: &HookCopy, outcome: &Outcome) {
        let log = installation.hooks.entry(self.name.clone()).or_default();
        match outcome {
            Outcome::Succeeded => {
                log.succeeded = log.succeeded.max(hook.attempt.run);
                log.is_owed = false;
                log.failed.clear();
                log.cause.clear();
            }
            Outcome::Failed(cause) => {
                log.failed = hook.attempt.to_string();
                log.cause.clone_from(cause);
            }
            Outcome::Passed(_) => {}
        }
    }

    /// Notes that the object has left the member. Says whether it was the last.
    pub fn leave(&self, installation: &mut Installation) -> bool {
        let Installation { parts, hooks, .. } = installation;
        if !parts.remove(&self.name) {
            return false;
        }
        if let Some(log) = hooks.get_mut(&self.name) {
            log.is_owed = false;
        }
        let former = hooks.iter().filter(|(name, _)| !parts.contains(*name));
        let mut former = Vec::from_iter(former.map(|(name, log)| (log.succeeded, name.clone())));
        former.sort();
        for (_, name) in former.iter().rev().skip(MOST_FORMER_HOOKS) {
            hooks.remove(name);
        }
        parts.is_empty()
    }
}
