//! Finding out who a workload runs as, when its image decides that.

use anyhow::Result;

use super::{
    files::Question,
    pods::{Movers, key_of},
    volumes::Group,
};
use crate::plan::data::mover_user::{User, names_a_user, user_of_claims};

/// The first look may end at a folder that only its owner can open.
const LOOKS: usize = 2;

impl Movers {
    /// Fills in the user of each group whose Pods leave that to their image. It may start movers of the source.
    pub async fn find_users(&mut self, groups: &mut [Group]) -> Result<()> {
        if self.setup.spec.as_root || !self.setup.spec.run_as.is_empty() {
            return Ok(());
        }
        for group in groups.iter_mut().filter(|group| group.lacks_a_user()) {
            group.user = self.user_of_live_pod(group).await;
        }
        let mut unknown: Vec<_> = groups
            .iter_mut()
            .filter(|group| group.lacks_a_user() && !group.must_stop_first())
            .collect();
        for _ in 0..LOOKS {
            let looking: Vec<&Group> = unknown.iter().map(|group| &**group).collect();
            self.start(&looking).await?;
            for group in &mut unknown {
                group.user = self.owner_of_files(group).await?;
            }
            unknown.retain(|group| group.user.is_some());
        }
        Ok(())
    }

    async fn user_of_live_pod(&self, group: &Group) -> Option<User> {
        let live = group.live.as_ref()?;
        let spec = live.spec.as_ref()?;
        // Its member's admission chose that one, and will choose for a mover too.
        if names_a_user(spec) {
            return None;
        }
        let container = &user_of_claims(spec)?.name;
        if let Some(user) = User::in_status(live, container) {
            return Some(user);
        }
        let pod = key_of(live);
        self.setup
            .files
            .user_of(&self.member, &pod, container)
            .await
    }

    /// Never root: files prove no right to be that.
    async fn owner_of_files(&self, group: &Group) -> Result<Option<User>> {
        let mut user = group.user.clone();
        for volume in &group.volumes {
            let owner = self.ask(volume, Question::Owner).await?.owner;
            if let Some((uid, groups)) = owner.filter(|(uid, _)| *uid != 0) {
                let user = user.get_or_insert(User::new(uid, []));
                if user.uid == uid {
                    user.join(groups);
                }
            }
        }
        Ok(user)
    }
}
