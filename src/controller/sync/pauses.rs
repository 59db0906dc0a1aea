//! Telling `pause --cluster` that nothing more will be written to a member.

use std::time::Duration;

use serde_json::json;

use super::Engine;
use crate::{
    api::{kinds, names},
    cluster::Ignored,
    controller::context::Task,
};

const RETRY: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn acknowledge_pauses(&mut self) {
        for lane in self.lanes.values_mut() {
            let member = &lane.member.metadata;
            let asked = member
                .annotation(names::PAUSED_AT)
                .filter(|_| member.paused().is_some());
            let Some(asked) =
                asked.filter(|at| member.annotation(names::PAUSE_ACKNOWLEDGED) != Some(at))
            else {
                lane.acknowledging = None;
                continue;
            };
            let is_writing = lane.queue.permits.taken() > 0 && !lane.stalled;
            if is_writing
                || lane
                    .acknowledging
                    .as_ref()
                    .is_some_and(|(at, _)| at == asked)
            {
                continue;
            }
            let records = self
                .context
                .host
                .api(&kinds::MEMBER, member.namespace.as_str());
            let patch = json!({"metadata": {"annotations": {names::PAUSE_ACKNOWLEDGED: asked}}});
            let name = member.name.clone();
            let task = Task::spawn(async move {
                while let Err(error) = records.merge::<Ignored>(&name, &patch).await {
                    tracing::warn!("cannot acknowledge the pause of member {name:?}: {error}");
                    tokio::time::sleep(RETRY).await;
                }
            });
            lane.acknowledging = Some((asked.to_owned(), task));
        }
    }
}
