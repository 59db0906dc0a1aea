//! `get`: objects of any type, from every member.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use anyhow::{Result, bail};

use super::{
    fleet::{FleetFlags, resolve, type_and_name},
    listing::{ListFlags, Listing},
};
use crate::{client::Session, commands::arguments::given, plan::wrapping::Unresolved};

/// List objects of any type in the members, federated or not
///
/// The columns are the servers' own. A member that does not answer is named on stderr, and makes the exit code 1.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # An application's Pods in every member
  kubefedctl get pods -n shop -l app=web

  # One object, as one member has it
  kubefedctl get deployment/web -n shop --cluster eu -o yaml

  # Follow a release
  kubefedctl get deployments,pods -n shop --watch")]
pub struct Args {
    /// Types such as pods or deploy,svc; or TYPE/NAME
    #[arg(value_name = "TYPE")]
    kind: String,
    /// Only the objects with these names
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only objects with these labels, such as app=web
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Only objects with these fields, such as status.phase!=Running
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    /// Print the values of Secrets
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl Args {
    /// Each list to make: a type, and perhaps one name.
    fn wanted(&self) -> Result<Vec<(&str, Option<&str>)>> {
        if self.kind.contains('/') {
            let all = [&self.kind].into_iter().chain(&self.names);
            return all
                .map(|it| type_and_name(it, "").map(|(kind, name)| (kind, Some(name))))
                .collect();
        }
        let mut names: Vec<_> = self.names.iter().map(|it| Some(it.as_str())).collect();
        names.extend(names.is_empty().then_some(None));
        Ok(self
            .kind
            .split(',')
            .flat_map(|kind| names.iter().map(move |name| (kind, *name)))
            .collect())
    }

    fn fields(&self, name: Option<&str>) -> String {
        let escaped = |name: &str| {
            name.replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=")
        };
        let by_name = name.map(|it| format!("metadata.name={}", escaped(it)));
        Vec::from_iter(
            by_name
                .as_deref()
                .into_iter()
                .chain(given(&self.field_selector)),
        )
        .join(",")
    }
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let wanted = args.wanted()?;
    let types: Vec<_> = wanted.iter().map(|(kind, _)| *kind).collect();
    let fleet = args.fleet.open(session).await?;
    let listing = Listing::new(&fleet, &args.list, args.show_secrets);
    // By the index in `wanted`: how many objects there are, and why a member does not know the type.
    let (counts, unknown) = (RefCell::new(BTreeMap::new()), RefCell::new(BTreeMap::new()));
    let answers = fleet.ask(async |name, member| {
        let (mut sources, mut listed) = (Vec::new(), BTreeSet::new());
        for (index, kind) in resolve(member, &types).await?.into_iter().enumerate() {
            let kind = match kind {
                Err(error @ Unresolved::Unknown { .. }) => {
                    unknown.borrow_mut().insert(index, error);
                    continue;
                }
                kind => kind?,
            };
            if !listed.insert((kind.clone(), wanted[index].1)) {
                continue;
            }
            let api = member
                .api(&kind, listing.namespace())
                .labelled(given(&args.selector).unwrap_or_default());
            let mut source = listing.source(
                name,
                kind,
                api.with_fields(&args.fields(wanted[index].1)),
                None,
            );
            let count = listing.read(&mut source).await?;
            *counts.borrow_mut().entry(index).or_insert(0) += count;
            sources.push(source);
        }
        Ok(sources)
    });
    let sources = answers
        .await
        .into_iter()
        .flat_map(|(_, sources)| sources)
        .collect();
    let counts = counts.into_inner();
    if let Some((_, error)) = unknown
        .into_inner()
        .into_iter()
        .find(|(index, _)| !counts.contains_key(index))
    {
        bail!("{error} No member that answered has such a type.");
    }
    let found = listing.print(sources).await?;
    let place = listing
        .namespace()
        .map(|it| format!(" in namespace {it:?}"))
        .unwrap_or_default();
    for (index, _) in counts
        .iter()
        .filter(|(_, count)| **count == 0 && !args.list.watch)
    {
        if let (kind, Some(name)) = wanted[*index] {
            bail!("no member that answered has {kind}/{name}{place}; check the name and -n");
        }
    }
    if !found && !fleet.has_failed() && !args.list.watch {
        session.ui.note(format_args!("No member has any{place}."));
    }
    Ok(fleet.exit_code())
}
