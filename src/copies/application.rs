//! Keeping an application's remembered placement in step with a move, so that its new objects go where the others are.

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;

use crate::{
    api::{
        application::{Application, Record},
        clock, kinds,
    },
    cluster::{Cluster, Ignored},
    plan::{data::relocation::Relocation, preview::Planned},
};

/// A command that holds the record renews its lock many times within this.
const LOCK_LAPSES: SignedDuration = SignedDuration::from_secs(30);

/// It fails while an `apply` is writing the application, and can be repeated. One that is about to write finds the
/// record changed, and plans again.
pub async fn follow_move(
    host: &Cluster,
    app: &Application,
    relocation: &Relocation,
    plans: &[Planned<'_>],
) -> Result<()> {
    let records = host.api(&kinds::CONFIG_MAP, app.namespace.as_str());
    let stored = records.get(&app.record_name()).await;
    let Some(stored) = stored.with_context(|| format!("cannot read the record of {app}"))? else {
        return Ok(());
    };
    let mut record = Record::read(stored)?;
    let parts = plans.iter();
    let parts = Vec::from_iter(parts.filter(|planned| app.owns(&planned.object.metadata)));
    let remembered = record.memory.placement.as_ref();
    let Some(placement) = relocation.remembered_after(remembered, &parts) else {
        return Ok(());
    };
    let is_free = |since| clock::now().duration_since(since).abs() > LOCK_LAPSES;
    ensure!(
        record.locked_at.is_none_or(is_free),
        "another command is writing {app}"
    );
    record.memory.placement = Some(placement);
    let written = records
        .replace::<Ignored>(&app.record_name(), &record.to_config_map())
        .await;
    written
        .map(drop)
        .with_context(|| format!("cannot write the record of {app}"))
}
