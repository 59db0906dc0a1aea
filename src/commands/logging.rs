//! Log flags, and the log.

use std::{fmt, fs::File, io, path::Path};

use anyhow::{Context, Result};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    filter::Targets,
    fmt::{
        FmtContext, FormatEvent, FormatFields, FormattedFields,
        format::Writer,
        writer::{BoxMakeWriter, MakeWriterExt},
    },
    prelude::*,
    registry::LookupSpan,
};

use super::ui::{Ui, printable};
use crate::api::duration::GoDuration;

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Flags {
    /// How much to log: 2 narrates each step, 6 adds each request
    #[arg(
        short = 'v',
        long = "v",
        global = true,
        default_value_t = 0,
        value_name = "LEVEL"
    )]
    verbosity: i32,
    /// The form of log lines
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    #[arg(long, global = true, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    logtostderr: Option<bool>,
    #[arg(long, global = true, hide = true)]
    alsologtostderr: bool,
    #[arg(long, global = true, hide = true, default_value = "2", value_parser = severity)]
    stderrthreshold: Level,
    #[arg(long, global = true, hide = true, default_value = "")]
    log_file: String,
    #[arg(long, global = true, hide = true, default_value = "")]
    log_dir: String,
    #[arg(long, global = true, hide = true)]
    skip_headers: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// KubeFed's other logging flags, which tune parts of its logger that ours does not have.
pub fn without_effect() -> impl Iterator<Item = clap::Arg> {
    let flag = |name: &'static str| clap::Arg::new(name).long(name).global(true).hide(true);
    let switches = ["add-dir-header", "one-output", "skip-log-headers"];
    switches
        .map(|name| flag(name).action(clap::ArgAction::SetTrue))
        .into_iter()
        .chain([
            flag("vmodule"),
            flag("log-backtrace-at"),
            flag("log-file-max-size").value_parser(clap::value_parser!(u64)),
            flag("log-flush-frequency").value_parser(clap::value_parser!(GoDuration)),
        ])
}

fn severity(text: &str) -> Result<Level, &'static str> {
    match text.to_uppercase().as_str() {
        "0" | "INFO" => Ok(Level::TRACE),
        "1" | "WARNING" => Ok(Level::WARN),
        "2" | "ERROR" | "3" | "FATAL" => Ok(Level::ERROR),
        _ => Err("use INFO, WARNING, ERROR or FATAL"),
    }
}

impl Flags {
    pub fn install(&self, ui: &Ui) -> Result<()> {
        let level = match self.verbosity {
            ..2 => Level::INFO,
            2..6 => Level::DEBUG,
            _ => Level::TRACE,
        };
        // Only our own lines: the libraries log whole bodies, Secrets included.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let lines = tracing_subscriber::fmt::layer().with_writer(self.destination(ui)?);
        let lines = lines.with_ansi(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines
                .event_format(Line {
                    header: !self.skip_headers,
                })
                .boxed(),
            Format::Json => lines
                .json()
                .flatten_event(true)
                .with_target(false)
                .with_span_list(false)
                .boxed(),
        };
        tracing_subscriber::registry()
            .with(lines.with_filter(ours))
            .init();
        Ok(())
    }

    /// As in KubeFed, a file is used only with `--logtostderr=false`.
    fn destination(&self, ui: &Ui) -> Result<BoxMakeWriter> {
        let ui = ui.clone();
        let stderr = move || Stderr(ui.clone());
        let path = match (
            self.logtostderr,
            self.log_file.as_str(),
            self.log_dir.as_str(),
        ) {
            (None | Some(true), ..) | (_, "", "") => return Ok(BoxMakeWriter::new(stderr)),
            (_, "", folder) => Path::new(folder).join("kubefedctl.log"),
            (_, file, _) => file.into(),
        };
        let file = File::options().create(true).append(true).open(&path);
        let file = file.with_context(|| format!("cannot open the log {path:?}"))?;
        let shown = if self.alsologtostderr {
            Level::TRACE
        } else {
            self.stderrthreshold
        };
        Ok(BoxMakeWriter::new(stderr.with_max_level(shown).and(file)))
    }
}

struct Stderr(Ui);

impl io::Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.log(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Kubernetes' own form, which log collectors know: `I1225 11:19:25.454735 412 join.rs:39] text`, in UTC.
struct Line {
    header: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for Line
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let origin = event.metadata();
        if self.header {
            let severity = match *origin.level() {
                Level::ERROR => 'E',
                Level::WARN => 'W',
                _ => 'I',
            };
            let time = jiff::Timestamp::now().strftime("%m%d %H:%M:%S%.6f");
            let file = origin
                .file()
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or_default();
            write!(
                line,
                "{severity}{time} {:7} {file}:{}] ",
                std::process::id(),
                origin.line().unwrap_or_default()
            )?;
        }
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        for span in context.event_scope().into_iter().flatten() {
            if let Some(fields) = span
                .extensions()
                .get::<FormattedFields<N>>()
                .filter(|fields| !fields.is_empty())
            {
                text.extend([" ", fields.as_str()]);
            }
        }
        // A name or a server's message must not be able to forge a line.
        writeln!(line, "{}", printable(&text).replace('\n', "\\n"))
    }
}
