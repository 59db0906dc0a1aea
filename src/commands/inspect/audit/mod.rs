//! `audit`: an inventory of the fleet, with what has drifted and who changed it.

mod terminal;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};

use super::diff::COULD_NOT_TELL;
use crate::{
    client::{
        Session,
        audit::{
            AuditOptions, audit,
            formats::{csv, html, markdown, outline},
            report::{Report, Verdict},
        },
    },
    commands::{Ui, apply_flags::app_name, member_flags::MemberFlags},
    manifest,
};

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
    #[arg(long, value_name = "APP", value_parser = app_name)]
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

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
    Html,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    let earlier = args.since.as_deref().map(open).transpose()?;
    let options = AuditOptions {
        namespace: args.namespace,
        app: args.app,
        clusters: args.cluster,
        owner_label: args.owner_label,
        contexts: args.members.contexts(),
    };
    let report = audit(session, &options, earlier.as_ref()).await?;
    match args.output {
        Format::Table => terminal::print(ui, &report)?,
        Format::Json => ui.document(manifest::Format::Json.value(&report)?)?,
        Format::Csv => ui.document(csv::render(&report)?)?,
        Format::Markdown => ui.document(markdown::render(&report)?)?,
        Format::Html => ui.document(html::render(&report)?)?,
    }
    if args.output != Format::Table {
        ui.note(outline::headline(&report));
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
