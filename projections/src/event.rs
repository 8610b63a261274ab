//! What happened. Tags and fields are the stored format: add variants, and never change or reuse one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentName, ApprovalTerms, Artifact, Budget, CancelReply, CancelResult, ContextId, Disclosure, Draft, Ending,
    Envelope, Extras, FactName, Failure, Message, MessageId, Note, Origin, Part, Policy, QuestionId, Reason, Release,
    Route, Seed, Source, Status, TaskId, TaskState, Timestamp, TurnNumber, TurnTarget, Usage, Verdict,
    gateway::GatewayEvent, hosted::HostEvent, is_default, spelled,
};

/// One thing that happened in a conversation.
///
/// Variants and fields may be added. Match with a `_` arm, and end each variant's pattern with `..`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Event {
    /// The first event of every conversation.
    Opened { id: String, budget: Budget, deadline: Timestamp, seed: Seed, trace: Seed },
    /// It holds the data of these people too.
    SubjectsAdded { subjects: BTreeSet<String> },
    /// It has these labels too.
    Labeled { labels: BTreeMap<String, String> },
    /// It may send only to these agents.
    AgentsLimited { agents: BTreeSet<AgentName> },
    /// The budgets and the deadline are now these.
    Extended { budget: Budget, deadline: Timestamp },
    /// The turns that were just added are not for these, which stay held until more are.
    TurnsPassedOver { turns: Vec<TurnNumber> },
    /// A wait for approval has begun or ended. The conversation's clock stands still until `stopped_until`.
    DeadlineMoved { deadline: Timestamp, stopped_until: Option<Timestamp> },
    /// It is to end once it has had nothing open, and no event, for this long.
    IdleLimitSet {
        #[serde(with = "crate::time::millis")]
        limit: std::time::Duration,
    },
    /// It has been idle for as long as it may, which is why it now ends.
    WentIdle,
    /// It has ended for good.
    Ended { status: Status },
    /// A legal hold was placed or lifted.
    HoldSet { held: bool },
    /// It cannot be erased until this long after its end.
    RetentionSet {
        #[serde(with = "crate::time::millis")]
        at_least: std::time::Duration,
    },
    /// It is to be erased as soon as it may be.
    ErasureAsked { actor: String, reason: Option<String> },
    /// It is no longer to be erased.
    ErasureWithdrawn,
    /// The sensitive values were shown to this person.
    Revealed { actor: String },
    /// The values of one sensitive fact were shown to this person.
    FactRevealed { actor: String, fact: FactName },
    /// The ledger came from a backup, so later ids are derived from a new seed.
    Restored { seed: Seed },
    /// A command's key was taken. The digest tells a repeat from other content.
    KeyUsed { key: String, digest: String, turn: Option<TurnNumber> },
    /// These settings are in force for an agent from now on.
    PolicySet { agent: AgentName, policy: Policy },
    /// The agent is reached this way from now on.
    RouteChosen { agent: AgentName, route: Route },

    /// A fact has a new version.
    FactRecorded { name: FactName, value: Value, source: Source },
    /// Someone stands behind a fact's newest version who did not before, or does so for a new reason.
    FactStated {
        name: FactName,
        by: String,
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<String>,
    },
    /// Who may know a fact is now this.
    FactReleased { name: FactName, release: Release, sensitive: bool },
    /// The guard stopped a message that spelled out these facts, or an answer rule was denied one.
    MessageRefused { agent: AgentName, facts: Vec<FactName> },
    /// The trail has one more note.
    NoteAdded {
        note: Note,
        by: String,
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<String>,
    },

    /// The engine owns a new turn.
    TurnAccepted {
        turn: TurnNumber,
        agent: AgentName,
        message_id: MessageId,
        origin: Origin,
        #[serde(rename = "aim")]
        target: TurnTarget,
        parts: Vec<Part>,
        #[serde(default, skip_serializing_if = "is_default")]
        disclosures: Vec<Disclosure>,
        /// The parts are a placeholder.
        #[serde(default, skip_serializing_if = "is_default")]
        secret: bool,
        /// The caller's metadata, headers, extensions and accepted media types.
        #[serde(default, skip_serializing_if = "is_default")]
        extras: Extras,
        /// It is to be sent without a stream, where the agent allows.
        #[serde(default, skip_serializing_if = "is_default")]
        detached: bool,
    },
    /// A person has queued again a turn that was not sent.
    TurnReopened { turn: TurnNumber },
    /// The turn's secret can be recognised by these. They are keyed with the conversation's key.
    SecretFingerprinted { turn: TurnNumber, fingerprints: Vec<String> },
    /// The turn needs a verdict or an approval before it leaves, and this happened on the way to it.
    Review { turn: TurnNumber, event: ReviewEvent },
    /// The turn is in a task of the gateway, and this happened to it.
    Gateway { turn: TurnNumber, event: GatewayEvent },
    /// The message is fixed. Every attempt sends exactly this.
    TurnAddressed { turn: TurnNumber, envelope: Envelope },
    /// The message may be on the wire from here on.
    AttemptStarted { turn: TurnNumber },
    /// The last attempt gave no reply, or one could not be started.
    AttemptFailed { turn: TurnNumber, failure: Failure },
    /// The turn will be tried again, no sooner than this.
    TurnRequeued { turn: TurnNumber, not_before: Timestamp },
    /// The message may have run. With `refused`, the agent said that it did not, and one query will tell.
    DoubtRaised {
        turn: TurnNumber,
        #[serde(default, skip_serializing_if = "is_default")]
        refused: bool,
    },
    /// The first complete search for a message in doubt showed nothing.
    NoTraceFound { turn: TurnNumber },
    /// The turn's message is in this task. Unless `confirmed`, that is inferred from the task having moved on.
    TurnLinked { turn: TurnNumber, task: TaskId, confirmed: bool },
    /// The engine was restarted while it followed this turn's task. Only the first time is recorded.
    TurnTakenUp { turn: TurnNumber },
    /// A person set the turn going from the inbox, so it goes back there if it fails.
    TurnAttended { turn: TurnNumber },
    /// The task went on without a message from us, so the turn will have a new outcome.
    TurnResumed { turn: TurnNumber },
    /// The turn has its outcome.
    TurnSettled {
        turn: TurnNumber,
        ending: Ending,
        #[serde(default, skip_serializing_if = "is_default")]
        reply: Vec<Part>,
        #[serde(default, skip_serializing_if = "is_default")]
        error: Option<String>,
    },
    /// The task's history shows that the agent said this in answer to the turn.
    HistoryRead { turn: TurnNumber, parts: Vec<Part> },
    /// The task's history holds other messages and not the turn's, so its delivery is only possible.
    DeliveryDoubted { turn: TurnNumber },
    /// Some of the agent's answer is missing for this reason, or with None, no longer is.
    GapNoted { turn: TurnNumber, why: Option<String> },
    /// An artifact that was too large to keep has been read again, under a higher limit.
    ArtifactFetched { turn: TurnNumber, artifact: Artifact },
    /// The agent says that the turn used this many more tokens.
    TokensReported { turn: TurnNumber, usage: Usage },
    /// The turn waits for a person, for this reason in place of any earlier one.
    Escalated { turn: TurnNumber, reason: Reason },
    /// The turn no longer waits for a person.
    EscalationClosed { turn: TurnNumber },

    /// A thread has one more context. It has an id already only if we chose it.
    ContextOpened { agent: AgentName, id: Option<ContextId>, reason: ContextReason },
    /// The agent gave or confirmed the id of the context with this index.
    ContextNamed { agent: AgentName, context: usize, id: ContextId },
    /// The turn's message started a task.
    TaskOpened { turn: TurnNumber, task: TaskId, context_id: Option<ContextId> },
    /// The task has a new state, or has said something new.
    TaskChanged {
        agent: AgentName,
        task: TaskId,
        state: TaskState,
        #[serde(default, skip_serializing_if = "is_default")]
        time: Option<Timestamp>,
        /// What the agent said while it worked.
        #[serde(default, skip_serializing_if = "is_default")]
        progress: Vec<Part>,
    },
    /// An artifact was opened or replaced.
    ArtifactSet { agent: AgentName, task: TaskId, artifact: Artifact },
    /// Parts were appended to an artifact.
    ArtifactExtended { agent: AgentName, task: TaskId, artifact: String, parts: Vec<Part> },
    /// The task could not be read.
    ContactLost { agent: AgentName, task: TaskId, detail: String },
    /// The task can be read again.
    ContactRestored { agent: AgentName, task: TaskId },
    /// `GetTask` no longer knows the task. Its context takes no new tasks.
    TaskLost { agent: AgentName, task: TaskId },

    /// The turn's task asked for input or authorization.
    QuestionAsked {
        question: QuestionId,
        turn: TurnNumber,
        message: Message,
        #[serde(default, skip_serializing_if = "is_default")]
        authorization: bool,
    },
    /// No automatic answer is coming, so the question is the caller's.
    QuestionSurfaced {
        question: QuestionId,
        #[serde(default, skip_serializing_if = "is_default")]
        repeats: Option<QuestionId>,
    },

    /// The task is to be canceled.
    CancelRequested { agent: AgentName, task: TaskId },
    /// The cancel was tried.
    CancelAnswered { agent: AgentName, task: TaskId, reply: CancelReply },
    /// The cancel has its result.
    CancelSettled { agent: AgentName, task: TaskId, result: CancelResult },

    /// An agent broke the protocol in a way that we worked around.
    AnomalyNoted { agent: AgentName, task: Option<TaskId>, kind: AnomalyKind },

    /// The conversation is a hosted context, and this happened in it.
    Hosted(HostEvent),

    /// The conversation was erased, so forget all that came with this record's `stream`. Only a subscriber is given
    /// this event, alone in its record: it stands for the ledger's own record of the erasure.
    Erased {
        by: String,
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<String>,
    },
}

/// One step in the review of a turn that may not leave without the policy's verdict or a person's approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum ReviewEvent {
    /// Each of its drafts needs this from now on.
    Required {
        sender: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        needs_verdict: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        terms: Option<ApprovalTerms>,
    },
    /// This is what would go. No earlier verdict or approval counts for it.
    Drafted { id: String, draft: Draft },
    /// The policy gave its verdict on the draft.
    Judged { verdict: Verdict },
    /// The policy gave none. Only the first failure on each draft is recorded.
    PolicyFailed { why: String },
    /// The wait for approval began.
    ApprovalRequested { expires_at: Timestamp },
    /// A person approved or denied the draft.
    Decided { by: String, reason: Option<String>, granted: bool },
    /// The draft has all the approvals that it needs.
    Approved,
    /// The wait for approval ran out.
    ApprovalExpired,
    /// The turn was given up on, and its draft with it.
    Withdrawn,
}

/// Why a thread opened a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContextReason {
    /// It had none to go on in.
    First,
    /// An independent task began, and each goal has its own context.
    NewGoal,
    /// The last was past its time to live.
    Expired,
    /// A task in the last was lost.
    TaskLost,
    /// A caller of the gateway named it.
    Chosen,
}

/// A way in which an agent broke the protocol, or in which a caller of the gateway may have erred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AnomalyKind {
    /// A status older than one already seen, or a change to an ended task.
    StaleStatus,
    /// A snapshot lacked an artifact seen before.
    MissingArtifact,
    /// A chunk was appended to an artifact that was never opened.
    UnopenedArtifact,
    /// A task was in a state that we do not know.
    UnknownState,
    /// A reply named another context than the one that the message was sent in.
    ContextChanged,
    /// One context was given to two conversations.
    SharedContext,
    /// A reply named another task than the one that the message was for.
    TaskMismatch,
    /// A message reached a task that had ended without our knowing.
    MessageToEndedTask,
    /// A caller of the gateway sent an identical request again, under a new message id.
    PossibleRepeat,
}
spelled!(AnomalyKind {
    StaleStatus => "stale_status": "it reported a status older than one already seen",
    MissingArtifact => "missing_artifact": "it left out an artifact that it had shown before",
    UnopenedArtifact => "unopened_artifact": "it appended to an artifact that it never opened",
    UnknownState => "unknown_state": "it reported a state that A2A does not define",
    ContextChanged => "context_changed": "it replied in another context than the message was sent in",
    SharedContext => "shared_context": "it gave this conversation a context that another one has",
    TaskMismatch => "task_mismatch": "it replied about another task than the message was for",
    MessageToEndedTask => "message_to_ended_task": "the task had ended before the message reached it",
    PossibleRepeat => "possible_repeat": "its caller sent an identical request again, under a new message id",
});
