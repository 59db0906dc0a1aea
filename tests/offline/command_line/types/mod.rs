//! `federate -f`, with no kubeconfig.

mod converting;
mod reading;

use std::{
    io::{Seek, Write},
    process::Command,
};

use serde_json::Value;

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

/// Runs `federate` with an empty environment. `words` is split at white space.
fn federate(words: &str, input: impl AsRef<[u8]>) -> Outcome {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    stdin.rewind().unwrap();
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubefedctl"));
    command
        .env_clear()
        .env("HOME", home.path())
        .arg("federate")
        .args(words.split_whitespace());
    let output = command.stdin(stdin).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Outcome {
    #[track_caller]
    fn objects(&self) -> Vec<Value> {
        assert_eq!(self.code, 0, "{}", self.stderr);
        serde_saphyr::from_multiple(&self.stdout).unwrap()
    }

    /// Each object as `Kind namespace/name`.
    #[track_caller]
    fn names(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let name = |object: &Value| {
            let metadata = &object["metadata"];
            format!(
                "{} {}/{}",
                text(&object["kind"]),
                text(&metadata["namespace"]),
                text(&metadata["name"])
            )
        };
        self.objects().iter().map(name).collect()
    }

    #[track_caller]
    fn refuses(&self, cause: &str) {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (1, ""),
            "{}",
            self.stderr
        );
        assert!(
            self.stderr.contains(cause),
            "no {cause:?} in {}",
            self.stderr
        );
    }
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}
