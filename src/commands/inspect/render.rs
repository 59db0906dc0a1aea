//! `render`: what each member would get, from files.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow};
use serde_json::json;

use crate::{
    client::{
        Session,
        files::Files,
        render::{Manifests, RenderOptions, render},
    },
    commands::Ui,
    manifest::{self, Format},
};

const HELP: &str = "\
The files hold federated objects, KubeFedClusters, preferences and policies. Members that they
lack come from the host; nothing else does. Exits 1 if some copy cannot be built.

Examples:
  # Every member's manifests, with no cluster at all
  kubefedctl render -f members.yaml -f app/

  # One member's, as plain manifests
  kubefedctl render -f app/ --cluster eu > eu.yaml";

/// Print what each member would get from the objects in files
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A manifest, a folder of them, or - for stdin; repeatable
    #[arg(short, long, required = true, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Print only this member's copies, as plain manifests
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Print the values of Secrets, which are otherwise hidden
    #[arg(long)]
    show_secrets: bool,
    /// The format of the manifests
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    let files = Files::new(manifest::read(&args.filename)?)?;
    let options = RenderOptions {
        namespace: args.namespace,
        cluster: args.cluster,
        shows_secrets: args.show_secrets,
    };
    let rendering = render(session, files, &options).await?;
    for problem in &rendering.problems {
        let line = match problem.members.as_slice() {
            [] => format!("{}: {}", problem.object, problem.message),
            members => format!(
                "{} in {}: {}",
                problem.object,
                members.join(", "),
                problem.message
            ),
        };
        if problem.is_fatal {
            ui.error(&anyhow!(line));
        } else {
            ui.warn(line);
        }
    }
    let code = if rendering.is_whole() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    };
    let members = rendering.members;
    ui.document(match args.output {
        format if options.cluster.is_some() => {
            format.objects(members.into_iter().flat_map(|member| member.objects))?
        }
        Format::Json => Format::Json.value(&json!({"clusters": members}))?,
        Format::Yaml => commented(members)?,
    })?;
    if rendering.hides_values {
        ui.note("The values of Secrets are hidden, so a server would refuse them; --show-secrets prints them.");
    }
    Ok(code)
}

/// YAML documents, each under a comment that names its member.
fn commented(members: Vec<Manifests>) -> Result<String> {
    let mut text = String::new();
    for Manifests { name, objects } in members {
        let start = format!("---\n# cluster: {name}\n");
        for object in objects {
            text += &Format::Yaml.objects([object])?.replacen("---\n", &start, 1);
        }
    }
    Ok(text)
}
