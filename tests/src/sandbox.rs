//! A test's own directory, with its ledger and its configuration.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Output, Running, binary};

/// A temporary directory in which the binary finds `./ledger` and `./a2a-ledger.toml`.
pub struct Sandbox {
    dir: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// An empty one.
    pub fn new() -> Self {
        Self { dir: tempfile::Builder::new().prefix("a2a-ledger-test-").tempdir().expect("a temporary directory") }
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Where its ledger is, or will be.
    pub fn ledger(&self) -> PathBuf {
        self.path().join("ledger")
    }

    /// Writes `a2a-ledger.toml`.
    pub fn configure(&self, toml: impl AsRef<str>) {
        fs::write(self.path().join("a2a-ledger.toml"), toml.as_ref()).expect("the sandbox is writable");
    }

    /// The binary, set to run here. For a test that needs to adjust it before [`Running::start`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(args).current_dir(self.path()).env("TMPDIR", self.path());
        command
    }

    /// Starts the binary.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    /// Runs the binary to its end.
    pub async fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).finish().await
    }

    /// Runs the binary with `--json`, expects this exit code, and gives what it printed.
    pub async fn json(&self, code: i32, args: &[&str]) -> Value {
        self.run(&[&["--json"], args].concat()).await.exits(code).json()
    }
}
