//! Why a workload does not start in a member, and the command that goes on.

use std::fmt;

/// What keeps it from its claims there.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// Claims or records are being read or written, which takes a moment.
    Checking,
    /// The host does not give or take its record, for this reason.
    Unrecorded(String),
    /// The member replaces these, which hold the data.
    Elsewhere {
        sources: Vec<String>,
        /// Whether the first of them answers, and the member has no current data of its own that would be overwritten.
        can_carry: bool,
    },
    /// Its data is in these members, which stay.
    Added {
        homes: Vec<String>,
    },
    /// A failover has taken its data from this member.
    FailedOver {
        home: String,
        /// Whether the member does not answer, so that nothing has stopped the copy there.
        may_run: bool,
        /// Whether its claims hold writes that nobody has given up.
        has_old_writes: bool,
    },
    /// Its current data is lost or cut off, and this member has a standby.
    Standby(String),
    /// These members may hold a higher generation.
    Unread(Vec<String>),
    /// No claims are known to be current. This member has the best that is left.
    NoneCurrent {
        best: String,
    },
    /// It names a claim whose data is in this other member.
    Split(String),
    Moving,
    /// A move of version 0.12 from these members has yet to be finished or aborted.
    Interrupted(Vec<String>),
}

/// A [`Wait`], with what it takes to spell its command.
#[derive(Clone, Debug, PartialEq)]
pub struct DataWait {
    pub wait: Wait,
    /// Such as `statefulset db -n shop`.
    pub workload: String,
    pub member: String,
    /// Whether other members wait too, so that a command must say which it means.
    pub is_one_of_several: bool,
}

impl fmt::Display for DataWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member = &self.member;
        let mut command = format!("kubefedctl move {}", self.workload);
        match &self.wait {
            Wait::Checking => f.write_str("its claims are being checked"),
            Wait::Unrecorded(cause) => {
                write!(f, "it waits for the host's record of its data: {cause}")
            }
            Wait::Elsewhere { sources, can_carry } => {
                if let [first, _, ..] = sources.as_slice() {
                    command += &format!(" --from {first}");
                }
                if self.is_one_of_several {
                    command += &format!(" --to {member}");
                }
                let sources = sources.join(", ");
                if *can_carry {
                    write!(
                        f,
                        "it waits for its data in {sources}; `{command}` carries it"
                    )
                } else {
                    write!(
                        f,
                        "it waits for its data in {sources}, which cannot be carried here now; `{command} --without-data` starts it without"
                    )
                }
            }
            Wait::Added { homes } => write!(
                f,
                "its data is in {}; `{command} --to {member} --without-data` gives this member data of its own",
                homes.join(", ")
            ),
            Wait::FailedOver {
                home,
                may_run: true,
                ..
            } => write!(
                f,
                "it has failed over to {home}; this member does not answer, and may still run it"
            ),
            Wait::FailedOver {
                home,
                has_old_writes: true,
                ..
            } => write!(
                f,
                "it has failed over to {home}, and its placement waits for a move; the claims here hold the writes that were left behind, so first run `kubefedctl failover {} --give-up-claims-in {member}`",
                self.workload
            ),
            Wait::FailedOver { home, .. } => write!(
                f,
                "it has failed over to {home}, and its placement waits for a move; `{command} --to {member}` brings it back"
            ),
            Wait::Standby(standby) => write!(
                f,
                "no member that can be read has its current data; `kubefedctl failover {} --to {standby}` starts it on the standby's copy there",
                self.workload
            ),
            Wait::Unread(members) if members.contains(member) => {
                f.write_str("it waits until the member lists its claims")
            }
            Wait::Unread(members) => write!(
                f,
                "{} may hold newer data, and cannot be read; `{command} --use-data-in {member}` goes on with what is here",
                members.join(", ")
            ),
            Wait::NoneCurrent { best } => {
                write!(
                    f,
                    "no member that can be read has its current data; `{command} --use-data-in {best}` goes on with the older claims there"
                )?;
                // That member may lack what its Pods need.
                if best != member {
                    write!(
                        f,
                        ", and `{command} --to {member} --without-data` starts it here without them"
                    )?;
                }
                Ok(())
            }
            Wait::Split(other) => write!(
                f,
                "it names a claim whose data is in {other}; `{command} --use-data-in {member}` goes on with what is here"
            ),
            Wait::Moving => f.write_str("it waits for a move of its data to end"),
            Wait::Interrupted(sources) => write!(
                f,
                "a move of its data from {} has begun; if it was interrupted, run `{command}` again",
                sources.join(", ")
            ),
        }
    }
}
