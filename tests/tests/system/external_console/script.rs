//! Runs a script of `tests/browser`, whose side of this is `harness.mjs`.

use a2a_ledger_tests::{Running, external};
use tokio::process::Command;

use crate::console::OPERATOR;

pub struct Script(Running);

impl Script {
    /// Starts `NAME.mjs` with the console's address, an operator's token and `args`.
    pub fn start(name: &str, url: &str, args: &[&str]) -> Self {
        external("browser/node_modules");
        let script = format!("{}/browser/{name}.mjs", env!("CARGO_MANIFEST_DIR"));
        Self(Running::start(Command::new("node").args([&script, url, OPERATOR]).args(args)))
    }

    /// Waits until the script calls `ask(request)`, does `work`, and lets the script go on.
    pub async fn when_asked<T>(&mut self, request: &str, work: impl Future<Output = T>) -> T {
        assert_eq!(self.0.line().await, request);
        let result = work.await;
        self.0.write("ready\n").await;
        result
    }

    /// Waits until the script has passed.
    pub async fn finish(mut self) {
        assert_eq!(self.0.line().await, "finished");
        self.0.finish().await.exits(0);
    }
}
