//! `federate -f` of 10,000 Deployments, beside kubectl reading and printing the same file.

use std::process::{Command, Stdio};

use crate::{Figures, plain_deployment, seconds, support::fleet::programs};

pub fn measure() -> Figures {
    let document = |number| {
        format!(
            "---\n{}",
            serde_yaml::to_string(&plain_deployment(&format!("app-{number}"))).unwrap()
        )
    };
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(&file, (0..10_000).map(document).collect::<String>()).unwrap();
    let time = |mut command: Command, words: &str| {
        command
            .args(words.split(' '))
            .arg(file.path())
            .env_clear()
            .stdout(Stdio::null());
        seconds(|| assert!(command.status().unwrap().success()))
    };
    let ours = time(
        Command::new(env!("CARGO_BIN_EXE_kubefedctl")),
        "federate -f",
    );
    let theirs = time(
        Command::new(programs(0).path("kubectl")),
        "label a=b --local -o yaml -f",
    );
    vec![
        ("federate -f, s", ours),
        ("over kubectl's time", ours / theirs),
    ]
}
