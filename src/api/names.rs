//! Well-known names, labels, annotations and finalizers.

pub const DEFAULT_SYSTEM_NAMESPACE: &str = "kube-federation-system";
pub const DEFAULT_FEDERATED_GROUP: &str = "types.kubefed.io";
pub const DEFAULT_FEDERATED_VERSION: &str = "v1beta1";
/// The one KubeFedConfig that counts.
pub const CONFIG: &str = "kubefed";
/// The controller's Deployment.
pub const CONTROLLER: &str = "kubefed-controller";
/// The field manager of every write.
pub const FIELD_MANAGER: &str = "kubefed";
/// The FederatedTypeConfig that supplies the FederatedNamespace type.
pub const NAMESPACES_TYPE: &str = "namespaces";

/// The ConfigMap that the leading controller holds, and the annotation with its record.
pub const LEADER_LOCK: &str = "kubefed-controller-manager";
pub const LEADER_RECORD: &str = "control-plane.alpha.kubernetes.io/leader";

/// How the holder of that lock begins while a restore is not finished.
pub const RESTORE_HOLDER: &str = "kubefedctl-restore";

/// Label on a copy: `true` under management, `false` never to be touched.
pub const MANAGED: &str = "kubefed.io/managed";
pub const MANAGED_SELECTOR: &str = "kubefed.io/managed=true";

// Annotations on a federated object.
pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const ORPHAN: &str = "kubefed.io/orphan";
pub const DELETE_OPTIONS: &str = "kubefed.io/deleteoption";
pub const IGNORE_FIELDS: &str = "kubefed.io/ignore-fields";
pub const KEEP_WHEN_DESELECTED: &str = "kubefed.io/keep-when-deselected";
pub const REPLACE: &str = "kubefed.io/replace";
/// Set by `restore` on a StatefulSet whose spec it has replaced: the generation that this made.
pub const RESTORED_GENERATION: &str = "kubefed.io/restored-generation";
/// Set by `rollout restart`, and passed on to the pod template.
pub const RESTARTED_AT: &str = "kubefed.io/restarted-at";
/// Set by a wait. The leader echoes it once the statuses in the object's namespace say all that it knew by then.
pub const ASKED_AT: &str = "kubefed.io/asked-at";
/// On a workload: its Pods restart when a ConfigMap or Secret that they name changes.
pub const RESTART_ON_CHANGE: &str = "kubefed.io/restart-on-change";
/// Set by `move` on each workload while it is at work: the one of them that has [`MOVE_RECORD`].
pub const MOVING: &str = "kubefed.io/moving";
/// How far that move has come.
pub const MOVE_RECORD: &str = "kubefed.io/move-record";
/// Set by `move` when the data has arrived, or is to stay behind.
pub const MOVED: &str = "kubefed.io/moved";
/// On a FederatedHorizontalPodAutoscaler: it goes where its workload goes, and is divided like it.
pub const FOLLOW_WORKLOAD: &str = "kubefed.io/follow-workload";
/// The placement and replica overrides that a ReplicaSchedulingPreference first replaced.
pub const REPLACED_BY_PREFERENCE: &str = "kubefed.io/replaced-by-preference";

/// Label on what belongs to an application, and on its record: its name.
pub const APP: &str = "kubefed.io/app";
/// Label on what belongs to an application: the ID of its record, as kubectl's ApplySets have it.
pub const PART_OF: &str = "applyset.kubernetes.io/part-of";

// Annotations on an object of an application.
/// A whole number. The object is written to a member once the lower waves are ready there.
pub const WAVE: &str = "kubefed.io/wave";
/// Set by `apply`: the types and namespaces that the lower waves are in.
pub const AFTER: &str = "kubefed.io/after";
/// Set by `apply`: which of the object's fields came from the input.
pub const APPLIED: &str = "kubefed.io/applied";
/// Set by `apply` on what it changes, until it has written everything. No revision is made meanwhile.
pub const APPLYING: &str = "kubefed.io/applying";
/// Set by `apply` on what it has changed under a rollout policy: its [`Author`](super::author::Author).
pub const APPLIED_BY: &str = "kubefed.io/applied-by";
/// Set by `apply` on what has left the input, so that it holds no higher wave back.
pub const RETIRED: &str = "kubefed.io/retired";
/// Set by `apply --prune` on what it is about to delete.
pub const PRUNED: &str = "kubefed.io/pruned";
/// Set by `apply --prune` and `delete` on what they delete: the objects whose copies go first in each member.
pub const GOES_AFTER: &str = "kubefed.io/goes-after";
/// Set by `apply` on a workload whose manifest has no `replicas`: the count that its template has in their place.
pub const UNSTATED_REPLICAS: &str = "kubefed.io/unstated-replicas";
/// On the copies of such a workload, while the host has scaled it to another count.
pub const SCALED_IN_HOST: &str = "kubefed.io/scaled-in-host";
/// Set by `apply --prune` and `delete` on what they are about to delete: `false` with `--delete-data`.
pub const KEEP_CLAIMS: &str = "kubefed.io/keep-claims";
/// Set by `apply` on a Secret that Helm has rendered: the keys whose values may be generated.
pub const GENERATED: &str = "kubefed.io/generated";
/// Beside [`GENERATED`]: when the host first stored the Secret. It tells its copies from those that a lost host has left.
pub const GENERATED_AT: &str = "kubefed.io/generated-at";
/// Set by `apply` on a hook: its [`Hook`](super::hook::Hook).
pub const HOOK: &str = "kubefed.io/hook";
/// Set by `apply` on hooks, and on what differs between install and upgrade: the [`Run`](super::hook::Run). On a
/// hook's copy it is the [`Attempt`](super::hook::Attempt).
pub const RUN: &str = "kubefed.io/run";
/// Set by `apply` throughout an application with hooks: its [`Link`](super::installation::Link).
pub const RELEASE: &str = "kubefed.io/release";
/// Set by `delete` on a hook whose turn has come: its [`Call`](super::hook::Call).
pub const CALLED: &str = "kubefed.io/called";
/// Label on the ConfigMap in which a member remembers an application's hooks.
pub const INSTALLATION: &str = "kubefed.io/installation";
/// Set by `apply` on a hook that it has named, in place of `generateName`.
pub const GENERATED_NAME: &str = "kubefed.io/generated-name";
/// Set by `apply` on the object that it adds for a hook which runs both before and after the rest: that hook's name.
pub const SECOND_RUN_OF: &str = "kubefed.io/second-run-of";
pub const HELM_HOOK: &str = "helm.sh/hook";
pub const HELM_WEIGHT: &str = "helm.sh/hook-weight";
pub const HELM_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
pub const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// What version 0.12 set on a hook's pod template, to have the Job replaced.
pub const ATTEMPT: &str = "kubefed.io/attempt";

// Annotations on a federated object or a KubeFedCluster.
pub const PAUSED: &str = "kubefed.io/paused";
pub const PAUSE_REASON: &str = "kubefed.io/pause-reason";
/// When `pause` was run, in RFC 3339. The leader echoes it to acknowledge that very pause.
pub const PAUSED_AT: &str = "kubefed.io/paused-at";

// Annotations on a KubeFedCluster.
/// Set by `drain`: the member takes no divided replicas.
pub const UNSCHEDULABLE: &str = "kubefed.io/unschedulable";
/// Set by `cordon`: the member keeps the replicas that it has, and takes no more.
pub const CORDONED: &str = "kubefed.io/cordoned";
/// The UID of the member's `kube-system` namespace, which identifies a cluster.
pub const CLUSTER_ID: &str = "kubefed.io/cluster-id";
/// When `join` issued the stored token, in RFC 3339.
pub const TOKEN_ISSUED: &str = "kubefed.io/token-issued";
/// How long a life the member's token is asked to have, if it is not to last for ever.
pub const TOKEN_LIFETIME: &str = "kubefed.io/token-lifetime";
/// The proxy that the controller uses, and no command, in place of `spec.proxyURL`.
pub const CONTROLLER_PROXY: &str = "kubefed.io/controller-proxy";
/// The leader's echo of [`PAUSED_AT`].
pub const PAUSE_ACKNOWLEDGED: &str = "kubefed.io/pause-acknowledged";
/// Set by `confirm`: deletions that were delayed at or before this time may go.
pub const DELETIONS_CONFIRMED: &str = "kubefed.io/deletions-confirmed";
/// Set by `unjoin` before it deletes the record, which tells that from a record that was lost.
pub const UNJOINING: &str = "kubefed.io/unjoining";

/// Annotation on a former copy that was left running when its federated object went.
pub const ORPHANED: &str = "kubefed.io/orphaned";
/// Annotation on a copy that a rollout adopted. A rollback must not delete what it did not make.
pub const ADOPTED: &str = "kubefed.io/adopted";

/// Annotation on a copy that the controller has stopped: its earlier replica count, or `true` if it has none. Also the
/// node selector that stops a DaemonSet.
pub const STOPPED: &str = "kubefed.io/stopped";
/// Set by a move on a stopped copy in its destination, which is older than the data that comes.
pub const OUTDATED: &str = "kubefed.io/outdated";
/// Annotation on a copy whose template states no count: the one that it was started again with, or moved with.
pub const RESTARTED_WITH: &str = "kubefed.io/restarted-with";
/// Annotation on a StatefulSet's copy that was told to retain its claims: the policies that would be `Delete`.
pub const RETAINED: &str = "kubefed.io/retained";
/// Annotation on the copy of a divided StatefulSet with `whenScaled: Delete`: the division that it was written under.
pub const DIVISION: &str = "kubefed.io/division";
/// Annotation on the copy of a StatefulSet with `whenScaled: Delete`: a digest of which variant and which rules of
/// override policies its count came from.
pub const COUNTED_BY: &str = "kubefed.io/counted-by";

/// Annotation on a ServiceAccount's copy to which a program added pull secrets: those that came from the template.
pub const OUR_PULL_SECRETS: &str = "kubefed.io/pull-secrets";

/// What `kubectl apply` last sent, on any object.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Annotation on a Job's copy that stands for a run in the member that it names, and itself runs nothing.
pub const RAN_ELSEWHERE: &str = "kubefed.io/ran-elsewhere";
/// Set by a move: new storage classes by the old ones. On a federated object it has them for each member.
pub const STORAGE_CLASSES: &str = "kubefed.io/storage-classes";
/// Set by the Move of an application on the objects that it places anew: a [`MovedWithApp`](super::application::MovedWithApp).
pub const MOVED_WITH_APP: &str = "kubefed.io/moved-with-app";
/// Set by `apply` on a new object: `TYPE/NAME` of the workload with claims that it has placed in the same way.
pub const BESIDE: &str = "kubefed.io/beside";
/// Set by a failover on what it takes along from outside the application: `TYPE/NAMESPACE/NAME` of a workload with claims.
pub const FAILS_OVER_WITH: &str = "kubefed.io/fails-over-with";

/// Annotation on a claim: its [`Mark`](super::mark::Mark).
pub const DATA: &str = "kubefed.io/data";

/// Label on a mover's Pod: the ID of its move.
pub const MOVER: &str = "kubefed.io/mover";
/// Label on the Secret in which a member says what its standby claims hold.
pub const STANDBY_COPY: &str = "kubefed.io/standby-copy";
/// Label on a mover's Pod that the movers of one workload share.
pub const MOVER_OF: &str = "kubefed.io/mover-of";
/// Annotation on a mover's Pod: its side, and the user that was found for it.
pub const MOVER_TASK: &str = "kubefed.io/mover-task";

/// Label on the Secrets that the controller keeps for rollouts and restarts.
pub const ROLLOUT: &str = "kubefed.io/rollout";

/// On a Move that was made for a StandbyPolicy: a digest of what it was made for.
pub const STANDBY_BASIS: &str = "kubefed.io/standby-basis";

pub const SYNC_FINALIZER: &str = "kubefed.io/sync-controller";
pub const MOVE_FINALIZER: &str = "kubefed.io/move";
pub const TYPE_CONFIG_FINALIZER: &str = "core.kubefed.io/federated-type-config";

/// Keys of a member's Secret in the host.
pub const TOKEN_KEY: &str = "token";
pub const KUBECONFIG_KEY: &str = "kubeconfig";
