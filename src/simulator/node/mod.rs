//! A member's claims, and all that runs on them, as Kubernetes does it. Only what is in the files is made up.

mod claims;
mod disks;
mod files;
mod hold;
mod kubelet;
mod mover;
mod replicas;
mod snapshots;
mod writes;

pub use self::{
    claims::{CLAIMS, mounted_claims},
    disks::{Disks, Incident, Mount, Pace},
    files::ModelFiles,
    kubelet::is_mover,
    snapshots::{SNAPSHOTS, is_made_from_a_snapshot, offer_snapshots},
    writes::Writes,
};
use super::server::Server;

/// Takes every claim, and every Pod on one, a step further.
pub fn advance(member: &mut Server) {
    claims::collect_garbage(member);
    snapshots::take(member);
    claims::bind(member, snapshots::fill);
    kubelet::advance(member);
    replicas::advance(member);
    claims::protect(member);
}
