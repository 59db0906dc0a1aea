//! The commands grouped by job, for `--help`. clap has only one heading for them all.

use anstyle::Style;
use clap::Command;

const JOBS: [(&str, &[&str]); 7] = [
    ("Set up", &["demo", "init", "join", "unjoin", "uninstall"]),
    (
        "Ship applications",
        &["apply", "diff", "rollout", "apps", "delete"],
    ),
    (
        "See what runs",
        &[
            "status", "get", "logs", "events", "exec", "explain", "audit",
        ],
    ),
    (
        "Look after members",
        &[
            "pause", "resume", "confirm", "cordon", "uncordon", "drain", "move", "failover",
        ],
    ),
    (
        "Look after the host",
        &["controller", "backup", "restore", "migrate"],
    ),
    (
        "Work with single types and objects",
        &[
            "enable",
            "disable",
            "federate",
            "render",
            "orphaning-deletion",
        ],
    ),
    ("Other", &["completion", "version"]),
];

pub fn group_in_help(root: Command) -> Command {
    let groups: String = JOBS
        .iter()
        .map(|(job, names)| group(&root, job, names))
        .collect();
    let bold = Style::new().bold();
    root.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}{bold}Options:{bold:#}\n{{options}}{{after-help}}"
    ))
}

/// Has clap lay out the commands of one job, so that they wrap as all help does.
fn group(root: &Command, job: &str, names: &[&str]) -> String {
    let commands = names.iter().filter_map(|name| root.find_subcommand(name));
    let lines = commands.zip(0..).map(|(command, place)| {
        let about = command.get_about().cloned().unwrap_or_default();
        Command::new(command.get_name().to_owned())
            .about(about)
            .display_order(place)
    });
    let mut group = Command::new("")
        .subcommands(lines)
        .disable_help_subcommand(true)
        .help_template("{subcommands}");
    let bold = Style::new().bold();
    format!("{bold}{job}:{bold:#}\n{}\n", group.render_help().ansi())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_belongs_to_one_job() {
        let root = crate::commands::tree();
        let shown = root
            .get_subcommands()
            .filter(|command| !command.is_hide_set());
        let mut commands: Vec<_> = shown.map(Command::get_name).collect();
        let mut grouped: Vec<_> = JOBS.iter().flat_map(|(_, names)| *names).copied().collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}
