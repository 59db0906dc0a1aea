//! What is wrong, which the overview says first: members that are down, workloads that lack replicas, and then the rest.

use anyhow::Result;
use jiff::Timestamp;

use super::{fraction, objects::Summary};
use crate::{
    api::clock,
    commands::{
        table::{Table, heading, paragraph},
        ui::Ui,
    },
};

/// Beyond this, a table is cut short.
const MOST_ROWS: usize = 50;

pub struct Outage<'a> {
    pub member: &'a str,
    pub since: Option<Timestamp>,
    pub cause: &'a str,
}

/// `unread` names what could not be looked at.
pub fn print(ui: &Ui, outages: &[Outage], attention: &[Summary], unread: &[String]) -> Result<()> {
    for Outage {
        member,
        since,
        cause,
    } in outages
    {
        let since = since
            .map(|it| format!(" since {} ({})", it.strftime("%F %R UTC"), age(it)))
            .unwrap_or_default();
        let waiting = attention
            .iter()
            .filter(|it| it.spread.flagged.iter().any(|it| it == member))
            .count();
        let waiting = if waiting > 0 {
            format!(", and {waiting} object(s) wait for it")
        } else {
            String::new()
        };
        paragraph(
            ui,
            &format!("Member {member} is down{since}{waiting}: {cause}"),
        )?;
    }
    let is_down = |member: &String| outages.iter().any(|it| it.member == member);
    let (short, rest): (Vec<_>, Vec<_>) =
        attention.iter().partition(|it| lacks_replicas(it, is_down));
    let rest: Vec<_> = rest
        .into_iter()
        .filter(|it| !only_waits(it, is_down))
        .collect();
    section(ui, "Short of replicas", &short)?;
    section(ui, "Needs attention", &rest)?;
    let other = if outages.is_empty() { "" } else { "other " };
    match (short.first().or(rest.first()), unread) {
        (_, [_, ..]) => paragraph(
            ui,
            &format!(
                "Unknown, since they could not be read: {}.",
                unread.join(", ")
            ),
        ),
        (None, []) => ui.result(format_args!("No {other}object needs attention.")),
        (Some(_), []) => Ok(()),
    }?;
    if let Some(first) = short.first() {
        ui.note(format_args!(
            "Look closer: kubefedctl status {} {} -n {}",
            first.kind.to_lowercase(),
            first.name,
            first.namespace
        ));
    }
    Ok(())
}

/// A whole copy in a member that is down is no lack while others serve. A share of divided replicas is.
fn lacks_replicas(object: &Summary, is_down: impl Fn(&String) -> bool) -> bool {
    let spread = &object.spread;
    let has_lost_some =
        spread.has_pods && spread.flagged.iter().any(is_down) && object.members_down.is_empty();
    !object.ready && (object.ready_replicas < object.replicas || has_lost_some)
}

/// Whether members that are down are all that is wrong with it.
fn only_waits(object: &Summary, is_down: impl Fn(&String) -> bool) -> bool {
    let spread = &object.spread;
    let others_are_well = object.ready || !object.members_down.is_empty() || !spread.has_others;
    !spread.flagged.is_empty() && spread.flagged.iter().all(is_down) && others_are_well
}

fn section(ui: &Ui, title: &str, objects: &[&Summary]) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    heading(ui, title)?;
    let mut table = Table::new(["KIND", "OBJECT", "READY", "CAUSE"]);
    for it in objects.iter().take(MOST_ROWS) {
        table.row([
            &it.kind,
            &it.key().to_string(),
            &fraction(it.ready_replicas, it.replicas),
            it.cause(),
        ]);
    }
    table.print(ui)?;
    match objects.len().saturating_sub(MOST_ROWS) {
        0 => Ok(()),
        more => paragraph(
            ui,
            &format!("And {more} more; narrow with -n, -l or a TYPE, or see all with -o json."),
        ),
    }
}

fn age(since: Timestamp) -> String {
    let age = clock::now()
        .duration_since(since)
        .try_into()
        .unwrap_or_default();
    indicatif::HumanDuration(age).to_string()
}
