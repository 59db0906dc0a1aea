//! What differs between operating systems, beside the sandbox and the mover.

use anyhow::Result;

/// Each watch is a connection, and the usual limit of 1,024 open files would end near 50 members.
pub fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        /// The most that macOS takes, where it states no limit.
        const USUAL_MAXIMUM: u64 = 10_240;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let current = current.map(|limit| limit.max(maximum.unwrap_or(USUAL_MAXIMUM)));
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
            tracing::debug!("cannot raise the limit on open files: {error}");
        }
    }
}

/// Ends with Ctrl-C, or with the signal that ends a Pod or a CI job. It listens from the call on.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::windows::{ctrl_c, ctrl_close};
        (ctrl_c()?, ctrl_close()?)
    };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

pub fn machine_name() -> String {
    #[cfg(unix)]
    return rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    #[cfg(windows)]
    return std::env::var("COMPUTERNAME").unwrap_or_default();
}

/// The CPU time that this process has used in seconds, and its memory in bytes. Only Linux tells.
pub fn usage() -> Option<(f64, i64)> {
    #[cfg(target_os = "linux")]
    {
        // The fields are counted from the state, which follows the program's name.
        let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
        let field = |index| {
            stat.rsplit(')')
                .next()?
                .split_whitespace()
                .nth(index)?
                .parse::<i64>()
                .ok()
        };
        let seconds =
            (field(11)? + field(12)?) as f64 / rustix::param::clock_ticks_per_second() as f64;
        Some((seconds, field(21)? * rustix::param::page_size() as i64))
    }
    #[cfg(not(target_os = "linux"))]
    None
}
