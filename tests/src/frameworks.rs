//! The agents in `tests/agents/frameworks`, each served by its framework's own A2A code, with a scripted model.

use std::{
    fs,
    net::TcpListener,
    process::Stdio,
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use crate::{eventually, external};

const JOURNAL: &str = "journal.jsonl";
const HOLD: &str = "hold";

/// A loopback port that no other test is given, for a server that cannot be handed a listener.
///
/// It is below the range that the system picks from, so it stays free. So does the next one, which Vault takes too.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| rand::random_range(20_000..30_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(2, Ordering::Relaxed)).take(1000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free port")
}

/// An agent framework that we have an agent for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    /// Google's Agent Development Kit.
    Adk,
    /// Agno's AgentOS.
    Agno,
    /// Strands Agents.
    Strands,
    /// LangGraph's in-memory server.
    LangGraph,
    /// Microsoft Agent Framework.
    Microsoft,
    /// Pydantic AI, behind fasta2a.
    PydanticAi,
}

impl Framework {
    /// Starts an agent on a free loopback port. Each script lists its options.
    pub async fn start(self, options: &[&str]) -> FrameworkAgent {
        let (name, path) = match self {
            Self::Adk => ("adk", ""),
            Self::Agno => ("agno_os", "/a2a/agents/flights"),
            Self::Strands => ("aws_strands", ""),
            Self::LangGraph => ("langgraph_dev", "/a2a/f3bde742-e7c5-5571-aea4-fa402b09675a"),
            Self::Microsoft => ("ms_agent", ""),
            Self::PydanticAi => ("pydanticai", ""),
        };
        let dir = TempDir::new().expect("a temporary directory");
        let port = free_port();
        let mut command = Command::new(external(&format!("{name}/bin/python")));
        command.arg(format!("{}/agents/frameworks/{name}.py", env!("CARGO_MANIFEST_DIR")));
        command.args(["--port", &port.to_string(), "--journal"]).arg(dir.path().join(JOURNAL)).args(options);
        command.env("TMPDIR", dir.path()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        let mut process = command.spawn().expect("python should start");
        eventually(async || {
            assert_eq!(process.try_wait().expect("it is our child"), None, "{command:?} has exited");
            TcpStream::connect(("127.0.0.1", port)).await.ok()
        })
        .await;
        FrameworkAgent { url: format!("http://127.0.0.1:{port}{path}"), _process: process, dir }
    }
}

/// A running framework agent. It is killed when dropped.
pub struct FrameworkAgent {
    url: String,
    _process: Child,
    dir: TempDir,
}

impl FrameworkAgent {
    /// Its base URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Makes its model wait on a message that says "slow", until [`Self::release`].
    pub fn hold(&self) {
        fs::write(self.dir.path().join(HOLD), "").expect("its directory is writable");
    }

    /// Lets its model go on.
    pub fn release(&self) {
        fs::remove_file(self.dir.path().join(HOLD)).expect("it is held");
    }

    /// All that its model was shown, for each call in turn.
    pub fn model_calls(&self) -> Vec<String> {
        let journal = fs::read_to_string(self.dir.path().join(JOURNAL)).unwrap_or_default();
        let lines = journal.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let entries = lines.map(|line| serde_json::from_str::<Value>(line).expect("a journal line"));
        entries.map(|entry| entry["input"].as_str().expect("the model's input").to_owned()).collect()
    }
}
