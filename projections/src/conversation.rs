//! The state of a conversation: the fold of its events.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, AnomalyKind, AskedQuestion, Budget, FactName, Lookup, NoteView, Phase, Policy, QuestionId, Seed,
    StoredFact, Task, TaskId, Thread, Timestamp, Turn, TurnGroup, TurnNumber, WaitingErasure, figures::Tallies,
    finder::Finder, hosted::HostedContext, memo::Memo, spelled, turn::Turns,
};

/// All that is known of a conversation as of one record: the fold of its events.
///
/// Read its turns and threads from its [`view`](Self::view). The default is a conversation not yet opened.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ConversationState {
    /// The caller's id.
    pub id: String,
    /// Whether it is open, or how it ended.
    pub status: Status,
    /// The people whose data it holds.
    pub subjects: BTreeSet<String>,
    /// The value of each of its [labels](crate::Label), by key.
    pub labels: BTreeMap<String, String>,
    /// The only agents that it may send to. With None, it may send to any.
    pub allowed_agents: Option<BTreeSet<AgentName>>,
    /// Its budgets, extensions included.
    pub budget: Budget,
    /// When it expires if it is still open.
    pub deadline: Timestamp,
    /// The time of its first record.
    pub opened_at: Timestamp,
    /// When it ended, if it has.
    pub ended_at: Option<Timestamp>,
    /// When it was last active. Being read is no activity, even where that is recorded, as a reveal is.
    pub updated_at: Timestamp,
    /// Under a legal hold, it cannot be erased.
    pub held: bool,
    /// How long after its end it cannot be erased. The ledger's settings may add to it.
    pub retention: Duration,
    /// The erasure that will be carried out as soon as it may be.
    pub erasure: Option<WaitingErasure>,
    // Other crates read these through `Lookup`, which describes them.
    pub(crate) facts: BTreeMap<FactName, StoredFact>,
    pub(crate) sensitive: BTreeSet<FactName>,
    pub(crate) notes: Vec<NoteView>,
    /// The name in each event that recorded or released a fact.
    pub(crate) fact_changes: Vec<FactName>,
    pub(crate) refused: Vec<RefusedMessage>,
    pub(crate) policies: BTreeMap<AgentName, Policy>,
    pub(crate) keys: BTreeMap<String, KeyUse>,
    pub(crate) last_event_at: Timestamp,
    pub(crate) clock_stopped_until: Option<Timestamp>,
    pub(crate) idle_limit: Option<Duration>,
    pub(crate) went_idle: bool,
    pub(crate) passed_over: Vec<TurnNumber>,
    pub(crate) seed: Seed,
    pub(crate) trace: Seed,
    pub(crate) body: StreamBody,
    pub(crate) weight: Memo<usize>,
    /// Looks for the sensitive facts. It is made when first needed, and replaced when they change.
    pub(crate) finder: Memo<Arc<OnceLock<Finder>>>,
}

impl ConversationState {
    /// Whether it can take more turns.
    pub fn is_open(&self) -> bool {
        self.status == Status::Open
    }

    /// Its notes, oldest first.
    pub fn notes(&self) -> &[NoteView] {
        &self.notes
    }

    /// The W3C trace id of all its spans.
    pub fn trace_id(&self) -> String {
        self.trace.into()
    }

    /// Whether the engine may have something to do here before the deadline, with no word from a caller.
    pub fn is_busy(&self) -> bool {
        let moving = |turn: &Turn| match turn.phase {
            Phase::Queued { .. } => turn.is_free_to_leave() || turn.awaits_verdict(),
            Phase::Sending | Phase::Doubt { .. } | Phase::Following => true,
            // The limit may have been raised by the time that it is next loaded.
            Phase::Settled(_) => turn.omissions().next().is_some(),
            Phase::Lost => false,
        };
        let unattended = |task: &Task| {
            self.is_open()
                && (self.may_continue_by_itself(task) || self.open_question(task).is_some_and(|asked| !asked.surfaced))
        };
        match &self.body {
            StreamBody::Ours(_) => {
                self.open_turns().any(moving)
                    || self.open_tasks().any(|(_, task)| task.is_canceling() || unattended(task))
            }
            StreamBody::Hosted(context) => context.is_busy(),
        }
    }

    /// When time alone next changes it, if it is open: at its deadline, or sooner when a wait for approval runs out or
    /// it has been idle for as long as it may.
    pub fn wakes_at(&self) -> Timestamp {
        let limits =
            self.clock_stopped_until.and_then(|_| self.unsettled().filter_map(Turn::approval_expires_at).min());
        limits.into_iter().chain(self.goes_idle_at()).fold(self.deadline, Timestamp::min)
    }

    /// How much of the turn budget is spent.
    pub fn turns_used(&self) -> usize {
        self.turns_in(TurnGroup::Counted).len()
    }

    /// The kinds of trouble that it has ever had, settled or not.
    pub fn had(&self) -> impl Iterator<Item = Had> {
        self.body.dialogue().tallies.had.iter().copied().chain((!self.refused.is_empty()).then_some(Had::Refusal))
    }

    /// Whether anything waits for a person.
    pub fn needs_attention(&self) -> bool {
        self.escalations().next().is_some() || self.waiting_questions().next().is_some()
    }
}

/// What a stream holds besides its status, subjects, facts and keys, which both kinds have.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every stream is the larger kind")]
pub enum StreamBody {
    /// A conversation of ours, in which we call agents.
    Ours(Dialogue),
    /// A context in which a caller calls an agent that this ledger hosts.
    Hosted(Box<HostedContext>),
}

impl Default for StreamBody {
    fn default() -> Self {
        Self::Ours(Dialogue::default())
    }
}

impl StreamBody {
    /// A hosted context has an empty one, so that code which only reads turns need not know the kind.
    pub(crate) fn dialogue(&self) -> &Dialogue {
        static EMPTY: LazyLock<Dialogue> = LazyLock::new(Dialogue::default);
        match self {
            Self::Ours(dialogue) => dialogue,
            Self::Hosted(_) => &EMPTY,
        }
    }
}

/// What we and the agents of one conversation have said to each other. [`Lookup`] reads it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialogue {
    pub(crate) turns: Turns,
    pub(crate) threads: BTreeMap<AgentName, Thread>,
    pub(crate) questions: Vec<AskedQuestion>,
    pub(crate) anomalies: Vec<Anomaly>,
    /// The agent, the task and the kind of each anomaly.
    pub(crate) anomaly_keys: BTreeSet<(AgentName, Option<TaskId>, &'static str)>,
    pub(crate) fingerprints: BTreeMap<TurnNumber, Vec<String>>,
    pub(crate) tallies: Tallies,
}

impl Dialogue {
    pub(crate) fn task(&self, agent: &str, id: &str) -> Option<&Task> {
        self.threads.get(agent)?.task(id)
    }

    pub(crate) fn open_question(&self, task: &Task) -> Option<&AskedQuestion> {
        let last = self.questions.get(task.questions.last()?.index())?;
        (task.state.is_waiting() && last.answered_by.is_none()).then_some(last)
    }

    pub(crate) fn turn_mut(&mut self, number: TurnNumber) -> Option<&mut Turn> {
        self.turns.get_mut(number.index())
    }

    pub(crate) fn question_mut(&mut self, id: QuestionId) -> Option<&mut AskedQuestion> {
        self.questions.get_mut(id.index())
    }
}

/// Whether a conversation is open, or how it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It can take more turns.
    #[default]
    Open,
    /// Its work is finished.
    Done,
    /// The user walked away.
    Abandoned,
    /// Handed over to a person for good.
    Escalated,
    /// Its deadline passed.
    Expired,
}
spelled!(Status {
    Open => "open",
    Done => "done",
    Abandoned => "abandoned",
    Escalated => "escalated",
    Expired => "expired",
});

/// A kind of trouble that conversations can be listed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
// The numbers are stored in an index.
pub enum Had {
    /// It was not known whether a message had run, or a task was lost.
    Doubt = 1,
    /// A message went again after a doubt, or because a person said so.
    Resend = 2,
    /// An agent broke the protocol.
    Anomaly = 3,
    /// A turn was handed to a person.
    Escalation = 4,
    /// A message or an automatic answer was stopped, since the agent may not know a fact.
    Refusal = 5,
}

/// The command that took a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyUse {
    /// A digest of the command's content.
    pub digest: String,
    /// The turn that the command made or settled.
    pub turn: Option<TurnNumber>,
    /// For any other command, the turns that a budget held at the time. A repeated extension reports these again.
    pub held: Vec<TurnNumber>,
    /// How many notes there were afterwards, which is the number of the note that the command added.
    pub notes: usize,
}

/// Facts that were kept from an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RefusedMessage {
    /// The agent that may not know them.
    pub agent: AgentName,
    /// Their names.
    pub facts: Vec<FactName>,
    /// When.
    pub at: Timestamp,
}

/// A breach of the protocol that was worked around.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Anomaly {
    /// Who broke it.
    pub agent: AgentName,
    /// The task that it was about, if any.
    pub task: Option<TaskId>,
    /// How.
    pub kind: AnomalyKind,
    /// When it was first seen.
    pub at: Timestamp,
}
