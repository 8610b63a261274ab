//! The throwaway PostgreSQL clusters that `tests/postgres.sh` makes.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

/// A server on loopback.
pub struct Cluster {
    dir: PathBuf,
    /// Set if it is this test's own, and so is stopped when dropped.
    own: Option<TempDir>,
}

impl Cluster {
    /// The one that `tests/external.sh` has started for all tests.
    pub fn shared() -> Self {
        let dir = env::var_os("A2A_LEDGER_CLUSTER").expect("run this test through tests/external.sh");
        Self { dir: dir.into(), own: None }
    }

    /// One for a test that crashes it.
    pub fn start() -> Self {
        let dir = tempfile::Builder::new().prefix("a2a-ledger-cluster-").tempdir().expect("a temporary directory");
        let cluster = Self { dir: dir.path().to_owned(), own: Some(dir) };
        cluster.script("start", &[]);
        cluster
    }

    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.noted("port")
    }

    fn noted(&self, port: &str) -> u16 {
        let port = fs::read_to_string(self.dir.join(port)).expect("the cluster has been started");
        port.trim().parse().expect("a port")
    }

    /// The URL of a ledger that is yet to be made. It ends with its schema's name.
    pub fn new_ledger(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres?schema=test_{:x}", self.port(), rand::random::<u64>())
    }

    /// As [`Self::new_ledger`], through one of the pools that `postgres.sh` describes.
    pub fn new_pooled_ledger(&self, pool: &str) -> String {
        self.new_ledger().replace(&format!(":{}/postgres", self.port()), &format!(":{}/{pool}", self.noted("pooler")))
    }

    /// As [`Self::sql`], through a pool.
    pub fn pooled_sql(&self, pool: &str, statements: &str) -> String {
        self.script("pooled", &[pool, statements])
    }

    /// Runs statements, and gives what they print.
    pub fn sql(&self, statements: &str) -> String {
        self.script("sql", &[statements])
    }

    /// Its database, as SQL.
    pub fn dump(&self) -> String {
        self.script("dump", &[])
    }

    /// Stops it as a power cut would, and starts it again.
    pub fn crash(&self) {
        self.script("crash", &[]);
    }

    /// Stops the server until it is [resumed](Self::resume).
    pub fn stop(&self) {
        self.script("halt", &[]);
    }

    /// Starts a server that was stopped.
    pub fn resume(&self) {
        self.script("resume", &[]);
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/postgres.sh"));
        command.arg(verb).arg(&self.dir);
        command
    }

    fn script(&self, verb: &str, args: &[&str]) -> String {
        let output = self.command(verb).args(args).output().expect("postgres.sh should start");
        assert!(output.status.success(), "postgres.sh {verb}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.own.is_some() {
            drop(self.command("stop").status());
        }
    }
}
