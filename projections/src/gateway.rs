//! What is kept of a turn that came through the gateway, so that its caller can be answered as the agent would answer.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ContextId, MessageId, QuestionId, TaskId, Timestamp, is_default};

/// What an A2A client chose for its message, beside the content and the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GatewayRequest {
    pub caller: String,
    /// The agent gets an id of ours instead, since a search for a lost message must not find another caller's.
    pub message_id: MessageId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Option<ContextId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<TaskId>,
    /// Whether the same request lately began another conversation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen_elsewhere: bool,
    /// The digest by which that was looked up, which spares the rules working it out again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// Whether it names no task or context, and its caller has said that it does one thing at a time with this agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sequential: bool,
}

impl GatewayRequest {
    /// A request that chooses nothing but its message id.
    pub fn new(caller: impl Into<String>, message_id: impl Into<MessageId>) -> Self {
        Self {
            caller: caller.into(),
            message_id: message_id.into(),
            context: None,
            references: Vec::new(),
            seen_elsewhere: false,
            digest: None,
            sequential: false,
        }
    }
}

/// One thing that happened to a turn of the gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum GatewayEvent {
    /// The turn came from an A2A client. Identical requests share a digest, whatever their message ids.
    Received { request: GatewayRequest, digest: String },
    /// An identical request came shortly before, so the caller may have run a step twice. This one is sent too.
    MayRepeat,
    /// The turn's request came again under this message id. It was given the turn's outcome, and nothing was sent.
    Repeated { message_id: MessageId },
    /// The question that came of the turn was given to a sequential caller, whose next message will answer it.
    QuestionShown,
    /// The turn named no task, and was taken for the answer to this question.
    TakenAsAnswer { question: QuestionId },
    /// What came with the task's latest status, or with the agent's direct message.
    StatusAnnotated { at_rest: bool, annotation: Annotation },
    /// What came with the latest chunk of an artifact.
    ChunkAnnotated { artifact: String, replaces: bool, annotation: Annotation },
}

/// What an agent sent around some parts. The engine only passes it on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annotation {
    /// That of the task or of the stream's event.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub message_id: Option<MessageId>,
    #[serde(skip_serializing_if = "is_default")]
    pub message_metadata: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_chunk: bool,
}

/// A turn of the gateway, or another turn in one of its tasks, such as an automatic answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatewayTurn {
    /// With its digest. None if the turn did not itself come through the gateway.
    pub request: Option<(GatewayRequest, String)>,
    pub may_repeat: bool,
    /// The other message ids whose requests were given its outcome.
    pub repeats: Vec<MessageId>,
    /// Whether a sequential caller was given the question that came of it.
    pub is_question_shown: bool,
    /// The question that it was taken to answer, though it named no task.
    pub taken_as_answer_to: Option<QuestionId>,
    /// The statuses that the task had while it worked, oldest first.
    pub statuses: Vec<WorkingStatus>,
    /// What came with the question, the closing message or the direct reply.
    pub closing: Annotation,
    /// The artifacts that the agent streamed, by their ids.
    pub streamed: BTreeMap<String, StreamedArtifact>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkingStatus {
    /// Where its parts are in the turn's progress.
    pub parts: Range<usize>,
    pub time: Timestamp,
    pub annotation: Annotation,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamedArtifact {
    /// How many times a chunk has opened or replaced it.
    pub edition: u32,
    pub annotation: Annotation,
}

impl GatewayTurn {
    /// `progress` is how many parts the turn's working statuses have had.
    pub(crate) fn apply(&mut self, event: GatewayEvent, progress: usize, time: Timestamp) {
        match event {
            GatewayEvent::Received { request, digest } => self.request = Some((request, digest)),
            GatewayEvent::MayRepeat => self.may_repeat = true,
            GatewayEvent::Repeated { message_id } => self.repeats.push(message_id),
            GatewayEvent::QuestionShown => self.is_question_shown = true,
            GatewayEvent::TakenAsAnswer { question } => self.taken_as_answer_to = Some(question),
            GatewayEvent::StatusAnnotated { at_rest: true, annotation } => self.closing = annotation,
            GatewayEvent::StatusAnnotated { at_rest: false, annotation } => {
                let start = self.statuses.last().map_or(0, |status| status.parts.end);
                self.statuses.push(WorkingStatus { parts: start..progress, time, annotation });
            }
            GatewayEvent::ChunkAnnotated { artifact, replaces, annotation } => {
                let streamed = self.streamed.entry(artifact).or_default();
                streamed.edition += u32::from(replaces);
                streamed.annotation = annotation;
            }
        }
    }
}

/// Where a turn of the gateway came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct GatewayView {
    /// The name of the caller.
    pub caller: String,
    /// The caller's own id for the message.
    pub message_id: MessageId,
    /// Whether an identical request came shortly before, so that the caller may have run a step twice.
    pub possible_repeat: bool,
    /// The question that it was taken to answer, if it named no task and its caller is sequential.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taken_as_answer_to: Option<QuestionId>,
    /// What identical requests share. Looking it up finds the conversations that such a request began.
    pub digest: String,
}

impl GatewayTurn {
    pub(crate) fn view(&self) -> Option<GatewayView> {
        let (request, digest) = self.request.as_ref()?;
        Some(GatewayView {
            caller: request.caller.clone(),
            message_id: request.message_id.clone(),
            possible_repeat: self.may_repeat,
            taken_as_answer_to: self.taken_as_answer_to,
            digest: digest.clone(),
        })
    }
}
