//! Making a report: the host is read, and every member compared with it.

use anyhow::{Result, ensure};

use super::{
    clusters, findings,
    owners::Owners,
    report::{FORMAT_VERSION, Report, Tally},
    since, unused,
};
use crate::client::{
    Session,
    applications::record::require_record,
    compare::{Extras, compare},
    host,
    members::MemberContexts,
    selection::Selection,
    standbys, usage,
};

/// What to audit. By default that is everything.
#[derive(Clone, Default)]
pub struct AuditOptions {
    pub namespace: Option<String>,
    /// An application in that namespace, or else in the context's.
    pub app: Option<String>,
    pub clusters: Vec<String>,
    /// The label that says whose an object is.
    pub owner_label: Option<String>,
    pub contexts: MemberContexts,
}

/// With an earlier report, the new one also says what has changed since.
pub async fn audit(
    session: &Session,
    options: &AuditOptions,
    earlier: Option<&Report>,
) -> Result<Report> {
    let mut report = Box::pin(observe(session, options)).await?;
    let Some(earlier) = earlier else {
        return Ok(report);
    };
    if let (Some(then), Some(now)) = (&earlier.host.id, &report.host.id)
        && then != now
    {
        session.warn(format!(
            "the earlier report is of another host, then called {:?}",
            earlier.host.name
        ));
    }
    ensure!(
        earlier.app == report.app,
        "the earlier report is of other objects; give both audits the same --app"
    );
    report.since = Some(since::compare(earlier, &report));
    Ok(report)
}

async fn observe(session: &Session, options: &AuditOptions) -> Result<Report> {
    let reading = session.progress("Reading the host", None);
    let host = session.host().await?;
    let selection = match &options.app {
        Some(name) => {
            let record = require_record(&host, options.namespace.as_deref(), name).await?;
            Selection::of_app(record, &session.federated_types(&host).await?)
        }
        None => Selection {
            namespace: options.namespace.clone(),
            ..Selection::default()
        },
    };
    let snapshot = host::load_with_versions(session, &host, selection.namespace.as_deref()).await?;
    let owners = Owners::read(session, &host, &snapshot, options.owner_label.as_deref()).await?;
    let members = options.contexts.connect(session, &host, &snapshot).await?;
    let mut plans = usage::plans(&snapshot, &members).await;
    plans.retain(|planned| selection.has(planned.kind, &planned.object.metadata));
    let mut standbys = standbys::read(session, &host, snapshot.namespace.as_deref()).await?;
    if options.app.is_some() {
        standbys = standbys::of_plans(standbys, &plans);
    }
    if !options.clusters.is_empty() {
        let is_audited = |member: &String| options.clusters.contains(member);
        standbys.retain(|state| is_audited(&state.source) || is_audited(&state.standby));
    }
    drop(reading);

    let members = members.only(&snapshot, &options.clusters)?;
    let extras = Extras {
        ownerless: options.app.is_none(),
        runs: true,
    };
    let (comparison, about_host, about_members, claims) = futures::join!(
        compare(session, &snapshot, &plans, &members, extras),
        clusters::host(&host),
        clusters::members(&members, snapshot.taken),
        unused::claims(&snapshot, &plans, &members),
    );
    let (mut objects, unmanaged) = findings::inventory(&plans, comparison.findings, &owners);
    let mut unused_claims = claims.unused;
    unused_claims.retain(|claim| !unused::is_of_a_standby(claim, &plans, &standbys));
    objects.retain(|object| options.clusters.is_empty() || !object.copies.is_empty());
    Ok(Report {
        format_version: FORMAT_VERSION,
        generated_at: snapshot.taken,
        generated_by: concat!("kubefedctl ", env!("CARGO_PKG_VERSION")).to_owned(),
        host: about_host,
        namespace: snapshot.namespace.clone(),
        app: selection
            .app
            .map(|record| format!("{}/{}", record.app.namespace, record.app.name)),
        owner_label: options.owner_label.clone(),
        summary: Tally::of(objects.iter().flat_map(|object| object.copies.values())),
        members: about_members,
        objects,
        unmanaged,
        gaps: comparison
            .gaps
            .into_iter()
            .map(|gap| findings::gap(&snapshot, gap))
            .collect(),
        since: None,
        unused_claims,
        standbys,
        clusters: options.clusters.clone(),
        not_looked_at: Some(not_looked_at(options, &claims.silent_members)),
    })
}

fn not_looked_at(options: &AuditOptions, silent_members: &[String]) -> String {
    let claims = format!("the claims in {}", silent_members.join(" and "));
    let mut left_out = Vec::new();
    if options.app.is_some() {
        left_out.push("other applications");
    } else if options.namespace.is_some() {
        left_out.push("other namespaces");
    }
    if !options.clusters.is_empty() {
        left_out.push("other members");
    }
    if !silent_members.is_empty() {
        left_out.push(&claims);
    }
    left_out.push("types that are not enabled, namespaces that are not federated, and the contents of volumes");
    format!("Not looked at: {}.", left_out.join(", "))
}
