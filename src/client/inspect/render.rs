//! `render`: what each member would get, from files.

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{
    inspect::files::{Files, Input, put_member, put_types},
    members::require_member,
};
use crate::{
    api::{kinds, member::Member, type_config::FederatedType},
    client::Session,
    commands::Ui,
    manifest::Format,
    plan::{
        Wanted,
        preview::{Goal, Planned, Sightings, Snapshot, masked, unknown_fields},
    },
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

#[derive(Serialize)]
struct Rendered<'a> {
    name: &'a str,
    objects: Vec<Value>,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let ui = &session.ui;
    let (snapshot, input) = load(&args, session).await?;
    let plans = snapshot.plans(&Sightings::default());
    input.warn(ui, &snapshot, &plans);
    let members = snapshot.members.iter().map(|member| &**member);
    let members: Vec<_> = members
        .filter(|it| {
            args.cluster
                .as_ref()
                .is_none_or(|name| *name == it.metadata.name)
        })
        .collect();
    let mut rendered: Vec<_> = members
        .iter()
        .map(|it| Rendered {
            name: &it.metadata.name,
            objects: Vec::new(),
        })
        .collect();
    let (mut failed, mut hid_values) = (false, false);
    for planned in &plans {
        let (copies, is_whole) = copies(ui, &input.locate(planned), planned, &members);
        failed |= !is_whole;
        for (member, wanted) in rendered
            .iter_mut()
            .zip(copies)
            .filter_map(|(member, copy)| Some((member, copy?)))
        {
            let hide = wanted.resource.is(&kinds::SECRET) && !args.show_secrets;
            hid_values |= hide;
            member.objects.push(if hide {
                without_values(&wanted)
            } else {
                wanted.object
            });
        }
    }
    ui.document(text(&args, rendered)?)?;
    if hid_values {
        ui.note("The values of Secrets are hidden, so a server would refuse them; --show-secrets prints them.");
    }
    Ok(if failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

async fn load(args: &Args, session: &Session) -> Result<(Snapshot, Input)> {
    let files = Files::read(&args.filename)?;
    let system_namespace = session.system_namespace();
    let mut snapshot = Snapshot {
        system_namespace: system_namespace.into(),
        taken: crate::api::now(),
        partial: true,
        ..Snapshot::default()
    };
    let mut types = Vec::new();
    let asks_host = !files.has_members();
    if asks_host {
        types = add_hosts_members(session, &mut snapshot)
            .await
            .context("the files have no KubeFedCluster, and the host's cannot be read")?;
    }
    types.extend(files.configured_types()?);
    files.infer_types(&mut types);
    let input = files.sort(&session.ui, &types, &args.namespace, system_namespace)?;
    put_types(
        &mut snapshot,
        types
            .into_iter()
            .map(|kind| FederatedType {
                enabled: true,
                ..kind
            })
            .collect(),
    );
    input.put_into(&mut snapshot)?;

    let is_missing = |name: &String| snapshot.member(name).is_none();
    let names_others = || {
        snapshot
            .plans(&Sightings::default())
            .iter()
            .any(|it| it.named_members().iter().any(is_missing))
    };
    if !asks_host
        && (args.cluster.iter().any(is_missing)
            || session.options.host_context.is_some()
            || names_others())
        && let Err(error) = add_hosts_members(session, &mut snapshot).await
    {
        session.ui.warn(format_args!(
            "only the members in the files are known: {error:#}"
        ));
    }
    ensure!(
        !snapshot.members.is_empty(),
        "there are no members; add KubeFedClusters to the files, or run `kubefedctl join`"
    );
    args.cluster
        .iter()
        .try_for_each(|name| require_member(&snapshot, name))?;
    Ok((snapshot, input))
}

/// Adds those that the snapshot lacks, and returns the host's types.
async fn add_hosts_members(
    session: &Session,
    snapshot: &mut Snapshot,
) -> Result<Vec<FederatedType>> {
    let host = session.host().await?;
    session.config(&host).await?;
    for member in session.members(&host).await? {
        if snapshot.member(&member.metadata.name).is_none() {
            put_member(snapshot, member)?;
        }
    }
    session.federated_types(&host).await
}

/// Each member's copy, and whether all could be built. What is wrong is said once, however many members it is about.
fn copies(
    ui: &Ui,
    title: &str,
    planned: &Planned,
    members: &[&Member],
) -> (Vec<Option<Wanted>>, bool) {
    let (mut errors, mut warnings) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    let copy = |member: &&'_ Member| {
        let name = member.metadata.name.clone();
        let error = match planned.goal(member) {
            Goal::Copy(wanted) => match unknown_fields(&wanted) {
                Ok(paths) => {
                    for path in paths {
                        let warning = format!(
                            "a {} has no field {path}, so a member may drop it",
                            wanted.resource.kind
                        );
                        warnings.entry(warning).or_default().push(name.clone());
                    }
                    return Some(wanted);
                }
                Err(error) => format!(
                    "not a valid {}: {}",
                    wanted.resource.kind,
                    wanted.redact(&error.to_string())
                ),
            },
            Goal::Fail(cause) => planned.doubt.clone().unwrap_or(cause),
            _ => return None,
        };
        errors.entry(error).or_default().push(name);
        None
    };
    let copies = members.iter().map(copy).collect();
    if let Some(doubt) = planned.doubt.as_ref().filter(|_| errors.is_empty()) {
        ui.warn(format_args!("{title}: the result may differ: {doubt}"));
    }
    warnings.iter().for_each(|(text, members)| {
        ui.warn(format_args!("{title} in {}: {text}", members.join(", ")))
    });
    errors.iter().for_each(|(text, members)| {
        ui.error(&anyhow!("{title} in {}: {text}", members.join(", ")))
    });
    (copies, errors.is_empty())
}

/// The marks go under `data`, where they are not valid: applied by mistake, they cannot replace the real values.
fn without_values(secret: &Wanted) -> Value {
    let mut secret = masked(&secret.resource, &secret.object);
    if let Some(texts) = secret
        .as_object_mut()
        .and_then(|fields| fields.remove("stringData"))
    {
        json_patch::merge(&mut secret, &json!({"data": texts}));
    }
    secret
}

fn text(args: &Args, rendered: Vec<Rendered>) -> Result<String> {
    match (&args.cluster, args.output) {
        (Some(_), format) => format.objects(rendered.into_iter().flat_map(|member| member.objects)),
        (None, Format::Json) => Format::Json.value(&json!({"clusters": rendered})),
        (None, Format::Yaml) => {
            let mut text = String::new();
            for Rendered { name, objects } in rendered {
                for object in objects {
                    text += &Format::Yaml.objects([object])?.replacen(
                        "---\n",
                        &format!("---\n# cluster: {name}\n"),
                        1,
                    );
                }
            }
            Ok(text)
        }
    }
}
