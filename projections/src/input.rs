//! Everything that reaches the rules from outside, in a form that is the same for every protocol version and binding.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, Artifact, ContextId, FactName, IssuedCommand, Message, Part, Policy, QuestionId, Route, Seed, TaskId,
    TaskState, Timestamp, TurnNumber, Usage, Verdict, gateway::Annotation, is_default, time,
};

/// A command, an observation, a timer or a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Command(IssuedCommand),
    /// These settings are now in force for an agent.
    Configured {
        agent: AgentName,
        policy: Policy,
    },
    /// The ledger's minimum retention is now this.
    Retention {
        #[serde(with = "crate::time::millis")]
        at_least: std::time::Duration,
    },
    /// Time has passed.
    Tick,
    /// The conversation was loaded, so no attempt of it is still on the wire.
    Recovered,
    /// The engine stopped during this turn's attempt, but provably before its message had left.
    NeverLeft {
        turn: TurnNumber,
    },
    /// The ledger came from a backup or may be a copy, so anything may have happened since this conversation's last record.
    Restored {
        seed: Seed,
    },
    /// The agent can take this turn now. The route is left out if it is the one on record.
    Ready {
        turn: TurnNumber,
        #[serde(default, skip_serializing_if = "is_default")]
        route: Option<Route>,
    },
    /// The agent could take this turn now, but it would give away these facts of its subjects' other conversations.
    Withheld {
        turn: TurnNumber,
        facts: Vec<FactName>,
    },
    /// The first thing that came back from sending a turn.
    Replied {
        turn: TurnNumber,
        reply: Reply,
    },
    /// A turn could not be sent, or got an error.
    Failed {
        turn: TurnNumber,
        failure: Failure,
    },
    /// An agent was asked about a turn in doubt.
    Searched {
        turn: TurnNumber,
        asked_at: Timestamp,
        finding: Finding,
    },
    /// News of a task, from a stream or a poll.
    Heard {
        agent: AgentName,
        report: TaskReport,
    },
    /// `GetTask` says that there is no such task.
    Gone {
        agent: AgentName,
        task: TaskId,
    },
    /// A task could not be read.
    Unheard {
        agent: AgentName,
        task: TaskId,
        detail: String,
    },
    /// One round of cancelling a task: the request if it was made, then the task as `GetTask` showed it.
    Canceling {
        agent: AgentName,
        task: TaskId,
        reply: Option<CancelReply>,
        report: Option<TaskReport>,
    },
    /// The answerer or the model has considered a question.
    Advised {
        question: QuestionId,
        advice: Advice,
    },
    /// The policy was asked about the draft with this id. An error says why it gave no verdict.
    Judged {
        turn: TurnNumber,
        draft: String,
        verdict: Result<Verdict, String>,
    },
    /// Another conversation has the context that this agent just gave us.
    ContextShared {
        agent: AgentName,
    },
}

/// An agent's first response to a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Task(TaskReport),
    /// A direct message, with no task behind it.
    Message {
        context: Option<ContextId>,
        message: Message,
        #[serde(default, skip_serializing_if = "is_default")]
        usage: Option<Usage>,
        /// Why the stream that carried it may have had more.
        #[serde(default, skip_serializing_if = "is_default")]
        cut: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        annotation: Option<Box<Annotation>>,
    },
}

/// What an agent said about one task, in the order that it said it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskReport {
    pub task: TaskId,
    pub context: Option<ContextId>,
    pub updates: Vec<Update>,
    /// The task's total so far, where the agent reports one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The turn's total so far, where the agent reports each call of its model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn_usage: Option<Usage>,
    /// What its history shows of the turn, if it was shown with one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Option<TaskHistory>,
    /// The refusal that ended the message's stream.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusal: Option<String>,
    /// Whether the task was read by polling, so that a stream may have missed some of its output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub polled: bool,
    /// Why something that the agent sent could not be read. With no updates, it was this read that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unread: Option<String>,
    /// Whether the agent forgot the task before its history was read, although the answer may be only there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history_lost: bool,
}

impl TaskReport {
    pub fn new(task: TaskId, context: Option<ContextId>, updates: Vec<Update>) -> Self {
        Self {
            task,
            context,
            updates,
            usage: None,
            turn_usage: None,
            history: None,
            refusal: None,
            polled: false,
            unread: None,
            history_lost: false,
        }
    }

    /// The last status in it.
    pub fn status(&self) -> Option<&TaskStatus> {
        self.updates.iter().rev().find_map(Update::status)
    }

    /// Whether it holds an artifact with anything for the caller.
    pub fn shows_result(&self) -> bool {
        self.updates.iter().any(|update| match update {
            Update::Snapshot { artifacts, .. } => artifacts.iter().any(crate::reading::is_result),
            Update::Chunk { artifact, .. } => crate::reading::is_result(artifact),
            Update::Status(_) => false,
        })
    }

    pub fn history_match(&self) -> HistoryMatch {
        self.history.as_ref().map_or(HistoryMatch::Unknown, |history| history.receipt)
    }
}

/// What a task's history shows of one turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskHistory {
    pub receipt: HistoryMatch,
    /// How many messages were shown.
    pub length: usize,
    /// The agent's messages after ours, or if ours is not there, after the last that it received.
    #[serde(default, skip_serializing_if = "is_default")]
    pub said: Vec<Message>,
}

/// Whether a history holds our message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryMatch {
    Shown,
    /// It holds the message that we sent to the task before, and not this one.
    Missing,
    /// It holds only messages that we do not know.
    Others,
    /// It holds none that the agent received.
    Unknown,
}

/// One piece of news about a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The whole task.
    Snapshot {
        status: TaskStatus,
        #[serde(default, skip_serializing_if = "is_default")]
        artifacts: Vec<Artifact>,
    },
    Status(TaskStatus),
    /// Parts that replace an artifact, or are appended to it.
    Chunk {
        artifact: Artifact,
        append: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        annotation: Option<Box<Annotation>>,
    },
}

impl Update {
    pub fn status(&self) -> Option<&TaskStatus> {
        match self {
            Self::Snapshot { status, .. } | Self::Status(status) => Some(status),
            Self::Chunk { .. } => None,
        }
    }
}

/// A task's state, with what the agent said about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskStatus {
    pub state: TaskState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<Message>,
    /// By the agent's clock, so it is compared only with the agent's other times.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time: Option<Timestamp>,
    /// Read only for a task of the gateway.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotation: Option<Box<Annotation>>,
}

impl TaskStatus {
    /// A status with no time.
    pub fn new(state: TaskState, message: Option<Message>) -> Self {
        Self { state, message, time: None, annotation: None }
    }
}

/// Why a call gave no result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What it proves about the message.
    pub kind: FailureKind,
    /// For people. It may quote the agent, so it is content: keep it out of spans and diagnostics.
    pub detail: String,
    /// The JSON-RPC error code, or failing that the HTTP status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: Option<i64>,
    /// How long the agent asked us to wait.
    #[serde(default, with = "time::optional_millis", skip_serializing_if = "is_default")]
    pub retry_after: Option<Duration>,
}

impl Failure {
    /// A failure with no code.
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), code: None, retry_after: None }
    }
}

/// What a failure proves about the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// No byte of it left, and trying again may help.
    Unreachable,
    /// No byte of it left, and trying again will not help.
    Unsendable,
    /// The agent says that it did not run it, and may take it later.
    Busy,
    /// The agent saw it and says that it will not run it.
    Refused,
    /// It proves nothing, so the message may have run.
    Unknown,
}

/// The result of looking for a message at its agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// This task has the message in its history.
    Found(TaskReport),
    /// A complete search showed no trace. For an answer, this is the task that it was sent to.
    Absent(Option<TaskReport>),
    /// The task that the message was sent to does not exist.
    TaskGone,
    /// The agent cannot list its tasks.
    Unsupported,
    /// The search failed or was cut short, so it shows nothing.
    Inconclusive(String),
    /// No recent task has the message. Older tasks were not searched.
    NotRecent,
}

/// An agent's response to a cancel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CancelReply {
    /// It took the request, which does not yet mean that the task is canceled.
    Accepted,
    /// It declined, in these words.
    Refused(String),
    /// No answer came, for this reason.
    Failed(String),
}

/// What the answerer and the model made of a question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    /// An earlier question that means the same.
    pub repeats: Option<QuestionId>,
    pub answer: Option<Vec<Part>>,
}
