//! One outgoing message and what came of it.

mod address;
mod attempt;
mod groups;
mod phase;
mod review;

use serde::{Deserialize, Serialize};

pub(crate) use self::groups::Turns;
pub use self::{
    address::{Address, Envelope, RestoreDoubt, TurnTarget},
    attempt::{Attempt, Delivery},
    groups::TurnGroup,
    phase::{Ending, Phase, TurnState},
    review::{ApprovalDecision, ApprovalTerms, Awaited, Draft, Review, ReviewedDraft, Verdict},
};
use crate::{
    AgentName, Artifact, Disclosure, Escalation, Extras, MessageId, Part, QuestionId, Reason, TaskId, Timestamp,
    TurnNumber, Usage,
    gateway::{GatewayRequest, GatewayTurn},
    reading::Omission,
};

/// One outgoing message and what came of it.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct Turn {
    pub number: TurnNumber,
    pub agent: AgentName,
    /// The same on every attempt.
    pub message_id: MessageId,
    /// When it became durable.
    pub accepted_at: Timestamp,
    /// What was asked for. It never changes.
    pub submission: Submission,
    pub phase: Phase,
    pub address: Address,
    /// Set if it needs the policy's verdict or a person's approval.
    pub review: Option<Box<Review>>,
    /// What the summaries of its earlier addresses carried, if the agent may have seen them.
    pub earlier_disclosures: Vec<Disclosure>,
    /// Set if it was in a backup that was restored.
    pub restore_doubt: Option<RestoreDoubt>,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// How many of the attempts came before a person last reopened it.
    pub(crate) attempts_before_reopening: usize,
    /// Whether the agent has shown that it has the message.
    pub confirmed: bool,
    /// Whether the engine was ever restarted while it followed the task.
    pub followed_after_restart: bool,
    /// Whether a person has set it going from the inbox.
    pub attended: bool,
    /// The task that it started or continues, once that is known.
    pub task: Option<TaskId>,
    /// The question that the agent asked in return.
    pub question: Option<QuestionId>,
    pub received: AgentOutput,
    /// Why it was not sent, or the error that the agent refused it with.
    pub error: Option<String>,
    pub escalation: Option<Escalation>,
    /// The turn that the engine took by itself to carry on from this one.
    pub next: Option<TurnNumber>,
    pub gateway: Option<Box<GatewayTurn>>,
}

impl Turn {
    pub(crate) fn new(
        number: TurnNumber,
        agent: AgentName,
        message_id: MessageId,
        submission: Submission,
        accepted_at: Timestamp,
    ) -> Self {
        Self {
            number,
            agent,
            message_id,
            accepted_at,
            submission,
            phase: Phase::Queued { not_before: None },
            address: Address::Pending,
            review: None,
            earlier_disclosures: Vec::new(),
            restore_doubt: None,
            attempts: Vec::new(),
            attempts_before_reopening: 0,
            confirmed: false,
            followed_after_restart: false,
            attended: false,
            task: None,
            question: None,
            received: AgentOutput::default(),
            error: None,
            escalation: None,
            next: None,
            gateway: None,
        }
    }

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

    /// What its caller chose, if it came through the gateway.
    pub fn gateway_request(&self) -> Option<&GatewayRequest> {
        self.gateway.as_ref()?.request.as_ref().map(|(request, _)| request)
    }

    /// Whether the turn has an outcome.
    pub fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Settled(_))
    }

    /// Whether it is queued and goes as soon as it can, with no decision by a person.
    pub fn is_free_to_leave(&self) -> bool {
        matches!(self.phase, Phase::Queued { .. })
            && self.escalation.is_none_or(|it| it.reason == Reason::Unreachable)
            && self.awaited().is_none()
    }

    /// What its review still lacks, if it is under one.
    pub fn awaited(&self) -> Option<Awaited> {
        self.review.as_ref()?.awaited()
    }

    /// Whether it is queued, and the policy is to be asked about it.
    pub fn awaits_verdict(&self) -> bool {
        matches!(self.phase, Phase::Queued { .. }) && self.awaited() == Some(Awaited::Verdict)
    }

    /// When its wait for approval runs out, if it has one. The doubt that a restore raises does not end the wait.
    pub fn approval_expires_at(&self) -> Option<Timestamp> {
        self.review.as_ref()?.expires_at.filter(|_| matches!(self.phase, Phase::Queued { .. } | Phase::Doubt { .. }))
    }

    /// Whether it ended unsent, and the last person to decide on it denied it.
    pub fn is_denied(&self) -> bool {
        let last = self.review.as_ref().and_then(|review| review.decisions.last());
        self.phase == Phase::Settled(Ending::NotSent) && last.is_some_and(|decision| !decision.granted)
    }

    /// Whether the turn counts against the budgets: from when it is addressed, unless it ends unsent.
    pub fn is_counted(&self) -> bool {
        match self.phase {
            Phase::Queued { .. } => self.is_addressed(),
            Phase::Settled(Ending::NotSent) => false,
            _ => self.envelope().is_some(),
        }
    }

    /// Whether the ids and the summary of all its further attempts are fixed.
    pub fn is_addressed(&self) -> bool {
        matches!(self.address, Address::Fixed(_))
    }

    /// Its ids and its summary, whether fixed or guessed.
    pub fn envelope(&self) -> Option<&Envelope> {
        match &self.address {
            Address::Guessed(envelope) | Address::Fixed(envelope) => Some(envelope),
            Address::Pending | Address::Unknown => None,
        }
    }

    /// Whether the ledger that was backed up may have sent it in another context than that of its envelope.
    pub fn may_be_in_any_context(&self) -> bool {
        self.restore_doubt == Some(RestoreDoubt::AnyContext)
    }

    /// Whether it was found, after a restore, in the task that it was queued behind. The original ledger then sent it as
    /// an answer, and this log does not say to which question.
    pub fn answered_unknown_question(&self) -> bool {
        let was_queued_behind = |task| matches!(&self.submission.target, TurnTarget::After(ahead) if ahead == task);
        self.may_be_in_any_context() && self.answers().is_none() && self.task.as_ref().is_some_and(was_queued_behind)
    }

    /// Whether it started or continues this task of this agent.
    pub fn is_in_task(&self, agent: &str, task: &str) -> bool {
        self.task.as_deref() == Some(task) && self.agent == agent
    }

    /// The question that this turn answers.
    pub fn answers(&self) -> Option<QuestionId> {
        match self.submission.target {
            TurnTarget::Answer(question) => Some(question),
            _ => self.envelope()?.answers,
        }
    }

    /// The parts as they go to the agent: the message, then its summary.
    pub fn sent_parts(&self) -> impl Iterator<Item = &Part> {
        self.submission.parts.iter().chain(self.envelope().and_then(|envelope| envelope.summary.as_ref()))
    }

    /// What goes beside the parts: the agent's settings, the caller's own, and the media types of the last attempt.
    pub fn sent_extras(&self) -> Extras {
        let mut extras = self.envelope().map(|envelope| envelope.extras.clone()).unwrap_or_default();
        if let Some(attempt) = self.attempts.iter().rfind(|attempt| attempt.endpoint.is_some()) {
            extras.accepted_output_modes = attempt.output_modes.to_vec();
        }
        extras.with(&self.submission.extras)
    }

    /// Everything that the message and its summary carry on purpose.
    pub fn all_disclosures(&self) -> impl Iterator<Item = &Disclosure> {
        self.submission.disclosures.iter().chain(self.envelope().into_iter().flat_map(|it| &it.disclosures))
    }

    /// Forgets which facts and artifacts it carried on purpose.
    pub fn clear_disclosures(&mut self) {
        self.submission.disclosures.clear();
        self.earlier_disclosures.clear();
        if let Address::Guessed(envelope) | Address::Fixed(envelope) = &mut self.address {
            envelope.disclosures.clear();
        }
    }

    /// The artifacts that were too large to keep, for as long as a person still waits for them.
    pub fn omissions(&self) -> impl Iterator<Item = (&Artifact, Omission)> {
        let awaited = self.escalation.is_some_and(|it| it.reason == Reason::Incomplete);
        let artifacts = if awaited { &self.received.artifacts[..] } else { &[] };
        artifacts.iter().filter_map(|artifact| Some((artifact, Omission::of(artifact)?)))
    }
}

/// A message as its author asked for it to be sent.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct Submission {
    pub origin: Origin,
    pub target: TurnTarget,
    /// The message without its summary.
    pub parts: Vec<Part>,
    /// What `parts` carries on purpose. The summary's disclosures are in the envelope.
    pub disclosures: Vec<Disclosure>,
    /// Whether `parts` is a placeholder for an answer to an authorization request.
    pub secret: bool,
    /// What the caller sends beside the parts. What the agent's settings add is in the envelope.
    pub extras: Extras,
    /// Whether it is to be sent without a stream, where the agent allows.
    pub detached: bool,
}

/// What an agent sent back for a turn. It is kept through every phase, since a settled turn can be followed again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentOutput {
    /// The parts of its working statuses, in order.
    pub progress: Vec<Part>,
    /// The parts of its messages, as the task's history had them once it asked or ended.
    pub history: Vec<Part>,
    /// Its direct or closing message.
    pub reply: Vec<Part>,
    /// The task's artifacts as they were at the outcome.
    pub artifacts: Vec<Artifact>,
    /// The tokens that it says it used.
    pub usage: Option<Usage>,
    /// Roughly how many bytes of the log its statuses and artifacts have taken.
    pub bytes: u64,
    /// When it last showed a sign of life.
    pub last_at: Timestamp,
    /// Why some of its answer is missing, if any is.
    pub gap: Option<String>,
}

/// Who wrote a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
