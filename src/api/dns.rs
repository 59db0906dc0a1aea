//! `multiclusterdns.kubefed.io`: names that follow a workload across members.
