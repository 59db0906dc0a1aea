//! Who a mover runs as.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error, Result};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};

/// A user and its groups, by number. As text it is `UID`, `UID:GID` or `UID:GID,GID`. The default is root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub uid: u32,
    /// The primary one comes first.
    pub groups: Vec<u32>,
}

impl User {
    pub fn new(uid: u32, groups: impl IntoIterator<Item = u32>) -> Self {
        let mut user = Self {
            uid,
            groups: Vec::new(),
        };
        user.join(groups);
        user
    }

    pub fn join(&mut self, groups: impl IntoIterator<Item = u32>) {
        for group in groups {
            if !self.groups.contains(&group) {
                self.groups.push(group);
            }
        }
    }

    /// Who a container was started as, if its node says so.
    pub fn in_status(pod: &Pod, container: &str) -> Option<Self> {
        let mut statuses = pod.status.as_ref()?.container_statuses.iter().flatten();
        let status = statuses.find(|status| status.name == container)?;
        let user = status.user.as_ref()?.linux.as_ref()?;
        let groups = [&user.gid]
            .into_iter()
            .chain(user.supplemental_groups.iter().flatten());
        let groups = groups.filter_map(|group| u32::try_from(*group).ok());
        Some(Self::new(user.uid.try_into().ok()?, groups))
    }

    /// Reads what `id` prints: `uid=70(postgres) gid=70(postgres) groups=5(tty),70(postgres)`.
    pub fn of_id(printed: &str) -> Option<Self> {
        let numbers = |field: &'static str| {
            let lists = printed
                .split_whitespace()
                .filter_map(move |word| word.strip_prefix(field));
            let items = lists.flat_map(|list| list.split(','));
            items.filter_map(|item| number(item.split('(').next()?))
        };
        Some(Self::new(
            numbers("uid=").next()?,
            numbers("gid=").chain(numbers("groups=")),
        ))
    }
}

/// Kubernetes takes none above 2^31.
fn number(text: &str) -> Option<u32> {
    text.parse::<i32>().ok()?.try_into().ok()
}

impl FromStr for User {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || match text.split_once(':') {
            Some((uid, groups)) => {
                let groups: Option<Vec<_>> = groups.split(',').map(number).collect();
                Some(Self::new(number(uid)?, groups?))
            }
            None => Some(Self::new(number(text)?, [])),
        };
        read().with_context(|| format!("{text:?} is not UID or UID:GID, such as 999:999"))
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.uid)?;
        for (index, group) in self.groups.iter().enumerate() {
            write!(f, "{}{group}", if index == 0 { ':' } else { ',' })?;
        }
        Ok(())
    }
}

/// Whether the spec says who uses the claims. If not, the image does.
pub fn names_a_user(pod: &PodSpec) -> bool {
    let own = user_of_claims(pod).and_then(|container| container.security_context.as_ref());
    let shared = pod.security_context.as_ref();
    own.is_some_and(|context| context.run_as_user.is_some())
        || shared.is_some_and(|context| context.run_as_user.is_some())
}

/// The first container that mounts a claim, or else the first of all.
pub fn user_of_claims(pod: &PodSpec) -> Option<&Container> {
    // A volume that the Pod does not list comes from a StatefulSet's template.
    let is_claim = |name: &str| {
        let mut volumes = pod.volumes.iter().flatten();
        volumes
            .find(|volume| volume.name == name)
            .is_none_or(|volume| volume.persistent_volume_claim.is_some())
    };
    let user = pod.containers.iter().find(|container| {
        let mut mounts = container.volume_mounts.iter().flatten();
        mounts.any(|mount| is_claim(&mount.name))
    });
    user.or(pod.containers.first())
}
