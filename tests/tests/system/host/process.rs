//! A hosted agent in a process of its own, which keeps its address and its ledger when it is killed.

use std::{fs, net::TcpListener, os::fd::OwnedFd};

use a2a_ledger_tests::{Sandbox, eventually};
use tokio::process::{Child, Command};

pub struct Killable {
    child: Option<Child>,
    socket: TcpListener,
    mode: &'static str,
    /// How many stops its journal had when it was last started.
    stops: usize,
    pub sandbox: Sandbox,
}

impl Killable {
    /// `mode` is `once` or `rerunnable`.
    pub async fn start(mode: &'static str) -> Self {
        Self::on(Sandbox::new(), mode, None).await
    }

    /// As `start`, on this sandbox's ledger, and going no further than the point `stop`.
    pub async fn on(sandbox: Sandbox, mode: &'static str, stop: Option<&str>) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut host = Self { child: None, socket, mode, stops: 0, sandbox };
        host.restart(stop).await;
        host
    }

    pub fn address(&self) -> String {
        self.socket.local_addr().unwrap().to_string()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// Kills it as `kill -9` does.
    pub async fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            assert!(child.try_wait().unwrap().is_none(), "the host exited by itself");
            child.kill().await.unwrap();
        }
    }

    /// Kills it, and starts another, which goes no further than the point `stop`.
    pub async fn restart(&mut self, stop: Option<&str>) {
        self.kill().await;
        self.stops = self.journal().iter().filter(|line| *line == "stopped").count();
        let mut command = Command::new(env!("CARGO_BIN_EXE_hosted-agent"));
        command.arg(self.sandbox.path()).arg(self.sandbox.ledger()).arg(self.mode).args(stop).kill_on_drop(true);
        self.child = Some(command.stdin(OwnedFd::from(self.socket.try_clone().unwrap())).spawn().unwrap());
    }

    /// Waits until this process has come to its stop.
    pub async fn stopped(&self) {
        let stops = || self.journal().iter().filter(|line| *line == "stopped").count();
        eventually(async || (stops() > self.stops).then_some(())).await;
    }

    /// The ids of the messages that its workers were given, in order.
    pub fn ran(&self) -> Vec<String> {
        self.journal().into_iter().filter(|line| line != "stopped").collect()
    }

    fn journal(&self) -> Vec<String> {
        let journal = fs::read_to_string(self.sandbox.path().join("journal")).unwrap_or_default();
        journal.lines().map(str::to_owned).collect()
    }
}
