//! Performs the demo's steps with the real programs, on the sandbox's clusters.

use std::{
    env, fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Ui,
    script::{FILES, Step},
};
use crate::sandbox::{Process, Programs, Sandbox};

const POLL: Duration = Duration::from_millis(300);

pub struct Stage<'a> {
    sandbox: &'a Sandbox,
    programs: &'a Programs,
    ui: &'a Ui,
    patience: Duration,
    controller: Option<Process>,
}

impl<'a> Stage<'a> {
    pub fn new(
        sandbox: &'a Sandbox,
        programs: &'a Programs,
        ui: &'a Ui,
        patience: Duration,
    ) -> Result<Self> {
        for file in FILES {
            fs::write(sandbox.keeper.folder().join(file.name), file.text)?;
        }
        Ok(Self {
            sandbox,
            programs,
            ui,
            patience,
            controller: None,
        })
    }

    pub async fn perform(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Explain(_) | Step::Show(_) => {}
            Step::Run(line) => self.show(&self.run(line, 0).await?)?,
            Step::Fail(line) => self.show(&self.run(line, 1).await?)?,
            Step::Until(line, rows) => self.show(&self.run_until(line, rows).await?)?,
            Step::Background(line) => {
                self.controller = Some(
                    self.sandbox
                        .keeper
                        .spawn("controller", &mut self.command(line)?)?,
                );
            }
            Step::Stop(cluster) => self.sandbox.cluster(cluster)?.stop(),
        }
        Ok(())
    }

    fn show(&self, output: &str) -> Result<()> {
        output.lines().try_for_each(|line| self.ui.result(line))
    }

    /// With none of the user's environment, a command can reach only the sandbox.
    fn command(&self, line: &str) -> Result<Command> {
        let mut words = line.split(' ');
        let mut command = match words.next() {
            Some("kubectl") => Command::new(self.programs.path("kubectl")),
            _ => Command::new(env::current_exe()?),
        };
        let folder = self.sandbox.keeper.folder();
        command.args(words).current_dir(folder).stdin(Stdio::null());
        command
            .env_clear()
            .env("HOME", folder)
            .env("KUBECONFIG", self.sandbox.kubeconfig());
        self.sandbox.keeper.adopt(&mut command);
        Ok(command)
    }

    /// What the command printed, on both streams.
    async fn run(&self, line: &str, exit_code: i32) -> Result<String> {
        let output = tokio::process::Command::from(self.command(line)?)
            .output()
            .await;
        let output = output.with_context(|| format!("cannot run `{line}`"))?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(
            output.status.code() == Some(exit_code),
            "`{line}` should have exited with {exit_code}:\n{text}{}",
            self.controller_log()
        );
        Ok(text)
    }

    async fn run_until(&self, line: &str, rows: &[&str]) -> Result<String> {
        let _progress = self.ui.progress("Waiting for the controller", None);
        let start = Instant::now();
        loop {
            let output = self.run(line, 0).await?;
            if rows.iter().all(|row| has_row(&output, row)) {
                return Ok(output);
            }
            if start.elapsed() > self.patience {
                bail!(
                    "expected {rows:?}; on a slow machine, raise --timeout. It showed:\n{output}{}",
                    self.controller_log()
                );
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn controller_log(&self) -> String {
        self.controller
            .as_ref()
            .map(|process| format!("The controller's log ends:\n{}", process.tail()))
            .unwrap_or_default()
    }
}

fn has_row(table: &str, start: &str) -> bool {
    let start: Vec<_> = start.split(' ').collect();
    table.lines().any(|line| {
        line.split_whitespace()
            .collect::<Vec<_>>()
            .starts_with(&start)
    })
}
