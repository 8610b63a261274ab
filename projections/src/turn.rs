//! One outgoing message and what came of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, Artifact, ContextId, Disclosure, Extras, Failure, FailureKind, MessageId, Part, QuestionId, TaskId,
    Timestamp, TurnNumber, Usage, is_default, reading::Omission, spelled,
};

/// One outgoing message and what came of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Turn {
    /// Its place in the conversation.
    pub number: TurnNumber,
    /// Whom it is for.
    pub agent: AgentName,
    /// The same on every attempt.
    pub message_id: MessageId,
    /// When it became durable.
    pub accepted_at: Timestamp,
    /// Who wrote it.
    pub origin: Origin,
    /// Where it is headed.
    pub aim: Aim,
    /// The message without its summary.
    pub parts: Vec<Part>,
    /// What the caller sends beside the parts. The agent's own are in the envelope.
    pub extras: Extras,
    /// Whether it is to be sent without a stream, where the agent allows.
    pub detached: bool,
    /// Whether `parts` is a placeholder for an answer to an authorization request.
    pub secret: bool,
    /// What `parts` carries on purpose. The summary's disclosures are in the envelope.
    pub disclosures: Vec<Disclosure>,
    /// None until it is about to leave.
    pub envelope: Option<Envelope>,
    /// Whether it was in a backup that was restored. Its task may have had messages since that the log knows nothing of.
    #[doc(hidden)]
    pub predates_restore: bool,
    /// Whether it was not addressed in a backup that was restored. The ledger that was backed up may have sent it in any
    /// context, which a resend does not change.
    #[doc(hidden)]
    pub may_be_elsewhere: bool,
    /// Whether that restore made up the envelope of a new task, so that the turn can be looked for. It is addressed
    /// afresh if it leaves.
    #[doc(hidden)]
    pub address_guessed: bool,
    /// What the summary in such an envelope carried, once another has replaced it.
    #[doc(hidden)]
    pub presumed: Vec<Disclosure>,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// How many of them came before a person last reopened it.
    pub attempts_written_off: usize,
    /// Where it is in its life.
    pub phase: Phase,
    /// Whether the agent has shown that it has the message.
    pub confirmed: bool,
    /// Whether the engine was restarted while it followed the task.
    pub taken_up: bool,
    /// The task that it started or continues, once that is known.
    pub task: Option<TaskId>,
    /// The question that it drew.
    pub question: Option<QuestionId>,
    /// What the agent said on the way to its outcome.
    pub heard: Heard,
    /// The agent's direct or closing message.
    pub reply: Vec<Part>,
    /// The task's artifacts as they were at the outcome.
    pub artifacts: Vec<Artifact>,
    /// Why it was not sent, or what the agent refused it with.
    pub error: Option<String>,
    /// The tokens that the agent says it used.
    pub usage: Option<Usage>,
    /// The escalation that is open on it.
    pub escalation: Option<Escalation>,
    /// The turn that the engine took by itself to carry on from this one.
    pub next: Option<TurnNumber>,
}

impl Turn {
    /// Where the turn stands, in the words of the JSON output.
    pub fn state(&self) -> TurnState {
        match self.phase {
            Phase::Queued { .. } => TurnState::Queued,
            Phase::Sending | Phase::Following => TurnState::Working,
            Phase::Doubt { .. } | Phase::Lost => TurnState::InDoubt,
            Phase::Settled(ending) => match ending {
                Ending::InputRequired => TurnState::InputRequired,
                Ending::AuthRequired => TurnState::AuthRequired,
                Ending::Completed => TurnState::Completed,
                Ending::Failed => TurnState::Failed,
                Ending::Canceled => TurnState::Canceled,
                Ending::Rejected => TurnState::Rejected,
                Ending::Replied => TurnState::Replied,
                Ending::NotSent => TurnState::NotSent,
                Ending::Dropped => TurnState::InDoubt,
            },
        }
    }

    /// Whether the turn has an outcome.
    pub fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Settled(_))
    }

    /// Whether the ids and the summary of all its further attempts are fixed.
    #[doc(hidden)]
    pub fn is_addressed(&self) -> bool {
        self.envelope.is_some() && !self.address_guessed
    }

    /// Whether a restore found it in the task that it waited for, so that the log lacks what it answered there.
    #[doc(hidden)]
    pub fn has_strayed(&self) -> bool {
        let waited_for = |task| matches!(&self.aim, Aim::After(awaited) if awaited == task);
        self.may_be_elsewhere && self.answers().is_none() && self.task.as_ref().is_some_and(waited_for)
    }

    /// Whether the turn counts against the budgets: from when it is addressed, unless it ends unsent.
    pub fn is_counted(&self) -> bool {
        match self.phase {
            Phase::Queued { .. } => self.is_addressed(),
            Phase::Settled(Ending::NotSent) => false,
            _ => self.envelope.is_some(),
        }
    }

    /// Whether the agent has the message's bytes. None if it provably does not.
    pub fn delivery(&self) -> Option<Delivery> {
        if self.confirmed {
            return Some(Delivery::Confirmed);
        }
        let left = |attempt: &Attempt| {
            !matches!(attempt.failure_kind(), Some(FailureKind::Unreachable | FailureKind::Unsendable))
        };
        self.attempts.iter().any(left).then_some(Delivery::Possible)
    }

    /// How many attempts ended with no word on whether the message ran.
    pub fn doubts(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.failure_kind() == Some(FailureKind::Unknown)).count()
    }

    /// The question that this turn answers.
    pub fn answers(&self) -> Option<QuestionId> {
        match self.aim {
            Aim::Answer(question) => Some(question),
            _ => self.envelope.as_ref()?.answers,
        }
    }

    /// The parts as they go to the agent: the message, then its summary.
    pub fn sent_parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().chain(self.envelope.iter().flat_map(|envelope| &envelope.summary))
    }

    /// What goes beside the parts: the agent's settings, the caller's own, and the media types of the last attempt.
    pub fn sent_extras(&self) -> Extras {
        let mut extras = self.envelope.as_ref().map(|envelope| envelope.extras.clone()).unwrap_or_default();
        if let Some(attempt) = self.attempts.iter().rfind(|attempt| attempt.endpoint.is_some()) {
            extras.accepted_output_modes = attempt.output_modes.to_vec();
        }
        extras.with(&self.extras)
    }

    /// The attempts since the last one that may have run, or since a person reopened it.
    pub fn failed_attempts(&self) -> &[Attempt] {
        let recent = self.attempts.get(self.attempts_written_off..).unwrap_or_default();
        let doubt = recent.iter().rposition(|attempt| attempt.failure_kind() == Some(FailureKind::Unknown));
        &recent[doubt.map_or(0, |index| index + 1)..]
    }

    /// The artifacts that were too large to keep, for as long as a person still waits for them.
    pub fn omissions(&self) -> impl Iterator<Item = (&Artifact, Omission)> {
        let awaited = self.escalation.is_some_and(|it| it.reason == Reason::Incomplete);
        let artifacts = if awaited { &self.artifacts[..] } else { &[] };
        artifacts.iter().filter_map(|artifact| Some((artifact, Omission::of(artifact)?)))
    }

    /// Whether it is queued and goes as soon as it can, with no word from a person.
    pub fn is_free_to_leave(&self) -> bool {
        matches!(self.phase, Phase::Queued { .. }) && self.escalation.is_none_or(|it| it.reason == Reason::Unreachable)
    }

    /// Everything that the message and its summary carry on purpose.
    pub fn all_disclosures(&self) -> impl Iterator<Item = &Disclosure> {
        self.disclosures.iter().chain(self.envelope.iter().flat_map(|envelope| &envelope.disclosures))
    }
}

/// What an agent said on the way to a turn's outcome.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Heard {
    /// The parts of its working statuses, in order.
    pub progress: Vec<Part>,
    /// The parts of its messages, as its history had them once the task rested.
    pub history: Vec<Part>,
    /// Roughly how many bytes of the log its statuses and artifacts have taken.
    pub bytes: u64,
    /// When it last showed a sign of life.
    pub last_at: Timestamp,
    /// Why some of its answer is missing, if any is.
    pub gap: Option<String>,
}

/// Who wrote a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// A program or a person.
    Caller,
    /// The answer rule with this index.
    Rule(usize),
    /// The service's answerer.
    Answerer,
    /// The engine, repeating a turn whose task turned out to be ended or lost.
    Redirected(TurnNumber),
}

/// Where a turn is headed. The ids are settled when it is about to leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Aim {
    /// A new task that references none.
    New,
    /// A new task that the caller declared independent of the others.
    Independent,
    /// Whatever follows from this task once it rests: an answer if it waits, a new task if it has ended or is lost.
    After(TaskId),
    /// The task that asked this.
    Answer(QuestionId),
}

/// The ids and the summary that go with a turn's parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Envelope {
    /// An index into the thread's contexts.
    #[serde(skip_serializing_if = "is_default")]
    pub context: usize,
    /// None if the agent is to choose one.
    #[serde(skip_serializing_if = "is_default")]
    pub context_id: Option<ContextId>,
    /// The task to continue.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
    /// The question that the task waits on.
    #[serde(skip_serializing_if = "is_default")]
    pub answers: Option<QuestionId>,
    /// The ended tasks that a new one follows on from.
    #[serde(skip_serializing_if = "is_default")]
    pub references: Vec<TaskId>,
    /// The last part of the message, if there is anything to tell.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<Part>,
    /// What the summary carries.
    #[serde(skip_serializing_if = "is_default")]
    pub disclosures: Vec<Disclosure>,
    /// The headers and extensions that the agent's settings add.
    #[serde(skip_serializing_if = "is_default")]
    pub extras: Extras,
}

/// One try at sending a turn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attempt {
    /// When it was committed.
    pub at: Timestamp,
    /// None if it failed before the agent's address was known.
    pub endpoint: Option<String>,
    /// The media types that its route accepts in answer.
    pub output_modes: Arc<[String]>,
    /// Why it gave no reply, if it did not.
    pub failure: Option<Failure>,
}

impl Attempt {
    pub(crate) fn new(at: Timestamp, route: Option<&crate::Route>) -> Self {
        let output_modes = route.map(|route| route.output_modes.clone()).unwrap_or_default();
        Self { at, endpoint: route.map(|route| route.endpoint.clone()), output_modes, failure: None }
    }

    /// What its failure proves, if it failed.
    pub fn failure_kind(&self) -> Option<FailureKind> {
        self.failure.as_ref().map(|failure| failure.kind)
    }
}

/// Where a turn is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Phase {
    /// It waits for a budget, an earlier turn, the agent, or its backoff to pass.
    Queued { not_before: Timestamp },
    /// An attempt is committed, and may be on the wire.
    Sending,
    /// The message may have run, and is being looked for.
    Doubt {
        since: Timestamp,
        /// The agent answered the last attempt with an error.
        refused: bool,
        /// A complete search has shown no trace.
        absent: bool,
    },
    /// Its task is known, and has yet to ask or end.
    Following,
    /// Its task vanished when the work may have been done.
    Lost,
    /// It has its outcome.
    Settled(Ending),
}

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The task waits for an answer.
    InputRequired,
    /// The task waits for authorization.
    AuthRequired,
    /// The task's work is done.
    Completed,
    /// The task ended in an error.
    Failed,
    /// The task was canceled.
    Canceled,
    /// The task was rejected, or the agent refused the message.
    Rejected,
    /// The agent replied directly, with no task.
    Replied,
    /// The message provably did not run, and goes again only if a person says so.
    NotSent,
    /// A person gave up on finding out.
    Dropped,
}

/// Where a turn stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnState {
    /// The message has yet to leave.
    Queued,
    /// The message is on the wire, or its task is at work.
    Working,
    /// The task waits for an answer.
    InputRequired,
    /// The task waits for authorization.
    AuthRequired,
    /// The task's work is done.
    Completed,
    /// The task ended in an error.
    Failed,
    /// The task was canceled.
    Canceled,
    /// The agent would not do it.
    Rejected,
    /// The agent replied directly, with no task.
    Replied,
    /// The message may or may not have run.
    InDoubt,
    /// The message provably did not run, and goes again only if a person says so.
    NotSent,
}
spelled!(TurnState {
    Queued => "queued",
    Working => "working",
    InputRequired => "input_required",
    AuthRequired => "auth_required",
    Completed => "completed",
    Failed => "failed",
    Canceled => "canceled",
    Rejected => "rejected",
    Replied => "replied",
    InDoubt => "in_doubt",
    NotSent => "not_sent",
});

/// How sure we are that an agent has a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// The bytes left, or may have, and the agent has not shown that it ran them.
    Possible,
    /// The agent has shown that it has the message.
    Confirmed,
}
spelled!(Delivery { Possible => "possible", Confirmed => "confirmed" });

/// Something that the engine will not decide alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Escalation {
    /// Why a person is needed.
    pub reason: Reason,
    /// The turn that it is about.
    pub turn: TurnNumber,
    /// When it was raised.
    pub since: Timestamp,
}

/// Why a person is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The message may have run, and no query found it.
    InDoubt,
    /// The turn is held, since the conversation has spent its budget.
    TurnBudget,
    /// The turn is held, since its task has spent its budget.
    TaskTurnBudget,
    /// The conversation expired and cut this turn or its task short.
    Deadline,
    /// The task asks what it was already answered.
    RepeatedQuestion,
    /// The agent no longer knows a task whose work may have been done.
    TaskLost,
    /// The agent has stopped answering while its task works, or has not taken a queued turn for two minutes.
    Unreachable,
    /// The conversation has ended, yet its task still works.
    NotCanceled,
    /// The task has shown no sign of life for a long time. It is still followed.
    Stalled,
    /// Some of the agent's answer could not be kept. The turn's `error` says why.
    Incomplete,
}
spelled!(Reason {
    InDoubt => "in_doubt",
    TurnBudget => "turn_budget",
    TaskTurnBudget => "task_turn_budget",
    Deadline => "deadline",
    RepeatedQuestion => "repeated_question",
    TaskLost => "task_lost",
    Unreachable => "unreachable",
    NotCanceled => "not_canceled",
    Stalled => "stalled",
    Incomplete => "incomplete",
});
