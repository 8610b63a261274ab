//! The real `a2a-ledger` binary: finding it, running it and killing it.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::OnceLock,
};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdout, Command},
};

use crate::soon;

/// The binary under test: `$A2A_LEDGER_BIN`, or else this workspace's, brought up to date.
pub fn binary() -> &'static Path {
    static PATH: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let path = PATH.get_or_init(|| env::var_os("A2A_LEDGER_BIN").map_or_else(build, |path| Ok(path.into())));
    path.as_deref().unwrap_or_else(|errors| panic!("the binary did not build:\n{errors}"))
}

fn build() -> Result<PathBuf, String> {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    // Naming a test target resolves features as `cargo test --workspace` did, so no dependency is built again.
    cargo.args(["build", "--workspace", "--bin", "a2a-ledger", "--test", "system"]);
    cargo.args(["--quiet", "--message-format", "json-render-diagnostics"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    // A test runs from `target/PROFILE/deps`.
    if env::current_exe().is_ok_and(|test| test.ancestors().nth(2).is_some_and(|it| it.ends_with("release"))) {
        cargo.arg("--release");
    }
    // Cargo sets these for a test, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|own| name.to_string_lossy().starts_with(own)) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.output().expect("cargo should start");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().flatten();
    messages
        .filter(|message| message["target"]["name"] == "a2a-ledger")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .filter(|_| built.status.success())
        .ok_or_else(|| String::from_utf8_lossy(&built.stderr).into_owned())
}

/// A process that a test started. It is killed when dropped.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    command: String,
}

impl Running {
    /// Starts a command with its three streams piped.
    pub fn start(command: &mut Command) -> Self {
        let name = format!("{:?}", command.as_std());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{name} did not start: {error}"));
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Self { child, stdout, command: name }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id().expect("it has not been waited for")
    }

    /// Writes to its standard input.
    pub async fn write(&mut self, input: impl AsRef<[u8]>) {
        let stdin = self.child.stdin.as_mut().expect("stdin is piped");
        soon(stdin.write_all(input.as_ref())).await.expect("it should read its input");
    }

    /// The next line that it prints. The test fails if it exits first.
    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        if soon(self.stdout.read_line(&mut line)).await.expect("its output should be text") == 0 {
            panic!("it exited before it printed a line: {:?}", self.collect().await);
        }
        line.trim_end().to_owned()
    }

    /// Reads its standard error from now on and throws it away, since a full pipe would stop a server that logs.
    pub(crate) fn discard_errors(&mut self) {
        let mut errors = self.child.stderr.take().expect("stderr is piped");
        tokio::spawn(async move { tokio::io::copy(&mut errors, &mut tokio::io::sink()).await });
    }

    /// Kills it as `kill -9` does. The test fails if it has already exited.
    pub async fn kill(mut self) {
        self.child.start_kill().expect("it is our child");
        let output = self.collect().await;
        assert!(cfg!(windows) || output.code.is_none(), "it exited before it could be killed: {output:?}");
    }

    /// Waits until it has exited. It must print little, since its output is not read meanwhile.
    pub async fn exited(&mut self) {
        soon(self.child.wait()).await.expect("it is our child");
    }

    /// Kills it as `kill -9` does, unless it has just exited. [`finish`](Self::finish) tells which.
    pub fn start_kill(&mut self) {
        self.child.start_kill().expect("it is our child");
    }

    /// Closes its input and waits for it to exit.
    pub async fn finish(mut self) -> Output {
        self.collect().await
    }

    async fn collect(&mut self) -> Output {
        drop(self.child.stdin.take());
        let mut errors = self.child.stderr.take().expect("stderr is piped");
        let mut stdout = String::new();
        let mut stderr = String::new();
        let all = futures::future::try_join3(
            self.child.wait(),
            self.stdout.read_to_string(&mut stdout),
            errors.read_to_string(&mut stderr),
        );
        let (status, ..) = soon(all).await.expect("its output should be text");
        Output { code: status.code(), status, stdout, stderr, command: self.command.clone() }
    }
}

/// What a process left when it exited.
pub struct Output {
    /// None if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output, less any lines already read.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    status: std::process::ExitStatus,
    command: String,
}

impl Output {
    /// Fails the test unless Ctrl-C's signal ended it.
    #[cfg(unix)]
    #[track_caller]
    pub fn ends_by_ctrl_c(self) -> Self {
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&self.status), Some(2), "{self:?}");
        self
    }

    /// Fails the test unless it exited with this code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    /// Its standard output, as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not one JSON document ({error}): {self:?}"))
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, stdout, stderr, command, .. } = self;
        write!(f, "{command} gave {status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
