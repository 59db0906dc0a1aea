//! Keeping an application's remembered placement in step with a move, so that its new objects go where the others are.

use std::time::Duration;

use anyhow::Result;

use super::lock::{Lock, wait_until_free};
use crate::{
    api::{application::Application, selector::ClusterReference},
    cluster::Cluster,
    commands::ui::Ui,
};

const PATIENCE: Duration = Duration::from_secs(300);

pub async fn follow_move(
    ui: &Ui,
    host: &Cluster,
    app: &Application,
    from: &str,
    to: &str,
) -> Result<()> {
    loop {
        let mut record = wait_until_free(ui, host, app, PATIENCE).await?;
        let members = record
            .memory
            .placement
            .as_mut()
            .and_then(|it| it.clusters.as_mut());
        let Some(members) = members.filter(|all| all.iter().any(|it| it.name == from)) else {
            return Ok(());
        };
        members.retain(|it| it.name != from && it.name != to);
        members.push(ClusterReference {
            name: to.to_owned(),
        });
        if let Some(lock) = Lock::take(host, record).await? {
            return lock.release().await.map(drop);
        }
    }
}
