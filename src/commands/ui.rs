//! The only code that touches the terminal. Results go to stdout; everything else goes to stderr.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use comfy_table::{ContentArrangement, presets::NOTHING};
use futures::future::BoxFuture;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::client::{Audience, Progress};
pub use crate::manifest::printable;

/// Room for the ` [y/N] yes` after a question.
const ANSWER: u16 = 11;

static READER_HAS_GONE: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Default)]
pub struct Ui {
    bars: MultiProgress,
}

impl Ui {
    /// A line of the result, for people and for scripts.
    pub fn result(&self, line: impl Display) -> Result<()> {
        self.styled(Style::new(), line)
    }

    /// A line of the result, in colour where the terminal has it.
    pub fn styled(&self, style: Style, line: impl Display) -> Result<()> {
        let line = line.to_string();
        written(
            self.bars
                .suspend(|| writeln!(anstream::stdout(), "{style}{}{style:#}", printable(&line))),
        )
    }

    /// A document in a format that does its own escaping, byte for byte.
    pub fn document(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        written(self.bars.suspend(|| io::stdout().write_all(bytes.as_ref())))
    }

    /// What is going on, or what to do next.
    pub fn note(&self, text: impl Display) {
        self.aside(Style::new(), "", text);
    }

    pub fn warn(&self, text: impl Display) {
        self.aside(AnsiColor::Yellow.on_default().bold(), "Warning: ", text);
    }

    pub fn error(&self, error: &anyhow::Error) {
        self.aside(
            AnsiColor::Red.on_default().bold(),
            "Error: ",
            format_args!("{error:#}"),
        );
    }

    /// A finished line of the log.
    pub fn log(&self, line: &[u8]) -> io::Result<()> {
        self.bars.suspend(|| io::stderr().write_all(line))
    }

    /// Our own help, with its styles where the terminal has them.
    pub fn help(&self, text: &clap::builder::StyledStr) -> Result<()> {
        written(write!(anstream::stdout(), "{}", text.ansi()))
    }

    fn aside(&self, style: Style, label: &str, text: impl Display) {
        let text = text.to_string();
        // There is nowhere left to report a failure of stderr.
        let _ = self.bars.suspend(|| {
            writeln!(
                anstream::stderr(),
                "{style}{label}{style:#}{}",
                printable(&text)
            )
        });
    }

    /// For output that is worthless unless all of it is read: here a closed pipe is a failure.
    pub fn strict_stdout(&self) -> impl Write + Send {
        io::stdout()
    }

    /// False once whatever read stdout has closed it. A command that follows something then ends.
    pub fn has_reader(&self) -> bool {
        !READER_HAS_GONE.load(Ordering::Relaxed)
    }

    /// What a process in a container wrote, as it is and at once.
    pub fn pass_on(&self, bytes: &[u8]) -> Result<()> {
        self.document(bytes)?;
        written(io::stdout().flush())
    }

    /// `None` if stdin is not a terminal.
    pub fn raw_terminal(&self) -> Result<Option<RawTerminal>> {
        if !io::stdin().is_terminal() {
            return Ok(None);
        }
        crossterm::terminal::enable_raw_mode()?;
        Ok(Some(RawTerminal(())))
    }

    /// In columns and rows.
    pub fn size(&self) -> Option<(u16, u16)> {
        dialoguer::console::Term::stdout()
            .size_checked()
            .map(|(rows, columns)| (columns, rows))
    }

    /// Prints all but the last line of a question, and returns that. A prompt cannot redraw a line that has wrapped.
    fn lead_in(&self, question: &str) -> String {
        let width = dialoguer::console::Term::stderr()
            .size()
            .1
            .saturating_sub(ANSWER);
        let text = wrapped(question, Some(width));
        let Some((first, last)) = text.rsplit_once('\n') else {
            return text;
        };
        self.note(first);
        last.to_owned()
    }

    /// Whether a person is there to answer a prompt.
    pub fn is_interactive(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// The width of stdout, if it is a terminal.
    pub fn width(&self) -> Option<u16> {
        self.size().map(|(columns, _)| columns)
    }

    /// Goes on only with `--yes` or a person's consent.
    pub fn confirm(&self, question: &str, yes: bool) -> Result<()> {
        if yes {
            return Ok(());
        }
        if !self.is_interactive() {
            bail!(
                "{question} There is no terminal to ask on, so nothing was changed; add --yes to go ahead"
            );
        }
        if !dialoguer::Confirm::new()
            .with_prompt(self.lead_in(question))
            .default(false)
            .interact()?
        {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
    }

    /// The index of the option that a person picks; `None` without a terminal, or if they decline.
    pub fn choose(&self, prompt: &str, options: &[String]) -> Result<Option<usize>> {
        if !self.is_interactive() || options.is_empty() {
            return Ok(None);
        }
        let options = options.iter().map(|option| printable(option));
        Ok(dialoguer::Select::new()
            .with_prompt(self.lead_in(prompt))
            .items(options)
            .default(0)
            .interact_opt()?)
    }

    /// Lines on a terminal that are drawn anew with each `set_message`, and go when it is dropped.
    pub fn live(&self) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        self.bars.add(
            ProgressBar::new_spinner()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
        )
    }

    /// A bar, or a spinner when the total is unknown. It shows only on a terminal, and goes when dropped.
    pub fn progress(&self, doing: &str, total: Option<u64>) -> ProgressBar {
        let (bar, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                "{prefix} {bar:30} {pos}/{len} {wide_msg}",
            ),
            None => (
                ProgressBar::new_spinner(),
                "{spinner} {prefix} {elapsed} {wide_msg}",
            ),
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = self.bars.add(
            bar.with_style(style)
                .with_prefix(printable(doing).into_owned())
                .with_finish(ProgressFinish::AndClear),
        );
        if !bar.is_hidden() {
            bar.enable_steady_tick(std::time::Duration::from_millis(120));
        }
        bar
    }
}

impl Audience for Ui {
    fn note(&self, text: &str) {
        Ui::note(self, text);
    }

    fn warn(&self, text: &str) {
        Ui::warn(self, text);
    }

    fn progress(&self, doing: &str, total: Option<u64>) -> Box<dyn Progress> {
        Box::new(Ui::progress(self, doing, total))
    }

    fn confirm(&self, question: &str) -> Result<()> {
        Ui::confirm(self, question, false)
    }

    fn choose(&self, question: &str, options: &[String]) -> Result<Option<usize>> {
        Ui::choose(self, question, options)
    }

    fn can_ask(&self) -> bool {
        self.is_interactive()
    }

    fn interruption(&self) -> Result<BoxFuture<'static, ()>> {
        Ok(Box::pin(crate::system::interruption()?))
    }
}

impl Progress for ProgressBar {
    fn advance(&self, steps: u64) {
        self.inc(steps);
    }

    fn describe(&self, text: &str) {
        self.set_message(printable(text).into_owned());
    }

    fn is_shown(&self) -> bool {
        !self.is_hidden()
    }
}

/// A reader that has seen enough, such as `head`, is no failure, and must not stop a command halfway.
fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write to stdout: {error}")
        }
        Err(_) => {
            READER_HAS_GONE.store(true, Ordering::Relaxed);
            Ok(())
        }
        Ok(()) => Ok(()),
    }
}

/// Prose in lines of at most this width.
pub fn wrapped(text: &str, width: Option<u16>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING).add_row([printable(text)]);
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 0)));
    if let Some(width) = width {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width);
    }
    table.trim_fmt()
}

/// Has keys passed on as they are typed, until it is dropped.
pub struct RawTerminal(());

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // There is nothing else to try.
        let _ = crossterm::terminal::disable_raw_mode();
    }
}
