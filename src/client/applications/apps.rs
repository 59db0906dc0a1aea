//! `apps`: the applications, and how many of their objects are ready.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{
    api::{
        application::{Application, Record, StoredRecord},
        kinds, names,
        selector::Placement,
    },
    client::{Session, status::readiness_of},
    commands::{arguments::given, table::Table},
    manifest::Format,
};

/// List the applications
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl apps -A
  kubefedctl apps -n shop -o json")]
pub struct Args {
    /// Only this namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// All namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print for programs, in place of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    name: String,
    objects: usize,
    ready_objects: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    placement: Option<Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    applied_at: Option<Timestamp>,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let (ui, host) = (&session.ui, session.host().await?);
    let namespace =
        (!args.all_namespaces).then(|| given(&args.namespace).unwrap_or(host.default_namespace()));
    let found: Vec<StoredRecord> = host
        .api(&kinds::CONFIG_MAP, namespace)
        .labelled(names::APP)
        .list()
        .await?;
    let found = found
        .into_iter()
        .filter(|it| Application::recorded_by(&it.metadata).is_some());
    let records = found.filter_map(|it| {
        Record::read(it)
            .inspect_err(|error| ui.warn(format_args!("{error:#}")))
            .ok()
    });
    let records: Vec<_> = records.collect();
    let counts = readiness_of(session, &host, &records).await?;
    let rows = records.into_iter().zip(counts).map(
        |(Record { app, memory, .. }, (ready_objects, objects))| Row {
            namespace: app.namespace,
            name: app.name,
            objects,
            ready_objects,
            placement: memory.placement,
            applied_at: memory.applied_at,
        },
    );
    let rows: Vec<_> = rows.collect();

    if let Some(format) = args.output {
        return ui.document(format.value(&json!({"applications": rows}))?);
    }
    if rows.is_empty() {
        ui.note(namespace.map_or(
            "There is no application; `kubefedctl apply` makes one.".to_owned(),
            |name| format!("There is no application in namespace {name:?}; -A looks in all."),
        ));
        return Ok(());
    }
    let mut table = Table::new(["NAMESPACE", "NAME", "READY", "PLACEMENT", "APPLIED"]);
    for row in rows {
        table.row([
            row.namespace,
            row.name,
            format!("{}/{}", row.ready_objects, row.objects),
            row.placement.as_ref().map(describe).unwrap_or_default(),
            row.applied_at
                .map(|time| time.to_string())
                .unwrap_or_default(),
        ]);
    }
    table.print(ui)
}

/// As its flag takes it.
fn describe(placement: &Placement) -> String {
    match (&placement.clusters, &placement.cluster_selector) {
        (Some(listed), _) => Vec::from_iter(listed.iter().map(|it| it.name.as_str())).join(","),
        (None, selector) => selector
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
    }
}
