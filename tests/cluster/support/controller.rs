//! A running `kubefedctl controller`.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpStream},
    process::Command,
};

use kubefedctl::sandbox::{Process, free_port};
use rustix::process::Signal;

use super::{Fleet, SYSTEM, eventually, run::BINARY, wait};

/// Killed when dropped.
pub struct Controller {
    process: Process,
    health_port: u16,
    metrics_port: u16,
}

impl Controller {
    /// Starts one under the ServiceAccount that `init` made, and waits for its health endpoint.
    /// `flags` is split at white space.
    #[track_caller]
    pub fn start(fleet: &Fleet, flags: &str) -> Self {
        let token = fleet.host().token_of(SYSTEM, "kubefed-controller");
        let kubeconfig = fleet.kubeconfig_with(|config| {
            for list in ["clusters", "users", "contexts"] {
                config[list].as_array_mut().unwrap().truncate(1);
            }
            config["users"][0]["user"]["token"] = token.into();
        });
        let (health_port, metrics_port) = (free_port().unwrap(), free_port().unwrap());
        let mut command = Command::new(BINARY);
        command
            .env_clear()
            .env("HOME", fleet.folder())
            .args(["controller", "--kubeconfig"])
            .arg(kubeconfig);
        command.arg(format!("--healthz-addr=127.0.0.1:{health_port}"));
        command
            .arg(format!("--metrics-addr=127.0.0.1:{metrics_port}"))
            .args(flags.split_whitespace());
        let process = fleet
            .sandbox
            .keeper
            .spawn(&format!("controller-{health_port}"), &mut command)
            .unwrap();

        let controller = Self {
            process,
            health_port,
            metrics_port,
        };
        controller.show_log_on_failure();
        eventually("the controller to answer or end", || {
            controller.exit_code().is_some() || controller.health().is_ok()
        });
        match controller.exit_code() {
            None => controller,
            Some(_) if controller.log().contains("already in use") => Self::start(fleet, flags),
            Some(code) => panic!("the controller ended with {code}:\n{}", controller.log()),
        }
    }

    #[allow(dead_code, reason = "only the benchmark uses it")]
    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The whole HTTP reply to `GET /healthz`.
    pub fn health(&self) -> io::Result<String> {
        get(self.health_port, "/healthz")
    }

    /// The whole HTTP reply to `GET /metrics`.
    pub fn metrics(&self) -> String {
        get(self.metrics_port, "/metrics").unwrap()
    }

    /// `None` while it runs; -1 if a signal ended it.
    pub fn exit_code(&self) -> Option<i32> {
        self.process
            .exit_status()
            .map(|status| status.code().unwrap_or(-1))
    }

    /// Sends SIGTERM, and returns the exit code.
    #[track_caller]
    pub fn stop(&self) -> i32 {
        self.process.signal(Signal::TERM).unwrap();
        eventually("the controller to end", || self.exit_code())
    }

    /// Ends it with no chance to release its lock.
    pub fn kill(&self) {
        self.process.kill();
    }

    pub fn hang(&self) {
        self.process.signal(Signal::STOP).unwrap();
    }

    pub fn resume(&self) {
        self.process.signal(Signal::CONT).unwrap();
    }

    pub(super) fn show_log_on_failure(&self) {
        wait::show_on_failure(self.process.log_path());
    }
}

fn get(port: u16, path: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(wait::PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}
