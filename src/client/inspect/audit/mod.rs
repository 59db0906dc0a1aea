//! `audit`: an inventory of the fleet, with what has drifted and who changed it.

mod findings;
mod fleet;
mod formats;
mod owners;
mod report;
mod since;
mod unused;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};

use crate::client::{Session, types::application::require_record};
use crate::{
    client::{
        host,
        inspect::{
            COULD_NOT_TELL,
            compare::{Extras, compare},
            sightings,
        },
        selection::Selection,
    },
    commands::member_flags::MemberFlags,
};
use formats::Format;
use owners::Owners;
use report::{FORMAT_VERSION, Report, Tally, Verdict};

const AFTER_HELP: &str = "\
Exit codes:
  0  nothing differs
  1  a copy is drifted, missing, stray or conflicting, or an object cannot be placed
  2  something could not be checked

Examples:
  # What runs where, and what has drifted
  kubefedctl audit

  # A page to hand to another team
  kubefedctl audit --owner-label team -o html > audit.html

  # Keep a report, and later see what has changed
  kubefedctl audit -o json > monday.json
  kubefedctl audit --since monday.json";

/// List what runs in each member, what has drifted, and who changed it
///
/// It changes nothing, and needs no running controller. No format shows a Secret's value.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Audit one namespace, in place of all
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Audit one application, which is in -n or else the context's namespace
    #[arg(long, value_name = "APP", value_parser = crate::commands::apply_flags::app_name)]
    app: Option<String>,
    /// Audit only this member; repeatable
    #[arg(long, value_name = "MEMBER")]
    cluster: Vec<String>,
    /// Group objects by this label, falling back to their namespace's, and list those that have none
    #[arg(long, value_name = "KEY")]
    owner_label: Option<String>,
    /// Also show what has changed since this report from `-o json`
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
    /// The format of the report
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t)]
    output: Format,
    #[command(flatten)]
    members: MemberFlags,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let earlier = args.since.as_deref().map(open).transpose()?;
    let mut report = observe(&args, session).await?;
    if let Some(earlier) = earlier {
        if earlier
            .host
            .id
            .as_ref()
            .zip(report.host.id.as_ref())
            .is_some_and(|(then, now)| then != now)
        {
            session.ui.warn(format!(
                "the earlier report is of another host, then called {:?}",
                earlier.host.name
            ));
        }
        ensure!(
            earlier.app == report.app,
            "the earlier report is of other objects; give both audits the same --app"
        );
        report.since = Some(since::compare(&earlier, &report));
    }
    args.output.print(&report, &session.ui)?;
    if args.output != Format::Table {
        session.ui.note(formats::headline(&report));
    }
    Ok(ExitCode::from(match report.verdict() {
        Verdict::Clean => 0,
        Verdict::Differs => 1,
        Verdict::Incomplete => COULD_NOT_TELL,
    }))
}

fn open(path: &Path) -> Result<Report> {
    let read = || Report::from_json(&fs::read_to_string(path)?);
    read().with_context(|| format!("cannot compare with {}", path.display()))
}

async fn observe(args: &Args, session: &Session) -> Result<Report> {
    let reading = session.ui.progress("Reading the host", None);
    let host = session.host().await?;
    let selection = match &args.app {
        Some(name) => {
            let record = require_record(&host, args.namespace.as_deref(), name).await?;
            Selection::of_app(record, &session.federated_types(&host).await?)
        }
        None => Selection {
            namespace: args.namespace.clone(),
            ..Selection::default()
        },
    };
    let snapshot = host::load_with_versions(session, &host, selection.namespace.as_deref()).await?;
    let owners = Owners::read(args.owner_label.as_deref(), &host, &snapshot, &session.ui).await?;
    let members = args
        .members
        .contexts()
        .connect(session, &host, &snapshot)
        .await?;
    let mut plans = sightings::plans(&snapshot, &members).await;
    plans.retain(|it| selection.has(it.kind, &it.object.metadata));
    drop(reading);

    let members = members.only(&snapshot, &args.cluster)?;
    let (comparison, about_host, about_members, (unused_claims, silent)) = futures::join!(
        compare(
            &session.ui,
            &snapshot,
            &plans,
            &members,
            Extras {
                strays: args.app.is_none(),
                unmanaged: args.app.is_none(),
                runs: true
            }
        ),
        fleet::host(&host),
        fleet::members(&snapshot, &members),
        unused::claims(&snapshot, &plans, &members),
    );
    let (mut objects, unmanaged) = findings::inventory(&plans, comparison.findings, &owners);
    objects.retain(|it| args.cluster.is_empty() || !it.copies.is_empty());
    Ok(Report {
        format_version: FORMAT_VERSION,
        generated_at: snapshot.taken,
        generated_by: concat!("kubefedctl ", env!("CARGO_PKG_VERSION")).to_owned(),
        host: about_host,
        namespace: snapshot.namespace.clone(),
        app: selection
            .app
            .map(|it| format!("{}/{}", it.app.namespace, it.app.name)),
        owner_label: args.owner_label.clone(),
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
        clusters: args.cluster.clone(),
        not_looked_at: Some(not_looked_at(args, &silent)),
    })
}

/// `silent` are the members whose claims could not be read.
fn not_looked_at(args: &Args, silent: &[String]) -> String {
    let narrowed = [
        (args.app.is_some(), "other applications"),
        (
            args.app.is_none() && args.namespace.is_some(),
            "other namespaces",
        ),
        (!args.cluster.is_empty(), "other members"),
    ];
    let mut all: Vec<_> = narrowed
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, words)| words.to_owned())
        .collect();
    all.extend((!silent.is_empty()).then(|| format!("the claims in {}", silent.join(" and "))));
    all.push("types that are not enabled, namespaces that are not federated, and the contents of volumes".to_owned());
    format!("Not looked at: {}.", all.join(", "))
}
