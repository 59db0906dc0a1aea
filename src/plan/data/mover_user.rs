//! Who a mover runs as.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error, Result};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};

/// A user and a group, by number. As text it is `UID` or `UID:GID`.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub uid: u32,
    pub gid: Option<u32>,
}

impl User {
    /// The user that a Pod has from its image, if its node says so. One that its spec names holds only in that member.
    pub fn of_image_in(live: &Pod) -> Option<Self> {
        let spec = live.spec.as_ref()?;
        if names_a_user(spec) {
            return None;
        }
        let name = &user_of_claims(spec)?.name;
        let mut statuses = live.status.as_ref()?.container_statuses.iter().flatten();
        let status = statuses.find(|status| status.name == *name)?;
        let user = status.user.as_ref()?.linux.as_ref()?;
        Some(Self {
            uid: user.uid.try_into().ok()?,
            gid: user.gid.try_into().ok(),
        })
    }

    /// The owner of some files. That proves no right to be root.
    pub fn of_files((uid, gid): (u32, u32)) -> Option<Self> {
        let user = Self {
            uid,
            gid: Some(gid),
        };
        (uid != 0).then_some(user)
    }
}

impl FromStr for User {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |part: &str| {
            let number = part.parse::<i32>().ok();
            number
                .and_then(|number| u32::try_from(number).ok())
                .with_context(|| format!("{text:?} is not UID or UID:GID, such as 999:999"))
        };
        let (uid, gid) = match text.split_once(':') {
            Some((uid, gid)) => (uid, Some(gid)),
            None => (text, None),
        };
        Ok(Self {
            uid: number(uid)?,
            gid: gid.map(number).transpose()?,
        })
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gid {
            Some(gid) => write!(f, "{}:{gid}", self.uid),
            None => write!(f, "{}", self.uid),
        }
    }
}

/// Whether the spec says who uses the claims. If not, the image does.
pub fn names_a_user(pod: &PodSpec) -> bool {
    let own = user_of_claims(pod).and_then(|container| container.security_context.as_ref());
    let shared = pod.security_context.as_ref();
    own.is_some_and(|context| context.run_as_user.is_some())
        || shared.is_some_and(|context| context.run_as_user.is_some())
}

/// The first container that mounts a claim.
pub fn user_of_claims(pod: &PodSpec) -> Option<&Container> {
    // A volume that the Pod does not list comes from a StatefulSet's template.
    let is_claim = |name: &str| {
        let mut volumes = pod.volumes.iter().flatten();
        volumes
            .find(|volume| volume.name == name)
            .is_none_or(|volume| volume.persistent_volume_claim.is_some())
    };
    pod.containers.iter().find(|container| {
        let mut mounts = container.volume_mounts.iter().flatten();
        mounts.any(|mount| is_claim(&mount.name))
    })
}
