//! A member's claims, and all that runs on them, as Kubernetes does it. Only what is in the files is made up.

mod claims;
mod disks;
mod files;
mod kubelet;
mod replicas;
mod writes;

pub use self::{
    claims::{CLAIMS, mounted_claims},
    disks::{Disks, Incident, Mount},
    files::ModelFiles,
    kubelet::is_mover,
    writes::Writes,
};
use super::server::Server;

/// Takes every claim, and every Pod on one, a step further.
pub fn advance(member: &mut Server) {
    claims::collect_garbage(member);
    claims::bind(member);
    kubelet::advance(member);
    replicas::advance(member);
    claims::protect(member);
}
