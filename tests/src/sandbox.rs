//! A test's own directory, with its ledger and its configuration.

use std::{
    fs,
    path::{Path, PathBuf},
};

use a2a_ledger::{ConversationState, LogError, Reader};
use projections::{Lookup, Phase};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Cluster, Output, Running, audit, binary, eventually};

/// The agent's name in a test that has only one.
pub const AGENT: &str = "agent";
/// The conversation's id in a test that has only one.
pub const CHAT: &str = "chat";

/// A temporary directory in which the binary finds `./ledger` and `./a2a-ledger.toml`.
///
/// When it is dropped, its ledger is put through [`audit`]. With `A2A_LEDGER_ON_POSTGRES` set, the ledger is in the
/// shared [`Cluster`] instead, so that the same tests run on both stores. Set to `pooled`, it goes through PgBouncer.
pub struct Sandbox {
    dir: TempDir,
    audited: bool,
    /// The URL of its ledger, if that is in PostgreSQL.
    database: Option<String>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// An empty one.
    pub fn new() -> Self {
        Self {
            dir: tempfile::Builder::new().prefix("a2a-ledger-test-").tempdir().expect("a temporary directory"),
            audited: true,
            database: std::env::var_os("A2A_LEDGER_ON_POSTGRES").map(|way| match way.to_str() {
                Some("pooled") => Cluster::shared().new_pooled_ledger("postgres"),
                _ => Cluster::shared().new_ledger(),
            }),
        }
    }

    /// One whose ledger is not audited, for a test that damages it on purpose.
    pub fn unaudited() -> Self {
        Self::new().without_audit()
    }

    /// Leaves its ledger unaudited.
    pub fn without_audit(mut self) -> Self {
        self.audited = false;
        self
    }

    /// One whose ledger is at this URL.
    pub fn at(url: impl Into<String>) -> Self {
        let mut sandbox = Self::new();
        sandbox.database = Some(url.into());
        sandbox
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Where its ledger is, or will be.
    pub fn ledger(&self) -> PathBuf {
        self.database.as_ref().map_or_else(|| self.path().join("ledger"), PathBuf::from)
    }

    /// Writes `a2a-ledger.toml`.
    pub fn configure(&self, toml: impl AsRef<str>) {
        // Building can take minutes, so it is done now, before the test starts any clock.
        binary();
        fs::write(self.path().join("a2a-ledger.toml"), toml.as_ref()).expect("the sandbox is writable");
    }

    /// Configures [`AGENT`], with further lines of settings.
    pub fn configure_agent(&self, url: &str, settings: &str) {
        self.configure(format!("[agents.{AGENT}]\nurl = '{url}'\n{settings}\n"));
    }

    /// The binary, set to run here. For a test that needs to adjust it before [`Running::start`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        if let Some(url) = self.database.as_ref().filter(|_| !args.contains(&"--ledger")) {
            command.args(["--ledger", url]);
        }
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

    /// Reads its ledger as another process would.
    #[track_caller]
    pub fn reader(&self) -> Reader {
        Reader::open(self.ledger()).expect("the ledger should be readable")
    }

    /// A conversation, rebuilt from what is on disk.
    #[track_caller]
    pub fn stored(&self, id: &str) -> ConversationState {
        self.reader().conversation(id).expect("it should be readable").expect("it should exist")
    }

    /// Waits until what is on disk meets a condition. Unlike a command, this does not wake the conversation.
    #[track_caller]
    pub fn until(
        &self,
        id: &str,
        condition: impl Fn(&ConversationState) -> bool,
    ) -> impl Future<Output = ConversationState> {
        // The ledger may not exist yet.
        eventually(async move || Reader::open(self.ledger()).ok()?.conversation(id).ok()?.filter(&condition))
    }

    /// Waits until a turn's task is on record, and is being followed.
    pub async fn until_following(&self, id: &str, turn: usize) {
        self.until(id, |state| state.turns().get(turn - 1).is_some_and(|turn| turn.phase == Phase::Following)).await;
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let written = match &self.database {
            Some(url) => self.audited && !matches!(Reader::open(url), Err(LogError::NotFound(_))),
            None => fs::read_dir(self.ledger()).is_ok_and(|mut files| files.next().is_some()),
        };
        if self.audited && written && !std::thread::panicking() {
            audit(&self.ledger());
        }
    }
}
