//! A scriptable A2A agent to test against. It speaks protocol 1.0 over JSON-RPC, on real loopback HTTP.
//!
//! A script turns each [`Received`] message into [`Steps`]. A [`Gate`] holds the work or a call at an exact point,
//! a [`Fault`] breaks a call, and the [`Journal`] says what the agent really ran.
//!
//! ```
//! use a2a_ledger::testing::{Fault, Method, Steps, TestAgent};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let agent = TestAgent::scripted(|message| match message.is_answer() {
//!     false => Steps::new().ask("For how many people?"),
//!     true => Steps::new().artifact("booking", [format!("A table for {}", message.text())]).complete(),
//! })
//! .start()
//! .await?;
//!
//! // The next message runs, but its sender never hears of it.
//! agent.inject(Method::Send, Fault::disconnect().after_running());
//!
//! // Point a ledger at `agent.url()` and take some turns. Then:
//! assert!(agent.journal().ran_each_once());
//! # Ok(())
//! # }
//! ```
//!
//! The agent shares no protocol code with the engine's client, so that a mistake in one cannot hide in the other.

mod fault;
mod gate;
mod journal;
pub mod lisbon;
mod methods;
mod recorded;
mod server;
mod steps;
mod tasks;

use std::{
    fmt, io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use fault::Fault;
pub use gate::Gate;
pub use journal::{Call, Journal, Method, Received};
pub use recorded::{Deviation, RecordedAgents};
pub use steps::Steps;
use tokio::{net::TcpListener, sync::watch};

type Script = Box<dyn FnMut(&Received) -> Steps + Send>;

/// A running agent. It stops when dropped.
pub struct TestAgent(Arc<TestAgentState>);

impl TestAgent {
    /// An agent that does with each message what `script` says.
    pub fn scripted(script: impl FnMut(&Received) -> Steps + Send + 'static) -> TestAgentBuilder {
        let settings = TestAgentSettings {
            name: "test agent".to_owned(),
            streaming: false,
            push: false,
            listing: true,
            page_size: 100,
            on_cancel: OnCancel::Honour,
            deduplicate: false,
            one_context: false,
        };
        TestAgentBuilder { settings, script: Box::new(script) }
    }

    /// An agent that completes each task with the parts it was sent, in an artifact named `echo`.
    pub fn echo() -> TestAgentBuilder {
        Self::scripted(|message| Steps::new().artifact("echo", message.parts.clone()).complete())
    }

    /// Its base URL.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// What it has seen and done so far.
    pub fn journal(&self) -> Journal {
        self.0.journal.borrow().clone()
    }

    /// Waits until the journal meets a condition, and returns it as it was then.
    pub async fn until(&self, condition: impl FnMut(&Journal) -> bool) -> Journal {
        let mut journal = self.0.journal.subscribe();
        journal.wait_for(condition).await.map(|journal| journal.clone()).unwrap_or_default()
    }

    /// Breaks the next call of `method`. Several faults on one method take their turns in order.
    pub fn inject(&self, method: Method, fault: Fault) {
        lock(&self.0.faults).push((method, fault));
    }

    /// Withdraws every fault that is still to come.
    pub fn heal(&self) {
        lock(&self.0.faults).clear();
    }

    /// Ends every open stream early, as a proxy with an idle limit does. The tasks work on.
    pub fn cut_streams(&self) {
        lock(&self.0.tasks).cut_streams();
    }

    /// Keeps every open stream open, and sends no more on it. The tasks work on.
    pub fn stall_streams(&self) {
        lock(&self.0.tasks).stall_streams();
    }

    /// Forgets every task and drops its work, as an agent without a database does when it restarts.
    pub fn forget(&self) {
        lock(&self.0.tasks).forget();
    }
}

impl Drop for TestAgent {
    fn drop(&mut self) {
        self.0.stopped.open();
        self.forget();
    }
}

impl fmt::Debug for TestAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestAgent").field(&self.url()).finish()
    }
}

/// Sets up a [`TestAgent`].
#[must_use = "the agent does nothing until it is started"]
pub struct TestAgentBuilder {
    settings: TestAgentSettings,
    script: Script,
}

impl TestAgentBuilder {
    /// The name on its card.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Whether it offers streamed sends and subscriptions. By default it does not.
    pub fn streaming(mut self, streaming: bool) -> Self {
        self.settings.streaming = streaming;
        self
    }

    /// Has its card offer push notifications. It sends none: the test takes the token from the journal, and does so.
    pub fn offer_push(mut self) -> Self {
        self.settings.push = true;
        self
    }

    /// Whether it supports `ListTasks`. By default it does.
    pub fn listing(mut self, listing: bool) -> Self {
        self.settings.listing = listing;
        self
    }

    /// The most tasks that it lists on one page. The default is 100.
    pub fn page_size(mut self, tasks: usize) -> Self {
        self.settings.page_size = tasks.max(1);
        self
    }

    /// What it does when asked to cancel a task.
    pub fn on_cancel(mut self, on_cancel: OnCancel) -> Self {
        self.settings.on_cancel = on_cancel;
        self
    }

    /// Makes it answer a `messageId` that it has already run with the earlier result. By default it runs it again.
    pub fn deduplicate(mut self) -> Self {
        self.settings.deduplicate = true;
        self
    }

    /// Makes it hand the same context to every caller, as a careless agent does.
    pub fn one_context(mut self) -> Self {
        self.settings.one_context = true;
        self
    }

    /// Starts it on a free loopback port.
    pub async fn start(self) -> io::Result<TestAgent> {
        self.serve(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?)
    }

    /// Starts it on a listener of your own. Call this inside a tokio runtime.
    pub fn serve(self, listener: TcpListener) -> io::Result<TestAgent> {
        let journal = watch::Sender::default();
        let shared = Arc::new(TestAgentState {
            url: format!("http://{}", listener.local_addr()?),
            settings: self.settings,
            script: Mutex::new(self.script),
            tasks: Mutex::new(tasks::Tasks::new(journal.clone())),
            faults: Mutex::default(),
            journal,
            stopped: Gate::new(),
        });
        tokio::spawn(server::serve(listener, server::routes(shared.clone()), shared.stopped.clone()));
        Ok(TestAgent(shared))
    }
}

impl fmt::Debug for TestAgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

/// What a [`TestAgent`] does when asked to cancel a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnCancel {
    /// It cancels the task. This is the default.
    Honour,
    /// It answers that the task cannot be canceled.
    Refuse,
    /// It accepts the call and carries on.
    Ignore,
}

#[derive(Debug)]
struct TestAgentSettings {
    name: String,
    streaming: bool,
    push: bool,
    listing: bool,
    page_size: usize,
    on_cancel: OnCancel,
    deduplicate: bool,
    one_context: bool,
}

struct TestAgentState {
    url: String,
    settings: TestAgentSettings,
    script: Mutex<Script>,
    tasks: Mutex<tasks::Tasks>,
    faults: Mutex<Vec<(Method, Fault)>>,
    journal: watch::Sender<Journal>,
    stopped: Gate,
}

/// A script that panics fails its own call, and should not take every later call with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
