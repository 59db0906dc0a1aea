//! Flags, help and `federate -f`.

mod completion;
mod flags;
mod kubeconfig;
mod types;

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_kubefedctl");

/// An empty home folder, which is also the working folder.
struct Home(TempDir);

#[derive(Debug)]
struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Links the binary into the folder, under this name.
    fn link(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        std::os::unix::fs::symlink(BINARY, &path).unwrap();
        path
    }

    /// `words` is split at each space.
    fn run(&self, words: &str) -> Outcome {
        self.run_as(
            BINARY.into(),
            words.split(' ').filter(|_| !words.is_empty()),
        )
    }

    fn run_as<'a>(
        &self,
        program: PathBuf,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Outcome {
        let (home, mut command) = (self.0.path(), Command::new(program));
        command
            .args(arguments)
            .current_dir(home)
            .env_clear()
            .env("HOME", home);
        let output = command
            .env("PATH", format!("{}:/usr/bin:/bin", home.display()))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Outcome {
    /// Expects this exit code, this text on stderr, and nothing on stdout.
    #[track_caller]
    fn fails_with(&self, code: i32, text: &str) -> &Self {
        let is_clear = self.stderr.contains("Error: ") && self.stderr.contains(text);
        assert!(
            self.code == code && is_clear && self.stdout.is_empty(),
            "expected {text:?}: {self:#?}"
        );
        self
    }

    #[track_caller]
    fn prints(&self, text: &str) -> &Self {
        assert!(
            self.code == 0 && self.stdout.contains(text),
            "expected {text:?}: {self:#?}"
        );
        self
    }
}
