//! The agents in `tests/agents`, which run on the real SDKs.

use std::{env, fs, path::PathBuf};

use a2a_ledger::testing::Received;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Running, eventually};

const JOURNAL: &str = "journal.jsonl";

/// Something that `tests/external.sh` has installed. The test fails if it is not there.
pub fn external(path: &str) -> PathBuf {
    let root = env::var_os("A2A_LEDGER_EXTERNAL").expect("run this test through tests/external.sh");
    let path = PathBuf::from(root).join(path);
    assert!(path.exists(), "{} is missing: run `tests/external.sh install`", path.display());
    path
}

/// An A2A SDK that we have an agent for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sdk {
    /// `a2a-sdk` 1.x: protocol 1.0, both bindings.
    PythonV1,
    /// `@a2a-js/sdk` 1.x: protocol 1.0, both bindings.
    JsV1,
    /// `a2a-sdk` 0.3.x: protocol 0.3, JSON-RPC and the protobuf form of HTTP+JSON.
    PythonV03,
    /// `a2akit`: protocol 0.3, both bindings.
    A2akit,
    /// `a2a-server-lf`: protocol 1.0, both bindings.
    RustV1,
}

impl Sdk {
    /// Starts an agent on a free loopback port. `tests/agents/roles.py` lists the roles and the options.
    pub async fn start(self, role: &str, options: &[&str]) -> SdkAgent {
        let dir = TempDir::new().expect("a temporary directory");
        let mut command = self.command();
        command.args(["--role", role, "--journal"]).arg(dir.path().join(JOURNAL)).args(options);
        let mut process = Running::start(&mut command);
        let url = process.line().await;
        process.discard_errors();
        SdkAgent { url, _process: process, dir }
    }

    fn command(self) -> Command {
        let python = |environment: &str, script: &str| {
            let mut command = Command::new(external(&format!("{environment}/bin/python")));
            command.arg(format!("{}/agents/{script}", env!("CARGO_MANIFEST_DIR")));
            command
        };
        match self {
            Self::PythonV1 => python("python-v1", "python_v1.py"),
            Self::PythonV03 => python("python-v03", "python_v03.py"),
            Self::A2akit => python("a2akit", "a2akit_agent.py"),
            Self::RustV1 => Command::new(external("rust-v1/debug/rust-v1-agent")),
            Self::JsV1 => {
                let mut command = Command::new("node");
                command.arg(external("node/js_v1.mjs"));
                command
            }
        }
    }
}

/// A running SDK agent. It is killed when dropped.
pub struct SdkAgent {
    url: String,
    _process: Running,
    dir: TempDir,
}

impl SdkAgent {
    /// Its base URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The messages that it has run, in order.
    pub fn ran(&self) -> Vec<Entry> {
        self.entries("message")
    }

    /// The cancels that it has carried out, in order.
    pub fn cancels(&self) -> Vec<Entry> {
        self.entries("cancel")
    }

    /// Waits until it has begun to run this many messages.
    pub async fn until_ran(&self, messages: usize) -> Vec<Entry> {
        eventually(async || Some(self.ran()).filter(|ran| ran.len() >= messages)).await
    }

    /// Lets these messages go on from where `--hold` stops it.
    pub fn release(&self, messages: &[Entry]) {
        for entry in messages {
            fs::write(self.dir.path().join(&entry.message_id), "").expect("its directory is writable");
        }
    }

    fn entries(&self, event: &str) -> Vec<Entry> {
        let journal = fs::read_to_string(self.dir.path().join(JOURNAL)).expect("the journal is readable");
        // The last line may still be on its way.
        let lines = journal.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let entries = lines.map(|line| serde_json::from_str::<Entry>(line).expect("a journal line"));
        entries.filter(|entry| entry.event == event).collect()
    }
}

/// A line of an SDK agent's journal. A cancel has only the task and context ids.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    event: String,
    /// The sender's id for the message.
    pub message_id: String,
    /// The task that it started or continued.
    pub task_id: String,
    /// The context that it ran in.
    pub context_id: Option<String>,
    /// The tasks that it referenced.
    pub reference_task_ids: Vec<String>,
    /// Its parts, in the form of the SDK's protocol version.
    pub parts: Vec<Value>,
}

/// Lets one judge read the journals of both kinds of agent.
impl From<&Received> for Entry {
    fn from(message: &Received) -> Self {
        Self {
            event: "message".to_owned(),
            message_id: message.message_id.clone(),
            task_id: message.task_id.clone(),
            context_id: Some(message.context_id.clone()),
            reference_task_ids: message.references.clone(),
            parts: message.parts.iter().map(|part| json!(part)).collect(),
        }
    }
}

/// Makes a test of each `async fn scenario(Sdk, Binding)`, for every SDK and every binding that its agent offers.
#[macro_export]
macro_rules! on_every_sdk {
    ($($scenario:ident),+) => {$(
        mod $scenario {
            $crate::on_every_sdk!(@ $scenario:
                python_v1_jsonrpc PythonV1 JsonRpc, python_v1_rest PythonV1 Rest,
                js_v1_jsonrpc JsV1 JsonRpc, js_v1_rest JsV1 Rest,
                rust_v1_jsonrpc RustV1 JsonRpc, rust_v1_rest RustV1 Rest,
                python_v03_jsonrpc PythonV03 JsonRpc,
                a2akit_jsonrpc A2akit JsonRpc, a2akit_rest A2akit Rest);
        }
    )+};
    (@ $scenario:ident: $($name:ident $sdk:ident $binding:ident),+) => {$(
        #[tokio::test]
        #[ignore = "needs the agents that tests/external.sh installs"]
        async fn $name() {
            super::$scenario($crate::Sdk::$sdk, a2a_ledger::Binding::$binding).await;
        }
    )+};
}
