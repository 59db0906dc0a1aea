//! `explain`: why an object is where it is, and as it is.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    client::{
        Session,
        explain::{EditedValue, Explanation, InMember, Presence, explain, explain_apply},
        selection::Query,
    },
    commands::{
        Ui,
        apply_flags::app_name,
        input_flags::{InputFlags, PreviewFlags},
        member_flags::MemberFlags,
        table::{Table, heading, paragraph},
    },
};

const HELP: &str = "\
Examples:
  # Why is there no copy in one member, and who set that image?
  kubefedctl explain deployment web -n shop

  # The same before it is applied
  kubefedctl explain deployment web -n shop --app shop -k base --for eu:overlays/eu";

/// Say why an object is in or out of each member, and what shaped its copies
#[derive(clap::Args)]
#[command(after_help = HELP, mut_group("input", |input| input.requires("app")))]
pub struct Args {
    /// A type, such as deploy or federateddeployments
    #[arg(value_name = "TYPE")]
    kind: String,
    /// The federated object
    name: String,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    members: MemberFlags,
    /// Explain it as it would be after `kubefedctl apply` of this application, with the same arguments
    #[arg(long, value_name = "APP", value_parser = app_name, requires = "input")]
    app: Option<String>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten, next_help_heading = "Options of the command to preview")]
    preview: PreviewFlags,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    let query = Query {
        kind: Some(args.kind),
        name: Some(args.name),
        namespace: args.namespace,
        app: args.app,
        ..Query::default()
    };
    let contexts = args.members.contexts();
    let explanation = if args.input.is_given() {
        let proposal = args
            .input
            .propose(session, ui, &args.preview.apply, contexts.clone())
            .await?;
        explain_apply(session, query, proposal, &contexts).await?
    } else {
        args.preview.refuse()?;
        explain(session, query, &contexts).await?
    };
    for sentence in introduction(&explanation) {
        paragraph(ui, &sentence)?;
    }
    let mut members = Table::new(["MEMBER", "COPY", "REPLICAS", "WHY"]);
    let mut fields = Table::new(["MEMBER", "FIELD", "SET BY"]);
    for member in &explanation.members {
        members.row(member_row(member));
        for edit in &member.edits {
            let value = match &edit.value {
                EditedValue::Set(value) => &format!("= {value}"),
                EditedValue::Removed => "(removed)",
                EditedValue::Overridden => "(overridden below)",
                EditedValue::ListItem => "(an item of the list)",
            };
            fields.row([
                &member.name,
                &format!("{} {value}", edit.path),
                &edit.set_by,
            ]);
        }
    }
    ui.result("")?;
    members.print(ui)?;
    if !explanation.scheduling.is_empty() {
        heading(ui, "Scheduling")?;
        explanation
            .scheduling
            .iter()
            .try_for_each(|step| paragraph(ui, step))?;
    }
    if !fields.is_empty() {
        heading(ui, "Fields that differ from the template")?;
        fields.print(ui)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn introduction(explanation: &Explanation) -> Vec<String> {
    let mut sentences = vec![format!(
        "{} is placed by {}.",
        explanation.title, explanation.placed_by
    )];
    sentences.extend(
        explanation
            .remarks
            .iter()
            .map(|remark| format!("Note: {remark}")),
    );
    if let Some(wave) = &explanation.wave {
        sentences.push(format!(
            "It is in wave {} of the application {}.",
            wave.number, wave.app
        ));
    }
    if let Some(rollout) = &explanation.rollout {
        let at_rest = format!("Its changes roll out in stages, under {}.", rollout.policy);
        sentences.push(rollout.progress.clone().unwrap_or(at_rest));
    }
    for state in &explanation.standbys {
        sentences.extend(state.copies.iter().map(|copy| {
            format!(
                "It has a standby in {}, under StandbyPolicy/{}. The copy there is {copy}.",
                state.standby, state.policy
            )
        }));
        sentences.extend(state.remarks().map(|remark| format!("Note: {remark}")));
    }
    if let Some(failures) = &explanation.failures {
        sentences.push(format!("It has failed in {failures}"));
    }
    for (verdict, rule) in [
        ("is ready", &explanation.ready_rule),
        ("has failed", &explanation.failed_rule),
    ] {
        if !rule.is_empty() {
            sentences.push(format!("A copy {verdict} when {rule}"));
        }
    }
    sentences
}

fn member_row(member: &InMember) -> [String; 4] {
    let presence = match member.presence {
        Presence::Wanted => "yes",
        Presence::WaitsForData => "waiting",
        Presence::CannotBeBuilt => "fails",
        Presence::Kept => "kept",
        Presence::Leaving => "leaving",
        Presence::Absent => "no",
    };
    let mut why = member.reasons.clone();
    why.extend(member.variant.iter().map(|name| format!("variant: {name}")));
    why.extend(
        member
            .obstacle
            .iter()
            .map(|obstacle| format!("but: {}", obstacle.message)),
    );
    why.extend(member.left_behind.iter().map(ToString::to_string));
    why.extend(
        member
            .handed_over
            .iter()
            .map(|path| format!("{path} is left to the member")),
    );
    let replicas = member
        .replicas
        .map(|count| count.to_string())
        .unwrap_or_default();
    [
        member.name.clone(),
        presence.to_owned(),
        replicas,
        why.join("\n"),
    ]
}
