//! Help, and mistakes in the command line.

use anyhow::{Result, anyhow, bail};
use clap::{ArgMatches, Args, Command, error::ErrorKind, parser::ValueSource};

use super::{CommonFlags, PROGRAM, Ui, arguments::Arguments};

fn common_flags() -> Command {
    CommonFlags::augment_args(Command::new(PROGRAM))
}

/// For a command that talks to no cluster. A global flag cannot be taken away, only hidden and then refused.
pub fn hide_common_flags(command: Command) -> Command {
    command.args(
        common_flags()
            .get_arguments()
            .map(|flag| flag.clone().hide(true)),
    )
}

/// The parsed arguments; `None` if help was what they called for.
pub fn parse(mut root: Command, arguments: &Arguments, ui: &Ui) -> Result<Option<ArgMatches>> {
    arguments
        .warnings
        .iter()
        .for_each(|warning| ui.warn(warning));
    if let Some(mistake) = &arguments.mistake {
        bail!("{mistake}");
    }
    let parsed =
        root.try_get_matches_from_mut([PROGRAM.into()].into_iter().chain(arguments.words()));
    let command = arguments.path.iter().fold(&root, |command, name| {
        command.find_subcommand(name).unwrap_or(command)
    });
    let error = match parsed {
        Ok(matches) => {
            return refuse_hidden_common_flags(command, &matches).map(|()| Some(matches));
        }
        Err(error) => error,
    };
    let text = error.render().to_string();
    let text = text.trim_start_matches("error: ").trim_end();
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => ui.help(&error.render())?,
        ErrorKind::MissingSubcommand | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            if command.has_subcommands() =>
        {
            ui.help(&command.clone().render_help())?
        }
        // KubeFed exits 0 here.
        ErrorKind::InvalidSubcommand if command.get_name() == "orphaning-deletion" => {
            ui.warn(format_args!(
                "{}; nothing was done",
                text.lines().next().unwrap_or_default()
            ));
            ui.help(&command.clone().render_help())?
        }
        _ => return Err(anyhow!("{text}")),
    }
    Ok(None)
}

fn refuse_hidden_common_flags(command: &Command, matches: &ArgMatches) -> Result<()> {
    for flag in common_flags().get_arguments() {
        let is_hidden = command
            .get_arguments()
            .any(|own| own.get_id() == flag.get_id() && own.is_hide_set());
        if is_hidden
            && matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        {
            bail!(
                "{} takes no --{}; leave it out",
                command.get_name(),
                flag.get_long().unwrap_or_default()
            );
        }
    }
    Ok(())
}
