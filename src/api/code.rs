//! The words that statuses and Events have for programs: a member's [`Code`], and the [`Reason`] of everything else.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Declares an enum that is stored as the name of its variant. The first variant is stored as no text at all.
macro_rules! stored_by_name {
    (
        $(#[$about:meta])*
        $name:ident { $(#[$about_empty:meta])* $empty:ident; $($(#[$about_variant:meta])* $variant:ident,)* }
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[$about_empty])*
            #[default]
            $empty,
            $($(#[$about_variant])* $variant,)*
            /// A word of another controller or of a later release, which is stored again as it was read.
            Other(Box<str>),
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                match self {
                    Self::$empty => "",
                    $(Self::$variant => stringify!($variant),)*
                    Self::Other(word) => word,
                }
            }
        }

        impl From<&str> for $name {
            fn from(word: &str) -> Self {
                match word {
                    "" => Self::$empty,
                    $(stringify!($variant) => Self::$variant,)*
                    other => Self::Other(other.into()),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
                target.serialize_str(self.as_str())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                Ok(String::deserialize(source)?.as_str().into())
            }
        }
    };
}

stored_by_name! {
    /// Why a member does not hold what it should.
    Code {
        /// It does.
        Ok;
        ClusterNotReady,
        WaitingForRemoval,
        AlreadyExists,
        ManagedLabelFalse,
        ComputeResourceFailed,
        ApplyOverridesFailed,
        CachedRetrievalFailed,
        RetrievalFailed,
        CreationFailed,
        UpdateFailed,
        DeletionFailed,
        LabelRemovalFailed,
        CreationTimedOut,
        UpdateTimedOut,
        DeletionTimedOut,
        LabelRemovalTimedOut,
        /// The object or the member is paused.
        Paused,
        /// The member is no longer selected, and its copy is kept on purpose.
        KeptWhenDeselected,
        /// Another program keeps changing a wanted field.
        FieldConflict,
        /// The deletion guard holds the copy's deletion back.
        DeletionDelayed,
        /// A lower wave of its application is not ready in the member.
        WaitingForWave,
        /// A rollout has not brought this content to the member.
        WaitingForRollout,
        /// A ConfigMap or Secret that restarts the workload has yet to arrive.
        WaitingForSettings,
        /// A Move is under way, and new content waits for its end.
        WaitingForMove,
        /// The member replaces one that holds the workload's data.
        WaitingForData,
        /// The copy must not run, for the sake of its data.
        Stopped,
        /// The same, and it could not be stopped.
        StopFailed,
        /// A StatefulSet has yet to let go of its claims, before it loses Pods.
        RetainingClaims,
    }
}

impl Code {
    pub fn is_ok(&self) -> bool {
        *self == Self::Ok
    }

    /// Whether the member's copies of the type are not known.
    pub fn is_unheard(&self) -> bool {
        matches!(self, Self::ClusterNotReady | Self::CachedRetrievalFailed)
    }

    /// Whether no copy can be built from the object, so that only an edit helps.
    pub fn is_unbuildable(&self) -> bool {
        matches!(
            self,
            Self::ComputeResourceFailed | Self::ApplyOverridesFailed
        )
    }
}

stored_by_name! {
    /// The reason of a condition, of a policy's decision or of an Event.
    Reason {
        /// All is well, and there is nothing to add.
        None;

        // A federated object's `Propagation`.
        CheckClusters,
        ComputePlacementFailed,
        NamespaceNotFederated,
        Paused,

        // Its `Ready`, `Stalled` and `MembersDown`.
        NotPropagated,
        CopiesNotHealthy,
        CopiesFailed,
        OtherCopiesAreReady,
        /// It asks for members and gets none.
        NoEligibleMember,
        /// Its latest edit is in no revision yet.
        RolloutPending,
        RolloutInProgress,
        RolloutHalted,

        // What `status` says of an object where no condition does.
        Pending,
        Terminating,
        TypeDisabled,
        Missing,
        Unknown,

        // A decision of a policy or of a preference.
        Scheduled,
        InvalidPlacement,
        InvalidReplicas,
        InvalidTarget,
        /// The decision stands because a member's record has vanished.
        MemberMissing,
        PolicyGone,
        ReplicasUnplaced,
        SchedulerFailed,
        TargetNotFound,
        TargetTaken,
        TargetTerminating,
        TypeNotEnabled,
        UnsupportedKind,
        WaitingForCapacity,
        WaitingForMembers,
        WaitingForScheduler,

        // A policy.
        Matched,
        NothingMatched,
        InvalidSelector,

        // A rollout's phase.
        Progressing,
        WaitingForApproval,
        WaitingForWindow,
        Halted,
        RollingBack,
        RolledBack,
        Complete,
        /// Of its `Notified`.
        Unsent,

        // A Move.
        Moving,
        WaitingForConsent,
        Moved,
        /// Its checks found something against it, and nothing was changed.
        Refused,
        ConsentOutdated,
        Aborted,
        MoveFailed,
        DestinationNotReady,

        // A pass for a standby.
        Copied,
        /// An update, a hook or another Move came first, or came between. The next pass may well succeed.
        PassVoid,
        NeverAtRest,
        /// The source is a former one, or has lost the data that the standby has.
        SourceNotCurrent,

        // A StandbyPolicy's `Ready`.
        Protected,
        WaitingForCopy,
        /// The copy is older than two intervals.
        CopyOutdated,
        /// The standby's claims hold writes that a person has yet to give up.
        Unprotected,
        FailingOver,

        // Its `AutomaticFailover`.
        Armed,
        NoCopy,
        CopyTooOld,
        /// The source cannot be used, and that does not show that it is down.
        SourceNotLost,
        Tolerating,
        WaitingForFence,

        // A member.
        ClusterReady,
        ClusterNotReady,
        ClusterReachable,
        ClusterNotReachable,
        ClusterConfigMalformed,
        HostSuperseded,

        // A DNS record.
        Published,
        DomainNotFound,
        PublishFailed,
        InvalidName,
        NameTaken,
        MemberUnknown,
        AddressUnusable,
        NoAddresses,

        // Events.
        CreateInCluster,
        CreateInClusterFailed,
        UpdateInCluster,
        UpdateInClusterFailed,
        DeleteInCluster,
        DeleteInClusterFailed,
        RemoveManagedLabelFromInCluster,
        RemoveManagedLabelFromInClusterFailed,
        WaitForRemovalInCluster,
        OperationTimeoutError,
        CachedRetrievalFailed,
        DeletionDelayed,
        KeptForContents,
        EnsureFinalizerError,
        FinalizersNotSupported,
        MalformedClusterConfig,
        RetrievingClusterHealthFailed,
    }
}

impl Reason {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }
}

/// Where a copy stands for its object, its code is the reason.
impl From<&Code> for Reason {
    fn from(code: &Code) -> Self {
        code.as_str().into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Code, Reason};

    #[test]
    fn known_and_unknown_words_are_stored_as_they_were_read() {
        let stored = json!([
            ["", "WaitingForData", "VersionRetrievalFailed", "Ok"],
            ["", "CheckClusters", "OfAFork", "None"]
        ]);
        let read: (Vec<Code>, Vec<Reason>) = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(read.0[..2], [Code::Ok, Code::WaitingForData]);
        assert_eq!(read.1[..2], [Reason::None, Reason::CheckClusters]);
        assert!(!read.0[3].is_ok() && !read.1[3].is_none());
        assert_eq!(json!(read), stored);
    }
}
