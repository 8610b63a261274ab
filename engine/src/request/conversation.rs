//! The commands on a conversation that take no turn.

use std::{collections::BTreeMap, time::Duration};

use projections::{
    AgentName, ArtifactRef, CancelResult, FactName, Lookup, TaskId, TaskState, told::Told, typed,
    view::ConversationView,
};
use rules::Fact;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wire::RemoteTask;

use super::{OnConversation, Verb};
use crate::{
    api::{End, Ledger, Opening},
    error::{Error, Result},
};

/// Opens a conversation, or adds subjects and labels to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct OpenConversation {
    /// The people whose data it holds.
    pub subjects: Vec<String>,
    /// The value of each label, by key. It may have 16, with keys of 64 bytes and values of 256. None can be changed.
    pub labels: BTreeMap<String, String>,
    /// The only agents that it may send to. The list cannot be changed.
    pub agents: Option<Vec<AgentName>>,
    /// How many turns it may take before a person is asked.
    pub turns: Option<u32>,
    /// How many turns each of its tasks may take before a person is asked.
    pub turns_per_task: Option<u32>,
    /// In how many milliseconds it expires.
    pub deadline_ms: Option<u64>,
}

impl Verb for OpenConversation {
    const NAME: &'static str = "open";
    type Scope = OnConversation;
    type Response = ConversationView;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<ConversationView> {
        let mut opening = self.subjects.into_iter().fold(scope.opening(ledger), Opening::subject);
        opening = self.labels.iter().fold(opening, |opening, (key, value)| opening.label(key, value));
        opening = self.agents.into_iter().fold(opening, Opening::agents);
        opening = self.turns.into_iter().fold(opening, Opening::turns);
        opening = self.turns_per_task.into_iter().fold(opening, Opening::turns_per_task);
        opening = self.deadline_ms.map(Duration::from_millis).into_iter().fold(opening, Opening::deadline);
        opening = scope.reason.into_iter().fold(opening, Opening::reason);
        ledger.look(opening.open().await?.id(), |state| state.view()).await
    }

    fn opens(&self) -> bool {
        true
    }

    fn mentions(&self) -> impl Iterator<Item = &AgentName> {
        self.agents.iter().flatten()
    }
}

/// Records a fact, and says which agents may know it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RecordFact {
    /// The fact's name.
    pub name: String,
    /// Its value: any JSON.
    pub value: Value,
    /// The agents that get it in their summary. Giving either list replaces both.
    pub share: Option<Vec<AgentName>>,
    /// The agents that get it only when they ask.
    pub on_request: Option<Vec<AgentName>>,
    /// Whether to guard and mask it. This cannot be undone.
    #[serde(default)]
    pub sensitive: bool,
    /// The artifact that the value was taken from.
    pub source: Option<ArtifactRef>,
}

/// A fact as it stands once it is recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RecordedFact {
    /// The conversation's id.
    pub conversation: String,
    /// The fact's name.
    pub name: FactName,
    /// The version that has this value, counted from 1.
    pub version: u32,
    /// The agents that get it in their summary.
    pub share: Vec<AgentName>,
    /// The agents that get it when they ask.
    pub on_request: Vec<AgentName>,
    /// Whether it is guarded and masked.
    pub sensitive: bool,
    /// The agents that hold an older version.
    pub stale: Vec<AgentName>,
}

impl Verb for RecordFact {
    const NAME: &'static str = "fact";
    type Scope = OnConversation;
    type Response = RecordedFact;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<RecordedFact> {
        ledger.require_agents(&self)?;
        let name = FactName::from(typed::composed(&self.name));
        let mut fact = self.source.into_iter().fold(Fact::new(&name, self.value), Fact::source);
        if self.share.is_some() || self.on_request.is_some() {
            fact = self.share.into_iter().flatten().fold(fact.withheld(), Fact::share);
            fact = self.on_request.into_iter().flatten().fold(fact, Fact::on_request);
        }
        if self.sensitive {
            fact = fact.sensitive();
        }
        let conversation = scope.opening(ledger).open().await?;
        let version = scope.sign(conversation.record(fact)).await?;

        let named = name.clone();
        let fact = conversation.wait(move |live| Ok(Some(live.state.recorded_facts().get(&named).cloned()))).await?;
        let fact = fact.unwrap_or_default();
        let mut told = BTreeMap::new();
        if fact.version() > 1 {
            let state = conversation.state().await?;
            // It searches every message, which must not hold up other conversations.
            told = ledger.0.engine.log.read(move |_| Ok(Told::of(&state).agents)).await?;
        }
        told.retain(|_, told| told.facts.iter().any(|fact| fact.name == name && fact.stale));
        Ok(RecordedFact {
            conversation: conversation.id().to_owned(),
            name,
            version,
            share: Vec::from_iter(fact.release.share),
            on_request: Vec::from_iter(fact.release.on_request),
            sensitive: fact.sensitive,
            stale: told.into_keys().collect(),
        })
    }

    fn opens(&self) -> bool {
        true
    }

    fn mentions(&self) -> impl Iterator<Item = &AgentName> {
        self.share.iter().chain(&self.on_request).flatten()
    }
}

/// Cancels one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CancelTask {
    /// The agent that has the task.
    pub agent: AgentName,
    /// The task's id.
    pub task: TaskId,
}

/// What came of cancelling a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Cancellation {
    /// The conversation's id.
    pub conversation: String,
    /// The agent that has the task.
    pub agent: AgentName,
    /// The task's id.
    pub task_id: TaskId,
    /// What the agent did about it.
    pub cancel: CancelResult,
    /// The task's state afterwards.
    pub state: Option<TaskState>,
}

impl Verb for CancelTask {
    const NAME: &'static str = "cancel";
    type Scope = OnConversation;
    type Response = Cancellation;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<Cancellation> {
        let Self { agent, task } = self;
        let conversation = ledger.get(&scope.conversation).await?;
        let cancel = scope.sign(conversation.cancel(&agent, &task)).await?;
        let named = (agent.clone(), task.clone());
        let state =
            conversation.wait(move |live| Ok(Some(live.state.task(&named.0, &named.1).map(|task| task.state)))).await?;
        Ok(Cancellation { conversation: conversation.id().to_owned(), agent, task_id: task, cancel, state })
    }

    fn addressee(&self) -> Option<&AgentName> {
        Some(&self.agent)
    }
}

/// Ends a conversation for good, and cancels its open tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct EndConversation {
    /// How it ends.
    #[serde(rename = "as")]
    pub how: End,
}

impl Verb for EndConversation {
    const NAME: &'static str = "end";
    type Scope = OnConversation;
    type Response = ConversationView;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<ConversationView> {
        let conversation = ledger.get(&scope.conversation).await?;
        scope.sign(conversation.end(self.how)).await
    }
}

/// Places a legal hold, under which a conversation cannot be erased.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct SetHold {
    /// Whether to lift the hold instead.
    pub release: bool,
}

/// Whether a conversation is under a legal hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HoldStatus {
    /// The conversation's id.
    pub conversation: String,
    /// Whether it is held now.
    pub held: bool,
    /// Whether an erasure had waited for the hold, and has now been carried out.
    pub erased: bool,
}

impl Verb for SetHold {
    const NAME: &'static str = "hold";
    type Scope = OnConversation;
    type Response = HoldStatus;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<HoldStatus> {
        let conversation = ledger.get(&scope.conversation).await?;
        scope.sign(conversation.hold(!self.release)).await?;
        let (held, erased) = match ledger.look(conversation.id(), |state| state.held).await {
            Err(Error::Log(log::LogError::Erased)) => (false, true),
            held => (held?, false),
        };
        Ok(HoldStatus { conversation: conversation.id().to_owned(), held, erased })
    }
}

/// Withdraws the erasure that waits for a conversation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct WithdrawErasure {}

/// A conversation for which no erasure waits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Withdrawal {
    /// The conversation's id.
    pub conversation: String,
}

impl Verb for WithdrawErasure {
    const NAME: &'static str = "withdraw-erasure";
    type Scope = OnConversation;
    type Response = Withdrawal;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<Withdrawal> {
        let conversation = ledger.get(&scope.conversation).await?;
        scope.sign(conversation.withdraw_erasure()).await?;
        Ok(Withdrawal { conversation: conversation.id().to_owned() })
    }
}

/// Asks each agent how it sees its tasks now. Nothing is recorded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadRemote {}

/// A conversation's tasks as their agents see them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RemoteView {
    /// The conversation's id.
    pub conversation: String,
    /// What each agent said, by its name. One that cannot be read does not hide what the others say.
    pub remote: BTreeMap<AgentName, RemoteThread>,
}

/// One agent's tasks, or why they could not be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RemoteThread {
    /// The tasks, oldest first.
    pub tasks: Option<Vec<RemoteTask>>,
    /// Why they could not be read. It may quote the agent.
    pub error: Option<String>,
}

impl Verb for ReadRemote {
    const NAME: &'static str = "remote";
    type Scope = OnConversation;
    type Response = RemoteView;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<RemoteView> {
        let conversation = ledger.get(&scope.conversation).await?;
        let mut remote = BTreeMap::new();
        for agent in conversation.state().await?.threads().keys().cloned() {
            let thread = match conversation.remote(&agent).await {
                Err(Error::Agent { detail, .. }) => RemoteThread { tasks: None, error: Some(detail) },
                tasks => RemoteThread { tasks: Some(tasks?), error: None },
            };
            remote.insert(agent, thread);
        }
        Ok(RemoteView { conversation: conversation.id().to_owned(), remote })
    }
}
