//! A mover's rights. They are those of the workload's own Pods, unless the Move says otherwise.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{PodSecurityContext, PodSpec, SecurityContext};

use crate::{
    api::moves::MoverSpec,
    plan::data::mover_user::{User, names_a_user, user_of_claims},
};

/// To read any file, and to give its copy the same owner, mode and capabilities.
const OF_ROOT: [&str; 5] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETFCAP"];

/// The two security contexts of a mover.
pub struct Security {
    pub pod: PodSecurityContext,
    pub container: SecurityContext,
}

impl Security {
    /// `found` is the user of the workload's image.
    pub fn of(workload: &PodSpec, spec: &MoverSpec, found: Option<&User>) -> Result<Self> {
        let container =
            user_of_claims(workload).and_then(|container| container.security_context.clone());
        let mut security = Self {
            pod: workload.security_context.clone().unwrap_or_default(),
            container: container.unwrap_or_default(),
        };
        match (asked_for(spec)?, found) {
            (Some(user), _) => {
                security.run_as(&user);
                if user.uid == 0 {
                    security.allow_root();
                }
            }
            (None, Some(user)) if !names_a_user(workload) => {
                let own_group = security
                    .container
                    .run_as_group
                    .or(security.pod.run_as_group);
                security.run_as(user);
                security.container.run_as_group = own_group.or(security.container.run_as_group);
            }
            (None, _) => {}
        }
        Ok(security)
    }

    /// Keeps the group, but not as one for the kubelet to give to every file.
    pub fn drop_fs_group(&mut self) {
        if let Some(group) = self.pod.fs_group.take() {
            self.add_group(group);
        }
    }

    fn run_as(&mut self, user: &User) {
        self.container.run_as_user = Some(user.uid.into());
        if let Some((first, others)) = user.groups.split_first() {
            self.container.run_as_group = Some((*first).into());
            for group in others {
                self.add_group((*group).into());
            }
        }
    }

    fn add_group(&mut self, group: i64) {
        let groups = self.pod.supplemental_groups.get_or_insert_default();
        if !groups.contains(&group) {
            groups.push(group);
        }
    }

    fn allow_root(&mut self) {
        self.container.run_as_non_root = Some(false);
        let capabilities = self.container.capabilities.get_or_insert_default();
        capabilities.add = Some(OF_ROOT.map(str::to_owned).to_vec());
    }
}

fn asked_for(spec: &MoverSpec) -> Result<Option<User>> {
    if spec.run_as.is_empty() {
        return Ok(spec.as_root.then(User::default));
    }
    ensure!(!spec.as_root, "give either --as-root or --run-as");
    spec.run_as.parse().map(Some).context("--run-as")
}

/// Refuses what cannot be done, and what only a Move in the control plane's namespace may ask for.
pub fn check_spec(spec: &MoverSpec, is_trusted: bool) -> Result<()> {
    let is_root = asked_for(spec)?.is_some_and(|user| user.uid == 0 || user.groups.contains(&0));
    ensure!(
        is_trusted || (spec.image.is_empty() && !is_root),
        "only a Move in the control plane's namespace may choose the mover's image, or run it as root"
    );
    for path in &spec.exclude {
        let parts: Vec<_> = path
            .split('/')
            .filter(|part| !["", "."].contains(part))
            .collect();
        ensure!(
            !parts.is_empty() && !parts.contains(&"..") && !path.contains('\0'),
            "--exclude {path:?} is not a path inside a volume, such as .snapshot or cache/tmp"
        );
    }
    Ok(())
}
