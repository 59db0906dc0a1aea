//! Log flags, and the log on stderr.

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Flags {
    /// How much to log: 2 narrates each step, 6 adds each request
    #[arg(short = 'v', long = "v", global = true, default_value_t = 0, value_name = "LEVEL")]
    verbosity: u32,
}

impl Flags {
    pub fn install(&self) {
        let level = match self.verbosity {
            0..2 => Level::INFO,
            2..6 => Level::DEBUG,
            _ => Level::TRACE,
        };
        // Only our own lines: the libraries log whole bodies, Secrets included.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_target(false);
        tracing_subscriber::registry().with(lines.with_filter(ours)).init();
    }
}
